"""COMPLETE and GUARDRAILS."""

from collections.abc import Mapping
from dataclasses import replace

from fanfold.abl.lines import Line
from fanfold.abl.program import Completion, Guardrail
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context, root
from fanfold.abl.reading.shapes import Named, items, named, pairs
from fanfold.abl.reading.tables import Table, keep, keep_all
from fanfold.abl.sections import bodies, calls, responses

_COMPLETION = Table(
    "a COMPLETE item",
    {
        "WHEN": lambda cx, line: code.condition(cx, line, "complete"),
        "RESPOND": responses.respond,
        "sets=SET+": calls.assignments,
        "TERMINAL": scalars.boolean,
        "STORE": scalars.name,
        f"rich={'/'.join(responses.RICH).upper()}/ACTIONS+": keep_all,
    },
    idle="model_context",
)


def completions(cx: Context, line: Line) -> list[Completion]:
    found = []
    for keys in items(cx, line):
        read = _COMPLETION.read(cx, bodies.adopted(keys))
        read["rich"] = responses.without_text(cx, read.pop("rich", ()))
        if "store" in read:
            cx.write(read["store"], read.lines["store"].value_at)
        if "when" in read:
            found.append(Completion(**read))
        else:
            cx.missing(keys[0], "this COMPLETE item", "WHEN")
    return found


_BOUND = {
    "input": {"input"},
    "output": {"output", "response"},
    "both": {"input", "output", "response"},
    "tool_input": {"tool_input"},
    "tool_output": {"tool_output"},
    "handoff": {"handoff"},
}
_TEXT_NAMES = {"text"}.union(*_BOUND.values())
_GUARDRAIL = Table(
    "a guardrail",
    {
        "kind": scalars.choice(" ".join(_BOUND), "FF_INVALID_VALUE"),
        "action": scalars.choice("warn block redact escalate fix filter reask", "FF_INVALID_VALUE"),
        "message": code.template,
        "priority": scalars.number(),
        "check": lambda cx, line: code.condition(cx, line, bound=_TEXT_NAMES),
        "llm_check": scalars.text,
        "threshold": scalars.fraction,
        "max_reasks": scalars.count,
        "reask_exhausted_message": code.template,
        "fix_strategy": scalars.choice("truncate strip_html redact_pii normalize custom"),
        "fix_expression": code.expression,
        "max_length": scalars.positive,
        "provider": keep,
        "severity_actions": keep,
    },
    idle="category streaming* filter_min_length description",
)


def read_guardrails(cx: Context, lines: list[Line]) -> tuple[Guardrail, ...]:
    found = [one for entry in named(lines, "name") for one in _guardrails(cx, entry)]
    return tuple(sorted(found, key=lambda guardrail: guardrail.priority))


def _guardrails(cx: Context, entry: Named) -> list[Guardrail]:
    """One for each of its tests, so that a model judges what the `check` has left."""
    read = _GUARDRAIL.read(cx, entry.keys)
    provider, severities = read.pop("provider", None), read.pop("severity_actions", None)
    warns = read.get("action", "warn") == "warn"
    if provider:
        advice = "write a `check` or an `llm_check` in its place"
        _unsupported(cx, provider, "a guardrail `provider`", advice, harmless=warns)
    if severities:
        stricter = warns and any(each.value != "warn" for each in pairs(cx, severities))
        _unsupported(cx, severities, "`severity_actions`", "set `action`", harmless=not stricter)
    if "check" not in read and "llm_check" not in read:
        if not provider:
            cx.missing(entry.head, f"guardrail `{entry.name}`", "check")
        return []
    found = Guardrail(name=entry.name, **read)
    for name in map(root, found.check.paths if found.check else ()):
        if name in _TEXT_NAMES - _BOUND[found.kind] - {"text", "input"} - cx.declared:
            message = f"`{name}` has no value in a guardrail of kind `{found.kind}`"
            at = read.lines["check"].span(name)
            fault = "GUARDRAIL_BUILTIN_NOT_BOUND" if warns else "FF_INEFFECTIVE_GUARD"
            cx.report(fault, at, message, "read `text` instead")
    if found.kind in ("tool_input", "tool_output") and not warns and not cx.undeclared:
        _check_against_tools(cx, found, read.lines)
    if found.action == "reask" and found.kind != "output":
        message = "only output can be asked for again, so other content is blocked"
        cx.report("FF_IGNORED_VALUE", read.lines["action"].value_at, message, "use `block`")
    if found.action == "fix" and not found.fix_strategy:
        message = "`fix` has no `fix_strategy`, so it blocks"
        cx.report("FF_IGNORED_VALUE", read.lines["action"].value_at, message, "add `fix_strategy:`")
    if found.llm_check is not None:
        cx.llm_checks.append((found, read.lines["llm_check"].value_at))
    if found.check is None or found.llm_check is None:
        return [found]
    return [replace(found, llm_check=None), replace(found, check=None)]


def _check_against_tools(cx: Context, rail: Guardrail, lines: Mapping[str, Line]) -> None:
    """Report a guardrail on tools' data that none of the agent's own tools would ever give it."""
    tools, paths = cx.tools.values(), rail.check.paths if rail.check else ()
    if not tools:
        message = "this agent has no tools, so this guardrail would stop nothing"
        help = "move it to the agent that has the tool"
        return cx.report("FF_INEFFECTIVE_GUARD", lines["kind"].value_at, message, help)
    arguments = rail.kind == "tool_input"
    declared = [tool.parameter_names if arguments else tool.result_names for tool in tools]
    names, reads_content = set[str]().union(*declared), _TEXT_NAMES & set(map(root, paths))
    for path in paths:
        name, _, rest = path.partition(".")
        at, wanted = lines["check"].span(path), root(rest)
        if (
            name == rail.kind
            and wanted not in {"", "length", *names}
            and (arguments or all(declared))
        ):
            message = f"no tool declares `{wanted}`, so this guardrail would stop nothing"
            help = cx.suggest(wanted, names) or "name it in a signature under `TOOLS:`"
            cx.report("FF_INEFFECTIVE_GUARD", at, message, help)
        elif name in names - cx.declared - cx.writes and not reads_content:
            message = f"`{name}` is no variable, and here does not mean the tool's `{name}`"
            cx.report("FF_INEFFECTIVE_GUARD", at, message, f"write `{rail.kind}.{path}`")
    return None


def _unsupported(cx: Context, line: Line, what: str, help: str, *, harmless: bool) -> None:
    if harmless:
        cx.unsupported(line, what, help)
    else:
        cx.unprotected(line, what, help)
