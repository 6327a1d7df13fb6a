"""One agent's part of a turn, from the message to what is left open when it ends."""

from fanfold.conversation import events
from fanfold.conversation.agent import confirmation
from fanfold.conversation.agent.admission import can_get_a_person
from fanfold.conversation.agent.articles import account_for_articles
from fanfold.conversation.agent.flow.interruptions import note_interruption
from fanfold.conversation.agent.holding import ask_for_held
from fanfold.conversation.agent.lifecycle import (
    Start,
    begin_start,
    finish_start,
    follow,
    halt_start,
)
from fanfold.conversation.agent.moves import take_message
from fanfold.conversation.agent.resuming import continue_plan, reroute
from fanfold.conversation.agent.rich_content import relay
from fanfold.conversation.agent.variables import as_if_active
from fanfold.conversation.context import AgentContext
from fanfold.conversation.error_handlers import DOUBTED, say_doubt
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.ledger import status_of
from fanfold.conversation.moves import PERSON_BUTTONS
from fanfold.conversation.remember import remember_turn
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.execute import take_returned
from fanfold.conversation.routing.menu import replace_menu, show_menu
from fanfold.conversation.routing.merge import say_results
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.results import for_customer
from fanfold.conversation.rules.enforcement import checked_values, screen_input, screen_input_again
from fanfold.conversation.state.outcomes import (
    Answered,
    Completed,
    Escalating,
    Failed,
    Outcome,
    Refused,
    Returning,
    Waiting,
)
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import (
    ActivePlan,
    Button,
    HistoryEntry,
    Menu,
    requests_in,
)
from fanfold.conversation.visibility import note_withheld

_KEPT_FOR_HANDOFFS = 20
_MISSES = 2


async def run_turn(ctx: AgentContext, *, opening: bool = False) -> Outcome:
    """Take the agent's turn. If the conversation is `opening`, ON_START runs first."""
    thread = ctx.thread
    ctx.asked, thread.questions = thread.questions, []
    start = await _screen_and_start(ctx, opening=opening)
    if isinstance(start, Outcome):
        thread.questions = ctx.asked
        return _close_ledger(ctx, _escalation(ctx, start))
    heard = ctx.message
    outcome = await finish_start(ctx, start) if start else None
    if outcome is None and heard is not None:
        outcome = await take_message(ctx)
    outcome = await reroute(ctx, outcome or Answered())
    outcome = _with_doubt_told(ctx, await _finish_suspended(ctx, outcome))
    outcome = _close_ledger(ctx, await _close(ctx, outcome))
    note_interruption(ctx, outcome)
    ctx.agenda.note_served(ctx.routing.served)
    remember_turn(ctx)
    _note_exchange(ctx, heard)
    _hand_over(ctx)
    return outcome


async def _screen_and_start(ctx: AgentContext, *, opening: bool) -> Start | Outcome | None:
    """An outcome says that a guardrail has discarded the message.

    Start-up may set what a guardrail reads. It then comes here, ahead of the agent's own work,
    so that the message can be checked with those values.
    """
    if ctx.message is None:
        return await begin_start(ctx, opening=True) if opening else None
    with as_if_active(ctx, opening=opening):
        seen = {} if ctx.thread.progress.active else checked_values(ctx)
        blocked = await screen_input(ctx)
    if blocked is not None or not (opening or seen):
        return blocked
    start = await begin_start(ctx, opening=opening)
    if seen and (blocked := await screen_input_again(ctx, seen)) is not None:
        halt_start(ctx, start)
        return blocked
    return start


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
    note_interruption(ctx, None)
    # An offer is of whatever heads the queue, which may be another request by now.
    still_open = [each for each in ctx.asked if each.kind != "offer"]
    ctx.thread.questions = ctx.thread.questions or still_open
    _note_exchange(ctx, ctx.turn_input or None)


def _with_doubt_told(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Work that has left a call in doubt is not answered, and says so however it goes on."""
    if not ctx.routing.untold_doubts or isinstance(outcome, Failed):
        return outcome
    if isinstance(outcome, Answered | Completed | Refused):
        return DOUBTED
    say_doubt(ctx)
    return outcome


async def _finish_suspended(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Go back to what a new topic interrupted, once that topic has been served."""
    agenda, failure = ctx.agenda, None
    while not (agenda.paused or ctx.thread.escalation or ctx.thread.questions):
        pending = agenda.plan.having("pending")
        if not isinstance(outcome, Answered | Completed | Waiting | Refused | Failed):
            break
        if not (pending or agenda.returned or agenda.suspended or agenda.set_aside):
            break
        agenda.ending |= isinstance(outcome, Completed)
        failure = outcome if isinstance(outcome, Failed | Refused) else failure
        if not pending and (returned := take_returned(ctx)):
            outcome = await reroute(ctx, returned)
        elif pending or agenda.suspended:
            if not pending:
                ctx.thread.park(agenda.plan.having("open"))
                agenda.plan = agenda.suspended.pop()
            outcome = await reroute(ctx, await follow(ctx, await continue_plan(ctx, {})))
        else:
            asked = agenda.set_aside.pop()
            if isinstance(asked, Menu):
                replace_menu(ctx, asked)
            else:
                agenda.held = asked
    return failure if failure and isinstance(outcome, Answered | Waiting) else outcome


async def _close(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """End the reply with whatever the customer is to know of, or to answer next."""
    agenda = ctx.agenda
    await say_results(ctx, ctx.routing.untold)
    ctx.routing.untold.clear()
    await relay(ctx, outcome)
    outcome = await account_for_articles(ctx, _escalation(ctx, outcome))
    for notice in ctx.routing.notices:
        ctx.say(notice)
    if isinstance(outcome, Escalating | Returning):
        return outcome
    agenda.ending |= isinstance(outcome, Completed)
    queue.expire(ctx)
    menu = agenda.menu if agenda.menu and not agenda.menu.paused else None
    busy = bool(menu or agenda.held or agenda.plan.having("waiting") or ctx.thread.questions)
    queue.mention(ctx, offering=bool(agenda.queue) and not busy and _may_offer(ctx))
    _ask_for_branches(ctx)
    if agenda.held is not None and not ctx.thread.questions:
        ctx.ledger.add(*requests_in(agenda.held))
        ask_for_held(ctx, agenda.held)
    if menu is not None:
        for request in requests_in(menu):
            ctx.ledger.record(request, "waiting", "the customer is choosing from a menu")
        show_menu(ctx, menu)
    _offer_a_person(ctx)
    if busy or ctx.thread.questions:
        return outcome if isinstance(outcome, Failed | Refused) else Waiting()
    if agenda.ending and not (agenda.queue or agenda.menu or agenda.plan.having("open")):
        return outcome if isinstance(outcome, Failed | Refused) else Completed()
    return Answered() if isinstance(outcome, Completed | Waiting) else outcome


def _may_offer(ctx: AgentContext) -> bool:
    """Whether the running request has finished, so that the next in the queue may be offered."""
    agenda = ctx.agenda
    if agenda.ending:
        return True
    if agenda.plan.having("open"):
        return policy_of(ctx).advance_on_answer
    ended = (each for each in ctx.ledger if each.to and each.status not in (None, "queued"))
    return ctx.agent.flow is None or any(ended)


def _ask_for_branches(ctx: AgentContext) -> None:
    waiting = ctx.agenda.plan.having("waiting")
    for index, task in enumerate(waiting, 1):
        if ctx.site.top or not task.authored:
            ctx.ledger.add(*task.requests)
        if len(waiting) > 1:
            ctx.say(
                line_about(
                    ctx, "request_question", task.requests, index=index, question=task.result
                )
            )
        elif not any(task is asked for asked in ctx.routing.asked_already):
            ctx.say(task.result)
        # If it has to be asked again, what was said before the question is left out.
        if task.thread is not None and len(asked := list(task.thread.open_questions())) == 1:
            task.result = asked[0].text or task.result


def _offer_a_person(ctx: AgentContext) -> None:
    """After two messages in a row that were not understood, where a person can be had."""
    agenda = ctx.agenda
    if not ctx.site.top or ctx.message is None:
        return
    agenda.misses = agenda.misses + 1 if ctx.routing.missed else 0
    if agenda.misses < _MISSES or not can_get_a_person(ctx):
        return
    ctx.emit(events.escalation_offered, misses=agenda.misses)
    labels = (ctx.line("escalation_offer_yes"), ctx.line("escalation_offer_no"))
    buttons = [Button(id=id, label=label) for id, label in zip(PERSON_BUTTONS, labels, strict=True)]
    if any(question.kind in ("confirmation", "offer") for question in ctx.thread.open_questions()):
        ctx.say(ctx.line("escalation_hint"))  # a yes would be for either question
    else:
        ctx.ask(ctx.line("escalation_offer"), "offer", buttons)


def _escalation(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """An escalation halts the plan, and takes what remains of it along for the person."""
    agenda = ctx.agenda
    if isinstance(outcome, Escalating):
        ctx.thread.escalation = most_urgent(ctx.thread.escalation, build_escalation(ctx, outcome))
    if (call := ctx.thread.escalation) is None:
        return outcome
    for request in agenda.take_unfinished():
        ctx.ledger.record(request, "escalated", "left for the person")
        call.remaining.append(request.text)
    call.remaining += confirmation.leave_to_a_person(ctx)
    agenda.misses = 0
    return Escalating(call.reason, call.priority, call.transfer)


def _close_ledger(ctx: AgentContext, outcome: Outcome) -> Outcome:
    ledger = ctx.ledger
    served_alone = not ctx.agent.supervisor or status_of(outcome) != "answered"
    if served_alone and not ledger and ctx.site.top and ctx.message:
        ledger.add(TrackedRequest(text=ctx.message))
    for plan in (ctx.agenda.plan, *ctx.agenda.suspended):
        for request in (request for task in plan.having("pending") for request in task.requests):
            ledger.settle(request, "queued", "it waits for an earlier request")
    for request in ctx.agenda.returned:
        ledger.record(request, "queued", "it waits for an earlier request")
    others_wait = bool(ctx.agenda.unfinished())
    ledger.close(outcome, ctx.agent.name, routed=bool(ctx.routing.taken), others_wait=others_wait)
    return outcome


def _note_exchange(ctx: AgentContext, heard: str | None) -> None:
    history = ctx.thread.history
    if heard:
        history.append(HistoryEntry(role="user", text=heard))
    if ctx.reply.lines:
        history.append(HistoryEntry(role="assistant", text=ctx.reply.text))
    del history[: -max(ctx.window, _KEPT_FOR_HANDOFFS)]
    note_withheld(ctx)


def _hand_over(ctx: AgentContext) -> None:
    """Once nothing else waits, the target of a permanent handoff takes the thread's place."""
    thread, agenda = ctx.thread, ctx.agenda
    live = agenda.plan.having("pending", "waiting", "open")
    if not live:
        agenda.plan = ActivePlan()
    if (
        agenda.queue
        or agenda.suspended
        or agenda.menu
        or agenda.held
        or agenda.set_aside
        or agenda.returned
        or (agenda.stalled and not ctx.site.top)  # its caller will ask for those again
        or not live
    ):
        return
    last = live[-1]
    only_one = all(task.status == "open" for task in live[:-1])
    if only_one and not last.to.returns and last.thread and last.thread.elsewhere is None:
        last.thread.escalation, ctx.routing.handed_over = thread.escalation, True
        ctx.hand_over(last.thread)
