"""A recorded turn's expectations: all that two plays of it agree on."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from fanfold.engine.codec import describe
from fanfold.engine.redaction import HIDDEN, scrub
from fanfold.project.stored_conversation import LoadedTurn
from fanfold.testing.scenarios.compare import ANY_ORDER, paragraphs
from fanfold.testing.scenarios.play import Played
from fanfold.testing.scenarios.recording.draft import Replace
from fanfold.testing.scenarios.recording.mocks import tool_calls

_OF_A_REQUEST = ("intent", "target", "status")


@dataclass(frozen=True)
class TurnOutcome:
    """The outcome of a turn. `calls` has each tool's arguments, which are None for a connection."""

    status: str
    reply: str
    requests: list[dict[str, Any]]
    questions: list[str]
    calls: dict[str, list[Any]]

    @property
    def course(self) -> list[Any]:
        """The outcome without its words and values."""
        requests = [[each.get(key) for key in _OF_A_REQUEST] for each in self.requests]
        counts = {tool: len(calls) for tool, calls in self.calls.items()}
        return [self.status, requests, self.questions, counts]


def stored_outcome(turn: LoadedTurn, replace: Replace) -> TurnOutcome:
    calls: dict[str, list[Any]] = {}
    for call in tool_calls(turn):
        calls.setdefault(call.tool, []).append(replace(call.arguments))
    return _outcome(turn.result, calls, replace)


def played_outcome(played: Played, connections: set[str]) -> TurnOutcome:
    calls = {
        tool: [None if tool in connections else each for each in made]
        for tool, made in played.calls.items()
    }
    return _outcome(played.turn.to_dict(), calls, lambda data: data)


def _outcome(turn: dict[str, Any], calls: dict[str, list[Any]], replace: Replace) -> TurnOutcome:
    requests = [
        {key: each[key] for key in _OF_A_REQUEST} | {"values": replace(each.get("values", {}))}
        for each in turn["requests"]
    ]
    questions = [each["kind"] for each in turn["questions"]]
    return TurnOutcome(turn["status"], replace(turn["reply"]), requests, questions, calls)


def expectation(one: TurnOutcome, other: TurnOutcome, *, overlaps: bool) -> dict[str, Any]:
    """The two differ in what is new in every play, such as an id or the time, and that is left out.

    Where work `overlaps`, the order of answers and of calls depends on timing.
    """
    requests = []
    for request, again in zip(one.requests, other.requests, strict=True):
        values = _steady([request["values"]], [again["values"]])[0]
        requests.append({k: v for k, v in (request | {"values": values}).items() if v})
    calls: dict[str, Any] = {}
    for tool, made in one.calls.items():
        steady = len(made) if None in made else _steady(made, other.calls[tool])
        unordered = overlaps and len(made) > 1 and None not in made
        calls[tool] = {ANY_ORDER: steady} if unordered else steady
    expect = {
        "reply": _reply(one.reply, other.reply, overlaps),
        "status": one.status,
        "requests": requests,
        "questions": [{"kind": kind} for kind in one.questions],
    }
    return expect | ({"calls": calls} if calls else {})


def agrees(one: TurnOutcome, other: TurnOutcome, stored: TurnOutcome) -> bool:
    """Whether the stored turn differs from two plays only where they differ from each other."""
    if not one.course == other.course == stored.course:
        return False
    said = sorted(paragraphs(stored.reply))
    reply = _reply(one.reply, other.reply, True)
    if isinstance(reply, dict) and "contains" in reply:
        same_words = all(text in stored.reply for text in reply["contains"])
    else:
        same_words = said == sorted(paragraphs(one.reply))
    values = [[each["values"] for each in turn.requests] for turn in (one, other, stored)]
    calls = ([turn.calls[tool] for turn in (one, other, stored)] for tool in one.calls)
    return same_words and all(_same_values(*each) for each in (values, *calls))


def _same_values(one: list[Any], other: list[Any], stored: list[Any]) -> bool:
    if None in stored:
        return True
    keys = {key for each in _steady(one, other) for key in each}
    keys -= {key for each in stored for key, value in each.items() if HIDDEN in describe(value)}

    def written(items: list[Any]) -> list[str]:
        return sorted(describe([each.get(key) for key in sorted(keys)]) for each in items)

    return written(one) == written(stored)


def _steady(one: list[dict[str, Any]], other: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`one`, with the keys that have the same values in `other`, and no credential."""

    def written(items: list[dict[str, Any]], key: str) -> list[str]:
        return sorted(describe(each.get(key)) for each in items)

    def is_steady(key: str) -> bool:
        texts = written(one, key)
        return texts == written(other, key) and all(HIDDEN not in scrub(t) for t in texts)

    return [{key: value for key, value in each.items() if is_steady(key)} for each in one]


def _reply(one: str, other: str, overlaps: bool) -> Any:
    parts, again = paragraphs(one), paragraphs(other)
    if sorted(parts) == sorted(again):
        return {ANY_ORDER: parts} if overlaps and len(parts) > 1 else one
    shared = []
    for part in parts:
        nearest = max(again, key=lambda each: SequenceMatcher(None, part, each).ratio(), default="")
        words, others = re.findall(r"\S+\s*", part), re.findall(r"\S+\s*", nearest)
        blocks = SequenceMatcher(None, words, others, autojunk=False).get_matching_blocks()
        shared += ["".join(words[at : at + size]).strip() for at, _, size in blocks if size]
    return {"contains": shared}
