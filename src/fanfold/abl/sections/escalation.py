"""ESCALATE."""

import re

from fanfold.abl.expressions.tokens import STRING
from fanfold.abl.lines import Line, descendants
from fanfold.abl.program import Escalation, HumanContext, HumanRouting, HumanRule, Json, Trigger
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import items, named, pairs
from fanfold.abl.reading.tables import Table
from fanfold.abl.sections import calls, targets

_RULE = re.compile(rf"""(?:IF\s)?((?:{STRING}|[^:"'])++):\s*+(.+)""")
_ANSWER = ("decision", "human")
_TRIGGER = Table(
    "an escalation trigger",
    {
        "WHEN": code.judged,
        "REASON": targets.reason,
        "PRIORITY": targets.priority,
        "TAGS+": scalars.texts,
        "sets=SET+": calls.assignments,
    },
)
_CONTEXT = Table("context_for_human", {"TEMPLATE": code.template, "INCLUDE+": scalars.texts})
_ROUTING = Table(
    "routing",
    {
        **dict.fromkeys(["id", "connection", "queue", "priority"], scalars.name),
        "when": code.condition,
        "skills+": scalars.texts,
        "post_agent": scalars.choice("end return"),
    },
)
_HUMAN_RULE = Table(
    "on_human_complete",
    {
        "when=IF/WHEN/CONDITION": lambda cx, line: code.condition(cx, line, bound=_ANSWER),
        "ACTION/THEN": scalars.name,
    },
)


def _triggers(cx: Context, line: Line) -> list[Trigger]:
    found = []
    for keys in items(cx, line):
        read = _TRIGGER.read(cx, keys)
        if "when" not in read:
            cx.missing(keys[0], "this trigger", "WHEN")
            continue
        found.append(trigger := Trigger(**read))
        if " in " in (trigger.when.prose or ""):
            message = "`in` is prose here, though other ABL runtimes read it as an operator"
            cx.report("FF_OPERATOR_IN_PROSE", read.lines["when"].span(" in "), message, "reword it")
    if {"prose", "expression"} <= {trigger.when.kind for trigger in found}:
        message = "a prose trigger can fire only while an expression trigger is true too"
        help = "write all of an agent's triggers as prose, or all as expressions"
        cx.report("FF_PROSE_TRIGGER_BLOCKED", line.key_at, message, help)
    return found


def _context(cx: Context, line: Line) -> list[HumanContext]:
    if line.value:
        found = [HumanContext(name=name) for name in scalars.texts(cx, line)]
    else:
        entries = named(line.block(), "name")
        found = [HumanContext(name=one.name, **_CONTEXT.read(cx, one.keys)) for one in entries]
    cx.read(*(name for one in found for name in (one.name, *one.include)))
    return found


def _routing(cx: Context, line: Line) -> list[HumanRouting]:
    found = []
    listed = line.below and line.below[0].dash
    for keys in items(cx, line) if listed else [pairs(cx, line)]:
        free = {
            key.key: _passed_on(cx, key)
            for key in keys
            if key.key and key.word not in _ROUTING.keys
        }
        metadata = free.pop("metadata", {})
        read = _ROUTING.read(cx, [key for key in keys if not key.key or key.word in _ROUTING.keys])
        if "queue" in read:
            code.template_of(cx, read.lines["queue"], read["queue"])
        free |= metadata if isinstance(metadata, dict) else {"metadata": metadata}
        found.append(HumanRouting(metadata=free, **read))
    return found


def _passed_on(cx: Context, line: Line) -> Json:
    """A free key's value. Its texts are templates, checked here and rendered on escalating."""
    for leaf in (line, *descendants(line)):
        code.template_of(cx, leaf, leaf.value)
    return (
        scalars.text_map(cx, line)
        if line.value.startswith("{") and line.value[:2] != "{{"
        else scalars.data(cx, line)
    )


def _human_rules(cx: Context, line: Line) -> list[HumanRule]:
    found = []
    for keys in items(cx, line):
        inline = _RULE.fullmatch(keys[0].text) if len(keys) == 1 else None
        if inline:
            test = "always" if inline[1].upper() == "ELSE" else inline[1].strip()
            when = code.condition(cx, keys[0].scalar(test), bound=_ANSWER)
            found.append(HumanRule(when=when, action=scalars.unquote(inline[2])))
        elif len(read := _HUMAN_RULE.read(cx, keys)) == len(("when", "action")):
            found.append(HumanRule(**read))
        else:
            cx.malformed(keys[0], "`- IF condition: ACTION`")
    return found


_ESCALATE = Table(
    "ESCALATE",
    {
        "triggers+": _triggers,
        "context=context_for_human+": _context,
        "routing+": _routing,
        "on_human_complete+": _human_rules,
    },
    idle="connector_action",
)


def read_escalation(cx: Context, header: Line, lines: list[Line]) -> Escalation:
    """Items directly under the section are triggers."""
    loose = header.scalar("")
    loose.below = [line for line in lines if line.dash]
    read = _ESCALATE.read(cx, [line for line in lines if not line.dash])
    read["triggers"] = (*read.get("triggers", ()), *_triggers(cx, loose))
    found = Escalation(**read)
    if not any(one.connection or one.queue or one.skills for one in found.routing):
        message = "an escalation is recorded, but reaches no person"
        help = "add `routing` with a `connection`"
        cx.report("FF_ESCALATION_REACHES_NOBODY", header.key_at, message, help)
    return found
