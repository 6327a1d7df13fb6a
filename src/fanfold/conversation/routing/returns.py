"""What comes back to a caller: a delegate's result, and the effects of a handoff's return."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from fanfold.abl.expressions.values import clear_path, get_path, has_value, set_path
from fanfold.abl.program import DelegateRoute, HandoffRoute, OnReturn
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.sources import pass_up, sources_read
from fanfold.conversation.provenance import note_origin
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.state.outcomes import Failed, Returning
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.thread import Task
from fanfold.engine.redaction import HIDDEN


def delegate_writes(
    ctx: AgentContext, route: DelegateRoute, done: ChildRecord
) -> tuple[dict[str, Any], dict[str, Any]] | Failed:
    """A delegate's result and the variables that it writes, or the failure to return any."""
    result: dict[str, Any] = {
        "response": done.text,
        "responseText": done.text,
        "responseData": _as_json(done.text),
        "action": "complete" if done.outcome.kind == "completed" else "respond",
    }
    data = result["responseData"] if isinstance(result["responseData"], dict) else {}
    found: dict[str, Any] = {}
    for name, variable in route.returns.items():
        sources = [each for each in (result, data) if _holds(each, name)]
        if sources and not may_fill_from_text(ctx, route.target, variable, name):
            sources = []
        sources += [done.thread.variables] if _holds(done.thread.variables, name) else []
        found |= {name: get_path(sources[0], name)} if sources else {}
    if route.returns and not found:
        fields = list(route.returns)
        ctx.emit(events.delegate_return_contract_unsatisfied, target=route.target, fields=fields)
        return Failed(f"{route.target} completed without required return values", "routing")
    result["returns"] = found
    whole = may_fill_from_text(ctx, route.target, route.use_result)
    writes = {route.use_result: result if whole else {"returns": found}}
    for name, value in () if route.returns_schema else found.items():
        variable = route.returns[name]
        had = has_value(get_path(ctx.thread.variables, variable))
        action = "blocked" if had and value == "" else "overwrite" if had else "set"
        ctx.emit(events.delegate_return_mapping, field=name, variable=variable, action=action)
        if action != "blocked":
            writes[variable] = value
    return result, writes


def may_fill_from_text(ctx: AgentContext, child: str, variable: str, *sources: str) -> bool:
    """Whether a child's text may fill a variable.

    What a child says may be its model's words, which MODEL_WRITERS keeps from a variable.
    """
    program = ctx.services.program
    if all(map(program.access(child).may_extract, (variable, *sources))):
        return True
    flow = program.agents[child].flow
    if flow is not None and not any(step.reasoning for step in flow.steps.values()):
        return True
    error = f"the write to {variable} was dropped: MODEL_WRITERS does not list {child}"
    ctx.emit(events.memory_error, agent=ctx.thread.agent, path=variable, error=error)
    return False


def write(variables: dict[str, Any], writes: Mapping[str, Any]) -> None:
    for path, value in writes.items():
        if value is None:
            clear_path(variables, path)
        else:
            set_path(variables, path, deepcopy(value))


def mapped(source: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The caller's variables that a MAP writes. Empty values are skipped."""
    values = {variable: get_path(source, name) for name, variable in names.items()}
    return {variable: value for variable, value in values.items() if has_value(value)}


def apply_return(
    ctx: AgentContext, task: Task, route: HandoffRoute | None, child: ChildRecord
) -> dict[str, Any]:
    """Do CLEAR, MAP, SET and RESPOND, all or none, and give the values that were written."""
    on_return = (route.on_return if route else None) or OnReturn()
    names = {**on_return.map, **task.return_map}
    if not (names or on_return.sets or on_return.handler):
        return {}
    cleared = on_return.handler.clear if on_return.handler else ()
    set_paths = [each.path for each in on_return.sets]
    if locked := [p for p in (*cleared, *names.values(), *set_paths) if not _writable(ctx, p)]:
        ctx.emit(events.memory_error, target=task.to.target, fields=locked, reason="read-only")
        return {}
    values = mapped(child.thread.variables, names)
    write(ctx.thread.variables, dict.fromkeys(cleared))
    write(ctx.thread.variables, values)
    pass_up(ctx, child.thread, names)
    for each in on_return.sets:
        sources = sources_read(ctx, each.value)
        write(ctx.thread.variables, {each.path: each.value.evaluate(ctx.env())})
        note_origin(ctx.services.program, ctx.thread, each.path, sources)
    ctx.emit(
        events.handoff_return_handler,
        target=task.to.target,
        mappedFields=list(values),
        setFields=set_paths,
        clearedFields=list(cleared),
        skipped=[variable for variable in names.values() if variable not in values],
    )
    if on_return.handler is not None and on_return.handler.respond is not None:
        ctx.say(render_for_customer(ctx, on_return.handler.respond.text, ctx.env()))
    return {path: get_path(ctx.thread.variables, path) for path in (*values, *set_paths)}


def message_to_replay(
    ctx: AgentContext, task: Task, route: HandoffRoute | None, child: ChildRecord
) -> str | None:
    """The message that is routed again now that the child is back, if any."""
    forwarded = child.outcome.message if isinstance(child.outcome, Returning) else None
    on_return = route.on_return if route else None
    replaced = False
    if on_return is None or on_return.action != "resume_intent":
        choice, message = "forwarded_return_message", forwarded
    else:
        choice = on_return.resume_with or (
            "forwarded_return_message" if forwarded else "original_handoff_utterance"
        )
        from_customer = [said.text for said in child.thread.history if said.role == "user"]
        message = {
            "latest_child_user_utterance": from_customer[-1] if from_customer else None,
            "latest_session_user_utterance": ctx.turn_input,
            "forwarded_return_message": forwarded,
        }.get(choice)
        if not message or HIDDEN in message or ctx.scope.run.writer.redact(message) != message:
            message, replaced = task.message, True
    if message:
        source = "original_handoff_utterance" if replaced else choice
        ctx.emit(
            events.resume_intent,
            resumeWith=choice,
            resumeMessage=message,
            resumeMessageSource=source,
        )
    return message


def _writable(ctx: AgentContext, path: str) -> bool:
    name, memory = path.partition(".")[0], ctx.agent.memory
    variable, persistent = memory.session.get(name), memory.persistent.get(path)
    read_only = (variable and variable.readonly) or (persistent and persistent.access == "read")
    return not read_only and (persistent is not None or name not in ctx.host)


def _holds(source: Mapping[str, Any], path: str) -> bool:
    """Whether the path is there, even as null, which clears the caller's variable."""
    parent, _, last = path.rpartition(".")
    holder = get_path(source, parent) if parent else source
    return isinstance(holder, Mapping) and last in holder


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
