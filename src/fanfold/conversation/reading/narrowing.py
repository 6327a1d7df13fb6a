"""Calling off some of several requests: "not 1043", "only 1042", "forget the invoice"."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.language.text import Clause
from fanfold.conversation.moves import Cancel, Move, Repeat, Withdraw
from fanfold.conversation.reading.menus import place_in
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.segments import Segment


class Narrowing(NamedTuple):
    """The moves, and the `clauses` that they account for."""

    moves: Sequence[Move] = ()
    clauses: Sequence[Clause] = ()


def narrow(segment: Segment) -> Narrowing:
    """Find what the segment calls off by name, where several requests wait."""
    first = segment.questions[0]
    asking = [each for each in segment.questions if each.asker != "person" and not each.guesses]
    requests = [part for each in asking for part in each.parts or [each]]
    requests += [*first.later, *first.queued]
    if len(requests) < 2:
        return Narrowing()
    gone: list[OpenQuestion] = []
    used: list[Clause] = []
    for at, clause in enumerate(segment.clauses):
        if clause.opener or clause.is_question or clause in used:
            continue
        items = [clause, *takewhile(_is_one_more, segment.clauses[at + 1 :])]
        leads = list(takewhile(_turns_down, reversed(segment.clauses[:at])))
        if dropped := _dropped_by(segment, requests, items, leads):
            gone += dropped
            used += [*leads, *items]
    if not gone:
        return Narrowing()
    words = segment.words(used)
    whole = [each for each in asking if each.parts and all(_is_in(p, gone) for p in each.parts)]
    whole = [each for each in whole if each.asker != "offer"]
    moves: list[Move] = [Cancel(each.asker, words, alone=True) for each in whole]
    moves += [
        Cancel(each.asker, words, alone=True)
        if each.place is None
        else Withdraw(each.asker, each.place, words)
        for each in requests
        if _is_in(each, gone) and all(each.asker != other.asker for other in whole)
    ]
    rest = [each for each in segment.clauses if each not in used and each.opener is None]
    given = [*rest, *(each for each in used if each.opener is None)]
    shown = requests if first.kind == "menu" else [requests[0], *asking]
    if any(_new_values(segment, each, requests, given) for each in gone if _is_in(each, shown)):
        return Narrowing()  # "not 1042, it's 1044" is a correction
    if not (new := _new_values(segment, first, requests, given)):
        return Narrowing(moves, used)
    return Narrowing(
        [*moves, Repeat(first.asker, segment.words(rest or used), new)], [*used, *rest]
    )


def _dropped_by(
    segment: Segment,
    requests: Sequence[OpenQuestion],
    clauses: Sequence[Clause],
    leads: Sequence[Clause],
) -> list[OpenQuestion]:
    """The requests that the clauses rule out, if they say nothing else."""
    language, words = segment.language, clauses[0].plain
    placed = _by_place(segment, clauses[0])
    named = placed or segment.named(requests, clauses)
    singles_out = language.has("values.only", words)
    if singles_out and not named and language.has("values.this_one", words):
        named = [requests[0]]
    drops = language.cues("clauses.drops").search(words)
    if not drops and (drops := language.cues("clauses.revokes").match(words)):
        named = placed or _revoked(segment, requests, clauses[0], drops[0])
    about = frozenset().union(*(each.topic | each.action for each in named))
    cues = language.stems(drops[0]) if drops else frozenset[str]()
    rest = frozenset().union(*map(segment.rest, clauses[bool(placed) :]))
    if not named or rest - about - cues:
        return []
    denies = clauses[0].refuses or language.has("values.denials", words)
    # In "never mind, 1043 please", the pause parts the two.
    runs_on = any(each.opener == "cancel" for each in leads[:1]) and not (
        segment.text.words[segment.text.word_at(clauses[0].start)].after_pause
    )
    if denies or runs_on or (drops and cues.isdisjoint(requests[0].verbs)):
        return [] if singles_out and denies else named
    if not singles_out or language.has("clauses.for_now", words):
        return []
    by_value = not placed and (any(map(segment.has_value, clauses)) or not language.stems(words))
    return [
        each
        for each in requests
        if not _is_in(each, named) and (not by_value or each.intents == named[0].intents)
    ]


def _by_place(segment: Segment, clause: Clause) -> list[OpenQuestion]:
    """The requests of a menu that a clause names as "the second one" or "the rest"."""
    language, menu, words = segment.language, segment.questions[0], clause.plain
    if menu.kind != "menu":
        return []
    for cues in ("clauses.drops", "clauses.revokes", "values.denials", "values.only"):
        words = language.cues(cues).sub(" ", words)
    if language.has("values.remainder", words):
        picks = {place_in(each.plain, len(menu.parts), language) for each in segment.clauses}
        return [each for each in menu.parts if picks - {None} and each.place not in picks]
    place = place_in(words, len(menu.parts), language)
    return [] if place is None else [menu.parts[place]]


def _revoked(
    segment: Segment, requests: Sequence[OpenQuestion], clause: Clause, verb: str
) -> list[OpenQuestion]:
    """Those that "cancel the invoice" calls off. "Cancel the order" may ask for one instead."""
    named = replace(clause, plain=clause.plain.removeprefix(verb))
    stem, stems = segment.language.stem(verb), segment.language.stems(named.plain)
    wanted = (p.subject for p in segment.ranker.profiles.values() if stem in p.subject)
    if segment.has_value(clause) or any((stems - {stem}) & subject for subject in wanted):
        return []
    return segment.named(requests, [named])


def _new_values(
    segment: Segment,
    request: OpenQuestion,
    requests: Sequence[OpenQuestion],
    clauses: Sequence[Clause],
) -> dict[str, Any]:
    """What bare clauses give for the request's filled fields, and none of `requests` has yet."""
    had = {to_text(value) for each in requests for value in each.values.values()}
    bare = [each.span for each in clauses if not each.asks and not segment.rest(each)]
    return {
        name: match.values[0]
        for name, match in segment.matches(request, bare).items()
        if name in request.values and match.single and to_text(match.values[0]) not in had
    }


def _is_one_more(clause: Clause) -> bool:
    return clause.fragment and clause.adds


def _turns_down(clause: Clause) -> bool:
    return clause.opener in ("no", "cancel", "correction")


def _is_in(question: OpenQuestion, others: Sequence[OpenQuestion]) -> bool:
    """By identity: two requests in the queue may be described alike."""
    return any(question is each for each in others)
