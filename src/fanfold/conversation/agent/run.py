"""One agent's part of a turn, from the message to what is left open when it ends."""

from fanfold.conversation.agent.lifecycle import run_agent, start_agent
from fanfold.conversation.agent.pending import continue_plan, resume_pending
from fanfold.conversation.agent.routing_tools import Supervisor
from fanfold.conversation.agent.transfers import run_due_delegates
from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.router import Router
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.menu import show_menu
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.rules.enforcement import screen_input
from fanfold.conversation.state.outcomes import (
    Answered,
    Completed,
    Escalating,
    Failed,
    Outcome,
    Refused,
    Reroute,
    Returning,
    Waiting,
)
from fanfold.conversation.state.requests import RequestStatus, TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, HistoryEntry, Thread

_REPLAYS = 1
_REPLAYS_ABOVE_A_FLOW = 4
_KEPT_FOR_HANDOFFS = 20


def make_router(ctx: AgentContext) -> Router:
    return Supervisor(Desk(ctx, run_turn))


async def run_turn(ctx: AgentContext, *, opening: bool = False) -> Outcome:
    """Attend to `ctx.message`. If the conversation is `opening`, ON_START runs first."""
    desk, thread = _desk(ctx), ctx.thread
    ctx.asked, thread.questions = thread.questions, []
    if ctx.message is not None and (blocked := await screen_input(ctx)) is not None:
        thread.questions = ctx.asked
        return _enter_fates(desk, _escalation(desk, blocked))
    heard = ctx.message
    outcome = await start_agent(ctx, welcome=heard is None) if opening else None
    if outcome is None and heard is not None:
        outcome = await resume_pending(desk) or await run_agent(ctx)
    outcome = await _replay(desk, outcome or Answered())
    outcome = await _finish_suspended(desk, outcome)
    outcome = _enter_fates(desk, await _close(desk, outcome))
    sync_memory(ctx)
    _note_exchange(ctx, heard)
    _hand_over(desk)
    return outcome


def abandon(ctx: AgentContext) -> None:
    """The turn was cancelled: tell what has finished, and let go of what had not."""
    desk, active = _desk(ctx), ctx.thread.agenda.plan
    for report in () if ctx.agent.guardrails else desk.untold:  # unchecked text is never shown
        ctx.say(report.for_customer(ctx))
    for request in ctx.ledger:
        unfinished = any(
            request is other for task in active.having("pending") for other in task.requests
        )
        if request.status is None or unfinished:
            request.settle("cancelled")
    for task in active.having("pending"):
        task.status, task.thread = "failed", None
    ctx.thread.questions = ctx.thread.questions or ctx.asked
    _note_exchange(ctx, ctx.message)


def _desk(ctx: AgentContext) -> Desk:
    assert isinstance(ctx.router, Supervisor)
    return ctx.router.desk


async def _replay(desk: Desk, outcome: Outcome) -> Outcome:
    """Run the agent again for as long as children give messages back, within a bound."""
    ctx, replays = desk.ctx, 0
    while isinstance(outcome, Reroute):
        children = [ctx.services.program.agents.get(t.to.target) for t in desk.agenda.plan.tasks]
        limit = _REPLAYS_ABOVE_A_FLOW if any(c and c.flow for c in children) else _REPLAYS
        replays += outcome.message is not None
        forwarded, desk.forwarded, desk.replay = desk.forwarded, False, None
        if replays > limit:
            ctx.scope.emit("resume_intent", reasonCode="resume_intent_depth_limit")
            request = TrackedRequest(text=outcome.message or "")
            desk.drop(request, "resume_intent_depth_limit")
            ctx.say("" if ctx.reply.lines else ctx.line("request_failed", request=request.text))
            return Answered()
        if any(not task.to.returns for task in desk.agenda.plan.tasks) and ctx.site.forwards:
            return Returning(outcome.message)
        ctx.message, ctx.reply_to, ctx.asked = outcome.message, None, []
        ctx.router = Supervisor(desk)
        outcome = (forwarded and await run_due_delegates(desk)) or await run_agent(ctx)
    return outcome


async def _finish_suspended(desk: Desk, outcome: Outcome) -> Outcome:
    """Go back to a plan that a new topic interrupted, once that topic has been served."""
    agenda = desk.agenda
    while isinstance(outcome, Answered | Completed) and not desk.paused:
        if desk.ctx.thread.escalation or not (agenda.plan.having("pending") or agenda.suspended):
            break
        agenda.ending |= isinstance(outcome, Completed)
        if not agenda.plan.having("pending"):
            desk.park(agenda.plan.having("open"))
            agenda.plan = agenda.suspended.pop()
        desk.forwarded = False
        outcome = await _replay(desk, await continue_plan(desk, {}))
    return outcome


async def _close(desk: Desk, outcome: Outcome) -> Outcome:
    """End the reply with whatever the customer is to know of, or to answer next."""
    ctx, agenda = desk.ctx, desk.agenda
    await tell(ctx, desk.untold)
    desk.untold.clear()
    outcome = _escalation(desk, outcome)
    for notice in desk.notices:
        ctx.say(notice)
    if isinstance(outcome, Escalating | Returning):
        return outcome
    agenda.ending |= isinstance(outcome, Completed)
    queue.expire(desk)
    menu = agenda.menu if agenda.menu and not agenda.menu.paused else None
    busy = bool(menu or agenda.held or agenda.plan.having("waiting") or ctx.thread.questions)
    free = not busy and (desk.finished or agenda.ending)
    queue.mention(desk, offering=bool(agenda.queue) and free)
    _ask_for_branches(desk)
    if menu is not None:
        show_menu(desk, menu)
    if busy or ctx.thread.questions:
        return outcome if isinstance(outcome, Failed | Refused) else Waiting()
    if agenda.ending and not (agenda.queue or agenda.menu or agenda.plan.having("open")):
        return outcome if isinstance(outcome, Failed | Refused) else Completed()
    return Answered() if isinstance(outcome, Completed | Waiting) else outcome


def _ask_for_branches(desk: Desk) -> None:
    ctx, waiting = desk.ctx, desk.agenda.plan.having("waiting")
    for index, task in enumerate(waiting, 1):
        if len(waiting) > 1:
            names = {"index": index, "request": task.words, "question": task.result}
            ctx.say(ctx.line("request_question", **names))
        elif not any(task is asked for asked in desk.asked_already):
            ctx.say(task.result)


def _escalation(desk: Desk, outcome: Outcome) -> Outcome:
    """An escalation halts the plan, and takes what remains of it along for the person."""
    ctx, agenda = desk.ctx, desk.agenda
    if isinstance(outcome, Escalating):
        ctx.thread.escalation = most_urgent(ctx.thread.escalation, build_escalation(ctx, outcome))
    if (call := ctx.thread.escalation) is None:
        return outcome
    left = [
        t
        for active in (agenda.plan, *agenda.suspended)
        for t in active.having("pending", "waiting")
    ]
    for request in (*(request for task in left for request in task.requests), *agenda.queue):
        desk.enter(request)
        request.settle("escalated", "left for the person")
        call.remaining.append(request.text)
    agenda.plan = ActivePlan(
        tasks=[t.model_copy(update={"needs": []}) for t in agenda.plan.having("open")]
    )
    agenda.queue, agenda.suspended = [], []
    return Escalating(call.reason, call.priority, call.transfer)


def _enter_fates(desk: Desk, outcome: Outcome) -> Outcome:
    """No request leaves the turn without a fate. What no task took, the agent itself served."""
    ctx = desk.ctx
    fates: dict[str, RequestStatus] = {
        "waiting": "waiting",
        "refused": "refused",
        "failed": "failed",
        "escalating": "escalated",
    }
    status, reason = fates.get(outcome.kind, "answered"), getattr(outcome, "reason", None)
    lone = not ctx.agent.supervisor or status != "answered"
    if lone and not ctx.ledger and ctx.site.top and ctx.message:
        desk.enter(TrackedRequest(text=ctx.message))
    for active in (desk.agenda.plan, *desk.agenda.suspended):
        for request in (request for task in active.having("pending") for request in task.requests):
            request.settle("queued", "it waits for an earlier request")
    passed_over = bool(desk.taken) and status == "answered"
    for request in [request for request in ctx.ledger if request.status is None]:
        if passed_over and request.to is not None and request.to.kind != "flow":
            desk.drop(request, "not_routed_by_model")
        else:
            request.settle(status, reason)
            if request.to is None or request.to.kind != "flow":
                request.to, request.served_by = None, ctx.agent.name
    return outcome


def _note_exchange(ctx: AgentContext, heard: str | None) -> None:
    history = ctx.thread.history
    if heard:
        history.append(HistoryEntry(role="user", text=heard))
    if ctx.reply.lines:
        history.append(HistoryEntry(role="assistant", text=ctx.reply.text))
    del history[: -max(ctx.window, _KEPT_FOR_HANDOFFS)]


def _hand_over(desk: Desk) -> None:
    """Once nothing else waits, the target of a permanent handoff takes the thread's place."""
    thread, agenda = desk.ctx.thread, desk.agenda
    live = agenda.plan.having("pending", "waiting", "open")
    if not live:
        agenda.plan = ActivePlan()
    if agenda.queue or agenda.suspended or agenda.menu or agenda.held or not live:
        return
    last = live[-1]
    only_one = all(task.status == "open" for task in live[:-1])
    if only_one and not last.to.returns and last.thread and last.thread.elsewhere is None:
        last.thread.escalation = thread.escalation
        for name in Thread.model_fields:
            setattr(thread, name, getattr(last.thread, name))
