"""A message that answers something left open: a child's question, a menu, an offer or a field."""

from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.outcomes import Answered, Outcome, Resuming, Waiting
from fanfold.conversation.routing import answers, menu, queue
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import resolve, route_of
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.serve import begin, conclude, is_composed, serve
from fanfold.conversation.routing.shapes import FANNED
from fanfold.conversation.state import Ask, Held, Menu, Task, Work
from fanfold.intents.wording import yes_or_no

_CANCEL = ("cancel", "cancel all", "never mind", "nevermind", "stop", "forget it")
# Shorter messages are taken for answers: "the blue one" is no new topic, whatever it resembles.
_WORDS_OF_A_TOPIC = 4


async def take_up(desk: Desk) -> Outcome | None:
    """Serve the message from the agenda. None says that it is new, and for the agent."""
    act, agenda = desk.act, desk.agenda
    offered = agenda.queue and any(question.kind == "offer" for question in act.asked)
    if (shown := agenda.menu) is not None:
        asked_since = act.asked or agenda.held or agenda.work.having("waiting", "open")
        if not (shown.paused and asked_since) or menu.plain(act.message or "") == "resume":
            return await _from_menu(desk, shown)
    if agenda.held is not None:
        return await _from_held(desk, agenda.held)
    if offered:
        return await _from_offer(desk)
    if agenda.work.having("waiting", "open"):
        return await _from_child(desk)
    return None


async def go_on(desk: Desk, given: dict[int, str]) -> Outcome:
    """Continue a plan that an earlier turn began."""
    act, work = desk.act, desk.agenda.work
    for index, task in enumerate(work.tasks):
        if index in given or task.status in ("pending", "waiting"):
            for ask in task.asks if act.seat.top or not task.authored else ():
                ask.settle("waiting" if task.status == "waiting" else "queued")
                ask.text = ask.text if task.status != "open" else given[index]
                desk.enter(ask)
    if given or any(map(work.is_ready, work.tasks)):
        await execute(desk, answers=given, composed=is_composed(desk))
    outcome = await conclude(desk)
    idle = isinstance(outcome, Answered) and not work.having("open") and not act.thread.escalation
    if not idle or desk.agenda.ending:
        return outcome
    if act.agent.flow is not None:
        return outcome if work.tasks[0].to.kind == "flow" else Resuming(None)
    return await act.router.due_handoff() or outcome


async def _from_child(desk: Desk) -> Outcome | None:
    act, work, message = desk.act, desk.agenda.work, desk.act.message or ""
    live = {index: task for index, task in enumerate(work.tasks) if task.status == "waiting"}
    live = live or {index: task for index, task in enumerate(work.tasks) if task.status == "open"}
    if work.strategy not in FANNED:
        index, task = live.popitem()
        if task.to.returns and await _is_new_topic(desk, [task]):
            for ask in task.asks if task.status == "waiting" else ():
                desk.drop(ask, "set_aside")
            if task.status == "waiting":  # its question is no result for the tasks after it
                task.result = ""
            desk.park([task])
            begin(desk, Work())
            return None
        return await go_on(desk, {index: message})
    if menu.plain(message) in _CANCEL and not any(
        answers.fits(act, t, "no") for t in live.values()
    ):
        asks = [ask for task in work.having("pending", "waiting") for ask in task.asks]
        desk.agenda.work = Work()
        return _cancel(desk, asks)
    given = answers.sort_plainly(act, live, message)
    plain = act.reply_to or any(answers.fits(act, live[i], text) for i, text in given.items())
    if not plain and await _is_new_topic(desk, list(live.values())):
        begin(desk, Work())
        return None
    if len(live) == 1:
        given = given or dict.fromkeys(live, message)
    elif not given:
        given = await answers.sort_by_model(act, live, message)
    if given:
        return await go_on(desk, given)
    for task in live.values():
        for ask in task.asks:
            desk.enter(ask)
    act.scope.emit("answer_ambiguous", targets=[task.to.target for task in live.values()])
    act.say(act.line("answer_unclear"))
    return Waiting()


async def _is_new_topic(desk: Desk, tasks: list[Task]) -> bool:
    act, message = desk.act, desk.act.message or ""
    if act.reply_to or any(t.status == "waiting" and answers.fits(act, t, message) for t in tasks):
        return False
    return await _is_for_others(desk, {task.to.target for task in tasks})


async def _is_for_others(desk: Desk, targets: set[str | None] | set[str]) -> bool:
    message = desk.act.message or ""
    if len(message.split()) < _WORDS_OF_A_TOPIC or yes_or_no(message) is not None:
        return False
    return bool(await desk.detector.new_targets(message) - targets)


async def _from_held(desk: Desk, held: Held) -> Outcome | None:
    act = desk.act
    field, desk.agenda.held = act.agent.fields.get(held.field), None
    if menu.plain(act.message or "") in _CANCEL:
        return _cancel(desk, held.asks)
    if await _is_for_others(desk, {ask.target for ask in held.asks}):
        queue.enqueue(desk, [ask for ask in held.asks if ask.to is not None])
        return None
    if field is not None:
        result = await extract(act, act.agent.gather, asked=[field.name], corrections=True)
        for rejection in result.rejected:
            act.say(rejection.line)
    for ask in held.asks:
        ask.fate = ask.reason = None
    return await serve(desk, Found(held.asks, held.source, held.message, held.relationship))


async def _from_offer(desk: Desk) -> Outcome | None:
    act, agenda = desk.act, desk.agenda
    accepted, ask = queue.offer_answer(desk), agenda.queue[0]
    if accepted is None:
        desk.park(agenda.work.having("open"))
        return None
    desk.finished = True
    if any(ask is expired for expired in queue.expire(desk)):
        act.say(act.line("multi_intent_queue_expired", request=ask.text))
        return Answered()
    agenda.queue.pop(0)
    if accepted:
        desk.trace("multi_intent_queue_accepted", ask)
        return await _run_choice(desk, ask)
    desk.trace("multi_intent_queue_declined", ask)
    desk.drop(ask, "declined")
    act.say(act.line("multi_intent_queue_declined_ack"))
    return Answered()


async def _from_menu(desk: Desk, shown: Menu) -> Outcome | None:
    act, said = desk.act, menu.plain(desk.act.message or "")
    asks = shown.options[:1] if shown.guesses else shown.options
    if said in _CANCEL or (
        shown.guesses and (said in ("none", "neither") or yes_or_no(said) is False)
    ):
        desk.agenda.menu = None
        return _cancel(desk, asks)
    index = None if said in ("pause", "resume") else await menu.picked(desk, shown)
    if index is not None:
        desk.agenda.menu, choice = None, shown.options[index]
        desk.trace("multi_intent_disambiguate_choice", choice, index=index + 1)
        desk.enter(choice)
        queue.enqueue(desk, [] if shown.guesses else [ask for ask in asks if ask is not choice])
        return await _run_choice(desk, choice)
    if said not in ("pause", "resume") and shown.paused:
        return None
    if shown.guesses and len(said.split()) > 1:  # the customer has put it another way
        desk.agenda.menu = None
        desk.trace_drop(asks[0], "rephrased")
        return None
    shown.paused = said == "pause"
    for ask in asks:
        desk.enter(ask)
    if said != "resume":
        act.say(act.line(f"multi_intent_disambiguation_{'paused' if shown.paused else 'reprompt'}"))
    return Waiting()


async def _run_choice(desk: Desk, ask: Ask) -> Outcome | None:
    """Time has passed, so the guards are checked again."""
    act = desk.act
    ask.fate, ask.reason, ask.needs = None, None, []
    if ask.to is not None and ask.to.kind != "flow":
        route = route_of(act.agent, ask.to)
        resolve(act, ask, [route] if route else [])
    return await serve(desk, Found([ask], "choice", ask.text))


def _cancel(desk: Desk, asks: list[Ask]) -> Outcome:
    for ask in asks:
        desk.drop(ask, "the customer cancelled it")
        ask.fate = "cancelled"
    desk.finished = True
    desk.act.say(desk.act.line("multi_intent_disambiguation_cancelled"))
    return Answered()
