"""One agent's part of a turn, from the message to what is left open when it ends."""

from fanfold.conversation.agent.lifecycle import follow, run_agent, start_agent
from fanfold.conversation.agent.pending import continue_plan, resume_pending
from fanfold.conversation.agent.transfers import run_due_delegates
from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.ledger import status_of
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.menu import show_menu
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.routing.results import for_customer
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
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, HistoryEntry, Thread

_REPLAYS = 1
_REPLAYS_ABOVE_A_FLOW = 4
_KEPT_FOR_HANDOFFS = 20


async def run_turn(ctx: AgentContext, *, opening: bool = False) -> Outcome:
    """Attend to `ctx.message`. If the conversation is `opening`, ON_START runs first."""
    thread = ctx.thread
    ctx.asked, thread.questions = thread.questions, []
    if ctx.message is not None and (blocked := await screen_input(ctx)) is not None:
        thread.questions = ctx.asked
        return _close_ledger(ctx, _escalation(ctx, blocked))
    heard = ctx.message
    outcome = await start_agent(ctx, welcome=heard is None) if opening else None
    if outcome is None and heard is not None:
        resumed = await resume_pending(ctx)
        outcome = await (run_agent(ctx) if resumed is None else follow(ctx, resumed))
    outcome = await _reroute(ctx, outcome or Answered())
    outcome = await _finish_suspended(ctx, outcome)
    outcome = _close_ledger(ctx, await _close(ctx, outcome))
    sync_memory(ctx)
    _note_exchange(ctx, heard)
    _hand_over(ctx)
    return outcome


def abandon(ctx: AgentContext) -> None:
    """The turn was cancelled: tell what has finished, and let go of what had not."""
    active = ctx.agenda.plan
    for result in (
        () if ctx.agent.guardrails else ctx.routing.untold
    ):  # unchecked text is never shown
        ctx.say(for_customer(ctx, result))
    for request in ctx.ledger:
        unfinished = any(
            request is other for task in active.having("pending") for other in task.requests
        )
        if request.status is None or unfinished:
            ctx.ledger.settle(request, "cancelled")
    for task in active.having("pending"):
        task.status, task.thread = "failed", None
    ctx.thread.questions = ctx.thread.questions or ctx.asked
    _note_exchange(ctx, ctx.message)


async def _reroute(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Run the agent again for as long as children give messages back, within a bound."""
    replays = 0
    while isinstance(outcome, Reroute):
        children = [ctx.services.program.agents.get(t.to.target) for t in ctx.agenda.plan.tasks]
        limit = _REPLAYS_ABOVE_A_FLOW if any(c and c.flow for c in children) else _REPLAYS
        replays += outcome.message is not None
        if replays > limit:
            ctx.emit("resume_intent", reasonCode="resume_intent_depth_limit")
            request = TrackedRequest(text=outcome.message or "")
            ctx.ledger.drop(request, "resume_intent_depth_limit")
            ctx.say("" if ctx.reply.lines else ctx.line("request_failed", request=request.text))
            return Answered()
        if any(not task.to.returns for task in ctx.agenda.plan.tasks) and ctx.site.forwards:
            return Returning(outcome.message)
        ctx.message, ctx.reply_to, ctx.asked = outcome.message, None, []
        ctx.routing.started_by_model = ctx.routing.reminders = 0
        outcome = (outcome.forwarded and await run_due_delegates(ctx)) or await run_agent(ctx)
    return outcome


async def _finish_suspended(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Go back to a plan that a new topic interrupted, once that topic has been served."""
    agenda = ctx.agenda
    while isinstance(outcome, Answered | Completed) and not ctx.agenda.paused:
        if ctx.thread.escalation or not (agenda.plan.having("pending") or agenda.suspended):
            break
        agenda.ending |= isinstance(outcome, Completed)
        if not agenda.plan.having("pending"):
            ctx.thread.park(agenda.plan.having("open"))
            agenda.plan = agenda.suspended.pop()
        outcome = await _reroute(ctx, await follow(ctx, await continue_plan(ctx, {})))
    return outcome


async def _close(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """End the reply with whatever the customer is to know of, or to answer next."""
    agenda = ctx.agenda
    await tell(ctx, ctx.routing.untold)
    ctx.routing.untold.clear()
    outcome = _escalation(ctx, outcome)
    for notice in ctx.routing.notices:
        ctx.say(notice)
    if isinstance(outcome, Escalating | Returning):
        return outcome
    agenda.ending |= isinstance(outcome, Completed)
    queue.expire(ctx)
    menu = agenda.menu if agenda.menu and not agenda.menu.paused else None
    busy = bool(menu or agenda.held or agenda.plan.having("waiting") or ctx.thread.questions)
    free = not busy and (ctx.routing.offer_due or agenda.ending)
    queue.mention(ctx, offering=bool(agenda.queue) and free)
    _ask_for_branches(ctx)
    if menu is not None:
        show_menu(ctx, menu)
    if busy or ctx.thread.questions:
        return outcome if isinstance(outcome, Failed | Refused) else Waiting()
    if agenda.ending and not (agenda.queue or agenda.menu or agenda.plan.having("open")):
        return outcome if isinstance(outcome, Failed | Refused) else Completed()
    return Answered() if isinstance(outcome, Completed | Waiting) else outcome


def _ask_for_branches(ctx: AgentContext) -> None:
    waiting = ctx.agenda.plan.having("waiting")
    for index, task in enumerate(waiting, 1):
        if len(waiting) > 1:
            names = {"index": index, "request": task.words, "question": task.result}
            ctx.say(ctx.line("request_question", **names))
        elif not any(task is asked for asked in ctx.routing.asked_already):
            ctx.say(task.result)


def _escalation(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """An escalation halts the plan, and takes what remains of it along for the person."""
    agenda = ctx.agenda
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
        ctx.ledger.add(request)
        ctx.ledger.settle(request, "escalated", "left for the person")
        call.remaining.append(request.text)
    agenda.plan = ActivePlan(
        tasks=[t.model_copy(update={"needs": []}) for t in agenda.plan.having("open")]
    )
    agenda.queue, agenda.suspended = [], []
    return Escalating(call.reason, call.priority, call.transfer)


def _close_ledger(ctx: AgentContext, outcome: Outcome) -> Outcome:
    ledger = ctx.ledger
    served_alone = not ctx.agent.supervisor or status_of(outcome) != "answered"
    if served_alone and not ledger and ctx.site.top and ctx.message:
        ledger.add(TrackedRequest(text=ctx.message))
    for plan in (ctx.agenda.plan, *ctx.agenda.suspended):
        for request in (request for task in plan.having("pending") for request in task.requests):
            ledger.settle(request, "queued", "it waits for an earlier request")
    ledger.close(outcome, ctx.agent.name, routed=bool(ctx.routing.taken))
    return outcome


def _note_exchange(ctx: AgentContext, heard: str | None) -> None:
    history = ctx.thread.history
    if heard:
        history.append(HistoryEntry(role="user", text=heard))
    if ctx.reply.lines:
        history.append(HistoryEntry(role="assistant", text=ctx.reply.text))
    del history[: -max(ctx.window, _KEPT_FOR_HANDOFFS)]


def _hand_over(ctx: AgentContext) -> None:
    """Once nothing else waits, the target of a permanent handoff takes the thread's place."""
    thread, agenda = ctx.thread, ctx.agenda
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
