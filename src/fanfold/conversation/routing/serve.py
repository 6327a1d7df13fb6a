"""Requests that were found become a plan; the plan is carried out; its results become a reply."""

from dataclasses import replace

from fanfold.conversation.agents.lifecycle import try_complete
from fanfold.conversation.gather.asking import expect, prompt_for
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.outcomes import Answered, Outcome, Resuming, Waiting
from fanfold.conversation.routing.catalog import label, local_intents
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import env_for, is_enabled, resolve, route_of, routes_to
from fanfold.conversation.routing.menu import open_menu
from fanfold.conversation.routing.merge import compose, tell
from fanfold.conversation.routing.plan import Found, make_plan
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.routing.report import Report
from fanfold.conversation.routing.shapes import FANNED, Plan
from fanfold.conversation.state import Ask, Held, Task, Work

MAX_SUSPENDED = 3
_UNKNOWN = ("no_intent", "no_route", "unknown_category")


async def serve(desk: Desk, found: Found) -> Outcome | None:
    """The whole way for requests that no routing call made. None leaves them to the agent."""
    plan = make_plan(found, desk.policy)
    if name := await _wanted_field(desk, found, plan):
        return _hold(desk, found, name)
    if plan.tasks and any(ask.refusal for ask in found.asks) and _resolve_again(desk, found):
        plan = make_plan(found, desk.policy)
    await carry_out(desk, found, plan)
    return None if plan.strategy == "model" else await conclude(desk)


async def carry_out(desk: Desk, found: Found, plan: Plan, lead: str = "") -> list[Report]:
    """Give every request its place in the ledger, and run the plan's tasks."""
    act, asks = desk.act, found.asks
    for ask in asks:
        desk.enter(ask)
    _trace_plan(desk, found, plan)
    _drop(desk, found, plan)
    desk.deferred += [asks[index] for index in plan.deferred]
    enqueue(desk, [asks[index] for index in plan.queued])
    if plan.menu:
        open_menu(desk, [asks[index] for index in plan.menu], guess=plan.strategy == "guess")
    if not plan.tasks:
        return []
    whole = len(asks) == 1 or found.source == "flow"
    tasks = []
    for planned in plan.tasks:
        members = [asks[index] for index in planned.asks]
        assert members[0].to is not None
        text = found.message if whole else "\n".join(ask.text for ask in members)
        tasks.append(Task(asks=members, to=members[0].to, message=text, needs=list(planned.needs)))
    if plan.strategy in FANNED and found.source == "calls":
        act.scope.emit("parallel_handoffs_to_fan_out", targets=[t.to.target for t in tasks])
    begin(desk, Work(strategy=plan.strategy, tasks=tasks))
    return await execute(desk, composed=is_composed(desk), lead=lead)


def begin(desk: Desk, work: Work) -> None:
    """Make way for a new plan. What is left of the old one is parked or suspended."""
    agenda, old = desk.agenda, desk.agenda.work
    desk.park(old.having("open"))
    if old.having("pending", "waiting"):
        agenda.suspended.append(old)
    while len(agenda.suspended) > MAX_SUSPENDED:
        for task in agenda.suspended.pop(0).having("pending", "waiting"):
            for ask in task.asks:
                desk.drop(ask, "too_many_unfinished")
    agenda.work, desk.forwarded = work, False


def is_composed(desk: Desk) -> bool:
    """Whether the model is to write the reply for the plan under way."""
    work, runtime = desk.agenda.work, desk.act.settings.runtime
    if desk.act.model is None or runtime.merge != "model":
        return False
    if work.strategy in FANNED:
        return not runtime.progressive
    return any(task.to.kind == "delegate" for task in work.having("pending"))


async def conclude(desk: Desk) -> Outcome:
    """Tell the customer what tasks have found, and say how the agent's part goes on."""
    if (completed := await complete_after_return(desk)) is not None:
        return completed
    await tell_unsaid(desk)
    if desk.replay is not None and not desk.paused:
        return Resuming(desk.replay)
    return Waiting() if desk.paused else Answered()


async def tell_unsaid(desk: Desk) -> None:
    act, reports = desk.act, desk.unsaid
    by_model = act.model is not None and act.settings.runtime.merge == "model" and not desk.final
    if by_model and any(report.failure is None for report in reports):
        await compose(act, reports)
    else:
        await tell(act, reports)
    reports.clear()


async def complete_after_return(desk: Desk) -> Outcome | None:
    """Test the COMPLETE rules once a task has returned. A match replaces what a model would write.

    A plain fan-out returns no values to test, and its results are never replaced.
    """
    act, agenda, work = desk.act, desk.agenda, desk.agenda.work
    returned = work.having("done") and work.strategy != "parallel" and not work.having("open")
    halted = desk.paused or desk.replay or desk.final or agenda.ending or act.thread.escalation
    if halted or not returned or act.agent.flow is not None:
        return None
    said = len(act.voice.lines)
    completed = await try_complete(act)
    if completed is not None and len(act.voice.lines) > said:
        desk.unsaid[:] = [report for report in desk.unsaid if report.failure is not None]
    return completed


def _trace_plan(desk: Desk, found: Found, plan: Plan) -> None:
    emit, asks = desk.act.scope.emit, found.asks
    if found.source in ("classifier", "local"):
        emit("pipeline_tiered_action", tier=plan.tier or "autonomous", reason=plan.reason)
    if plan.fault is not None:
        emit("multi_intent_graph_invalid", reason=plan.fault, needs=[ask.needs for ask in asks])
    if plan.relationship is None:
        return
    planned = [index for task in plan.tasks for index in task.asks]
    planned += [*plan.queued, *plan.menu, *plan.deferred]
    for index in planned:
        desk.trace("multi_intent_target_resolved", asks[index])
    emit(
        "multi_intent_plan_built",
        strategy=plan.strategy,
        declaredStrategy=desk.policy.strategy,
        relationship=plan.relationship,
        targets=list(dict.fromkeys(asks[index].target for index in planned)),
        source=found.source,
        reason=plan.reason + found.evidence,
    )


def _drop(desk: Desk, found: Found, plan: Plan) -> None:
    act, unknown = desk.act, False
    for dropped in plan.dropped:
        ask = found.asks[dropped.index]
        desk.drop(ask, dropped.reason)
        if dropped.told:
            unknown |= dropped.reason in _UNKNOWN
            key = "request_unknown" if dropped.reason in _UNKNOWN else "request_left_out"
            desk.notices.append(act.line(key, request=ask.text))
    if unknown and (offered := capabilities(desk)):
        desk.notices.append(offered)


def capabilities(desk: Desk) -> str:
    act = desk.act
    agent, program = act.agent, act.services.program
    labels = [
        f"- {label(agent, program, intent.name)}"
        for intent in local_intents(agent, program)
        if agent.intents or any(is_enabled(act, route) for route in routes_to(agent, intent.name))
    ]
    return act.line("capabilities", options="\n".join(labels)) if labels else ""


async def _wanted_field(desk: Desk, found: Found, plan: Plan) -> str | None:
    """One of the supervisor's own fields that the plan's tasks cannot do without."""
    act = desk.act
    if not plan.tasks or found.source in ("flow", "rule") or act.agent.flow is not None:
        return None
    asks = [found.asks[task.asks[0]] for task in plan.tasks if not task.needs]
    if (wanted := _wanting(desk, asks)) and desk.detector.mode == "cascade" and act.model:
        # A sure cascade has spared the extraction call, which now turns out to be needed.
        await extract(act, [act.agent.fields[name] for name in wanted])
        wanted = _wanting(desk, asks)
    return wanted[0] if wanted else None


def _wanting(desk: Desk, asks: list[Ask]) -> list[str]:
    act = desk.act
    names: list[str] = []
    for ask in asks:
        route = route_of(act.agent, ask.to) if ask.to else None
        if ask.refusal and route and route.when and is_enabled(act, route):
            env = env_for(act, ask, route)
            names += [] if route.when.holds(env) else route.when.wanting(env)
    own = [field.name for field in act.agent.gather if field.name in names]
    return own or [field.name for field in missing(act, act.agent.gather)]


def _resolve_again(desk: Desk, found: Found) -> bool:
    """Test refused requests again if a field has been filled since. Says whether any now passes."""
    act, passed = desk.act, False
    for ask in found.asks:
        route = route_of(act.agent, ask.to) if ask.to and ask.refusal else None
        if route and route.when and route.when.holds(env_for(act, ask, route)):
            resolve(act, ask, [route])
            passed |= ask.refusal is None
    return passed


def _hold(desk: Desk, found: Found, name: str) -> Outcome:
    act = desk.act
    for ask in found.asks:
        desk.enter(ask)
        ask.settle("waiting", f"needs {name}")
    desk.agenda.held = Held(
        asks=list(found.asks),
        relationship=found.relationship,
        source=found.source,
        message=found.message,
        field=name,
    )
    act.scope.emit("plan_held", field=name, requests=[ask.text for ask in found.asks])
    field = act.agent.fields[name]
    expect(act, [replace(field, required=True)])
    act.ask(prompt_for(act, field), "field")
    return Waiting()
