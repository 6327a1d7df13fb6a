"""Routes that no request chose: those that a flow names, and those that data makes true."""

from collections.abc import Mapping
from typing import Any

from fanfold.abl.program import Route
from fanfold.conversation import events
from fanfold.conversation.agent.recovery import handle_error
from fanfold.conversation.agent.supervise import begin, conclude
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.sources import pass_up
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.recall import recall_before
from fanfold.conversation.routing.catalog import purpose
from fanfold.conversation.routing.effects import apply_on_failure, take_effect
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import destination, is_enabled, refusal, routes_to
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.returns import mapped, may_fill_from_text, write
from fanfold.conversation.routing.stalled import stop_at_handoff
from fanfold.conversation.routing.task import TaskOptions, run_task
from fanfold.conversation.routing_state import Executed, TaskResult
from fanfold.conversation.state.outcomes import Answered, Failed, Outcome, Refused, Returning
from fanfold.conversation.state.requests import Destination, TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, Task


def due(ctx: AgentContext, routes: tuple[Route, ...]) -> list[Route]:
    """The routes whose expression is true of the session's data, and that have not run yet."""
    return [
        route
        for route in routes
        if route.when is not None and route.when.kind == "expression"
        if not (route.when.always or route.when.reads_intent or route.target in ctx.routing.hidden)
        if ctx.agent.routes.index(route) not in ctx.routing.taken
        if refusal(ctx, TrackedRequest(text=""), route) is None
    ]


async def due_handoff(ctx: AgentContext) -> Transition:
    if ctx.agenda.paused or ctx.agenda.plan.having("open") or ctx.thread.escalation:
        return None
    if not (ready := due(ctx, ctx.agent.handoffs)):
        return None
    if policy_of(ctx).strategy in ("parallel", "graph") and ctx.agent.flow is None:
        # Firing would take the message from the other routes that it may be for as well.
        env = ctx.env()
        others = [route for route in ctx.agent.routes if route.target != ready[0].target]
        if any(is_enabled(ctx, r) and (r.when is None or r.when.holds(env)) for r in others):
            return None
    # Two entries that are true at once for one target are one handoff.
    twins = (route for route in ready if route.target == ready[0].target)
    ctx.routing.taken.update(map(ctx.agent.routes.index, twins))
    outcome = await handoff(ctx, ready[0].target, route=ready[0])
    if outcome is None and ctx.reply.lines:
        return await due_handoff(ctx) or Answered()
    return outcome or await due_handoff(ctx)


async def run_due_delegates(ctx: AgentContext) -> Outcome | None:
    """Run each delegate whose WHEN is true. An outcome says that a failure ends the turn."""
    for route in due(ctx, ctx.agent.delegates):
        result = await delegate(ctx, route.target, route=route)
        if isinstance(result, Answered):
            return result
    return None


async def handoff(
    ctx: AgentContext,
    target: str,
    *,
    route: Route | None = None,
    returns: bool | None = None,
    return_map: Mapping[str, str] = {},
    again: bool = False,
) -> Transition:
    if target == ctx.site.parent and ctx.site.forwards:
        return Returning(None)
    task, route = authored_task(ctx, target, "handoff", route, returns, return_map)
    task.again = again
    if ctx.site.top:
        ctx.ledger.add(task.requests[0])
    begin(ctx, ActivePlan(tasks=[task]))
    executed = await execute(ctx)
    (result,) = executed.results
    if result.failure is not None and result.record is None:
        return await _not_started(ctx, executed, route, result.failure)
    returned = task.status == "done" and task.to.returns and executed.reroute is None
    if returned and not ctx.routing.untold and not ctx.thread.escalation:
        return None
    return await conclude(ctx, executed)


async def delegate(
    ctx: AgentContext,
    target: str,
    *,
    route: Route | None = None,
    return_map: Mapping[str, str] = {},
    again: bool = False,
) -> Outcome | Mapping[str, Any] | None:
    task, route = authored_task(ctx, target, "delegate", route)
    request, task.again = task.requests[0], again
    if route is not None and request.refusal is None and refusal(ctx, request, route) is not None:
        ctx.emit(
            events.delegate_start,
            target=target,
            purpose=purpose(route, ctx.env()),
            skipped=["WHEN is false"],
        )
        return None
    if request.refusal is not None and not (route and route.on_failure):
        return None
    ctx.routing.taken.add(task.to.index)
    sync_memory(ctx)
    recall_before(ctx, [task])
    result = await run_task(ctx, task, TaskOptions(may_ask=False))
    take_effect(ctx, result)
    apply_on_failure(ctx, result)
    if ctx.thread.escalation is not None or result.line is not None:
        ctx.say(result.line or "")
        return Answered()
    if result.failure is not None:
        return result.failure
    returned: Any = result.returned.get("returns")
    values = {**(result.record.values if result.record else {}), **returned}
    said = {
        source: path
        for source, path in return_map.items()
        if not source.startswith("response") or may_fill_from_text(ctx, target, path, source)
    }
    write(ctx.thread.variables, mapped(values | result.returned, said))
    if result.record is not None:
        pass_up(ctx, result.record.thread, said)
    return result.returned


def authored_task(
    ctx: AgentContext,
    target: str,
    kind: Any,
    route: Route | None,
    returns: bool | None = None,
    return_map: Mapping[str, str] = {},
) -> tuple[Task, Route | None]:
    """An authored call goes by the target's first enabled entry, if the agent has one."""
    request = TrackedRequest(text=ctx.message or ctx.turn_input)
    entries = [route] if route else routes_to(ctx.agent, target, kind)
    route = next((r for r in entries if is_enabled(ctx, r)), entries[0] if entries else None)
    if route is None:
        request.to = Destination(kind=kind, target=target, returns=kind == "delegate")
    else:
        request.to = destination(ctx.agent, route)
        request.refusal = None if is_enabled(ctx, route) else refusal(ctx, request, route)
    request.to.returns = request.to.returns if returns is None else returns
    task = Task(requests=[request], to=request.to, message=request.text, authored=True)
    task.return_map = dict(return_map)
    return task, route


async def _not_started(
    ctx: AgentContext, executed: Executed, route: Route | None, failure: Failed
) -> Transition:
    """Unless its author has said what comes next, a flow must not go on as after a return."""
    (result,) = executed.results
    if ctx.routing.untold or executed.ends_turn:
        move = await conclude(ctx, executed)
    else:
        move = await _unavailable(ctx, route, result, failure)
    awaited = result.task.to.returns or not ctx.site.may_ask
    if not (isinstance(move, Answered | Failed) and awaited and ctx.agent.flow):
        return move
    stop_at_handoff(ctx, result.task, in_doubt=False)
    return move if ctx.site.top or isinstance(move, Failed) else Refused(failure.reason)


async def _unavailable(
    ctx: AgentContext, route: Route | None, result: TaskResult, failure: Failed
) -> Transition:
    if route is not None and route.on_failure is not None:  # it says CONTINUE
        return None
    if (handled := await handle_error(ctx, "routing_error", failure)) is not None:
        return handled
    ctx.say(ctx.line("handoff_unavailable" if result.status == "refused" else "invalid_handoff"))
    return Answered()
