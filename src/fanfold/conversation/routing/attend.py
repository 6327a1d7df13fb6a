"""One agent's part of a turn, from the message to what is left open when it ends."""

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.guarding import screen_input
from fanfold.conversation.agents.lifecycle import run_agent, start_agent
from fanfold.conversation.escalation import dossier, most_urgent
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.outcomes import (
    Answered,
    Completed,
    Escalating,
    Failed,
    Outcome,
    Refused,
    Resuming,
    Returning,
    Waiting,
)
from fanfold.conversation.router import Router
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.authored import run_due_delegates
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.menu import show_menu
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.routing.pending import go_on, take_up
from fanfold.conversation.routing.supervisor import Supervisor
from fanfold.conversation.state import Ask, Fate, Said, Thread, Work

_REPLAYS = 1
_REPLAYS_ABOVE_A_FLOW = 4
_KEPT_FOR_HANDOFFS = 20


def make_router(act: Activation) -> Router:
    return Supervisor(Desk(act, attend))


async def attend(act: Activation, *, opening: bool = False) -> Outcome:
    """Attend to `act.message`. If the conversation is `opening`, ON_START runs first."""
    desk, thread = _desk(act), act.thread
    act.asked, thread.questions = thread.questions, []
    if act.message is not None and (blocked := await screen_input(act)) is not None:
        thread.questions = act.asked
        return _enter_fates(desk, _escalation(desk, blocked))
    heard = act.message
    outcome = await start_agent(act, welcome=heard is None) if opening else None
    if outcome is None and heard is not None:
        outcome = await take_up(desk) or await run_agent(act)
    outcome = await _replay(desk, outcome or Answered())
    outcome = await _finish_suspended(desk, outcome)
    outcome = _enter_fates(desk, await _close(desk, outcome))
    sync_memory(act)
    _note_exchange(act, heard)
    _hand_over(desk)
    return outcome


def abandon(act: Activation) -> None:
    """The turn was cancelled: tell what has finished, and let go of what had not."""
    desk, work = _desk(act), act.thread.agenda.work
    for report in () if act.agent.guardrails else desk.unsaid:  # unchecked text is never shown
        act.say(report.for_customer(act))
    for ask in act.ledger:
        unfinished = any(ask is other for task in work.having("pending") for other in task.asks)
        if ask.fate is None or unfinished:
            ask.settle("cancelled")
    for task in work.having("pending"):
        task.status, task.thread = "failed", None
    act.thread.questions = act.thread.questions or act.asked
    _note_exchange(act, act.message)


def _desk(act: Activation) -> Desk:
    assert isinstance(act.router, Supervisor)
    return act.router.desk


async def _replay(desk: Desk, outcome: Outcome) -> Outcome:
    """Run the agent again for as long as children give messages back, within a bound."""
    act, replays = desk.act, 0
    while isinstance(outcome, Resuming):
        children = [act.services.program.agents.get(t.to.target) for t in desk.agenda.work.tasks]
        limit = _REPLAYS_ABOVE_A_FLOW if any(c and c.flow for c in children) else _REPLAYS
        replays += outcome.message is not None
        forwarded, desk.forwarded, desk.replay = desk.forwarded, False, None
        if replays > limit:
            act.scope.emit("resume_intent", reasonCode="resume_intent_depth_limit")
            ask = Ask(text=outcome.message or "")
            desk.drop(ask, "resume_intent_depth_limit")
            act.say("" if act.voice.lines else act.line("request_failed", request=ask.text))
            return Answered()
        if any(not task.to.returns for task in desk.agenda.work.tasks) and act.seat.forwards:
            return Returning(outcome.message)
        act.message, act.reply_to, act.asked = outcome.message, None, []
        act.router = Supervisor(desk)
        outcome = (forwarded and await run_due_delegates(desk)) or await run_agent(act)
    return outcome


async def _finish_suspended(desk: Desk, outcome: Outcome) -> Outcome:
    """Go back to a plan that a new topic interrupted, once that topic has been served."""
    agenda = desk.agenda
    while isinstance(outcome, Answered | Completed) and not desk.paused:
        if desk.act.thread.escalation or not (agenda.work.having("pending") or agenda.suspended):
            break
        agenda.ending |= isinstance(outcome, Completed)
        if not agenda.work.having("pending"):
            desk.park(agenda.work.having("open"))
            agenda.work = agenda.suspended.pop()
        desk.forwarded = False
        outcome = await _replay(desk, await go_on(desk, {}))
    return outcome


async def _close(desk: Desk, outcome: Outcome) -> Outcome:
    """End the reply with whatever the customer is to know of, or to answer next."""
    act, agenda = desk.act, desk.agenda
    await tell(act, desk.unsaid)
    desk.unsaid.clear()
    outcome = _escalation(desk, outcome)
    for notice in desk.notices:
        act.say(notice)
    if isinstance(outcome, Escalating | Returning):
        return outcome
    agenda.ending |= isinstance(outcome, Completed)
    queue.expire(desk)
    menu = agenda.menu if agenda.menu and not agenda.menu.paused else None
    busy = bool(menu or agenda.held or agenda.work.having("waiting") or act.thread.questions)
    free = not busy and (desk.finished or agenda.ending)
    queue.mention(desk, offering=bool(agenda.queue) and free)
    _ask_for_branches(desk)
    if menu is not None:
        show_menu(desk, menu)
    if busy or act.thread.questions:
        return outcome if isinstance(outcome, Failed | Refused) else Waiting()
    if agenda.ending and not (agenda.queue or agenda.menu or agenda.work.having("open")):
        return outcome if isinstance(outcome, Failed | Refused) else Completed()
    return Answered() if isinstance(outcome, Completed | Waiting) else outcome


def _ask_for_branches(desk: Desk) -> None:
    act, waiting = desk.act, desk.agenda.work.having("waiting")
    for index, task in enumerate(waiting, 1):
        if len(waiting) > 1:
            names = {"index": index, "request": task.request, "question": task.result}
            act.say(act.line("request_question", **names))
        elif not any(task is asked for asked in desk.asked_already):
            act.say(task.result)


def _escalation(desk: Desk, outcome: Outcome) -> Outcome:
    """An escalation halts the plan, and takes what remains of it along for the person."""
    act, agenda = desk.act, desk.agenda
    if isinstance(outcome, Escalating):
        act.thread.escalation = most_urgent(act.thread.escalation, dossier(act, outcome))
    if (call := act.thread.escalation) is None:
        return outcome
    left = [
        t for work in (agenda.work, *agenda.suspended) for t in work.having("pending", "waiting")
    ]
    for ask in (*(ask for task in left for ask in task.asks), *agenda.queue):
        desk.enter(ask)
        ask.settle("escalated", "left for the person")
        call.remaining.append(ask.text)
    agenda.work = Work(
        tasks=[t.model_copy(update={"needs": []}) for t in agenda.work.having("open")]
    )
    agenda.queue, agenda.suspended = [], []
    return Escalating(call.reason, call.priority, call.transfer)


def _enter_fates(desk: Desk, outcome: Outcome) -> Outcome:
    """No request leaves the turn without a fate. What no task took, the agent itself served."""
    act = desk.act
    fates: dict[str, Fate] = {
        "waiting": "waiting",
        "refused": "refused",
        "failed": "failed",
        "escalating": "escalated",
    }
    fate, reason = fates.get(outcome.kind, "answered"), getattr(outcome, "reason", None)
    lone = not act.agent.supervisor or fate != "answered"
    if lone and not act.ledger and act.seat.top and act.message:
        desk.enter(Ask(text=act.message))
    for work in (desk.agenda.work, *desk.agenda.suspended):
        for ask in (ask for task in work.having("pending") for ask in task.asks):
            ask.settle("queued", "it waits for an earlier request")
    passed_over = bool(desk.taken) and fate == "answered"
    for ask in [ask for ask in act.ledger if ask.fate is None]:
        if passed_over and ask.to is not None and ask.to.kind != "flow":
            desk.drop(ask, "not_routed_by_model")
        else:
            ask.settle(fate, reason)
            if ask.to is None or ask.to.kind != "flow":
                ask.to, ask.served_by = None, act.agent.name
    return outcome


def _note_exchange(act: Activation, heard: str | None) -> None:
    history = act.thread.history
    if heard:
        history.append(Said(role="user", text=heard))
    if act.voice.lines:
        history.append(Said(role="assistant", text=act.voice.text))
    del history[: -max(act.window, _KEPT_FOR_HANDOFFS)]


def _hand_over(desk: Desk) -> None:
    """Once nothing else waits, the target of a permanent handoff takes the thread's place."""
    thread, agenda = desk.act.thread, desk.agenda
    live = agenda.work.having("pending", "waiting", "open")
    if not live:
        agenda.work = Work()
    if agenda.queue or agenda.suspended or agenda.menu or agenda.held or not live:
        return
    last = live[-1]
    only_one = all(task.status == "open" for task in live[:-1])
    if only_one and not last.to.returns and last.thread and last.thread.elsewhere is None:
        last.thread.escalation = thread.escalation
        for name in Thread.model_fields:
            setattr(thread, name, getattr(last.thread, name))
