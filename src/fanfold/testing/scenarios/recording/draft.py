"""The inputs of stored turns, as the keys of a scenario."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from fanfold.abl.program import Program
from fanfold.conversation.buttons import names
from fanfold.project.stored_conversation import LoadedTurn
from fanfold.testing.scenarios.mocked_project import CLASSIFIER
from fanfold.testing.scenarios.recording.mocks import model_answers, tool_calls

Replace: TypeAlias = Callable[[Any], Any]

_SHORTEST_PAUSE = 5
_NAME_CHARS = 60


def draft(
    turns: Sequence[LoadedTurn], program: Program, replace: Replace, *, late: float = 0
) -> dict[str, Any]:
    """A scenario that expects nothing yet. All of the customer's data goes through `replace`.

    It begins `late` seconds after the conversation did.
    """
    first, user = turns[0], turns[0].run.spec.user_id
    steps = [_step(turn, turns[:at], replace) for at, turn in enumerate(turns)]
    said = " ".join(next((step["say"] for step in steps if "say" in step), "").split())
    host = {
        "user_id": replace(user),
        "channel": first.given.channel,
        "context": replace(first.given.context),
        "variables": replace(first.given.variables),
        "memory": _memory(turns, replace),
    }
    return {
        "name": f"recorded: {said[:_NAME_CHARS]}".rstrip(": "),
        "time": datetime.fromtimestamp(int(first.run.started + late), UTC).isoformat(),
        "strict": True,
        **{key: value for key, value in host.items() if value},
        **_tools(turns, replace),
        **_model(turns, program, replace),
        "turns": steps,
    }


def _step(turn: LoadedTurn, earlier: Sequence[LoadedTurn], replace: Replace) -> dict[str, Any]:
    given = turn.given
    match given.type:
        case "start":
            step: dict[str, Any] = {"start": True}
        case "human":
            step = {"person": replace(given.text), "resolve": replace(given.resolve)}
        case _:
            step = {"say": replace(given.text), **_answered(given.reply_to, earlier, replace)}
            step["attachments"] = [each | {"id": replace(each["id"])} for each in given.files]
    if earlier:
        before = earlier[-1].run
        pause = round(turn.run.started - (before.ended or before.started))
        step["after"] = f"{pause}s" if pause >= _SHORTEST_PAUSE else None
        step["variables"] = replace(given.variables)
    if earlier and given.type == "message":
        messages = (each for each in reversed(earlier) if each.given.type == "message")
        known = next(messages, earlier[0]).given.context
        step["context"] = replace({k: v for k, v in given.context.items() if known.get(k) != v})
    return {key: value for key, value in step.items() if value}


def _answered(
    reply_to: str | None, earlier: Sequence[LoadedTurn], replace: Replace
) -> dict[str, Any]:
    """An author's id stays as it is. So does one that named nothing, and never will."""

    def latest(key: str) -> list[dict[str, str]]:
        return next((turn.result[key] for turn in reversed(earlier) if turn.result.get(key)), [])

    questions, actions = enumerate(latest("questions"), 1), latest("actions")
    number = next((at for at, each in questions if names(reply_to, each["id"])), None)
    if pressed := next((each for each in actions if each["id"] == reply_to), None):
        alike = [each for each in actions if each["label"] == pressed["label"]]
        return {"press": replace(pressed["label"]), "question": number if alike[1:] else None}
    if any(each["id"] == reply_to for each in latest("questions")):
        return {"question": number}
    return {"reply_to": replace(reply_to)}


def _memory(turns: Sequence[LoadedTurn], replace: Replace) -> dict[str, dict[str, Any]]:
    """What other conversations had left."""
    scopes = ("project", "user") if turns[0].run.spec.user_id else ("project",)
    recalled = (step.value for turn in turns for step in turn.steps if step.kind == "memory")
    memory: dict[str, dict[str, Any]] = {}
    for name, value in (next(recalled, None) or {}).items():
        scope, _, path = name.partition(":")
        if scope in scopes:
            memory.setdefault(scope, {})[path] = replace(value)
    return memory


def _tools(turns: Sequence[LoadedTurn], replace: Replace) -> dict[str, Any]:
    """Calls may overlap, so those of a tool with several results are known by their arguments."""
    calls = [call for turn in turns for call in tool_calls(turn)]
    tools: dict[str, Any] = {}
    for name in dict.fromkeys(call.tool for call in calls):
        own = [call for call in calls if call.tool == name]
        mocks = [_replaced(call.mock, replace, "result", "error") for call in own]
        if all(mock == mocks[0] for mock in mocks):
            tools[name] = mocks[0]
        elif all(call.arguments == own[0].arguments for call in own):
            tools[name] = mocks
        else:
            given = ({"arguments": replace(call.arguments or {})} for call in own)
            tools[name] = [each | mock for each, mock in zip(given, mocks, strict=True)]
    return {"tools": tools} if tools else {}


def _model(turns: Sequence[LoadedTurn], program: Program, replace: Replace) -> dict[str, Any]:
    scripts: dict[str, list[Any]] = {}
    for speaker, answer in (each for turn in turns for each in model_answers(turn, program)):
        if isinstance(answer, str):
            answer = replace(answer)
        else:
            answer = _replaced(answer, replace, "text", "data")
            if "calls" in answer:
                answer["calls"] = [_replaced(c, replace, "arguments") for c in answer["calls"]]
        scripts.setdefault(speaker, []).append(answer)
    named = any(json.loads(turn.run.spec.origin or "{}").get("model") for turn in turns)
    own = {name for name, agent in program.agents.items() if agent.execution.model}
    # A model that a host gave as an object has no name in the store.
    if named or {speaker.partition(".")[0] for speaker in scripts} - own - {CLASSIFIER}:
        return {"model": scripts or {turns[0].run.spec.name: []}}
    return {"settings": {"model": ""}, "model": scripts} if scripts else {}


def _replaced(part: dict[str, Any], replace: Replace, *keys: str) -> dict[str, Any]:
    return {key: replace(value) if key in keys else value for key, value in part.items()}
