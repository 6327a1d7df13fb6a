"""MEMORY's `remember` and `recall`."""

import re
from collections.abc import Iterator
from typing import Any

from fanfold.abl.lines import Line
from fanfold.abl.program import Recall, Remember
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context, root
from fanfold.abl.reading.shapes import items
from fanfold.abl.reading.tables import Table
from fanfold.common.durations import parse_duration
from fanfold.engine.remembered_lists import MOST_ITEMS

_EVENT = re.compile(
    r"session:(?:start|end)|agent:(?:\*|[\w-]+):(?:before|after)|tool:(?:\*|[\w.-]+):after"
    r"|entity:[\w.]+:extracted|step:(?:enter|exit):[\w-]+"
)
_EVENTS = (
    "write `session:start`, `session:end`, `agent:NAME:before`, `agent:NAME:after`, "
    "`tool:NAME:after`, `entity:FIELD:extracted`, `step:enter:NAME` or `step:exit:NAME`"
)
_ARROW = "`STORE: value -> user.name`, or `value:` and `target:` on the lines below"
_NEEDED = {"inject_context": "paths", "load_memory": "domain", "prompt_llm": "instruction"}


def ttl(cx: Context, line: Line) -> float | None:
    """Read a time to live, in seconds."""
    text = scalars.unquote(line.value).strip()
    if seconds := parse_duration(text, ("s", "m", "h", "d"), digits=9):
        return seconds
    help = "write a number above 0 with `s`, `m`, `h` or `d`, such as `30d`"
    cx.report("FF_INVALID_VALUE", line.value_at, f"`{line.key}` cannot be `{line.value}`", help)
    return None


def _path(cx: Context, line: Line) -> str | None:
    if scalars.PATH.fullmatch(path := scalars.unquote(line.value).strip()):
        return path
    cx.malformed(line, "a dotted path, such as `user.language`")
    return None


def _paths(cx: Context, line: Line) -> tuple[str, ...] | None:
    if not (listed := scalars.list_lines(line)):
        cx.malformed(line, "a list of paths, such as `[user.language]`")
    return tuple(path for item in listed if (path := _path(cx, item))) or None


_STORE = Table(
    "STORE",
    {
        "value": code.value,
        "target": _path,
        "operation": scalars.choice("overwrite set append", "FF_INVALID_VALUE"),
        "unique": scalars.boolean,
        "max_size=maxSize": scalars.number(1, MOST_ITEMS, whole=True, code="FF_INVALID_VALUE"),
    },
    case="camel",
)


def _store(cx: Context, line: Line) -> dict[str, Any] | None:
    if not line.value or line.value.endswith("}"):
        return _store_block(cx, line)
    goes_on = line.below and not line.raw and "->" not in line.value
    value, _, target = (scalars.continued(line) if goes_on else line.value).rpartition("->")
    if not value.strip() or not scalars.PATH.fullmatch(target := target.strip()):
        cx.malformed(line, _ARROW)
        return None
    return {"value": code.value(cx, line.scalar(value.strip())), "target": target}


def _store_block(cx: Context, line: Line) -> dict[str, Any] | None:
    found = _STORE(cx, line)
    found["append"] = found.pop("operation", None) == "append"
    for key in () if found["append"] else ("unique", "max_size"):
        if found.pop(key, None):
            cx.unsupported(found.lines[key], help="add `operation: append`")
    return found if _has(cx, line, "this STORE", found, "value", "target") else None


def _event(cx: Context, line: Line) -> str | None:
    if _EVENT.fullmatch(event := scalars.unquote(line.value).strip()):
        return event
    cx.report("FF_INVALID_VALUE", line.value_at, f"`{event}` is no event of `recall`", _EVENTS)
    return None


_REMEMBER = Table("a `remember` rule", {"WHEN": code.condition, "STORE": _store, "TTL": ttl})
_RECALL = Table(
    "a `recall` rule",
    {
        "ON": _event,
        "ACTION": scalars.choice(" ".join(_NEEDED), "FF_INVALID_VALUE"),
        "PATHS": _paths,
        "DOMAIN": scalars.name,
        "INSTRUCTION": code.template,
    },
)


def remember_rules(cx: Context, line: Line) -> Iterator[Remember]:
    for keys in items(cx, line):
        found = _REMEMBER.read(cx, keys)
        if _has(cx, keys[0], "this `remember` rule", found, "WHEN", "STORE"):
            at = found.lines["store"].value_at
            yield Remember(at=at, **found.pop("store"), **found)


def recall_rules(cx: Context, line: Line) -> Iterator[Recall]:
    for keys in items(cx, line):
        if keys[0].word.startswith("on_"):
            message = f"`{keys[0].key}` is no event of `recall`"
            cx.report("FF_INVALID_VALUE", keys[0].key_at, message, f"after `ON:`, {_EVENTS}")
            for unread in keys:
                unread.skip()
            continue
        found = _RECALL.read(cx, keys)
        if "action" in found.lines and "action" not in found:
            continue
        needed = _NEEDED[found.pop("action", "prompt_llm")]
        for action, key in _NEEDED.items():
            if key not in (needed, "instruction") and found.pop(key, None):
                cx.unsupported(found.lines[key], help=f"write `ACTION: {action}`")
        if _has(cx, keys[0], "this `recall` rule", found, "ON", needed.upper()):
            for path in found.get("paths", ()):
                cx.write(path, found.lines["paths"].value_at)
                cx.declared.add(root(path))
            yield Recall(at=found.lines["on"].value_at, **found)


def _has(cx: Context, head: Line, what: str, found: BlockValues, *keys: str) -> bool:
    """Whether each key gave a value. A bad one has been reported where it was read."""
    for key in keys:
        line = found.lines.get(key.lower())
        if line is None or (key == "DOMAIN" and not found.get("domain")):
            cx.missing(head, what, key)
    return all(key.lower() in found for key in keys)
