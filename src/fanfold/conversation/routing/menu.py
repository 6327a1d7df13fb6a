"""A numbered menu, for when only the customer can say what comes first, or what was meant."""

import re
from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing.catalog import label, local_intents
from fanfold.conversation.routing.guards import is_enabled, resolve_intent, route_of
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Button, Menu

_MOST_GUESSES = 9


def open_menu(ctx: AgentContext, requests: Sequence[TrackedRequest], *, guess: bool) -> None:
    for request in requests:
        ctx.ledger.settle(request, "waiting", "the customer is choosing from a menu")
    if guess:
        options = _guesses(ctx, requests[0])
        ctx = ctx
        labels = [
            label(ctx.agent, ctx.services.program, request.intent or "") for request in options
        ]
        replace_menu(ctx, Menu(options=options, labels=labels, guesses=True))
    else:
        replace_menu(
            ctx, Menu(options=list(requests), labels=[request.text for request in requests])
        )


def replace_menu(ctx: AgentContext, menu: Menu) -> None:
    """The requests of an earlier menu are queued, so that they are still offered."""
    old, ctx.agenda.menu = ctx.agenda.menu, menu
    if old is not None and old.guesses:
        ctx.ledger.drop(old.options[0], "set_aside")
    elif old is not None:
        enqueue(ctx, old.options)


def show_menu(ctx: AgentContext, menu: Menu) -> None:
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


def plain(text: str) -> str:
    return " ".join(re.findall(r"[\w#]+", text.casefold()))


def _guesses(ctx: AgentContext, request: TrackedRequest) -> list[TrackedRequest]:
    """The request as each thing that the agent can help with, the likeliest first."""
    options = [request]
    by_target = not ctx.agent.intents
    for intent in local_intents(ctx.agent, ctx.services.program):
        if intent.name != request.intent and len(options) < _MOST_GUESSES:
            option = TrackedRequest(text=request.text, intent=intent.name)
            resolve_intent(ctx, option, by_target=by_target)
            route = route_of(ctx.agent, option.to) if option.to else None
            options += [option] if route is not None and is_enabled(ctx, route) else []
    return options
