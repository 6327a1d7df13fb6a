"""What each authored action does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from fanfold.abl.expressions.values import clear_path, set_path, to_text
from fanfold.abl.program import (
    Action,
    Branch,
    Call,
    Clear,
    Delegate,
    Handoff,
    Log,
    Respond,
    Resume,
    Set,
    SetLanguage,
    Tool,
)
from fanfold.conversation import events
from fanfold.conversation.agent import confirmation
from fanfold.conversation.agent.arguments import BadArgument, coerced, lacking, with_defaults
from fanfold.conversation.agent.constraints import collect, enforce
from fanfold.conversation.agent.settled import stop_if_undecidable
from fanfold.conversation.agent.speech import respond
from fanfold.conversation.agent.tool_calls import (
    Invocation,
    is_past_approval,
    note_result,
    run_calls,
)
from fanfold.conversation.agent.transfers import delegate, handoff
from fanfold.conversation.agent.variables import assign
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.generated_values import generates
from fanfold.conversation.recall import recall_on
from fanfold.conversation.rules.constraints import check_before_call
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.conversation.state.progress import Cursor, FlowPosition, StalledCall
from fanfold.engine.codec import describe
from fanfold.engine.errors import IN_DOUBT
from fanfold.engine.redaction import scrub


async def perform(ctx: AgentContext, action: Action, **names: Any) -> Transition | Fault:
    """Do one action, with `names` in sight. A call that would have to ask fails."""
    match action:
        case Set():
            assign(ctx, [action], **names)
        case Clear(paths=paths):
            for path in paths:
                clear_path(ctx.thread.variables, path)
        case Log(message=message, level=level):
            ctx.trace(events.log, level=level, message=message.render(ctx.env(**names)))
        case Respond():
            return await respond(ctx, action, **names)
        case Call():
            return await call(ctx, action, names=names, may_ask=False, retries=False)
        case Delegate(agent=agent):
            result = await delegate(ctx, agent, return_map=action.map)
            return None if isinstance(result, Mapping) else result
        case Handoff(agent=agent):
            return await handoff(ctx, agent, returns=action.returns, return_map=action.map)
        case SetLanguage(language=language):
            value = language.evaluate(ctx.env(**names)) if language else None
            ctx.thread.progress.language = to_text(value) or None
        case Resume():
            pass
        case _:
            return action
    return None


async def perform_all(
    ctx: AgentContext, actions: Iterable[Action], **names: Any
) -> Transition | Fault:
    """Do a list that has no place to pause in, up to the first action that fails or leaves."""
    for action in actions:
        if (move := await perform(ctx, action, **names)) is not None:
            return move
    return None


async def call(
    ctx: AgentContext,
    action: Call,
    *,
    names: Mapping[str, Any] = {},
    may_ask: bool = True,
    retries: bool = True,
    branches: Sequence[Branch] = (),
    position: FlowPosition | Cursor | None = None,
    succeeded: Callable[[], object] = lambda: None,
) -> Transition | Fault:
    """An authored CALL. One that has had to ask is made again once there is an answer.

    `succeeded` is called before `on_result`, which may pause, so that the caller can move past it.
    A call in doubt leaves no result, unless one of `branches` is there to meet it as a failure.
    The `position` that will try it again then keeps what it needs to make the same call.
    """
    if stalled := position and position.stalled:
        ctx.input, ctx.earlier_turn_input = stalled.input, stalled.turn_input
    if action.when and not action.when.holds(ctx.env(**names)):
        return None
    tool = ctx.agent.tools.get(action.tool)
    if tool is None:
        return Fault("tool_error", "unbound", f"tool {action.tool} is not declared under TOOLS")
    pending = next(iter(ctx.thread.progress.pending), None) if may_ask else None
    invocation: Invocation | Transition
    if pending and pending.tool == tool.name and pending.approved is not None:
        invocation = confirmation.answered(ctx, tool, pending)
    else:
        kept = stalled.arguments if stalled else {}
        invocation = _prepare(ctx, tool, _given(ctx, tool, action, names) | kept, may_ask)
    if not isinstance(invocation, Invocation):
        return invocation
    arguments = invocation.arguments  # before a guardrail changes them
    await run_calls(ctx, [invocation], retries=retries)
    stop_if_undecidable(ctx, invocation, action)
    fault = invocation.fault
    if position is not None:
        position.stalled = _stalled(ctx, action, arguments) if fault and fault.in_doubt else None
    if fault is not None and fault.in_doubt:
        return invocation.ends or _in_doubt(ctx, action, invocation, fault, branches)
    _keep(ctx, action, invocation)
    if fault is None:
        succeeded()
    return await follow_up(ctx, invocation) or fault


def prepare_call(
    ctx: AgentContext, tool: Tool, action: Call, names: Mapping[str, Any]
) -> Invocation | Transition:
    """The call with its arguments, or what stops it: a constraint, or a value to ask for."""
    return _prepare(ctx, tool, _given(ctx, tool, action, names), may_ask=True)


async def follow_up(ctx: AgentContext, invocation: Invocation) -> Transition:
    """Run the tool's own `on_result` or `on_error`."""
    tool, fault = invocation.tool, invocation.fault
    if invocation.ends is not None:
        return invocation.ends
    if fault is None:
        recall_on(ctx, f"tool:{tool.name}:after")
    running = ctx.following_up
    if tool.name in running:  # a tool whose follow-up calls it again would never end
        return None
    if fault is not None and fault.in_doubt:  # it has neither a result nor surely failed
        return None
    running.add(tool.name)
    try:
        if fault is None:
            move = await perform_all(ctx, tool.on_result, result=invocation.value)
        else:
            move = await perform_all(ctx, tool.on_error, error=fault.error)
    finally:
        running.discard(tool.name)
    if isinstance(move, Fault):
        ctx.routing.untold_doubts |= {tool.name} if move.in_doubt else set()
        return None
    return move


def _given(ctx: AgentContext, tool: Tool, action: Call, names: Mapping[str, Any]) -> dict[str, Any]:
    env = ctx.env(**names)
    implied = {
        each.name: env.variables.get(each.name) for each in tool.parameters if not each.hidden
    }
    written = {name: value.evaluate(env) for name, value in action.arguments.items()}
    return with_defaults(ctx, tool, implied | written)


def _prepare(
    ctx: AgentContext, tool: Tool, arguments: dict[str, Any], may_ask: bool
) -> Invocation | Transition:
    invocation, progress = Invocation(tool, arguments), ctx.thread.progress
    wanted = lacking(tool, arguments)
    if may_ask and wanted and all(name in ctx.agent.fields for name in wanted):
        progress.collecting = wanted
        if waiting := collect(ctx):
            return waiting
    try:
        invocation.arguments = coerced(tool, arguments)
    except BadArgument as error:
        invocation.refuse(ctx, "validation_error", str(error))
        return invocation
    if move := enforce(ctx, check_before_call(ctx, tool, invocation.arguments)):
        return move
    if not confirmation.needs_confirmation(ctx, tool) or is_past_approval(ctx, invocation):
        return invocation
    if not may_ask:
        invocation.refuse(
            ctx, "unconfirmed", f"{tool.name} needs a yes, which cannot be asked here"
        )
        return invocation
    shown = [(each.tool, each.arguments) for each in progress.pending]
    if shown != [(tool.name, invocation.arguments)]:
        confirmation.withdraw(ctx, "another call took its place")
        confirmation.suspend(ctx, invocation)
    return confirmation.ask_pending(ctx)


def _stalled(ctx: AgentContext, action: Call, arguments: Mapping[str, Any]) -> StalledCall:
    variables = ctx.env().variables
    made = {name: arguments.get(name) for name, each in action.arguments.items() if generates(each)}
    return StalledCall(
        input=to_text(variables["input"]),
        turn_input=to_text(variables["turn_input"]),
        # One that holds a credential is made anew, since the host may pass a fresh one.
        arguments={name: v for name, v in made.items() if scrub(describe(v)) == describe(v)},
    )


def _in_doubt(
    ctx: AgentContext,
    action: Call,
    invocation: Invocation,
    fault: Fault,
    branches: Sequence[Branch],
) -> Fault:
    """The fault, as an ordinary failure if the branch that it would take was written for it."""
    before = deepcopy(ctx.thread.variables)
    _keep(ctx, action, invocation)
    env = ctx.env()
    taken = next((b for b in branches if b.condition is None or b.condition.holds(env)), None)
    if fault.code == IN_DOUBT and taken and taken.condition and IN_DOUBT in taken.condition.source:
        return replace(fault, in_doubt=False)
    ctx.thread.variables = before
    return fault


def _keep(ctx: AgentContext, action: Call, invocation: Invocation) -> None:
    variables, result = ctx.thread.variables, invocation.result
    if action.store_as is not None:
        set_path(variables, action.store_as, result)
        note_result(ctx, invocation, [action.store_as])
    elif invocation.tool.store_result:
        variables.update(result if isinstance(result, dict) else {})
        variables[action.tool] = result
        note_result(ctx, invocation, [*(result if isinstance(result, dict) else ()), action.tool])
    hide_values(ctx)
