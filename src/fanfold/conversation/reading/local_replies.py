"""The local reading of a message while something is open."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import TypeGuard

from fanfold.conversation.gather.matching import FieldMatch
from fanfold.conversation.language.retractions import retraction
from fanfold.conversation.language.text import Clause
from fanfold.conversation.moves import (
    Answer,
    Asker,
    Cancel,
    Correction,
    Move,
    NewRequest,
    PersonRequest,
    Repeat,
    Unknown,
    Withdraw,
)
from fanfold.conversation.reading.additions import find_additions
from fanfold.conversation.reading.decisions import calls_off, decide, wishes_not
from fanfold.conversation.reading.narrowing import Narrowing, narrow
from fanfold.conversation.reading.new_topics import new_topic_clauses
from fanfold.conversation.reading.picks import direct_pick, menu_pick, numbered_answers
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.ranking import Ranker
from fanfold.conversation.reading.reply_values import (
    assign_matches,
    match_choice,
    moves_from_values,
)
from fanfold.conversation.reading.same_details import without_other_details
from fanfold.conversation.reading.segments import Segment

_FIGURE = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)((?::\d\d)? ?pm\b)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Abilities:
    """Whether the agent can get a `person`, and whether a model `routes` what fits no intent."""

    person: bool
    routes: bool


def read_reply(ranker: Ranker, questions: Sequence[OpenQuestion], can: Abilities) -> list[Move]:
    """The message's moves. It blocks if `ranker` does."""
    text = ranker.text
    if direct := direct_pick(text, questions):
        return direct
    if text.is_long:  # a text that was pasted in is an answer, or for the asker to give back
        return (
            [Answer(questions[0].asker, text.source, attempt=True)] if len(questions) == 1 else []
        )
    if len(questions) > 1 and (pieces := numbered_answers(text, questions)):
        return [
            move
            for question, span in pieces
            for move in _moves(Segment(ranker, [question], text.clauses_in(span), span), can)
        ]
    return _moves(Segment(ranker, questions, text.clauses, text.whole), can)


def _moves(segment: Segment, can: Abilities) -> list[Move]:
    """What the segment does. Clauses that ask for something else are set apart first."""
    claimed = [each for each in segment.questions if each.claims(segment.words(segment.clauses))]
    people = [each for each in segment.clauses if asks_for_person(each, segment.language)]
    people = people if can.person and not claimed else []
    narrowing = Narrowing() if claimed else narrow(segment)
    left = [clause for clause in segment.clauses if clause not in (*people, *narrowing.clauses)]
    others = new_topic_clauses(segment, left, can_route=can.routes or bool(segment.ranker.profiles))
    own = [clause for clause in left if clause not in others]
    if not claimed and (run := retraction(segment.text, left)):
        taken_back = left[left.index(run[0]) - 1]
        if taken_back in others:  # it is called off as it is routed
            others = _in_order(others, run)
            own = [clause for clause in own if clause not in run]
        elif not _is_restated(segment, left[left.index(run[-1]) + 1 :]):
            return _after_retraction(segment, run, can)
    if len(claimed) == 1:
        apart = bool(others) and claimed[0].claims(segment.words(own))
        answer = Answer(claimed[0].asker, segment.words(own if apart else segment.clauses))
        return [answer, NewRequest(segment.words(others))] if apart else [answer]
    additions = find_additions(segment, own)
    own = [clause for clause in own if clause not in additions.clauses]
    others = _in_order(others, additions.ask)
    gone = {move.asker for move in narrowing.moves if _ends_its_question(move)}
    moves = [*narrowing.moves, *_for_questions(segment, own, others, gone), *additions.moves]
    beside = [clause for clause in left if clause not in others]
    moves = [
        without_other_details(segment, move, beside) if isinstance(move, Repeat) else move
        for move in moves
    ]
    if any(_is_in_place_of_a_yes(segment, clause) for clause in people):
        moves = [move for move in moves if not (isinstance(move, Answer) and move.decision)]
    answered = {move.asker for move in moves if isinstance(move, Answer | Correction | Repeat)}
    strays = [
        clause
        for clause in own
        if _is_stray(segment, clause, can, answered=bool(moves or others or people))
    ]
    if strays and can.routes:
        others = _in_order(others, strays)
    elif strays:
        moves.append(Unknown(segment.words(strays)))
    own = [clause for clause in own if clause not in strays]
    moves += _free_answer(segment, own, answered | gone, alone=not (moves or others or people))
    moves += [NewRequest(segment.words(others))] if others else []
    moves += [PersonRequest(segment.words(people))] if people else []
    if not moves and len(segment.questions) == 1:
        words = segment.words(segment.clauses)
        return [
            Answer(segment.questions[0].asker, words, {} if segment.asides else None, attempt=True)
        ]
    return moves


def _in_order(some: Sequence[Clause], more: Sequence[Clause]) -> list[Clause]:
    return sorted([*some, *more], key=lambda clause: clause.start)


def _is_restated(segment: Segment, after: Sequence[Clause]) -> bool:
    """Whether a bare value or a yes follows a retraction, as in "scratch that, Saturday"."""
    return any(
        each.opener == "yes" or (segment.has_value(each) and not segment.rest(each))
        for each in after[:1]
    )


def _after_retraction(segment: Segment, run: Sequence[Clause], can: Abilities) -> list[Move]:
    """What is taken back does nothing. After a mere "no, wait", the question is asked again."""
    if all(clause.opener != "cancel" for clause in run):
        words = segment.words(segment.clauses)
        return [Answer(each.asker, words, {}, attempt=True) for each in segment.questions[:1]]
    span = run[0].start, segment.span[1]
    clauses = segment.text.clauses_in(span)
    return _moves(Segment(segment.ranker, segment.questions, clauses, span), can)


def _ends_its_question(move: Move) -> TypeGuard[Cancel | Withdraw]:
    offered = isinstance(move, Withdraw) and (move.asker, move.place) == ("offer", 0)
    return offered or isinstance(move, Cancel)


def _is_in_place_of_a_yes(segment: Segment, person: Clause) -> bool:
    """A yes stands beside a request for a person only if that is added: "yes, and get me Ann"."""
    return not person.adds or segment.language.has("values.conditions", person.plain)


def _for_questions(
    segment: Segment,
    own: Sequence[Clause],
    others: Sequence[Clause],
    gone: Collection[Asker | None],
) -> list[Move]:
    """What the `own` clauses do to each question: give values, pick, decide or call it off."""
    within = [(max(c.start - 1, segment.span[0]), min(c.end, segment.span[1])) for c in own]
    matches = {
        q.asker: segment.matches(q, within) or match_choice(segment, q, own)
        for q in segment.questions
    }
    if len(segment.questions) > 1:
        matches = assign_matches(segment, matches, own)
    deciding = _deciding(segment, own)
    moves: list[Move] = []
    for question in (each for each in segment.questions if each.asker not in gone):
        found = moves_from_values(segment, question, matches[question.asker], own)
        if _is_withdrawn(segment, own, matches[question.asker]):
            found = []
        moves += found
        if any(isinstance(move, Answer | Correction) for move in found):
            if question.kind == "menu" and (pick := menu_pick(segment, question, own)):
                moves.append(pick)
            continue
        repeated = [
            span
            for name, match in matches[question.asker].items()
            if match.values == (question.values.get(name),)
            for span in match.spans
        ]
        if question.kind == "menu" and (pick := menu_pick(segment, question, own)):
            moves.append(pick)
        elif question in deciding:
            decision = decide(segment.text, question, own, others, repeated)
            if decision and (
                _agrees_to_another(segment, question, own, matches)
                or _names_another_value(segment, question, own, matches)
            ):
                decision = None
            if decision is not None:
                moves.append(_decision(segment, question, own, decision=decision))
        elif (
            question.kind is not None
            and not deciding
            and _is_called_off(segment, question, own, others)
        ):
            everything = any(segment.language.has("values.every", clause.plain) for clause in own)
            moves.append(Cancel(None if everything else question.asker, segment.words(own)))
    return moves


def _is_withdrawn(
    segment: Segment, own: Sequence[Clause], matches: Mapping[str, FieldMatch]
) -> bool:
    """Whether values only come with a calling-off, as in "never mind, I'll be in on Friday"."""
    first = min((start for match in matches.values() for start, _ in match.spans), default=None)
    if first is None or not any(c.opener == "cancel" and c.start < first for c in own):
        return False
    clause = segment.text.clause_at(first)
    bare = not segment.rest(clause) and not segment.language.has("clauses.suitable", clause.plain)
    replaces = any(name in question.values for question in segment.questions for name in matches)
    replaces |= any(start < first for start, _ in segment.matched)
    return not (bare and replaces)


def _agrees_to_another(
    segment: Segment,
    question: OpenQuestion,
    own: Sequence[Clause],
    matches: Mapping[Asker, Mapping[str, FieldMatch]],
) -> bool:
    """Whether a yes only leads in to another question's answer: "yes, Saturday is fine"."""
    theirs = [
        segment.text.clause_at(match.spans[0][0])
        for asker, found in matches.items()
        if asker != question.asker
        for match in found.values()
    ]
    return any(
        before.opener and clause in theirs and not clause.adds
        for before, clause in pairwise(own)
        if segment.language.has("clauses.suitable", clause.plain)
    )


def _names_another_value(
    segment: Segment,
    question: OpenQuestion,
    own: Sequence[Clause],
    matches: Mapping[Asker, Mapping[str, FieldMatch]],
) -> bool:
    """Whether an approval comes with a number that was not shown, and that no field has taken."""
    spans = (span for found in matches.values() for match in found.values() for span in match.spans)
    known = " ".join([question.text, *(segment.text.source[start:end] for start, end in spans)])
    return question.kind == "confirmation" and bool(_figures(segment.words(own)) - _figures(known))


def _figures(text: str) -> set[Decimal]:
    """An hour after noon counts as on a clock of 24, and the "00" of a time as nothing."""
    found = ((Decimal(digits.replace(",", "")), pm) for digits, pm in _FIGURE.findall(text))
    return {number + 12 * (bool(pm) and number < 12) for number, pm in found if number}


def _decision(
    segment: Segment, question: OpenQuestion, own: Sequence[Clause], *, decision: bool
) -> Move:
    """A "no" declines one action, but "never mind" calls off the request that it is part of."""
    corrects = not (decision or question.action)  # "no, Rome", where a value was to be confirmed
    words = segment.words([clause for clause in own if clause.opener or corrects] or own)
    if not decision and question.approves_a_task and any(c.opener == "cancel" for c in own):
        return Cancel(question.asker, words)
    return Answer(question.asker, words, decision=decision)


def _deciding(segment: Segment, own: Sequence[Clause]) -> list[OpenQuestion]:
    """The questions that a yes or no is for. One that could mean several is for none."""
    takers = [question for question in segment.questions if question.takes_yes]
    if any(question.asker != "person" for question in takers):
        takers = [question for question in takers if question.asker != "person"]
    elif len(segment.questions) > 1 and any(
        clause.opener not in ("yes", "no", "filler") for clause in own
    ):
        return []
    if len(takers) < 2 or any(segment.language.has("values.every", clause.plain) for clause in own):
        return takers
    if all(clause.opener in ("cancel", "filler") for clause in own):
        return takers
    return named if len(named := segment.named(takers, own)) == 1 else []


def _is_called_off(
    segment: Segment, question: OpenQuestion, own: Sequence[Clause], others: Sequence[Clause]
) -> bool:
    named = segment.named(segment.questions, own) if len(segment.questions) > 1 else []
    return (not named or question in named) and calls_off(segment.text, question, own, others)


def _is_stray(segment: Segment, clause: Clause, can: Abilities, *, answered: bool) -> bool:
    """Whether a clause asks for something that is neither the open request nor another."""
    if clause.opener or not clause.asks or segment.has_value(clause):
        return False
    if any(
        segment.language.has(f"clauses.{cues}", clause.plain) for cues in ("stalls", "consults")
    ):
        return False
    if any(q.takes_yes and wishes_not(clause, q, segment.language) for q in segment.questions):
        return False
    rest = segment.rest(clause).difference(*(q.topic | q.action for q in segment.questions))
    if any(question.takes_any_words or question.kind == "menu" for question in segment.questions):
        return (
            bool(rest)
            and clause.adds
            and clause.is_question
            and clause is not segment.clauses[0]
            and all(q.kind == "field" for q in segment.questions)
        )
    if answered and clause.adds and segment.language.has("values.questions", clause.plain):
        return True  # "yes, and where is it?" has no word of its own, but asks something
    reads = any(question.reads for question in segment.questions)
    return bool(rest) and (answered or not (reads or can.routes))


def _free_answer(
    segment: Segment, own: Sequence[Clause], answered: Collection[Asker | None], *, alone: bool
) -> list[Move]:
    """What is left is for the one question that takes any words."""
    takers = [q for q in segment.questions if q.takes_any_words and q.asker not in answered]
    left = [
        clause
        for clause in own
        if clause.opener in (None, "yes", "no")
        and not (answered and (clause.opener or segment.has_value(clause)))
    ]
    if len(takers) != 1 or (any(clause.opener == "cancel" for clause in own) and not alone):
        return []
    if alone:
        return [Answer(takers[0].asker, segment.words(segment.clauses), attempt=True)]
    if takers[0].kind is None or not left:
        return []
    yes_no = all(clause.opener for clause in left)
    if yes_no and takers[0].kind == "field":
        return []
    return [Answer(takers[0].asker, segment.words(left))]
