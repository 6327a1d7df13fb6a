"""Holding a conversation, recording it and playing the scenario, as a user would."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

import yaml

from fanfold import Project
from fanfold.cli.app import invoke


@dataclass
class Recorded:
    status: int
    text: str
    told: str

    @property
    def data(self):
        return yaml.safe_load(self.text)

    @property
    def said(self):
        return [turn.get("say") for turn in self.data["turns"]]


@dataclass
class Studio:
    folder: Path
    capfd: Any

    def write(self, *agents, tools="", settings=""):
        (self.folder / "agents").mkdir(parents=True)
        for index, source in enumerate(agents):
            (self.folder / "agents" / f"{index}.agent.abl").write_text(dedent(source))
        (self.folder / "tools.py").write_text(dedent(tools))
        (self.folder / "fanfold.toml").write_text(dedent(settings))

    def talk(self, *steps, host=None, id="c", **settings):
        """Each step is a message, or an async function of the conversation and the last turn."""

        async def talk():
            turns = [None]
            async with Project.load(self.folder, **settings) as project:
                chat = project.conversation(id, **(host or {}))
                for step in steps:
                    turns.append(
                        await (step(chat, turns[-1]) if callable(step) else chat.send(step))
                    )
            return turns[1:]

        return asyncio.run(talk())

    def record(self, *options, id="c"):
        self.capfd.readouterr()
        status = invoke(["test", str(self.folder), "--record", id, *options])
        return Recorded(status, *self.capfd.readouterr())

    def play(self, recorded):
        file = self.folder / "recorded.yaml"
        file.write_text(recorded.text, encoding="utf-8")
        return invoke(["test", str(self.folder), str(file)]), "".join(self.capfd.readouterr())

    def passing(self, *options, exact=True):
        """The recording, which must pass and, if `exact`, have nothing to remark on."""
        recorded = self.record(*options)
        assert recorded.status == 0, recorded.text + recorded.told
        assert not (exact and recorded.told), recorded.text
        status, output = self.play(recorded)
        assert status == 0, output
        return recorded

    def edit(self, name, old, new):
        file = self.folder / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))


def calling(call, respond, *, tool, gather="", more=""):
    """An agent that gathers, calls one tool and answers, at every message."""
    return (
        f'AGENT: Clerk\nGOAL: "Serve"\nTOOLS:\n  {tool}\n{dedent(more)}\n'
        "FLOW:\n  ask:\n    REASONING: false\n"
        + (f"    GATHER: [{gather}]\n" if gather else "")
        + "    THEN: act\n  act:\n    REASONING: false\n"
        f'    CALL: {call}\n      AS: got\n    RESPOND: "{respond}"\n'
        "    ON_INPUT:\n      - ELSE:\n        THEN: ask\n"
    )
