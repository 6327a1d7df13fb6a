"""Names that are read and never written, or written and never read."""

from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter

from fanfold.abl.expressions import nodes
from fanfold.abl.lines import Line
from fanfold.abl.program import Agent, Condition, Tool
from fanfold.abl.reading.context import SUPPLIED, Context, root
from fanfold.abl.sections.agent import AgentDraft

_TOOL_NAMES = frozenset({"result", "error", "success"})
_RUNTIME_NAMES = frozenset(
    {"channel", "system", "env", "input", "turn_input", "intent", "session", "caller"}
)


def written(draft: AgentDraft) -> set[str]:
    """Every top-level name that the agent itself may give a value."""
    agent = draft.agent
    results = (field.name for t in agent.tools.values() if t.returns for field in t.returns.fields)
    persistent = map(root, agent.memory.persistent)
    return {*draft.cx.writes, *agent.tools, *results, *persistent, *agent.entities}


def check_variables(draft: AgentDraft, passed_in: Collection[str], taken: Collection[str]) -> None:
    """Other agents give this one the names `passed_in`, and read back those `taken`."""
    agent, cx = draft.agent, draft.cx
    given = written(draft).union(passed_in, SUPPLIED)
    known = given | cx.declared | (_TOOL_NAMES if agent.tools else set())
    for condition, line, bound in cx.conditions:
        _check_paths(cx, condition, line, known, bound)
        _check_empty_test(cx, condition, line)
    for name, variable in agent.memory.session.items():
        if root(name) not in given and name not in taken:
            help = "SET it, give it an INITIAL value, or let the host supply it"
            cx.report("W801", variable.at, f"nothing in the agent writes `{name}`", help)
    parameters = (one.name for tool in agent.tools.values() for one in tool.parameters)
    used = cx.reads.union(taken, parameters, *(one.depends_on for one in agent.gather))
    for field in agent.gather:
        if field.required and field.name not in used:
            message = f"`{field.name}` is required, but nothing reads it"
            help = "use it in a COMPLETE rule, a route or a reply, or make it optional"
            cx.report("UNUSED_REQUIRED_GATHER_FIELD", field.at, message, help)
    _check_arguments(cx, agent, known)
    _check_call_rules(cx, agent)
    _check_dependencies(cx, agent)
    _check_conversions(cx, agent)
    _check_silent_fields(cx, agent)
    _check_sources(cx, agent)


def _check_arguments(cx: Context, agent: Agent, known: set[str]) -> None:
    for tool, parameter, value, line in cx.arguments if agent.flow else ():
        declared = agent.tools[tool].parameters if tool in agent.tools else ()
        if not any(each.name == parameter and each.required for each in declared):
            continue
        for path in value.paths:
            if (help := _unknown(cx, path, known)) is not None:
                name = root(path)
                message = f"`{tool}` needs `{parameter}`, but nothing declares or writes `{name}`"
                help = help or "gather it, SET it, or put quotes around a text"
                cx.report("FF_UNSET_ARGUMENT", line.span(name), message, help)


def _check_call_rules(cx: Context, agent: Agent) -> None:
    for rule, line in cx.call_rules:
        if (tool := agent.tools.get(rule.before_tool or "")) is None:
            continue
        read = {*rule.condition.paths, *(rule.when.paths if rule.when else ())}
        read |= _RUNTIME_NAMES.intersection(map(root, read))
        for name in (each.name for each in tool.parameters if each.name in read):
            if name in _RUNTIME_NAMES and name not in agent.own_names:
                message = f"`{name}` is what `{tool.name}` is passed, and also the runtime's value"
                help = f"give `{tool.name}`'s parameter a name of its own"
                help += ", or read `session.channel`" if name == "channel" else ""
            elif name in agent.computed_names(tool):
                message = f"`{name}` is an argument and a variable, so this rule must hold for both"
                help = f"give `{tool.name}`'s parameter a name of its own"
            elif name not in agent.own_names and (other := _reporter_of_flag(agent, tool, name)):
                message = (
                    f"`{name}` is what `{tool.name}` is passed, and not what `{other}` reports"
                )
                help = f"to test the result, read `{other}.{name}`"
            else:
                continue
            cx.report("FF_AMBIGUOUS_RULE_NAME", line.span(name), message, help)


def _reporter_of_flag(agent: Agent, tool: Tool, name: str) -> str | None:
    """Another tool whose result has a true-or-false field of that name."""
    for other in agent.tools.values():
        fields = other.returns.fields if other.returns and other is not tool else ()
        if any(field.name == name and field.type.kind == "boolean" for field in fields):
            return other.name
    return None


def _unknown(cx: Context, path: str, known: set[str]) -> str | None:
    """None if the path may have a value. Otherwise a suggestion, which may be empty."""
    name = root(path)
    if name in known or name.startswith("_"):
        return None
    help = cx.suggest(name, known)
    # An unknown object is usually the host's data, unless it is nearly a known name.
    return help or ("" if name == path else None)


def _check_conversions(cx: Context, agent: Agent) -> None:
    in_steps = {field.name for field in agent.all_fields if field not in agent.gather}
    for name, found in cx.fields.items():
        if name not in in_steps and "convert_to" in found.get("semantics", ()):
            line = found["semantics"].lines["convert_to"]
            cx.unsupported(line, "`convert_to` outside a flow", "gather the field in a FLOW step")


def _check_silent_fields(cx: Context, agent: Agent) -> None:
    """Beside a flow, a top-level field is only a declaration."""
    steps = agent.flow.steps.values() if agent.flow else ()
    gathered = {field.name for step in steps for field in step.gather}
    for field in agent.gather if steps else ():
        if field.extract_only and field.name not in gathered:
            line = cx.fields[field.name].lines["extract_only"]
            cx.unsupported(
                line, "`extract_only` beside a FLOW", "list the field in a step's GATHER"
            )


def _check_sources(cx: Context, agent: Agent) -> None:
    for name, sources in agent.satisfied_by.items():
        limited = [f for f in agent.all_fields if f.name == name and f.satisfied_by is not None]
        if not sources and all(field.satisfied_by for field in limited):
            message = f"no source is in every `satisfied_by` of `{name}`, so nothing can fill it"
            cx.report("FF_INVALID_VALUE", limited[-1].at, message, "give them the same list")


def _check_paths(
    cx: Context, condition: Condition, line: Line, known: set[str], bound: Collection[str]
) -> None:
    for path in condition.paths:
        name, at = root(path), line.span(path)
        if path == "intent.intent_count":
            message = "`intent.intent_count` never has a value"
            cx.report("FF_INTENT_COUNT", at, message, "let MULTI_INTENT handle several requests")
        elif name.startswith(("_last_fan_out", "_fan_out_result_")):
            message = f"`{name}` is kept for diagnosis, and is not meant for logic"
            cx.report("FF_READS_FAN_OUT", at, message, "use `strategy: sequential` with RETURNS")
        elif name not in bound and (help := _unknown(cx, path, known)) is not None:
            message = f"nothing declares or writes `{name}`"
            help = help or "declare it under MEMORY or GATHER, or put quotes around a text"
            cx.report("UNDEFINED_CONDITION_VAR", line.span(name), message, help)


def _check_empty_test(cx: Context, condition: Condition, line: Line) -> None:
    if "!=" not in condition.source:
        return
    guarded, tested = set[str](), []
    for node in nodes.walk(condition.tree):
        if isinstance(node, nodes.IsSet):
            guarded.update(nodes.paths_of(node))
        elif isinstance(node, nodes.Compare) and node.operator == "!=":
            path, other = node.operands
            if isinstance(path, nodes.Path) and isinstance(other, nodes.Constant):
                guarded.update([path.dotted] * (other.value is None))
                tested += [path.dotted] * (other.value == "")
    for name in tested:
        if name not in guarded and name not in ("input", "turn_input"):
            message = f'`{name} != ""` is true while `{name}` is unset'
            cx.report("FF_UNSET_IS_NOT_EMPTY", line.span(name), message, f"add `{name} IS SET AND`")


def _check_dependencies(cx: Context, agent: Agent) -> None:
    order = TopologicalSorter[str]()
    for field in agent.all_fields:
        order.add(field.name, *field.depends_on)
        for name in field.depends_on:
            if name not in agent.fields:
                message = f"`{field.name}` depends on `{name}`, which is not a gather field"
                help = cx.suggest(name, agent.fields) or "name another field of this agent"
                cx.report("INVALID_DEPENDS_ON_REF", field.at, message, help)
    try:
        order.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"these fields wait for each other: {' → '.join(cycle)}"
        cx.report("CIRCULAR_DEPENDS_ON", agent.fields[cycle[0]].at, message, "remove one link")
