"""What a reply does to a menu: a pick, a correction, one request more or less."""

from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.conversation import events
from fanfold.conversation.agent.calling_off import call_off
from fanfold.conversation.agent.resuming import repeated, run_choice, slots_for
from fanfold.conversation.agent.supervise import set_aside_waiting
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.gather.matching import is_turned_down
from fanfold.conversation.gather.mentions import mentions_in
from fanfold.conversation.moves import Given, SortedMoves
from fanfold.conversation.reading import detection
from fanfold.conversation.reading.menus import PAUSE
from fanfold.conversation.reading.values import revise, reworded
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.naming import name_of
from fanfold.conversation.rules.codes import find_codes
from fanfold.conversation.state.outcomes import Answered, Waiting
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Menu, requests_in


async def answer_menu(ctx: AgentContext, moves: SortedMoves) -> Transition:
    """Handle a reply to a menu. None says that the message is a new one."""
    if (menu := ctx.agenda.menu) is None:
        return Answered()
    given = moves.given.get("menu") or Given("")
    if moves.cancelled:
        ctx.agenda.menu = None
        return call_off(ctx, requests_in(menu))
    pick = given.pick
    choice = menu.options[int(pick) - 1] if pick and pick.isdecimal() else None
    if not menu.guesses:
        choice = await _revise_menu(ctx, menu, moves, choice)
    if choice is not None:
        return await _run_option(ctx, menu, choice, given.words)
    if pick is None and moves.attempted and menu.paused:
        return None
    if pick is None and moves.attempted and menu.guesses:
        if _correct_guesses(ctx, menu, ctx.message or ""):
            moves.attempted = False  # it was understood
            return Waiting()
        if _rephrase(ctx, menu):
            return None
    if pick is not None:
        menu.paused = pick == PAUSE
    if pick is not None or not (moves.request or moves.person):
        ctx.ledger.add(*requests_in(menu))
    if pick == PAUSE or (pick is None and moves.attempted):
        ctx.say(ctx.line(f"multi_intent_disambiguation_{'paused' if pick else 'reprompt'}"))
    return Waiting()


async def _revise_menu(
    ctx: AgentContext, menu: Menu, moves: SortedMoves, choice: TrackedRequest | None
) -> TrackedRequest | None:
    """Correct, remove and add requests, and give the one to run: the pick, or the last left."""
    given, gone = moves.given.get("menu"), moves.withdrawn.get("menu", [])
    if not (gone or moves.repeats or (given and given.corrections)):
        return choice
    call_off(ctx, [menu.options[place] for place in gone], by_name=True)
    shown = menu.options
    menu.options = [each for place, each in enumerate(shown) if place not in gone]
    choice = choice if any(choice is each for each in menu.options) else None
    if given is not None:
        await _correct_requests(ctx, menu.options, given.corrections, choice)
    unnamed = choice or menu.options[-1]
    for repeat in moves.repeats:
        like = unnamed if repeat.place is None else shown[repeat.place]
        menu.options.append(await repeated(ctx, like, repeat.values))
    menu.labels = [name_of(ctx, [request]) for request in menu.options]
    return menu.options[0] if len(menu.options) == 1 else choice


async def _run_option(
    ctx: AgentContext, menu: Menu, choice: TrackedRequest, words: str
) -> Transition:
    ctx.agenda.menu = None
    index = next(at for at, each in enumerate(menu.options, 1) if each is choice)
    ctx.trace_request(events.multi_intent_disambiguate_choice, choice, index=index)
    ctx.ledger.add(choice)
    if menu.guesses:
        detection.place(ctx, choice, "pick")
    if not menu.guesses:
        queue.enqueue(ctx, [each for each in menu.options if each is not choice])
    elif len(said := [c for c in locale_of(ctx).text(words).clauses if not c.opener]) > 1:
        choice.text += words[said[0].end :]  # what follows the pick may give values
    return await run_choice(ctx, choice, read=menu.guesses)


def _rephrase(ctx: AgentContext, menu: Menu) -> bool:
    """Let the message take the place of the guesses, unless it only missed their numbers."""
    message = ctx.message or ""
    codes = [code for code in find_codes(message) if len(code) > 2]
    words = [word.text for word in locale_of(ctx).text(message).words]
    numbered = any(word.isdecimal() and len(word) == 1 for word in words)
    if not codes and (numbered or len(words) < 2):
        return False
    set_aside_waiting(ctx, rephrased=True)
    if len(words) == 1:  # a value may tell what was meant
        ctx.message = f"{menu.options[0].text} {message}"
    return True


async def _correct_requests(
    ctx: AgentContext,
    requests: Sequence[TrackedRequest],
    corrections: Mapping[str, Any],
    choice: TrackedRequest | None,
) -> None:
    """A new value is for the requests whose old one is denied, or else for the one that is picked.

    If they have different values and nothing says which is meant, each is to ask when it runs.
    """
    for name, new in corrections.items():
        having = [each for each in requests if each.values.get(name) is not None]
        if all(each.values[name] == having[0].values[name] for each in having):
            meant = requests
        else:
            denied = [each for each in having if _is_denied(ctx, each, name)]
            meant = denied or ([] if choice is None else [choice])
        for request in meant:
            await revise(ctx, request, slots_for(ctx, request), {name: new})
        for request in () if meant else having:
            request.choices[name], request.values[name] = [request.values[name], new], None
            request.exact = True


def _is_denied(ctx: AgentContext, request: TrackedRequest, name: str) -> bool:
    mentions = mentions_in(ctx, ctx.message or "")
    fields = (slot.field for slot in slots_for(ctx, request) if slot.name == name)
    return any(is_turned_down(mentions, field, request.values[name]) for field in fields)


def _correct_guesses(ctx: AgentContext, menu: Menu, message: str) -> bool:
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
