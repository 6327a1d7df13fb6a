"""A numbered menu, for when only the customer can say what comes first, or what was meant."""

from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing.catalog import label, local_intents
from fanfold.conversation.routing.guards import is_enabled, resolve_intent, route_of
from fanfold.conversation.routing.naming import is_earlier_message, line_about, name_of
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.state.requests import Placement, TrackedRequest
from fanfold.conversation.state.thread import Button, Menu

_MOST_GUESSES = 9


def open_menu(ctx: AgentContext, requests: Sequence[TrackedRequest], *, guess: bool) -> None:
    for request in requests:
        ctx.ledger.settle(request, "waiting")
    if guess:
        options = _guesses(ctx, requests[0])
        labels = [
            label(ctx.agent, ctx.services.program, request.intent or "") for request in options
        ]
        replace_menu(ctx, Menu(options=options, labels=labels, guesses=True))
    else:
        replace_menu(
            ctx,
            Menu(options=list(requests), labels=[name_of(ctx, [request]) for request in requests]),
        )


def replace_menu(ctx: AgentContext, menu: Menu) -> None:
    """The requests of an earlier menu are queued, so that they are still offered."""
    old, ctx.agenda.menu = ctx.agenda.menu, menu
    for guess in menu.options if menu.guesses else ():  # which all stand for one request
        ctx.ledger.give_key(menu.options[0])
        guess.key, guess.placed = menu.options[0].key, Placement(agent=ctx.agent.name)
    if old is not None and old.guesses:
        ctx.ledger.drop(old.options[0], "set_aside")
    elif old is not None:
        enqueue(ctx, old.options)


def show_menu(ctx: AgentContext, menu: Menu) -> None:
    if menu.guesses and is_earlier_message(ctx, menu.options[0]):
        earlier = ctx.line("request_earlier")
        lines = [ctx.line("guess_header", about=earlier, request=name_of(ctx, menu.options[:1]))]
    elif menu.guesses:
        lines = [line_about(ctx, "guess_header", menu.options[:1])]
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


def _guesses(ctx: AgentContext, request: TrackedRequest) -> list[TrackedRequest]:
    """The request as each thing that the agent can help with, the likeliest first."""
    options = [request]
    declared = [intent.name for intent in local_intents(ctx.agent, ctx.services.program)]
    for name in dict.fromkeys([*request.ranking, *declared]):
        if name != request.intent and len(options) < _MOST_GUESSES:
            option = TrackedRequest(text=request.text, intent=name)
            resolve_intent(ctx, option, by_target=not ctx.agent.intents)
            route = route_of(ctx.agent, option.to) if option.to else None
            options += [option] if route is not None and is_enabled(ctx, route) else []
    return options
