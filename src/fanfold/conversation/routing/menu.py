"""A numbered menu, for when only the customer can say what comes first, or what was meant."""

import re
from collections.abc import Sequence

from fanfold.conversation.routing.catalog import label, local_intents
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.guards import is_enabled, resolve_intent, route_of
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Button, Menu

_MOST_GUESSES = 9
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NUMBER = re.compile(r"(?:the |option |number |no |#)?(\d{1,3}|[a-z]+)(?: one)?(?: please)?")


def open_menu(desk: Desk, requests: Sequence[TrackedRequest], *, guess: bool) -> None:
    for request in requests:
        request.settle("waiting", "the customer is choosing from a menu")
    if guess:
        options = _guesses(desk, requests[0])
        ctx = desk.ctx
        labels = [
            label(ctx.agent, ctx.services.program, request.intent or "") for request in options
        ]
        replace_menu(desk, Menu(options=options, labels=labels, guesses=True))
    else:
        replace_menu(
            desk, Menu(options=list(requests), labels=[request.text for request in requests])
        )


def replace_menu(desk: Desk, menu: Menu) -> None:
    """The requests of an earlier menu are queued, so that they are still offered."""
    old, desk.agenda.menu = desk.agenda.menu, menu
    if old is not None and old.guesses:
        desk.drop(old.options[0], "set_aside")
    elif old is not None:
        enqueue(desk, old.options)


def show_menu(desk: Desk, menu: Menu) -> None:
    ctx = desk.ctx
    if menu.guesses:
        lines = [ctx.line("guess_header", request=menu.options[0].text)]
    else:
        lines = [ctx.line("multi_intent_disambiguate_header")]
    for index, (request, choice) in enumerate(zip(menu.options, menu.labels, strict=True), 1):
        names = {"intent": request.intent, "category": request.intent, "target": request.target}
        lines.append(
            ctx.line(
                "multi_intent_disambiguate_option",
                index=index,
                choice=choice,
                label=choice,
                summary=request.summary or choice,
                confidence=round(100 * (1 if request.confidence is None else request.confidence)),
                **names,
            )
        )
    buttons = [Button(id=str(index), label=text) for index, text in enumerate(menu.labels, 1)]
    ctx.ask("\n".join(lines), "menu", buttons)


async def picked(desk: Desk, menu: Menu) -> int | None:
    """The option that the message picks: by button, number, its very text, or its meaning."""
    ctx = desk.ctx
    count, said = len(menu.options), plain(ctx.message or "")
    names = {str(index + 1): index for index in range(count)}
    names |= {word: index for index, word in enumerate(_ORDINALS[:count])}
    if (ctx.reply_to or "") in names:
        return names[ctx.reply_to or ""]
    if (number := _NUMBER.fullmatch(said)) and number[1] in names:
        return names[number[1]]
    if said in (texts := [plain(text) for text in menu.labels]):
        return texts.index(said)
    if said.isdigit() or not said:
        return None
    targets = await desk.detector.new_targets(ctx.message or "")
    meant = [index for index, request in enumerate(menu.options) if request.target in targets]
    return meant[0] if len(meant) == 1 else None


def plain(text: str) -> str:
    return " ".join(re.findall(r"[\w#]+", text.casefold()))


def _guesses(desk: Desk, request: TrackedRequest) -> list[TrackedRequest]:
    """The request as each thing that the agent can help with, the likeliest first."""
    ctx, options = desk.ctx, [request]
    by_target = not ctx.agent.intents
    for intent in local_intents(ctx.agent, ctx.services.program):
        if intent.name != request.intent and len(options) < _MOST_GUESSES:
            option = TrackedRequest(text=request.text, intent=intent.name)
            resolve_intent(ctx, option, by_target=by_target)
            route = route_of(ctx.agent, option.to) if option.to else None
            options += [option] if route is not None and is_enabled(ctx, route) else []
    return options
