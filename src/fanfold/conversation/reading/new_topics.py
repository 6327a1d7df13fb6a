"""The clauses of a reply that ask for something other than what is open."""

from collections.abc import Sequence
from itertools import takewhile

from fanfold.conversation.language.text import Clause, Span
from fanfold.conversation.reading.ranking import DOUBTFUL, FIRM, LIKELY
from fanfold.conversation.reading.segments import Segment

_MOST_RANKED = 12
_UNRANKED = "?"
"""The intent of a request that only routing can place."""
_WORDS_OF_A_TOPIC = 4
"""Fewer are an answer where any words may be: "the blue one" is no new topic."""


def new_topic_clauses(
    segment: Segment, clauses: Sequence[Clause], *, can_route: bool
) -> list[Clause]:
    """The clauses that are for another intent, with those that go on from them."""
    found: list[Clause] = []
    first, intent, ranked = None, None, 0
    for clause in (each for each in clauses if each.opener is None and can_route):
        inquires = any(
            segment.language.has(name, clause.plain)
            for name in ("values.questions", "clauses.inquiries")
        )
        speaks = segment.rest(clause) or inquires or any(segment.ranker.verbs(clause.span))
        speaks = speaks or _asks_of_another(segment, clause)
        judged = None
        if speaks and not _asks_nothing(segment, clause) and ranked < _MOST_RANKED:
            ranked += 1
            judged = _other_intent(segment, clause)
        judged = judged or (None if speaks else _side_follow_up(segment, clause))
        if judged is not None:
            found.append(clause)
            first, intent = first or judged, judged
        elif intent is not None and _goes_on(segment, clause, found, intent):
            found.append(clause)
    return [*_leading_up(segment, clauses, found, first), *found] if first else found


def _asks_nothing(segment: Segment, clause: Clause) -> bool:
    """Whether it refuses, or says what the customer is doing meanwhile."""
    busy = any(
        segment.language.has(f"clauses.{cues}", clause.plain) for cues in ("meanwhile", "consults")
    )
    return clause.refuses or (busy and not clause.is_question)


def _asks_of_another(segment: Segment, clause: Clause) -> bool:
    """Whether it is a question about another identifier than that of the request which waits."""
    language = segment.language
    inquires = language.has("values.questions", clause.plain)
    inquires &= segment.text.asks_for_a_fact(clause)
    for_a_value = any(each.kind == "field" for each in segment.questions)
    adds = clause.adds or language.has("values.additions", clause.plain)
    sudden = clause.is_question and not adds and not segment.text.is_correction(segment.clauses)
    return (inquires or (for_a_value and sudden)) and any(
        field.pattern and question.values[field.name] not in given[field.name].values
        for question in segment.questions
        if not question.takes_any_words
        for given in [segment.matches(question, [clause.span])]
        for field in question.fields
        if field.name in question.values and field.name in given
    )


def _leading_up(
    segment: Segment, clauses: Sequence[Clause], found: Sequence[Clause], intent: str
) -> list[Clause]:
    """The clauses before a new request that name what it is about, and answer nothing."""
    has = segment.ranker.matches(intent, [each.span for each in found])
    return [
        clause
        for clause in clauses[: clauses.index(found[0])]
        if clause.opener is None and clause.sentence == found[0].sentence
        if not any(question.takes_any_words for question in segment.questions)
        if segment.questions[0].guesses or not segment.has_value(clause)
        if segment.ranker.matches(intent, [clause.span]).keys() - has.keys()
    ]


def _side_follow_up(segment: Segment, clause: Clause) -> str | None:
    """The intent of the side question just answered, if the clause asks it again.

    "And 1039?" does. So does "sorry, I meant 1039", if that question had a value of its own.
    """
    question = segment.questions[0]
    if question.side_intent is None:
        return None
    given = segment.ranker.matches(question.side_intent, [clause.span])
    if not given or not given.keys().isdisjoint(question.asked):
        return None
    own = [question.side_values.get(name) for name in given]
    corrects = (
        segment.text.is_correction(segment.clauses)
        and not segment.turned_down(question)
        and not segment.ranker.profiles[question.side_intent].acts
        and all(value is not None and value not in question.values.values() for value in own)
    )
    return question.side_intent if corrects or (clause.is_question and clause.adds) else None


def _other_intent(segment: Segment, clause: Clause) -> str | None:
    """The intent that a clause asks for, if it is none of the open questions' own."""
    following = takewhile(
        lambda each: each.fragment and (not segment.rest(each) or segment.has_value(each)),
        segment.clauses[segment.clauses.index(clause) + 1 :],
    )
    span = clause.start, max((each.end for each in following), default=clause.end)
    # A name such as "Museum Hotel" says nothing of what is asked about it.
    names = [
        (start, end)
        for start, end in segment.matched
        if " " in segment.text.source[start:end].strip()
    ]
    if _asks_of_another(segment, clause):
        return segment.ranker.judge(span).intent or _UNRANKED
    judged = segment.ranker.judge(span, without=names, favoured=segment.intents)
    if judged.intent is None:
        return None
    if judged.intent in segment.intents:
        return judged.intent if _is_not_on_offer(segment, clause, span, judged.intent) else None
    answers = any(
        map(segment.has_value, segment.text.clauses_in(span)[: 1 if clause.asks else None])
    )
    declines = any(each.opener in ("no", "cancel") for each in segment.clauses)
    states = segment.language.cues("clauses.subjects").match(clause.plain)
    if declines and states and not (clause.asks or clause.adds or judged.evidence):
        return None  # it is the reason for the no
    if any(question.takes_any_words for question in segment.questions):
        long = len(clause.plain.split()) >= _WORDS_OF_A_TOPIC - clause.asks
        long |= all(each.kind is None and not each.gives_back for each in segment.questions)
        needed = LIKELY if clause.asks and clause.adds else FIRM
        return judged.intent if long and judged.confidence >= needed else None
    if (
        answers
        and not clause.asks
        and segment.rest(clause).isdisjoint(segment.ranker.profiles[judged.intent].topic)
    ):
        return None
    corrects = segment.language.has("values.corrections", clause.plain)
    if answers and (corrects or not judged.evidence):
        own = frozenset().union(*(question.topic for question in segment.questions))
        named = segment.rest(clause) & segment.ranker.profiles[judged.intent].subject - own
        return judged.intent if named or (clause.asks and judged.confidence >= FIRM) else None
    if answers and judged.by_meaning < DOUBTFUL and judged.evidence <= _given_in(segment, span):
        return None
    needed = DOUBTFUL if clause.asks or clause.adds else LIKELY if judged.evidence else FIRM
    return judged.intent if judged.confidence >= needed else None


def _is_not_on_offer(segment: Segment, clause: Clause, span: Span, intent: str) -> bool:
    """Whether it asks for what a menu or an offer has, but for another identifier."""
    question = segment.questions[0]
    if question.kind not in ("menu", "offer") or not clause.asks or clause.fragment:
        return False
    if segment.text.is_correction(segment.clauses) or segment.turned_down(question):
        return False
    offered = [each for each in question.parts or [question] if intent in each.intents]
    given = segment.matches(question, [span])
    return any(
        None not in had and not had.issuperset(given[field.name].values)
        for field in question.fields
        if field.pattern and field.name in given
        for had in [{each.values.get(field.name) for each in offered}]
    )


def _given_in(segment: Segment, span: Span) -> int:
    """How many values the words give the open questions, counting one that was asked twice."""
    return max(
        sum(1 + (name in question.asked) for name in segment.matches(question, [span]))
        for question in segment.questions
    )


def _goes_on(segment: Segment, clause: Clause, found: Sequence[Clause], intent: str) -> bool:
    """Whether a clause after a new request is more of that request."""
    if clause.fragment and found[-1].sentence == clause.sentence:
        return True
    has = segment.ranker.matches(intent, [each.span for each in found])
    return bool(segment.ranker.matches(intent, [clause.span]).keys() - has.keys())
