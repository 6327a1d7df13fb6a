"""Requests that were found become a plan; the plan is carried out; its results become a reply."""

from dataclasses import replace

from fanfold.conversation.agent.lifecycle import try_complete
from fanfold.conversation.gather.asking import expect, prompt_for
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.routing.catalog import label, local_intents
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import env_for, is_enabled, resolve, route_of, routes_to
from fanfold.conversation.routing.menu import open_menu
from fanfold.conversation.routing.merge import compose, tell
from fanfold.conversation.routing.plan import Found, make_plan
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.shapes import FANNED, Plan
from fanfold.conversation.state.outcomes import Answered, Outcome, Reroute, Waiting
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, HeldRequests, Task

MAX_SUSPENDED = 3
_UNKNOWN = ("no_intent", "no_route", "unknown_category")


async def supervise(desk: Desk, found: Found) -> Outcome | None:
    """The whole way for requests that no routing call made. None leaves them to the agent."""
    plan = make_plan(found, desk.policy)
    if name := await _wanted_field(desk, found, plan):
        return _hold(desk, found, name)
    if (
        plan.tasks
        and any(request.refusal for request in found.requests)
        and _resolve_again(desk, found)
    ):
        plan = make_plan(found, desk.policy)
    await execute_plan(desk, found, plan)
    return None if plan.strategy == "model" else await conclude(desk)


async def execute_plan(desk: Desk, found: Found, plan: Plan, lead: str = "") -> list[TaskResult]:
    """Give every request its place in the ledger, and run the plan's tasks."""
    ctx, requests = desk.ctx, found.requests
    for request in requests:
        desk.enter(request)
    _trace_plan(desk, found, plan)
    _drop(desk, found, plan)
    desk.deferred += [requests[index] for index in plan.deferred]
    enqueue(desk, [requests[index] for index in plan.queued])
    if plan.menu:
        open_menu(desk, [requests[index] for index in plan.menu], guess=plan.strategy == "guess")
    if not plan.tasks:
        return []
    whole = len(requests) == 1 or found.source == "flow"
    tasks = []
    for planned in plan.tasks:
        members = [requests[index] for index in planned.requests]
        assert members[0].to is not None
        text = found.message if whole else "\n".join(request.text for request in members)
        tasks.append(
            Task(requests=members, to=members[0].to, message=text, needs=list(planned.needs))
        )
    if plan.strategy in FANNED and found.source == "calls":
        ctx.scope.emit("parallel_handoffs_to_fan_out", targets=[t.to.target for t in tasks])
    begin(desk, ActivePlan(strategy=plan.strategy, tasks=tasks))
    return await execute(desk, composed=is_composed(desk), lead=lead)


def begin(desk: Desk, active: ActivePlan) -> None:
    """Make way for a new plan. What is left of the old one is parked or suspended."""
    agenda, old = desk.agenda, desk.agenda.plan
    desk.park(old.having("open"))
    if old.having("pending", "waiting"):
        agenda.suspended.append(old)
    while len(agenda.suspended) > MAX_SUSPENDED:
        for task in agenda.suspended.pop(0).having("pending", "waiting"):
            for request in task.requests:
                desk.drop(request, "too_many_unfinished")
    agenda.plan, desk.forwarded = active, False


def is_composed(desk: Desk) -> bool:
    """Whether the model is to write the reply for the plan under way."""
    active, runtime = desk.agenda.plan, desk.ctx.settings.runtime
    if desk.ctx.model is None or runtime.merge != "model":
        return False
    if active.strategy in FANNED:
        return not runtime.progressive
    return any(task.to.kind == "delegate" for task in active.having("pending"))


async def conclude(desk: Desk) -> Outcome:
    """Tell the customer what tasks have found, and say how the agent's part goes on."""
    if (completed := await complete_after_return(desk)) is not None:
        return completed
    await tell_untold(desk)
    if desk.replay is not None and not desk.paused:
        return Reroute(desk.replay)
    return Waiting() if desk.paused else Answered()


async def tell_untold(desk: Desk) -> None:
    ctx, reports = desk.ctx, desk.untold
    by_model = ctx.model is not None and ctx.settings.runtime.merge == "model" and not desk.final
    if by_model and any(report.failure is None for report in reports):
        await compose(ctx, reports)
    else:
        await tell(ctx, reports)
    reports.clear()


async def complete_after_return(desk: Desk) -> Outcome | None:
    """Test the COMPLETE rules once a task has returned. A match replaces what a model would write.

    A plain fan-out returns no values to test, and its results are never replaced.
    """
    ctx, agenda, active = desk.ctx, desk.agenda, desk.agenda.plan
    returned = active.having("done") and active.strategy != "parallel" and not active.having("open")
    halted = desk.paused or desk.replay or desk.final or agenda.ending or ctx.thread.escalation
    if halted or not returned or ctx.agent.flow is not None:
        return None
    said = len(ctx.reply.lines)
    completed = await try_complete(ctx)
    if completed is not None and len(ctx.reply.lines) > said:
        desk.untold[:] = [report for report in desk.untold if report.failure is not None]
    return completed


def _trace_plan(desk: Desk, found: Found, plan: Plan) -> None:
    emit, requests = desk.ctx.scope.emit, found.requests
    if found.source in ("classifier", "local"):
        emit("pipeline_tiered_action", tier=plan.tier or "autonomous", reason=plan.reason)
    if plan.fault is not None:
        emit(
            "multi_intent_graph_invalid",
            reason=plan.fault,
            needs=[request.needs for request in requests],
        )
    if plan.relationship is None:
        return
    planned = [index for task in plan.tasks for index in task.requests]
    planned += [*plan.queued, *plan.menu, *plan.deferred]
    for index in planned:
        desk.trace("multi_intent_target_resolved", requests[index])
    emit(
        "multi_intent_plan_built",
        strategy=plan.strategy,
        declaredStrategy=desk.policy.strategy,
        relationship=plan.relationship,
        targets=list(dict.fromkeys(requests[index].target for index in planned)),
        source=found.source,
        reason=plan.reason + found.evidence,
    )


def _drop(desk: Desk, found: Found, plan: Plan) -> None:
    ctx, unknown = desk.ctx, False
    for dropped in plan.dropped:
        request = found.requests[dropped.index]
        desk.drop(request, dropped.reason)
        if dropped.told:
            unknown |= dropped.reason in _UNKNOWN
            key = "request_unknown" if dropped.reason in _UNKNOWN else "request_left_out"
            desk.notices.append(ctx.line(key, request=request.text))
    if unknown and (offered := capabilities(desk)):
        desk.notices.append(offered)


def capabilities(desk: Desk) -> str:
    ctx = desk.ctx
    agent, program = ctx.agent, ctx.services.program
    labels = [
        f"- {label(agent, program, intent.name)}"
        for intent in local_intents(agent, program)
        if agent.intents or any(is_enabled(ctx, route) for route in routes_to(agent, intent.name))
    ]
    return ctx.line("capabilities", options="\n".join(labels)) if labels else ""


async def _wanted_field(desk: Desk, found: Found, plan: Plan) -> str | None:
    """One of the supervisor's own fields that the plan's tasks cannot do without."""
    ctx = desk.ctx
    if not plan.tasks or found.source in ("flow", "rule") or ctx.agent.flow is not None:
        return None
    requests = [found.requests[task.requests[0]] for task in plan.tasks if not task.needs]
    if (wanted := _wanting(desk, requests)) and desk.detector.mode == "cascade" and ctx.model:
        # A sure cascade has spared the extraction call, which now turns out to be needed.
        await extract(ctx, [ctx.agent.fields[name] for name in wanted])
        wanted = _wanting(desk, requests)
    return wanted[0] if wanted else None


def _wanting(desk: Desk, requests: list[TrackedRequest]) -> list[str]:
    ctx = desk.ctx
    names: list[str] = []
    for request in requests:
        route = route_of(ctx.agent, request.to) if request.to else None
        if request.refusal and route and route.when and is_enabled(ctx, route):
            env = env_for(ctx, request, route)
            names += [] if route.when.holds(env) else route.when.wanting(env)
    own = [field.name for field in ctx.agent.gather if field.name in names]
    return own or [field.name for field in missing(ctx, ctx.agent.gather)]


def _resolve_again(desk: Desk, found: Found) -> bool:
    """Test refused requests again if a field has been filled since. Says whether any now passes."""
    ctx, passed = desk.ctx, False
    for request in found.requests:
        route = route_of(ctx.agent, request.to) if request.to and request.refusal else None
        if route and route.when and route.when.holds(env_for(ctx, request, route)):
            resolve(ctx, request, [route])
            passed |= request.refusal is None
    return passed


def _hold(desk: Desk, found: Found, name: str) -> Outcome:
    ctx = desk.ctx
    for request in found.requests:
        desk.enter(request)
        request.settle("waiting", f"needs {name}")
    desk.agenda.held = HeldRequests(
        requests=list(found.requests),
        relationship=found.relationship,
        source=found.source,
        message=found.message,
        field=name,
    )
    ctx.scope.emit("plan_held", field=name, requests=[request.text for request in found.requests])
    field = ctx.agent.fields[name]
    expect(ctx, [replace(field, required=True)])
    ctx.ask(prompt_for(ctx, field), "field")
    return Waiting()
