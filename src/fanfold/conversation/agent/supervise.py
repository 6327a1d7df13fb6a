"""Requests that were found become a plan; the plan is carried out; its results become a reply."""

from collections.abc import Sequence

from fanfold.conversation import events
from fanfold.conversation.agent.admission import admit
from fanfold.conversation.agent.completion import complete
from fanfold.conversation.agent.holding import hold, resolve_again, wanted_field
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import DOUBTED
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.routing.catalog import SMALL_TALK, label, local_intents
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import is_enabled, routes_to
from fanfold.conversation.routing.layout import Dropped, Plan
from fanfold.conversation.routing.menu import open_menu
from fanfold.conversation.routing.merge import compose, say_results
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.plan import Found, make_plan
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.routing.repeats import has_same_values
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.routing_state import Executed
from fanfold.conversation.state.outcomes import Answered, Waiting
from fanfold.conversation.state.thread import ActivePlan, Menu, Task, requests_in

MAX_SUSPENDED = 3
_LIKELY_GUESSES = 3
_UNKNOWN = ("no_intent", "no_route", "unknown_category")


async def supervise(ctx: AgentContext, found: Found) -> Transition:
    """Plan and run requests that no routing call made. None leaves them to the agent."""
    ctx.ledger.add(*(request for request in found.requests if request.status is None))
    _drop_rephrased(ctx, found)
    wish = admit(ctx, [request for request in found.requests if request.status is None])
    plan = make_plan(found, policy_of(ctx))
    if plan.strategy == "guess" and (ctx.agenda.suspended or ctx.agenda.set_aside):
        # A menu would stand between the customer and the question that is still open.
        unsure = (Dropped(index, "below_threshold", told=True) for index in plan.menu)
        plan = Plan("none", plan.reason, dropped=(*plan.dropped, *unsure))
    if name := await wanted_field(ctx, found, plan):
        waiting = hold(ctx, found, name)
        return wish or waiting
    if plan.tasks and resolve_again(ctx, found):
        plan = make_plan(found, policy_of(ctx))
    executed = await execute_plan(ctx, found, plan)
    if plan.strategy == "model":
        ctx.routing.hint = _hint(found, plan)
        return wish
    outcome = await conclude(ctx, executed)
    return wish or outcome


def _hint(found: Found, plan: Plan) -> str:
    if plan.tier != "guided":
        return ""
    request = found.requests[plan.deferred[0]]
    return (
        f"A classifier took the message for `{request.intent}`, with a confidence of "
        f"{request.confidence:.2f}. It may be wrong, so decide for yourself."
    )


def _drop_rephrased(ctx: AgentContext, found: Found) -> None:
    """Drop a menu of guesses that was set aside, unless the new requests are about other things."""
    for menu in [each for each in ctx.agenda.set_aside if isinstance(each, Menu) and each.guesses]:
        language, likeliest = language_for(ctx), menu.options[:_LIKELY_GUESSES]
        if any(
            request.intent in (None, *(option.intent for option in likeliest))
            or (request.confidence or 0) < policy_of(ctx).threshold
            or language.stems(request.text) & language.stems(likeliest[0].text)
            for request in found.requests
        ):
            ctx.agenda.set_aside.remove(menu)
            ctx.ledger.drop(likeliest[0], "rephrased")


async def execute_plan(ctx: AgentContext, found: Found, plan: Plan, lead: str = "") -> Executed:
    """Give every request its place in the ledger, and run the plan's tasks."""
    requests = found.requests
    ctx.ledger.add(*(request for request in requests if request.status is None))
    _trace_plan(ctx, found, plan)
    _drop(ctx, found, plan)
    ctx.routing.deferred += [requests[index] for index in plan.deferred]
    enqueue(ctx, [requests[index] for index in plan.queued])
    if plan.menu:
        open_menu(ctx, [requests[index] for index in plan.menu], guess=plan.strategy == "guess")
    if not plan.tasks:
        return Executed()
    whole = len(requests) == 1 or found.source == "flow"
    tasks = []
    for planned in plan.tasks:
        members = [requests[index] for index in planned.requests]
        assert members[0].to is not None
        text = found.message if whole else "\n".join(request.text for request in members)
        tasks.append(
            Task(
                requests=members,
                to=members[0].to,
                message=text,
                needs=list(planned.needs),
                follows=planned.follows,
            )
        )
    if plan.strategy == "sequential":
        tasks = _without_repeats(ctx, tasks)
    if fans_out(plan.strategy) and found.source == "calls":
        targets = [task.to.target for task in tasks if task.follows is None]
        ctx.emit(events.parallel_handoffs_to_fan_out, targets=targets)
    begin(ctx, ActivePlan(strategy=plan.strategy, tasks=tasks))
    return await execute(ctx, composed=is_composed(ctx), lead=lead)


def _without_repeats(ctx: AgentContext, tasks: Sequence[Task]) -> list[Task]:
    """A chain in which a flow that goes by its values alone runs once for the same values."""
    kept: list[Task] = []
    for task in tasks:
        same = (each for each in kept if has_same_values(ctx, each.requests[0], task.requests[0]))
        if first := next(same, None):
            first.requests += task.requests
        else:
            last = [len(kept) - 1] if kept else []
            task.needs, task.follows = last, None if task.follows is None else len(kept) - 1
            kept.append(task)
    return kept


def begin(ctx: AgentContext, active: ActivePlan) -> None:
    """Make way for a new plan. What is left of the old one is parked or suspended."""
    agenda, old = ctx.agenda, ctx.agenda.plan
    ctx.thread.park(old.having("open"))
    if old.having("pending", "waiting"):
        agenda.suspended.append(old)
    while len(agenda.suspended) > MAX_SUSPENDED:
        for task in agenda.suspended.pop(0).having("pending", "waiting"):
            for request in task.requests:
                ctx.ledger.drop(request, "too_many_unfinished")
    agenda.plan = active


def set_aside_waiting(ctx: AgentContext, *, rephrased: bool = False) -> None:
    """Set aside whatever waits, to be asked again when the new request has been served.

    A menu of guesses is dropped if its request has been `rephrased`.
    """
    agenda = ctx.agenda
    if agenda.held is not None:
        agenda.set_aside.append(agenda.held)
        agenda.held, ctx.thread.progress.gather.asked = None, []
    if (menu := agenda.menu) is not None and not menu.paused:
        agenda.menu = None
        if menu.guesses and rephrased:
            ctx.ledger.drop(menu.options[0], "rephrased")
        else:
            agenda.set_aside.append(menu)
    while len(agenda.set_aside) > MAX_SUSPENDED:
        for request in requests_in(agenda.set_aside.pop(0)):
            ctx.ledger.drop(request, "too_many_unfinished")
    begin(ctx, ActivePlan())


def is_composed(ctx: AgentContext) -> bool:
    """Whether the model is to write the reply for the plan under way."""
    active, runtime = ctx.agenda.plan, ctx.settings.runtime
    if ctx.model is None or runtime.merge != "model":
        return False
    if fans_out(active.strategy):
        return not runtime.progressive
    return any(task.to.kind == "delegate" for task in active.having("pending"))


async def conclude(ctx: AgentContext, executed: Executed) -> Transition:
    """Tell the customer what tasks have found, and say how the agent's turn goes on."""
    if (completed := await complete_after(ctx, executed)) is not None:
        return completed
    results, place = ctx.routing.untold, ctx.thread.progress.place
    if place and place.stalled_handoff and any(each.task.authored for each in executed.results):
        results.clear()  # the agent fails, as at a call of its own, and that is told once
        return DOUBTED
    failures = (each.failure for each in executed.results if each.task.authored and each.failure)
    halted = place is not None and place.retry is not None and not ctx.site.top
    if (halted or not ctx.site.may_ask) and (failure := next(failures, None)):
        results.clear()  # or its caller would take the apology for an answer
        return failure
    merges = ctx.model is not None and ctx.settings.runtime.merge == "model"
    if merges and not executed.ends_turn and any(result.failure is None for result in results):
        await compose(ctx, results)
    else:
        await say_results(ctx, results)
    results.clear()
    return Waiting() if ctx.agenda.paused else executed.reroute or Answered()


async def complete_after(ctx: AgentContext, executed: Executed) -> Transition:
    """Test the COMPLETE rules once a task has returned. A match replaces what a model would write.

    A plain fan-out returns no values to test, and its results are never replaced.
    """
    agenda, active = ctx.agenda, ctx.agenda.plan
    returned = active.having("done") and active.strategy != "parallel" and not active.having("open")
    halted = agenda.paused or executed.reroute or executed.ends_turn or agenda.ending
    if halted or ctx.thread.escalation or not returned or ctx.agent.flow is not None:
        return None
    said = len(ctx.reply.lines)
    sync_memory(ctx)
    completed = await complete(ctx)
    if completed is not None and len(ctx.reply.lines) > said:
        ctx.routing.untold[:] = [
            result for result in ctx.routing.untold if result.failure is not None
        ]
    return completed


def _trace_plan(ctx: AgentContext, found: Found, plan: Plan) -> None:
    requests = found.requests
    if found.source in ("classifier", "local"):
        ctx.emit(events.pipeline_tiered_action, tier=plan.tier or "autonomous", reason=plan.reason)
    if plan.fault is not None:
        ctx.emit(
            events.multi_intent_graph_invalid,
            reason=plan.fault,
            needs=[request.needs for request in requests],
        )
    if plan.relationship is None:
        return
    planned = [index for task in plan.tasks for index in task.requests]
    planned += [*plan.queued, *plan.menu, *plan.deferred]
    for index in planned:
        ctx.trace_request(events.multi_intent_target_resolved, requests[index])
    ctx.emit(
        events.multi_intent_plan_built,
        strategy=plan.strategy,
        declaredStrategy=policy_of(ctx).strategy,
        relationship=plan.relationship,
        targets=list(dict.fromkeys(requests[index].target for index in planned)),
        source=found.source,
        reason=plan.reason + found.evidence,
    )


def _drop(ctx: AgentContext, found: Found, plan: Plan) -> None:
    unknown = False
    for dropped in plan.dropped:
        request = found.requests[dropped.index]
        if plan.strategy == "model" and found.source != "flow" and dropped.reason in _UNKNOWN:
            ctx.ledger.drop_unless_routed(request, dropped.reason)
        else:
            ctx.ledger.drop(request, dropped.reason)
        if dropped.told:
            unknown |= dropped.reason in _UNKNOWN
            key = "request_unknown" if dropped.reason in _UNKNOWN else "request_left_out"
            ctx.routing.notices.append(line_about(ctx, key, [request]))
    served = plan.tasks or plan.queued or plan.deferred or ctx.routing.taken
    ctx.routing.missed |= plan.strategy == "guess" or (unknown and not served)
    # The list helps once. Beside an open question, or after a miss, it would only be in the way.
    again = ctx.agenda.misses or ctx.agenda.suspended or ctx.agenda.set_aside
    if unknown and not again and (offered := capabilities(ctx)):
        ctx.routing.notices.append(offered)


def capabilities(ctx: AgentContext) -> str:
    agent, program = ctx.agent, ctx.services.program
    labels = [
        f"- {label(agent, program, intent.name)}"
        for intent in local_intents(agent, program)
        if intent.name not in SMALL_TALK
        if agent.intents or any(is_enabled(ctx, route) for route in routes_to(agent, intent.name))
    ]
    return ctx.line("capabilities", options="\n".join(labels)) if labels else ""
