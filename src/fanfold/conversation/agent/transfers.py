"""Routes that no request chose: those that a flow names, and those that data makes true."""

from collections.abc import Mapping
from typing import Any

from fanfold.abl.program import Route
from fanfold.conversation.agent.lifecycle import handle_error
from fanfold.conversation.agent.supervise import begin, conclude
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.catalog import purpose
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.effects import hand_back, take_effect
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import destination, is_enabled, refusal, routes_to
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.returns import mapped, write
from fanfold.conversation.routing.task import TaskOptions, TaskRun
from fanfold.conversation.state.outcomes import Answered, Failed, Outcome, Returning
from fanfold.conversation.state.requests import Destination, TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, Task


def due(desk: Desk, routes: tuple[Route, ...]) -> list[Route]:
    """The routes whose expression is true of the session's data, and that have not run yet."""
    ctx = desk.ctx
    return [
        route
        for route in routes
        if route.when is not None and route.when.kind == "expression"
        if not (route.when.always or route.when.reads_intent or route.target in desk.hidden)
        if ctx.agent.routes.index(route) not in desk.taken
        if refusal(ctx, TrackedRequest(text=""), route) is None
    ]


async def due_handoff(desk: Desk) -> Outcome | None:
    ctx = desk.ctx
    if desk.paused or desk.agenda.plan.having("open") or ctx.thread.escalation:
        return None
    if not (ready := due(desk, ctx.agent.handoffs)):
        return None
    if desk.policy.strategy in ("parallel", "graph") and ctx.agent.flow is None:
        # Firing would take the message from the other routes that it may be for as well.
        env = ctx.env()
        others = [route for route in ctx.agent.routes if route.target != ready[0].target]
        if any(is_enabled(ctx, r) and (r.when is None or r.when.holds(env)) for r in others):
            return None
    outcome = await handoff(desk, ready[0].target, route=ready[0])
    if outcome is None and ctx.reply.lines:
        return await due_handoff(desk) or Answered()
    return outcome or await due_handoff(desk)


async def run_due_delegates(desk: Desk) -> Outcome | None:
    """Run each delegate whose WHEN is true. An outcome says that a failure ends the turn."""
    for route in due(desk, desk.ctx.agent.delegates):
        result = await delegate(desk, route.target, route=route)
        if isinstance(result, Answered):
            return result
    return None


async def handoff(
    desk: Desk,
    target: str,
    *,
    route: Route | None = None,
    returns: bool | None = None,
    return_map: Mapping[str, str] = {},
) -> Outcome | None:
    ctx = desk.ctx
    if target == ctx.site.parent and ctx.site.forwards:
        return Returning(None)
    task, route = _task(desk, target, "handoff", route)
    task.to.returns = task.to.returns if returns is None else returns
    task.return_map = dict(return_map)
    if ctx.site.top:
        desk.enter(task.requests[0])
    begin(desk, ActivePlan(tasks=[task]))
    (report,) = await execute(desk)
    if report.failure is not None and not (desk.untold or desk.final):
        return await _unavailable(desk, route, report, report.failure)
    returned = task.status == "done" and task.to.returns and desk.replay is None
    if returned and not desk.untold and not ctx.thread.escalation:
        return None
    return await conclude(desk)


async def delegate(
    desk: Desk, target: str, *, route: Route | None = None, return_map: Mapping[str, str] = {}
) -> Outcome | Mapping[str, Any] | None:
    ctx = desk.ctx
    task, route = _task(desk, target, "delegate", route)
    request = task.requests[0]
    if route is not None and request.refusal is None and refusal(ctx, request, route) is not None:
        ctx.scope.emit(
            "delegate_start",
            target=target,
            purpose=purpose(route, ctx.env()),
            skipped=["WHEN is false"],
        )
        return None
    if request.refusal is not None and not (route and route.on_failure):
        return None
    desk.taken.add(task.to.index)
    sync_memory(ctx)
    run = TaskRun(desk, ctx, task, TaskOptions(may_ask=False))
    report = await run.start([], recheck=False)
    report = report or await run.run(ctx.scope.next(target), task.message, ReplyBuffer())
    take_effect(desk, run, report)
    hand_back(desk, run, report)
    if ctx.thread.escalation is not None or report.line is not None:
        ctx.say(report.line or "")
        return Answered()
    if report.failure is not None:
        return report.failure
    returned: Any = run.result.get("returns")
    write(ctx.thread.variables, mapped({**report.values, **returned, **run.result}, return_map))
    return run.result


def _task(desk: Desk, target: str, kind: Any, route: Route | None) -> tuple[Task, Route | None]:
    """An authored call goes by the target's first enabled entry, if the agent has one."""
    ctx = desk.ctx
    request = TrackedRequest(text=ctx.message or ctx.turn_input)
    entries = [route] if route else routes_to(ctx.agent, target, kind)
    route = next((r for r in entries if is_enabled(ctx, r)), entries[0] if entries else None)
    if route is None:
        request.to = Destination(kind=kind, target=target, returns=kind == "delegate")
    else:
        request.to = destination(ctx.agent, route)
        request.refusal = None if is_enabled(ctx, route) else refusal(ctx, request, route)
    return Task(requests=[request], to=request.to, message=request.text, authored=True), route


async def _unavailable(
    desk: Desk, route: Route | None, report: TaskResult, failure: Failed
) -> Outcome | None:
    ctx = desk.ctx
    if route is not None and route.on_failure is not None:  # it says CONTINUE
        return None
    if (handled := await handle_error(ctx, "routing_error", failure)) is not None:
        return handled
    ctx.say(ctx.line("handoff_unavailable" if report.status == "refused" else "invalid_handoff"))
    return Answered()
