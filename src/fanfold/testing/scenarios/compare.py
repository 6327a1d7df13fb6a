"""The comparison of a turn with its expectations."""

import difflib
import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fanfold.abl.expressions.values import get_path, to_text
from fanfold.conversation.reply import BETWEEN
from fanfold.conversation.result import Turn
from fanfold.testing.scenarios.document import Bare, Key, as_data
from fanfold.testing.scenarios.schema import Expect, ExpectedReply

ANY_ORDER = "any_order"


def differences(
    expect: Expect, turn: Turn, variables: Mapping[str, Any], calls: Mapping[str, list[Any]]
) -> Iterator[tuple[Key, str]]:
    """Yield each expectation that is not met: its key under `expect`, and what to show of it."""
    data = turn.to_dict()
    if expect.reply is not None:
        yield from _reply(expect.reply, _composed(turn.reply))
    wanted: dict[Key, tuple[Any, Any]] = {
        (name,): (getattr(expect, name), data[name])
        for name in ("status", "requests", "questions")
        if getattr(expect, name) is not None
    }
    for path, value in expect.variables.items():
        wanted["variables", path] = value, get_path(variables, path)
    for tool, value in expect.calls.items():
        made = calls.get(tool, [])
        if isinstance(value, dict) and isinstance(value.get(ANY_ORDER), list):
            value = value[ANY_ORDER]
            made = _in_order_of(value, made)
        wanted["calls", tool] = value, len(made) if isinstance(value, str) else made
    for key, (expected, actual) in wanted.items():
        if not matches(expected, actual):
            shown = _diff(_lines(as_data(expected)), _lines(_as_far_as(expected, actual)))
            yield key, f"{'.'.join(map(str, key))} is not as expected\n{shown}"
    yield from _events(expect, [{**event.data, "type": event.type} for event in turn.events])


def matches(expected: Any, actual: Any) -> bool:
    """A mapping matches in the keys that it gives, and an unquoted scalar by how it is written."""
    match expected:
        case dict():
            return isinstance(actual, dict) and all(
                key in actual and matches(value, actual[key]) for key, value in expected.items()
            )
        case list():
            same_length = isinstance(actual, list) and len(actual) == len(expected)
            return same_length and all(map(matches, expected, actual))
        case Bare():
            typed = as_data(expected)
            same = typed == actual and isinstance(typed, bool) == isinstance(actual, bool)
            return same or expected == to_text(actual)
    return bool(expected == actual)


def paragraphs(*texts: str) -> list[str]:
    return [part.strip() for text in texts for part in text.split(BETWEEN) if part.strip()]


def _in_order_of(expected: list[Any], actual: list[Any]) -> list[Any]:
    """`actual`, with each item that is expected in the place where it is."""
    rest, places = list(actual), {}
    for at in sorted(
        range(len(expected)), key=lambda at: -len(str(expected[at]))
    ):  # narrowest first
        fitting = (index for index, item in enumerate(rest) if matches(expected[at], item))
        if (index := next(fitting, None)) is not None:
            places[at] = rest.pop(index)
    ordered = [
        places[at] if at in places else rest.pop(0)
        for at in range(len(expected))
        if at in places or rest
    ]
    return ordered + rest


def _composed(text: str) -> str:
    """An accent may be saved as a character of its own, and looks just the same."""
    return unicodedata.normalize("NFC", text)


def _reply(expected: ExpectedReply, reply: str) -> Iterator[tuple[Key, str]]:
    if expected.equals is not None and _composed(expected.equals).strip() != reply.strip():
        shown = _diff(expected.equals.strip().splitlines(), reply.splitlines())
        yield ("reply",), f"the reply is not as expected\n{shown}"
    if expected.any_order is not None:
        wanted, said = (
            sorted(paragraphs(*map(_composed, expected.any_order))),
            sorted(paragraphs(reply)),
        )
        if wanted != said:
            yield ("reply",), f"the reply is not as expected\n{_diff(wanted, said)}"
    quoted = "\n".join(f"  {line}" for line in reply.splitlines())
    for index, text in enumerate(expected.contains):
        if _composed(text) not in reply:
            yield ("reply", "contains", index), f"the reply lacks {text!r}\n{quoted}"
    for index, text in enumerate(expected.lacks):
        if _composed(text) in reply:
            yield ("reply", "lacks", index), f"the reply contains {text!r}\n{quoted}"


def _events(expect: Expect, events: Sequence[dict[str, Any]]) -> Iterator[tuple[Key, str]]:
    types = list(dict.fromkeys(event["type"] for event in events))
    for index, expected in enumerate(expect.events):
        if not any(matches(expected, event) for event in events):
            alike = [_as_far_as(expected, e) for e in events if e["type"] == expected.get("type")]
            shown = _diff(_lines(as_data(expected)), _lines(alike) if alike else [", ".join(types)])
            yield ("events", index), f"no such event\n{shown}"
    for index, name in enumerate(expect.no_events):
        if name in types:
            yield ("no_events", index), f"there was a `{name}` event"


def _as_far_as(expected: Any, actual: Any) -> Any:
    """`actual`, cut down to the keys that `expected` speaks of."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        known = expected.keys() <= actual.keys()
        return (
            {key: _as_far_as(expected[key], actual[key]) for key in expected} if known else actual
        )
    if isinstance(expected, list) and isinstance(actual, list) and expected:
        return [_as_far_as(expected[min(at, len(expected) - 1)], a) for at, a in enumerate(actual)]
    return actual


def _lines(value: Any) -> list[str]:
    items = value if isinstance(value, list) and value else [value]
    return [json.dumps(item, ensure_ascii=False) for item in items]


def _diff(expected: Sequence[str], actual: Sequence[str]) -> str:
    """`-` marks what was expected, and `+` what there was."""
    return "\n".join(line for line in difflib.ndiff(expected, actual) if not line.startswith("?"))
