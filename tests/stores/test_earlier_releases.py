"""A turn that an earlier release began may now be read into other steps. It acts no second time."""

import asyncio
import warnings
from contextlib import suppress

import pytest

from fanfold import Project
from fanfold.engine.errors import Interrupted
from fanfold.testing import ScriptedModel, tool_call

DESK = """
SUPERVISOR: Desk
GOAL: "Route"
HANDOFF:
  - TO: Till
    RETURN: true
  - TO: Clock
    RETURN: true

AGENT: Clock
GOAL: "Tell the time"
FLOW:
  tell:
    REASONING: false
    RESPOND: "Noon."
    THEN: COMPLETE

AGENT: Till
GOAL: "Take a payment"
TOOLS:
  pay(amount: number) -> object
    side_effects: true
    confirm: never
  receipt() -> object
FLOW:
  take:
    REASONING: false
    GATHER:
      - amount:
          prompt: "How much?"
          type: number
    CALL: pay(amount)
    THEN: tell
  tell:
    REASONING: false
    CALL: receipt()
    RESPOND: "Paid {{amount}}."
    THEN: COMPLETE
"""
MESSAGE = "Pay 20, and what time is it?"


async def interrupt(project, stuck):
    sending = asyncio.create_task(project.conversation("c").send(MESSAGE, message_id="m"))
    await stuck.wait()
    await project.aclose()
    with suppress(Interrupted):
        await sending


@pytest.mark.parametrize(("words", "answers"), [("Pay 20", []), ("a payment", ["20"])])
async def test_a_call_is_known_at_another_path_and_after_a_question(
    tmp_path, monkeypatch, words, answers
):
    (tmp_path / "all.agent.abl").write_text(DESK)
    paid, stuck = [], asyncio.Event()

    async def pay(amount):
        paid.append(amount)
        return {}

    def load(strategy, request, receipt):
        calls = [
            tool_call("handoff_to_Till", request=request),
            tool_call("handoff_to_Clock", request="time"),
        ]
        model = ScriptedModel(lambda prompt: {} if prompt.output else calls if prompt.tools else "")
        with warnings.catch_warnings(action="ignore"):
            return Project.load(
                tmp_path,
                model=model,
                store=f"sqlite:///{tmp_path}/store.db",
                tools={"pay": pay, "receipt": receipt},
                multi_intent={"strategy": strategy},
                runtime={"merge": "join"},
            )

    async def receipt():
        return {}

    async def hang():
        stuck.set()
        await asyncio.Event().wait()

    await interrupt(load("parallel", "Pay 20", hang), stuck)

    monkeypatch.setattr("fanfold.conversation.turn.READING", object())
    if answers:  # this release finds no amount in the message
        monkeypatch.setattr("fanfold.conversation.gather.mentions.find_numbers", lambda text, _: [])
    async with load("sequential", words, receipt) as project:
        turn = await project.conversation("c").send(MESSAGE, message_id="m")
        monkeypatch.undo()
        for answer in answers:
            assert turn.reply.endswith("How much?")
            turn = await project.conversation("c").send(answer)
        assert ("Paid 20." in turn.reply, paid) == (True, [20])

        await project.conversation("c").send(MESSAGE)
        assert paid == [20, 20]


REASONING = """
SUPERVISOR: Desk
GOAL: "Route"
MULTI_INTENT:
  strategy: parallel
DELEGATE:
  - TO: Till
  - TO: Clock

AGENT: Clock
GOAL: "Tell the time"

AGENT: Till
GOAL: "Take a payment"
TOOLS:
  pay(note: string) -> object
    side_effects: true
    confirm: never
  receipt() -> object
"""


async def test_no_model_is_asked_again_because_its_prompt_has_new_words(tmp_path, monkeypatch):
    (tmp_path / "all.agent.abl").write_text(REASONING)
    asked, paid, stuck = [], [], asyncio.Event()

    def script(prompt):
        who = prompt.system.split()[2].rstrip(".")
        round = sum(message.role == "tool" for message in prompt.messages)
        asked.append((who, round))
        routing = [tool_call(f"delegate_to_{name}", request=name) for name in ("Till", "Clock")]
        till = [tool_call("pay", note=f"call {len(asked)}"), tool_call("receipt"), "Paid."]
        return {"Desk": [routing, "", "Both."], "Clock": ["Noon."], "Till": till}[who][round]

    async def pay(note):
        paid.append(note)

    async def receipt():
        if not stuck.is_set():
            stuck.set()
            await asyncio.Event().wait()

    def load():
        tools, store = {"pay": pay, "receipt": receipt}, f"sqlite:///{tmp_path}/store.db"
        return Project.load(tmp_path, model=ScriptedModel(script), store=store, tools=tools)

    await interrupt(load(), stuck)

    monkeypatch.setattr("fanfold.conversation.turn.READING", object())
    monkeypatch.setattr("fanfold.conversation.prompts._GROUND_RULES", "Other words.")
    monkeypatch.setattr("fanfold.conversation.routing.task._ONE_OF_SEVERAL", "Other words.")
    async with load() as project:
        turn = await project.conversation("c").send(MESSAGE, message_id="m")
    assert (turn.reply, len(paid), len(asked)) == ("Both.", 1, len(set(asked)))
