"""A flow's targets: a step, completion, a person, or another agent."""

import re
from dataclasses import replace

from fanfold.abl.lines import Line
from fanfold.abl.program import (
    Complete,
    Delegate,
    Escalate,
    Goto,
    Handoff,
    Priority,
    Target,
    Template,
    to_number,
)
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.tables import Table

_KEYWORD = re.compile(r"(\w++):?\s*+(.*)", re.DOTALL)
_REASON = re.compile(r"(?:WITH\s++)?REASON\b:?\s*+", re.IGNORECASE)
_PRIORITY = re.compile(r"""(?:^|(?<=\s))(?:WITH\s)?(?:PRIORITY:?|(?i:priority):)\s++(\S++)$""")
_LEVELS: tuple[Priority, ...] = ("critical", "high", "medium", "low")
_MIN_REASON = 5


def keyword(line: Line) -> tuple[str, str]:
    """The first word of the value in lower case, and the rest."""
    match = _KEYWORD.fullmatch(line.value)
    return (match[1].lower(), match[2]) if match else ("", line.value)


def target(cx: Context, line: Line) -> Target:
    name = scalars.unquote(line.value)
    if name in cx.steps:
        return Goto(step=name)
    word, rest = keyword(line)
    if name.lower() == "complete":
        return Complete()
    if word == "escalate":
        cx.flow_escalations.append(line.value_at)
        return escalate(cx, line, rest)
    if word == "handoff" and rest:
        return handoff_target(cx, line, rest)
    return goto(cx, line)


def goto(cx: Context, line: Line) -> Goto:
    name = scalars.unquote(line.value)
    if name not in cx.steps:
        help = cx.suggest(name, cx.steps) or cx.suggest(name, ("COMPLETE", "ESCALATE"))
        help = help or "name a step of this flow, COMPLETE or ESCALATE"
        cx.report("DANGLING_STEP_REF", line.value_at, f"unknown step `{name}`", help)
    return Goto(step=name)


def priority(cx: Context, line: Line) -> Priority | None:
    rank = to_number(scalars.unquote(line.value))
    if rank is not None:
        return _LEVELS[min(max(int(rank), 0), 3)]
    level: Priority | None = scalars.choice(" ".join(_LEVELS))(cx, line)
    return level


def reason(cx: Context, line: Line) -> Template:
    found = code.template(cx, line)
    if len(found.source.strip()) < _MIN_REASON:
        message = f"an escalation's reason needs at least {_MIN_REASON} characters"
        cx.report("INVALID_ESCALATION_REASON", line.value_at, message, "say why a person is needed")
    return found


_ESCALATE = Table("ESCALATE", {"REASON": reason, "PRIORITY": priority})


def escalate(cx: Context, line: Line, rest: str) -> Escalate:
    """`rest` is what follows the keyword: `[WITH REASON:] text [PRIORITY: level]`."""
    found = _ESCALATE.read(cx, line.block())
    if (
        not scalars.is_quoted(rest)
        and (level := _PRIORITY.search(rest))
        and '"' not in level[1][1:-1]
    ):
        written = line.scalar(level[1])
        written.key = "PRIORITY"
        found["priority"] = priority(cx, written) or "medium"
        rest = rest[: level.start()].rstrip(" ,")
    if label := _REASON.match(rest):
        rest = rest[label.end() :]
    if rest and rest != "true":
        found["reason"] = reason(cx, line.scalar(rest))
    return Escalate(**found)


def reaches_nobody(cx: Context, line: Line) -> None:
    cx.report(
        "FF_ESCALATION_REACHES_NOBODY",
        line.value_at,
        "an escalation from here marks the conversation as escalated, and reaches no person",
        "to reach one, escalate from a trigger or a flow step, with `routing` under `ESCALATE:`",
    )


def handoff_target(cx: Context, line: Line, rest: str) -> Handoff:
    name = scalars.unquote(rest.removeprefix("TO ").strip())
    cx.transfers.append(found := Handoff(agent=name, at=line.span(name)))
    return found


def field_map(cx: Context, line: Line) -> dict[str, str]:
    """`child_field: parent_variable` lines."""
    entries = scalars.entries(cx, line).items()
    return {key: path for key, entry in entries if (path := scalars.variable(cx, entry))}


_ON_RETURN = Table("an action's ON_RETURN", {"MAP": field_map})
_TRANSFER = Table(
    "a HANDOFF or DELEGATE action",
    {
        "returns=RETURN/EXPECT_RETURN": scalars.boolean,
        "map=ON_RETURN": lambda cx, line: _ON_RETURN(cx, line).get("map"),
    },
)


def delegate(cx: Context, line: Line) -> Delegate:
    found = Delegate(agent=scalars.unquote(line.value), at=line.value_at)
    cx.transfers.append(found := replace(found, **_TRANSFER.read(cx, line.block())))
    return found


def handoff(cx: Context, line: Line) -> Handoff:
    name = scalars.unquote(line.value)
    if name not in cx.handoff_targets:
        help = cx.suggest(name, cx.handoff_targets) or f"add `- TO: {name}` under `HANDOFF:`"
        message = f"`{name}` has no entry in this agent's HANDOFF section"
        cx.report("INVALID_HANDOFF_TARGET", line.value_at, message, help)
    return Handoff(agent=name, at=line.value_at, **_TRANSFER.read(cx, line.block()))
