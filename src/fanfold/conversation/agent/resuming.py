"""Going on with what an earlier turn began: a plan, a queued request, a message given back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.abl.program import HandoffRoute
from fanfold.conversation import events
from fanfold.conversation.agent.admission import admit
from fanfold.conversation.agent.calling_off import cancel_tasks, withdraw_from_task
from fanfold.conversation.agent.corrections import refuse_late_correction
from fanfold.conversation.agent.lifecycle import run_agent
from fanfold.conversation.agent.questions import asking_context
from fanfold.conversation.agent.supervise import conclude, is_composed, supervise
from fanfold.conversation.agent.transfers import due_handoff, run_due_delegates
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.fields import label
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.moves import Given, SortedMoves
from fanfold.conversation.reading.drafts import Draft
from fanfold.conversation.reading.profiles import profile_for
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.values import read_values, revise, reworded
from fanfold.conversation.routing.articles import is_library
from fanfold.conversation.routing.effects import send_back
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import refusal, resolve, route_of, serving_routes
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.routing.values import Slot, slots_of
from fanfold.conversation.routing_state import Executed
from fanfold.conversation.state.outcomes import (
    Answered,
    Escalating,
    Outcome,
    Reroute,
    Returning,
    Waiting,
)
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Task

_REPLAYS = 1


_REPLAYS_ABOVE_A_FLOW = 4


async def for_tasks(
    ctx: AgentContext, questions: Sequence[OpenQuestion], moves: SortedMoves
) -> Transition:
    """Give the plan's tasks what the message has for them, and go on with the plan."""
    if None in moves.cancelled:
        return Answered()
    plan = ctx.agenda.plan
    given = {asker: each for asker, each in moves.given.items() if isinstance(asker, int)}
    cancelled = {asker: each for asker, each in moves.cancelled.items() if isinstance(asker, int)}
    declining = [at for q in questions if q.approves_a_task for at in cancelled if at == q.asker]
    cancel_tasks(ctx, cancelled, declining)
    for index, places in moves.withdrawn.items():
        if isinstance(index, int):
            withdraw_from_task(ctx, plan.tasks[index], places)
    given |= {at: Given(cancelled[at].words, decision=False) for at in declining}
    afresh = await _correct_tasks(ctx, questions, given)
    wish, first_added = None, len(plan.tasks)
    for repeat in moves.repeats:
        assert isinstance(repeat.asker, int)
        wish = await _add_run(ctx, repeat.asker, repeat.values, given.get(repeat.asker)) or wish
    if moves.attempted and not given and not afresh:
        targets = [task.to.target for task in plan.having("waiting")]
        ctx.emit(events.answer_ambiguous, targets=targets)
        ctx.say(ctx.line("answer_unclear"))
    outcome: Transition
    if afresh:
        outcome = await run_choice(ctx, afresh[0])
    elif given or (cancelled and any(map(plan.is_ready, plan.tasks))):
        outcome = await continue_plan(ctx, given, quiet=bool(moves.request or moves.person))
    else:
        outcome = Waiting() if plan.having("waiting") or not cancelled else Answered()
    for request in (each for at in declining for each in plan.tasks[at].requests):
        if request.status in ("answered", "refused") and request in ctx.ledger:
            ctx.ledger.cancel(request)
    for task in (each for each in plan.tasks[first_added:] if each.status == "pending"):
        ctx.routing.notices.append(line_about(ctx, "multi_intent_queued_notice", task.requests))
    return wish or outcome


async def _correct_tasks(
    ctx: AgentContext, questions: Sequence[OpenQuestion], given: dict[int, Given]
) -> list[TrackedRequest]:
    """Apply the corrections, and leave in `given` what the tasks are still to be told.

    The result is the requests that have to be routed afresh.
    """
    plan, afresh = ctx.agenda.plan, []
    for question in questions:
        if isinstance(index := question.asker, int) and index in given and question.carried:
            given[index] = await _correct_carried(ctx, plan.tasks[index], question, given[index])
            if given[index] == Given(given[index].words, {}):
                del given[index]
    for index in [index for index, each in given.items() if each.corrections]:
        task, asker = plan.tasks[index], asking_context(ctx, plan.tasks[index])
        if asker is not None and refuse_late_correction(ctx, asker, given[index].corrections):
            del given[index]
            continue
        stays = await _correct_request(ctx, task, given[index].corrections)
        _drop_twins(ctx, task)
        if not stays:
            plan.cancel(index)
            afresh.append(task.requests[0])
            del given[index]
    return afresh


def _drop_twins(ctx: AgentContext, corrected: Task) -> None:
    """A later run whose values the corrected request now has would do the same thing twice."""
    plan, values = ctx.agenda.plan, corrected.requests[0].values
    for index, task in enumerate(plan.tasks):
        own = {name: value for name, value in task.requests[0].values.items() if value is not None}
        alike = own and all(values.get(name) == value for name, value in own.items())
        if task.status == "pending" and task.to == corrected.to and alike:
            plan.cancel(index)
            for request in task.requests:
                ctx.ledger.drop(request, "rephrased")


async def continue_plan(
    ctx: AgentContext, given: Mapping[int, Given], *, quiet: bool = False
) -> Transition:
    """Continue a plan that an earlier turn began. If `quiet`, its questions come last."""
    plan = ctx.agenda.plan
    for index, task in enumerate(plan.tasks):
        if index not in given and _is_needless_detour(ctx, task):
            send_back(ctx, task, {})
            task.status, task.thread = "done", None
        if index in given or task.status in ("pending", "waiting"):
            for request in task.requests if ctx.site.top or not task.authored else ():
                ctx.ledger.record(request, "waiting" if task.status == "waiting" else "queued")
                request.text = request.text if task.status != "open" else given[index].words
    executed = Executed()
    if given or any(map(plan.is_ready, plan.tasks)):
        executed = await execute(ctx, answers=given, composed=quiet or is_composed(ctx))
    outcome = await conclude(ctx, executed)
    idle = isinstance(outcome, Answered) and not plan.having("open") and not ctx.thread.escalation
    if not idle or ctx.agenda.ending:
        return outcome
    if ctx.agent.flow is not None:
        return outcome if plan.tasks[0].to.kind == "flow" else Reroute(None)
    return await due_handoff(ctx) or outcome


def _is_needless_detour(ctx: AgentContext, task: Task) -> bool:
    """Whether it waits for a check that has been made since, for another request."""
    if task.status != "waiting" or not task.to.detour or task.authored:
        return False
    route = route_of(ctx.agent, task.to)
    return route is not None and refusal(ctx, task.requests[0], route) is not None


async def run_choice(
    ctx: AgentContext, request: TrackedRequest, *, read: bool = False
) -> Transition:
    """Run a request that has waited. Time has passed, so its guards are checked again.

    One that was only a guess has its values `read` now.
    """
    ctx.ledger.reopen(request)
    request.needs, request.split_from, requests = [], None, [request]
    if request.to is not None and request.to.kind != "flow" and not is_library(ctx, request.to):
        routes = [route] if (route := route_of(ctx.agent, request.to)) else []
        if read and not request.values:
            language = language_for(ctx)
            draft = Draft(request, profile_for(ctx, routes, request.intent, language))
            requests = await read_values(ctx, request.text, [draft])
        for each in requests:
            resolve(ctx, each, routes)
    return await supervise(ctx, Found(requests, "choice", request.text))


async def repeated(
    ctx: AgentContext, request: TrackedRequest, values: Mapping[str, Any]
) -> TrackedRequest:
    """The same request with other values, by slot."""
    again = request.model_copy(update={"needs": [], "served_with": {}, "key": ""}, deep=True)
    ctx.ledger.reopen(again)
    await revise(ctx, again, slots_for(ctx, again), values)
    return again


def slots_for(ctx: AgentContext, request: TrackedRequest) -> list[Slot]:
    return slots_of(ctx, serving_routes(ctx.agent, request))


def _by_slot(
    ctx: AgentContext, request: TrackedRequest, values: Mapping[str, Any]
) -> dict[str, Any]:
    """Values by the target's names, under the names that the request has for them."""
    slots = [] if request.to and request.to.detour else slots_for(ctx, request)
    return {slot.name: values[name] for slot in slots for name in slot.feeds if name in values}


async def _correct_carried(
    ctx: AgentContext, task: Task, question: OpenQuestion, given: Given
) -> Given:
    """Correct the requests that wait for a detour to end. The rest is for the detour's agent."""
    changes = {name: new for name, new in given.corrections.items() if name in question.carried}
    if not changes:
        return given
    for request in task.requests:
        own = {n: new for n, new in changes.items() if request.values.get(n) == question.values[n]}
        await revise(ctx, request, slots_for(ctx, request), own)
    named = (label(field) for field in question.fields if field.name in changes)
    ctx.say(ctx.line("gather_correction_applied", fields=", ".join(named)))
    task.message = reworded(task.message, [(question.values[n], new) for n, new in changes.items()])
    return replace(
        given, corrections={n: v for n, v in given.corrections.items() if n not in changes}
    )


async def _correct_request(ctx: AgentContext, task: Task, values: Mapping[str, Any]) -> bool:
    """False if the request must be routed afresh, as a rule of the caller reads what changed."""
    request, route = task.requests[0], route_of(ctx.agent, task.to)
    changes = _by_slot(ctx, request, values)
    for each in task.requests:
        await revise(ctx, each, slots_for(ctx, each), changes)
    own = changes.keys() & ctx.agent.fields.keys()
    if route is None or not own:
        return True
    triggers = ctx.agent.escalation.triggers if ctx.agent.escalation else ()
    rules = [*(each.when for each in triggers), *(each.condition for each in ctx.agent.constraints)]
    derived = isinstance(route, HandoffRoute) and bool(route.sets)
    ruled = any(own.intersection(rule.paths) for rule in rules)
    return not (derived or ruled or refusal(ctx, request, route))


async def _add_run(
    ctx: AgentContext, index: int, values: Mapping[str, Any], given: Given | None
) -> Escalating | None:
    """Let a task's specialist run once more after it, with other values."""
    plan = ctx.agenda.plan
    task = plan.tasks[index]
    if task.to.detour:
        await _carry_too(ctx, task, values)
        return None
    beside = {**(given.values or {}), **given.corrections} if given else {}
    own = _by_slot(ctx, task.requests[0], values)
    for other in plan.having("pending"):
        if other.to == task.to and _is_completed_by(other.requests[0], own):
            await revise(ctx, other.requests[0], slots_for(ctx, other.requests[0]), own)
            return None
    request = await repeated(ctx, task.requests[0], _by_slot(ctx, task.requests[0], beside) | own)
    route = route_of(ctx.agent, task.to)
    resolve(ctx, request, [route] if route else [])
    ctx.ledger.add(*task.requests, request)
    wish = admit(ctx, [request])
    if request.status is None and request.to is not None:
        last = index
        for at, other in enumerate(plan.tasks):
            last = at if other.follows == last and other.status != "cancelled" else last
        run = Task(requests=[request], to=request.to, message=request.text, follows=last)
        if not fans_out(plan.strategy):  # a chain asks one question at a time
            run.needs = [at for at, other in enumerate(plan.tasks) if other.status == "pending"]
        plan.tasks.append(run)
    return wish


async def _carry_too(ctx: AgentContext, task: Task, values: Mapping[str, Any]) -> None:
    """Let one more request wait for the detour to end."""
    if not any(_is_completed_by(each, values) for each in task.requests):
        if len(task.requests) == 1:
            task.requests[0].text = task.message  # which is what would have been routed again
        task.requests.append(again := await repeated(ctx, task.requests[-1], values))
        ctx.ledger.record(again, "waiting")


def _is_completed_by(request: TrackedRequest, values: Mapping[str, Any]) -> bool:
    """Whether the values name the request by one that it has, and differ from none."""
    had = {name: request.values[name] for name in values if request.values.get(name) is not None}
    return bool(had) and all(
        to_text(value).casefold() == to_text(values[name]).casefold() for name, value in had.items()
    )


async def reroute(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Run the agent again for as long as children give messages back, within a bound."""
    replays = 0
    while isinstance(outcome, Reroute):
        children = [ctx.services.program.agents.get(t.to.target) for t in ctx.agenda.plan.tasks]
        limit = _REPLAYS_ABOVE_A_FLOW if any(c and c.flow for c in children) else _REPLAYS
        replays += outcome.message is not None
        if replays > limit:
            ctx.emit(events.resume_intent, reasonCode="resume_intent_depth_limit")
            request = TrackedRequest(text=outcome.message or "")
            ctx.ledger.drop(request, "resume_intent_depth_limit")
            ctx.say("" if ctx.reply.lines else line_about(ctx, "request_failed", [request]))
            return Answered()
        if any(not task.to.returns for task in ctx.agenda.plan.tasks) and ctx.site.forwards:
            return Returning(outcome.message)
        ctx.message, ctx.reply_to, ctx.asked = outcome.message, None, []
        ctx.given, ctx.routing.resumed = None, outcome.requests
        for request in outcome.requests:
            ctx.ledger.reopen(request)
        ctx.routing.started_by_model = ctx.routing.reminders = 0
        ctx.routing.hint = ""
        outcome = (outcome.forwarded and await run_due_delegates(ctx)) or await run_agent(ctx)
        ctx.routing.resumed = ()
    return outcome
