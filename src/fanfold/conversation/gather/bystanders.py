"""Identifiers that stand beside a request to act, and are not to be acted on."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from fanfold.abl.program import Field
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.gather.scoring import Candidate, Expectation
from fanfold.conversation.language.text import Clause, Span, Text


def is_left_alone(text: Text, candidate: Candidate) -> bool:
    """Whether an identifier is named only to be spared, as in "move 1042, but leave 1041"."""
    clause = text.clause_at(candidate.mention.start)
    return (
        candidate.field.pattern is not None
        and not clause.is_question
        and text.language.has("values.exclusions", clause.plain)
    )


def without_bystanders(
    text: Text, assigned: Mapping[Field, list[Candidate]], expected: Expectation
) -> dict[Field, list[Candidate]]:
    """Return each field's candidates, less those in a clause that is about a bystander.

    In "move 1042 to Monday, 1041 is coming on Friday" that leaves one order and one day.
    """
    values = [each.mention.span for candidates in assigned.values() for each in candidates]
    apart: set[Clause] = set()
    for field, candidates in assigned.items():
        if not field.pattern or len(candidates) < 2:
            continue
        named = _named(
            text, sorted(candidates, key=lambda each: each.mention.start), expected, values
        )
        own = {text.clause_at(each.mention.start) for each in named}
        if any(clause.asks for clause in own):
            apart |= {text.clause_at(each.mention.start) for each in candidates} - own
    return {
        field: kept
        for field, candidates in assigned.items()
        if (kept := [c for c in candidates if text.clause_at(c.mention.start) not in apart])
    }


def _named(
    text: Text, candidates: Sequence[Candidate], expected: Expectation, values: Sequence[Span]
) -> list[Candidate]:
    """Those that the action is asked for, and those that a bare "and" lists with one of them."""
    open_to = [
        each
        for each in candidates
        if not is_left_alone(text, each)
        and not _has_a_verb_of_its_own(text, each, expected, values)
    ]
    named = [each for each in open_to if not _is_strange(text, each, expected, values)]
    listed = [
        pair
        for pair in pairwise(open_to)
        if text.language.cues("values.lists").fullmatch(
            text.plain_in((pair[0].mention.end, pair[1].mention.start))
        )
    ]
    for pair in (*listed, *reversed(listed)):
        if any(each in named for each in pair):
            named += [each for each in pair if each not in named]
    return named


def _has_a_verb_of_its_own(
    text: Text, candidate: Candidate, expected: Expectation, values: Sequence[Span]
) -> bool:
    """As "I still need 1041" and "1041 is on its way" have, but not "I need 1041 on Friday"."""
    language, clause = text.language, _leading_clause(text, candidate)
    if _speaks_of_the_action(text, candidate, expected, values):
        return False
    if language.has("clauses.wants_it", clause.plain):
        return sum(clause.start <= start < clause.end for start, _ in set(values)) < 2
    after = text.plain_in((candidate.mention.end, text.clause_at(candidate.mention.start).end))
    return not clause.is_question and bool(language.cues("clauses.finite").match(after))


def _is_strange(
    text: Text, candidate: Candidate, expected: Expectation, values: Sequence[Span]
) -> bool:
    """Whether its clause has only words that such requests never use: "hurry with 1041"."""
    stems = _stems(text, candidate, values)
    return (
        bool(stems - text.language.light_words)
        and stems.isdisjoint(expected.topic)
        and not _speaks_of_the_action(text, candidate, expected, values)
    )


def _speaks_of_the_action(
    text: Text, candidate: Candidate, expected: Expectation, values: Sequence[Span]
) -> bool:
    language, words = text.language, _leading_clause(text, candidate).plain
    stems = _stems(text, candidate, values)
    return (
        bool(stems & expected.subject)
        or any(language.has(f"values.{cues}", words) for cues in ("additions", "same_for"))
        or (language.has("values.others", words) and bool(stems & expected.topic))
    )


def _stems(text: Text, candidate: Candidate, values: Sequence[Span]) -> frozenset[str]:
    words = text.words_in(_leading_clause(text, candidate).span, values)
    return text.language.content(words) - profile_of(candidate.field, text.language).words


def _leading_clause(text: Text, candidate: Candidate) -> Clause:
    """Its clause or, if that is a fragment, the one that it goes on from."""
    at = text.clauses.index(text.clause_at(candidate.mention.start))
    while text.clauses[at].fragment:
        at -= 1
    return text.clauses[at]
