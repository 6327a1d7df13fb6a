"""Requests that wait their turn. Each is offered, and nothing queued runs unasked."""

from collections.abc import Sequence

from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.state import Ask, Button
from fanfold.intents.wording import yes_or_no

_BUTTONS = (Button(id="yes", label="Yes"), Button(id="no", label="No"))


def enqueue(desk: Desk, asks: Sequence[Ask]) -> None:
    queue = desk.agenda.queue
    for ask in asks:
        desk.enter(ask)
        ask.settle("queued")
        ask.queued_at = desk.act.scope.now().timestamp()
        queue[:] = [other for other in queue if not _same(ask, other)]
        queue.append(ask)
        desk.trace("multi_intent_queued", ask)
    if asks:
        desk.trace("multi_intent_queue_seeded", asks[0], requests=[ask.text for ask in queue])


def unqueue(desk: Desk, served: Sequence[Ask]) -> None:
    """A request that the customer has made again needs no offer, nor a place in a paused menu."""

    def is_left(ask: Ask) -> bool:
        return not any(_same(ask, other) for other in served)

    agenda = desk.agenda
    agenda.queue[:] = filter(is_left, agenda.queue)
    if (menu := agenda.menu) is not None and menu.paused and not menu.guesses:
        menu.labels = [
            text for ask, text in zip(menu.options, menu.labels, strict=True) if is_left(ask)
        ]
        menu.options = list(filter(is_left, menu.options))
        agenda.menu = menu if menu.options else None


def expire(desk: Desk) -> list[Ask]:
    now, queue = desk.act.scope.now().timestamp(), desk.agenda.queue
    expired = [ask for ask in queue if now - (ask.queued_at or 0) > desk.policy.queue_max_age]
    for ask in expired:
        queue.remove(ask)
        desk.trace("multi_intent_queue_retired", ask, reasonCode="queued_intent_expired")
        desk.drop(ask, "expired")
    return expired


def mention(desk: Desk, *, offering: bool) -> None:
    """Name the requests that were queued in this turn, and offer the first if its time has come."""
    act, queue = desk.act, desk.agenda.queue
    notice = act.agent.messages.get("multi_intent_queued_notice")
    replaces_offer = notice is not None and "next_intent" in notice.paths
    fresh = [ask for ask in queue[offering:] if any(ask is entered for entered in act.ledger)]
    lines = [act.line("multi_intent_queued_notice", request=ask.text) for ask in fresh]
    for line in () if replaces_offer else dict.fromkeys(lines):
        act.say(line)
    if offering:
        key = "multi_intent_queued_notice" if replaces_offer else "multi_intent_queued_follow_up"
        act.ask(act.line(key, next_intent=queue[0].text.rstrip(".?!")), "offer", _BUTTONS)
        desk.trace("multi_intent_queue_surfaced", queue[0])


def offer_answer(desk: Desk) -> bool | None:
    """Whether the message accepts the open offer. None if it is about something else."""
    act = desk.act
    pressed = {"yes": True, "no": False}.get(act.reply_to or "")
    return yes_or_no(act.message or "") if pressed is None else pressed


def _same(one: Ask, other: Ask) -> bool:
    return one.target == other.target and one.text.casefold() == other.text.casefold()
