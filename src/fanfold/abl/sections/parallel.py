"""PARALLEL: the tool calls that a step makes at once."""

import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from fanfold.abl.lines import Line
from fanfold.abl.program import Call, ForEach, ParallelCall, Position
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import items
from fanfold.abl.reading.tables import Table, keep, keep_all
from fanfold.abl.sections import calls

INVALID = "FF_INVALID_PARALLEL"

_FOR_EACH = re.compile(r"([^\W\d]\w*+)\s++(?i:IN)\s++(.+)")


class _Entry(NamedTuple):
    read: ParallelCall
    head: Line
    after_at: Position


def _for_each(cx: Context, line: Line) -> ForEach | None:
    if match := _FOR_EACH.fullmatch(scalars.unquote(line.value)):
        cx.declared.add(match[1])
        return ForEach(item=match[1], source=code.value(cx, line.scalar(match[2])))
    cx.malformed(line, "`FOR_EACH: item IN list`")
    return None


_ITEM = Table(
    "a PARALLEL item",
    {
        "CALL+": keep_all,
        "of_call=WITH/AS/WHEN+": keep_all,
        "FOR_EACH": _for_each,
        "AFTER": keep,
    },
    unknown=INVALID,
)


def parallel(cx: Context, line: Line) -> tuple[ParallelCall, ...]:
    listed = list(items(cx, line))
    if not listed:
        cx.report(INVALID, line.key_at, "this PARALLEL lists no call", "add `- CALL: tool`")
    entries = [entry for keys in listed if (entry := _entry(cx, keys))]
    _check_names(cx, entries)
    _check_order(cx, entries)
    return tuple(entry.read for entry in entries)


def _entry(cx: Context, keys: list[Line]) -> _Entry | None:
    found = _ITEM.read(cx, _flattened(keys))
    heads = found.get("call", ())
    if len(heads) != 1:
        message = "an item of PARALLEL is one tool call"
        cx.report(INVALID, keys[0].key_at, message, "start each with `- CALL: tool`")
        for key in found.get("of_call", ()):
            key.skip()
        return None
    head = heads[0]
    head.below += found.get("of_call", ())
    if (call := calls.call(cx, head)) is None:
        return None
    _check_tool(cx, call, head.span(call.tool))
    if call.store_as is None:
        message = f"this call of `{call.tool}` has no variable for its result"
        cx.report(INVALID, head.key_at, message, "add `AS: name`")
        return None
    after = found.get("after")
    needs = scalars.texts(cx, after) if after else ()
    read = ParallelCall(name=call.store_as, call=call, for_each=found.get("for_each"), after=needs)
    return _Entry(read, head, (after or head).value_at)


def _flattened(keys: list[Line]) -> list[Line]:
    """An item's keys may stand beside its CALL, or under it."""
    found = list(keys)
    for head in (key for key in keys if key.word == "call"):
        found += [below for below in head.below if below.word in ("for_each", "after")]
        head.below = [below for below in head.below if below not in found]
    return found


def _check_tool(cx: Context, call: Call, at: Position) -> None:
    tool = cx.tools.get(call.tool)
    if tool is None and cx.declares_tools:
        return  # it is reported as unknown
    if tool is None or not tool.is_read_only:
        message = f"`{call.tool}` is not known to be read-only, so it cannot run in PARALLEL"
        help = "if it changes nothing, give it `effect: read_only`; or else CALL it in its own step"
        cx.report(INVALID, at, message, help)
    elif tool.needs_confirmation:
        message = f"`{call.tool}` needs the customer's yes, which PARALLEL cannot ask for"
        cx.report(INVALID, at, message, "CALL it in a step of its own")


def _check_names(cx: Context, entries: list[_Entry]) -> None:
    seen: list[str] = []
    for read, head, _ in entries:
        if any(_overlap(read.name, other) for other in seen):
            message = f"another call of this PARALLEL also stores its result in `{read.name}`"
            cx.report(INVALID, head.key_at, message, "give each its own `AS`")
        seen.append(read.name)


def _check_order(cx: Context, entries: list[_Entry]) -> None:
    by_name = {entry.read.name: entry for entry in entries}
    needs = {name: [n for n in e.read.after if n in by_name] for name, e in by_name.items()}
    for read, _, at in entries:
        for name in (name for name in read.after if name not in by_name):
            help = cx.suggest(name, by_name) or "name the `AS` variable of another call here"
            cx.report(INVALID, at, f"no call of this PARALLEL has `AS: {name}`", help)
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"these calls wait for each other: {' → '.join(cycle)}"
        cx.report(INVALID, by_name[cycle[0]].after_at, message, "remove one `AFTER`")
        return
    seen: dict[str, set[str]] = {}
    for name in order:
        seen[name] = {name}.union(*(seen[need] for need in needs[name]))
        _check_reads(cx, by_name[name], (other for other in by_name if other not in seen[name]))


def _check_reads(cx: Context, entry: _Entry, unseen: Iterable[str]) -> None:
    call, for_each = entry.read.call, entry.read.for_each
    parts = (*call.arguments.values(), call.when, for_each and for_each.source)
    paths = [path for part in parts if part for path in part.paths]
    if tool := cx.tools.get(call.tool):
        paths += tool.parameter_names - call.arguments.keys()
    for name in unseen:
        if any(_overlap(name, path) for path in paths):
            message = f"this call reads `{name}` as it was before the step, and not the new result"
            cx.report("FF_PARALLEL_ORDER", entry.head.key_at, message, f"add `AFTER: [{name}]`")


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def check_step(cx: Context, found: BlockValues) -> None:
    """Check the keys that a step may have, with PARALLEL and without."""
    lines = found.lines
    if "parallel" not in lines:
        for line in (lines[key] for key in ("on_partial", "max_concurrency") if key in lines):
            message = f"`{line.key}` does nothing in a step with no PARALLEL"
            cx.report("FF_IGNORED_VALUE", line.key_at, message, "remove it")
        return
    if "call" in lines:
        message = "a step cannot have both CALL and PARALLEL"
        help = "list the call under PARALLEL, or give it a step of its own"
        cx.report(INVALID, lines["call"].key_at, message, help)
    if found.get("reasoning"):
        message = "a step that reasons cannot have PARALLEL"
        cx.report(INVALID, lines["reasoning"].key_at, message, "set `REASONING: false`")
