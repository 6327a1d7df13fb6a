"""Requests that wait their turn. Each is offered, and nothing queued runs unasked."""

from collections.abc import Collection, Sequence

from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing.naming import line_about, name_of
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.repeats import is_same
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Button


def enqueue(ctx: AgentContext, requests: Sequence[TrackedRequest]) -> None:
    queue = ctx.agenda.queue
    for request in requests:
        ctx.ledger.add(request)
        ctx.ledger.settle(request, "queued")
        request.queued_at = ctx.scope.now().timestamp()
        queue[:] = _without_repeats(ctx, queue, [request])
        queue.append(request)
        ctx.trace_request(events.multi_intent_queued, request)
    if requests:
        ctx.trace_request(
            events.multi_intent_queue_seeded,
            requests[0],
            requests=[request.text for request in queue],
        )


def unqueue(ctx: AgentContext, served: Sequence[TrackedRequest]) -> None:
    """A request that the customer has made again needs no offer, nor a place in a paused menu."""
    agenda = ctx.agenda
    agenda.queue[:] = _without_repeats(ctx, agenda.queue, served)
    if (menu := agenda.menu) is not None and menu.paused and not menu.guesses:
        left = _without_repeats(ctx, menu.options, served)
        labels = zip(menu.options, menu.labels, strict=True)
        menu.labels, menu.options = [text for each, text in labels if each in left], left
        agenda.menu = menu if menu.options else None


def _without_repeats(
    ctx: AgentContext, waiting: Sequence[TrackedRequest], made: Sequence[TrackedRequest]
) -> list[TrackedRequest]:
    """One that is made again in the same words keeps one line in the ledger, that of the new."""
    left = []
    for request in waiting:
        same = [each.text.casefold() for each in made if is_same(ctx, request, each)]
        if not same:
            left.append(request)
        elif request.text.casefold() not in same:
            ctx.ledger.drop(request, "rephrased")
    return left


def take(ctx: AgentContext, places: Collection[int]) -> list[TrackedRequest]:
    """Remove the requests at these places of the queue."""
    queue = ctx.agenda.queue
    ctx.agenda.queue = [each for at, each in enumerate(queue) if at not in places]
    return [queue[at] for at in places]


def expire(ctx: AgentContext) -> list[TrackedRequest]:
    now, queue = ctx.scope.now().timestamp(), ctx.agenda.queue
    expired = [
        request
        for request in queue
        if now - (request.queued_at or 0) > policy_of(ctx).queue_max_age
    ]
    for request in expired:
        queue.remove(request)
        ctx.trace_request(
            events.multi_intent_queue_retired, request, reasonCode="queued_intent_expired"
        )
        ctx.ledger.drop(request, "expired")
    return expired


def mention(ctx: AgentContext, *, offering: bool) -> None:
    """Name the requests that were queued in this turn, and offer the first if its time has come."""
    if not (queue := ctx.agenda.queue):
        return
    notice = ctx.own_line("multi_intent_queued_notice")
    replaces_offer = notice is not None and "next_intent" in notice.paths
    fresh = [request for request in queue[offering:] if request in ctx.ledger]
    lines = [line_about(ctx, "multi_intent_queued_notice", [request]) for request in fresh]
    for line in () if replaces_offer else dict.fromkeys(lines):
        ctx.say(line)
    if offering:
        key = "multi_intent_queued_notice" if replaces_offer else "multi_intent_queued_follow_up"
        text = ctx.line(key, next_intent=name_of(ctx, queue[:1]).rstrip(".?!"))
        ctx.ask(text, "offer", [_button(ctx, "yes"), _button(ctx, "no")])
        ctx.trace_request(events.multi_intent_queue_surfaced, queue[0])


def _button(ctx: AgentContext, answer: str) -> Button:
    """An agent's own label is for its tools, such as "Book it", and would not suit an offer."""
    label = ctx.services.locales.line(f"tool_confirmation_{answer}", ctx.locale_tags())
    return Button(id=answer, label=label.render(ctx.env()))
