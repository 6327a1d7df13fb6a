"""CONSTRAINTS."""

import re
from typing import Any

from fanfold.abl.expressions.tokens import STRING
from fanfold.abl.lines import Line
from fanfold.abl.program import Constraint, Escalate, Violation
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context, root
from fanfold.abl.reading.shapes import detach_keys
from fanfold.abl.reading.tables import Table, keep
from fanfold.abl.sections import bodies, responses, targets

_KINDS = ("REQUIRE", "LIMIT", "RESTRICT", "WARN")
_RULE = re.compile(rf"({'|'.join(_KINDS)})(?::\s*+|\s++)(.*)", re.IGNORECASE | re.DOTALL)
_CLAUSE = re.compile(rf"""{STRING}|["'].*|(?<=\s)(?P<word>BEFORE|WHEN):?(?=\s)""", re.DOTALL)
_BEFORE_TOOL = re.compile(r"(?:calling|tool)\s++([\w.-]++)(?:\(\))?")


def read_constraints(cx: Context, lines: list[Line], *, builtins: bool) -> list[Constraint]:
    found = []
    for line in lines:
        head, *others = (line.block() or [line]) if line.dash else [line]
        if rule := _RULE.fullmatch(head.text):
            keys = [*detach_keys(head), *others]
            head.value = head.value if head.raw else rule[2]
            found += _constraint(cx, rule[1].lower(), head, keys, builtins)
        elif line.key and not line.value:
            if line.word != "always":
                message = f"the label `{line.key}` means nothing: its rules apply at all times"
                cx.report("W823", line.key_at, message, "narrow a rule with WHEN or BEFORE")
            found += read_constraints(cx, line.block(), builtins=builtins)
        else:
            message = f"`{head.text}` is not a rule, so it is left out"
            help = cx.suggest(head.key or head.text.partition(" ")[0], _KINDS)
            help = (
                help or "start it with REQUIRE, LIMIT, RESTRICT or WARN; prose goes in LIMITATIONS"
            )
            cx.report("FF_UNKNOWN_KEY", head.key_at, message, help)
            line.skip()
    return found


def _clauses(head: Line) -> dict[str, Line]:
    """The rule's own condition, under "", and what follows BEFORE and WHEN."""
    text = head.value if head.raw else scalars.continued(head)
    found, word, start = {}, "", 0
    for match in _CLAUSE.finditer(text):
        if match["word"]:
            found[word] = text[start : match.start()]
            word, start = match["word"].lower(), match.end()
    found[word] = text[start:]
    return {word: head.scalar(part.strip()) for word, part in found.items()}


def _constraint(
    cx: Context, kind: Any, head: Line, keys: list[Line], builtins: bool
) -> list[Constraint]:
    lines = _clauses(head)
    found = _KEYS.read(cx, keys)
    lines |= {key: found.pop(key) for key in ("when", "before") if key in found}
    conditions = {
        attribute: code.condition(cx, lines[key], bound=("tool_args",))
        for attribute, key in (("condition", ""), ("when", "when"))
        if key in lines
    }
    if not builtins and any(root(p) == "tool_args" for c in conditions.values() for p in c.paths):
        message = "`tool_args` has no value unless `guardrail_builtins` is on"
        help = "set `guardrail_builtins: true` under EXECUTION"
        cx.report("GUARDRAIL_BUILTIN_NOT_BOUND", head.span("tool_args"), message, help)
    found.update(conditions)
    if "before" in lines and not _checkpoint(cx, lines["before"], found, warns=kind == "warn"):
        return []
    rule = Constraint(kind=kind, **found)
    if rule.before_tool is not None:
        cx.call_rules.append((rule, head))
    return [rule]


def _checkpoint(cx: Context, line: Line, found: BlockValues, *, warns: bool) -> bool:
    if line.value.split() == ["returning", "results"]:
        found["before_results"] = True
    elif tool := _BEFORE_TOOL.fullmatch(line.value):
        found["before_tool"] = name = tool[1]
        if name not in cx.tools:
            message = f"unknown tool `{name}`, so this rule never runs"
            help = cx.suggest(name, cx.tools) or "give its signature under `TOOLS:`"
            harmless = warns or (name in cx.undeclared and not cx.tools)
            fault = "FF_UNDECLARED_TOOL" if harmless else "FF_INEFFECTIVE_GUARD"
            cx.report(fault, line.span(name), message, help)
    else:
        message = f"`BEFORE {line.value}` is not a checkpoint, so this rule does nothing"
        help = "write `BEFORE calling tool_name` or `BEFORE returning results`"
        cx.report("W824" if warns else "FF_INEFFECTIVE_GUARD", line.value_at, message, help)
        return False
    return True


def _violation(cx: Context, line: Line) -> Violation:
    inline = _inline(cx, line) if line.value else {}
    found = _BLOCK.read(cx, bodies.statements(line.block()))
    for action in found.pop("actions", ()):
        inline |= action
    if "max_repeats" in found:
        found.setdefault("on_exhausted", Violation(target=Escalate()))
    return Violation(**(inline | found))


def _inline(cx: Context, line: Line) -> dict[str, Any]:
    word, rest = ("", "") if line.raw else targets.keyword(line)
    # In `ON_FAIL: Block bookings are closed` the first word is only the start of a text.
    is_keyword = line.value[: len(word)].isupper() or not rest or scalars.is_quoted(rest)
    if is_keyword and (found := _action(cx, line, word, rest)) is not None:
        return found
    keys = detach_keys(line)
    found = {"respond": responses.plain_respond(cx, line)}
    line.below = keys
    return found


def _action(cx: Context, line: Line, word: str, rest: str) -> dict[str, Any] | None:
    match word:
        case "respond" | "block":
            said = {"respond": responses.respond(cx, line.scalar(rest))} if rest else {}
            return said | {"block": word == "block"}
        case "escalate":
            targets.reaches_nobody(cx, line)
            return {"target": targets.escalate(cx, line.scalar(rest), rest)}
        case "handoff" if rest:
            return {"target": targets.handoff_target(cx, line, rest)}
        case "goto" if rest:
            return {"target": targets.target(cx, line.scalar(rest))}
        case "retry":
            return {"retry": rest != "false"}
        case "continue":
            return {"proceed": True}
        case "redact":
            cx.unprotected(line.scalar(line.value), "`REDACT`", "use a guardrail that redacts")
            return {}
    return None


def _keyed(cx: Context, line: Line) -> list[dict[str, Any]]:
    word, rest = targets.keyword(line) if line.word == "then" else (line.word, line.value)
    found = _action(cx, line, word, rest)
    return [{"target": targets.target(cx, line)} if found is None else found]


_BLOCK = Table(
    "ON_FAIL",
    {
        "CLEAR+": scalars.texts,
        "RESPOND": responses.plain_respond,
        "COLLECT+": scalars.texts,
        "actions=GOTO/RETRY/THEN/ESCALATE/HANDOFF/BLOCK+": _keyed,
        "MAX_REPEATS": scalars.count,
        "ON_EXHAUSTED": _violation,
    },
)
_KEYS = Table("a constraint", {"ON_FAIL": _violation, "WHEN": keep, "BEFORE": keep})
