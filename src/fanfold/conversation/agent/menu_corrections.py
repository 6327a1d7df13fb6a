"""Corrections to the requests that wait on a menu."""

from fanfold.conversation.agent.resuming import slots_for
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.gather.matching import is_turned_down
from fanfold.conversation.gather.mentions import mentions_in
from fanfold.conversation.moves import Given
from fanfold.conversation.reading.values import revise, reworded
from fanfold.conversation.routing.naming import name_of
from fanfold.conversation.rules.codes import find_codes
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Menu, requests_in


async def correct_menu(ctx: AgentContext, menu: Menu, given: Given) -> None:
    """A new value is for the requests whose old one is denied, or else for the one that is picked.

    If they have different values and nothing says which is meant, each is to ask when it runs.
    """
    requests = requests_in(menu)
    picked = [menu.options[int(given.pick) - 1]] if given.pick and given.pick.isdecimal() else []
    for name, new in given.corrections.items():
        having = [each for each in requests if each.values.get(name) is not None]
        if all(each.values[name] == having[0].values[name] for each in having):
            meant = requests
        else:
            meant = [each for each in having if _is_denied(ctx, each, name)] or picked
        for request in meant:
            await revise(ctx, request, slots_for(ctx, request), {name: new})
        for request in () if meant else having:
            request.choices[name], request.values[name] = [request.values[name], new], None
            request.exact = True
    menu.labels = [name_of(ctx, [request]) for request in requests]


def _is_denied(ctx: AgentContext, request: TrackedRequest, name: str) -> bool:
    mentions = mentions_in(ctx, ctx.message or "")
    fields = (slot.field for slot in slots_for(ctx, request) if slot.name == name)
    return any(is_turned_down(mentions, field, request.values[name]) for field in fields)


def correct_guesses(ctx: AgentContext, menu: Menu, message: str) -> bool:
    """Put another code in the words that a menu guesses at, if that is all the message does."""
    text, old = locale_of(ctx).text(message), find_codes(menu.options[0].text)
    new = [code for code in find_codes(message) if code not in old]
    asks = any(clause.asks for clause in text.clauses)
    denies = any(text.language.has("values.denials", clause.plain) for clause in text.clauses)
    if asks or len(old) != 1 or len(new) != 1 or not (denies or text.is_correction(text.clauses)):
        return False
    for option in menu.options:
        option.text = reworded(option.text, [(old[0], new[0])])
    return True
