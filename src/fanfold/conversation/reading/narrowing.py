"""Calling off some of several requests: "not 1043", "only 1042", "forget the invoice"."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.language.text import Clause
from fanfold.conversation.moves import Cancel, Move, Repeat, Unqueue
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.segments import Segment


class Narrowing(NamedTuple):
    """The moves, and the `clauses` that they account for."""

    moves: Sequence[Move] = ()
    clauses: Sequence[Clause] = ()


def narrow(segment: Segment) -> Narrowing:
    """What the segment calls off by name, where requests wait behind the one that has asked."""
    first = segment.questions[0]
    if not (first.later or first.queued):
        return Narrowing()
    requests = [q for q in segment.questions if q.asker != "person"] + [*first.later, *first.queued]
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
    moves: list[Move] = [
        Unqueue(place, words) for place, each in enumerate(first.queued) if _is_in(each, gone)
    ]
    moves += [
        Cancel(each.asker, words, alone=True)
        for each in requests
        if _is_in(each, gone) and not _is_in(each, first.queued)
    ]
    rest = [each for each in segment.clauses if each not in used and each.opener is None]
    if not (new := _new_values(segment, requests, rest)):
        return Narrowing(moves, used)
    if _is_in(first, gone):  # "not 1042, it's 1044" is a correction
        return Narrowing()
    return Narrowing([*moves, Repeat(first.asker, segment.words(rest), new)], [*used, *rest])


def _dropped_by(
    segment: Segment,
    requests: Sequence[OpenQuestion],
    clauses: Sequence[Clause],
    leads: Sequence[Clause],
) -> list[OpenQuestion]:
    """The requests that the clauses rule out, if they say nothing else."""
    language, words = segment.language, clauses[0].plain
    named = segment.named(requests, clauses)
    singles_out = language.has("values.only", words)
    if singles_out and not named and language.has("values.this_one", words):
        named = [requests[0]]
    drops = language.cues("clauses.drops").search(words)
    about = frozenset().union(*(each.topic | each.action for each in named))
    cues = language.stems(drops[0]) if drops else frozenset[str]()
    if not named or frozenset().union(*map(segment.rest, clauses)) - about - cues:
        return []
    denies = clauses[0].refuses or language.has("values.denials", words)
    # In "never mind, 1043 please", the pause parts the two.
    runs_on = any(each.opener == "cancel" for each in leads[:1]) and not (
        segment.text.words[segment.text.word_at(clauses[0].start)].after_pause
    )
    if denies or runs_on or (drops and cues.isdisjoint(requests[0].verbs)):
        return [] if singles_out and denies else named
    if not singles_out:
        return []
    by_value = any(map(segment.has_value, clauses)) or not language.stems(words)
    return [
        each
        for each in requests
        if not _is_in(each, named) and (not by_value or each.intents == named[0].intents)
    ]


def _new_values(
    segment: Segment, requests: Sequence[OpenQuestion], clauses: Sequence[Clause]
) -> dict[str, Any]:
    """What bare clauses give for the open request's filled fields, and no request has yet."""
    first = requests[0]
    had = {to_text(value) for each in requests for value in each.values.values()}
    bare = [each.span for each in clauses if not each.asks and not segment.rest(each)]
    return {
        name: match.values[0]
        for name, match in segment.matches(first, bare).items()
        if name in first.values and match.single and to_text(match.values[0]) not in had
    }


def _is_one_more(clause: Clause) -> bool:
    return clause.fragment and clause.adds


def _turns_down(clause: Clause) -> bool:
    return clause.opener in ("no", "cancel", "correction")


def _is_in(question: OpenQuestion, others: Sequence[OpenQuestion]) -> bool:
    """By identity: two requests in the queue may be described alike."""
    return any(question is each for each in others)
