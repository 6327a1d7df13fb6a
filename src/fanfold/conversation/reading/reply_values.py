"""The values in a reply: which question each is for, and whether it answers, corrects or adds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.gather.answers import named_change, plainly_fits
from fanfold.conversation.gather.fields import is_free
from fanfold.conversation.gather.matching import CUED, FieldMatch
from fanfold.conversation.gather.profile import roles_of, swapped
from fanfold.conversation.language import plain
from fanfold.conversation.language.text import Clause
from fanfold.conversation.moves import (
    Answer,
    Asker,
    Correction,
    Move,
    Repeat,
)
from fanfold.conversation.reading.menus import place_in
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.segments import Segment
from fanfold.conversation.reading.values import MOST_VALUES

_POINTED = 3.5
"""The score of a value that the words around it give to a field."""


def assign_matches(
    segment: Segment, matches: Mapping[Asker, dict[str, FieldMatch]], own: Sequence[Clause]
) -> dict[Asker, dict[str, FieldMatch]]:
    """A value that suits several questions is for the one that it suits best, or names."""
    kept: dict[Asker, dict[str, FieldMatch]] = {asker: {} for asker in matches}
    for question in segment.questions:
        for name, match in matches[question.asker].items():
            mine = []
            for value, span in zip(match.values, match.spans, strict=False):
                rivals = {
                    other.asker: each.score
                    for other in segment.questions
                    for each in matches[other.asker].values()
                    if other is not question
                    and any(s < span[1] and span[0] < e for s, e in each.spans)
                }
                contenders = [q for q in segment.questions if q is question or q.asker in rivals]
                named = segment.named(contenders, [segment.text.clause_at(span[0])])
                if (
                    not rivals
                    or named == [question]
                    or (not named and match.single and _is_for_all(segment, contenders, name))
                    or (not named and match.score - max(rivals.values()) >= 1)
                ):
                    mine.append((value, span))
            if mine:
                values, spans = zip(*mine, strict=True)
                kept[question.asker][name] = replace(match, values=values, spans=spans)
    return kept


def _is_for_all(segment: Segment, questions: Sequence[OpenQuestion], name: str) -> bool:
    """Whether one value answers questions that all ask for the same field.

    An identifier does, where nothing is done with it unasked. Otherwise the words must say so.
    """
    language, words = segment.language, segment.text.plain_in(segment.span)
    if any(name not in each.asked for each in questions):
        return False
    if language.has("values.every", words) or language.has("values.sameness", words):
        return True
    return len(segment.matched) == len(questions) and all(
        not each.acts_unasked and field.pattern
        for each in questions
        for field in each.asked_fields
        if field.name == name
    )


def match_choice(
    segment: Segment, question: OpenQuestion, own: Sequence[Clause]
) -> dict[str, FieldMatch]:
    """Match one of the values that the question named, by its place, or all of them."""
    words = " ".join(clause.plain for clause in own if clause.opener is None)
    for name, choices in question.choices.items():
        if segment.language.cues("values.every").fullmatch(words):
            return {name: FieldMatch(tuple(choices), (segment.span,) * len(choices), CUED)}
        if (place := place_in(words, len(choices), segment.language, digits=False)) is not None:
            return {name: FieldMatch((choices[place],), (segment.span,), CUED)}
    return {}


def moves_from_values(
    segment: Segment,
    question: OpenQuestion,
    matches: Mapping[str, FieldMatch],
    own: Sequence[Clause],
) -> list[Move]:
    """The answer, correction and repeats that the matched values make for one question."""
    words, asker = segment.words(own), question.asker
    corrects = bool(segment.turned_down(question)) or segment.text.is_correction(own)
    changed = named_change(question.fields, words, segment.ranker.mentions.locale)
    changed = changed or (
        {} if matches else swapped(segment.text, question.fields, question.values)
    )
    values = {name: value for name, value in changed.items() if name not in question.values}
    corrections = {name: value for name, value in changed.items() if name in question.values}
    paired = roles_of(question.fields, segment.language)
    paired = (
        paired
        if len(set(paired.values())) > 1 and paired.keys().isdisjoint(question.values)
        else {}
    )
    choices, more = {}, list[dict[str, Any]]()
    if changed:  # what was asked for may be given beside it
        named = " ".join(plain(to_text(value)) for value in changed.values())
        matches = {
            name: match
            for name, match in matches.items()
            if name in question.asked and name not in changed
            if segment.text.plain_in(match.spans[0]) not in named
            if not segment.rest(segment.text.clause_at(match.spans[0][0]))
        }
    for name, match in matches.items():
        current = question.values.get(name)
        new = [
            value
            for value in match.values
            if to_text(value).casefold() != to_text(current).casefold()
        ]
        clause = segment.text.clause_at(match.spans[-1][0])
        adds = adds_a_value(segment, question, clause) and not corrects
        if current is None and question.kind == "menu":  # its requests have different values
            had = [each.values.get(name) for each in question.parts]
            new = [value for value in new if any(had) and value not in had]
            if adds:
                more += [{name: value} for value in new[:MOST_VALUES]]
            elif new and match.single:
                corrections[name] = new[0]
        elif current is None and (
            match.choices or match.alternatives or len(new) > (1 if name in paired else MOST_VALUES)
        ):
            choices[name] = new[:MOST_VALUES]
        elif current is None:
            values[name] = new[0]
            more += [{name: value} for value in new[1:]]
        elif (
            not new
            or len(new) > (1 if match.choices else MOST_VALUES)
            or (name in question.carried and not (corrects or adds))
            or not _may_change(segment, question, clause, match, corrects=corrects)
        ):
            continue
        elif adds or (len(new) < len(match.values) and not (match.choices or corrects)):
            more += [{name: value} for value in new]
        else:
            corrections[name] = new[0]
            more += [{name: value} for value in new[1:]]
    moves: list[Move] = [Correction(asker, words, corrections)] if corrections else []
    wanted = question.kind == "field" and not question.takes_any_words and not question.takes_yes
    if (values or choices) and question.kind in ("field", "confirmation", "offer"):
        if wanted or changed or set(question.asked) & values.keys():
            shapeless = any(
                is_free(f) and f.name not in (*values, *choices) for f in question.asked_fields
            )
            moves.append(
                Answer(asker, words, None if shapeless and not changed else values, choices)
            )
        elif question.kind != "field" and values:  # an optional value, given before the yes
            moves = [Correction(asker, words, corrections | values)]
    if moves or not values:
        moves += [Repeat(asker, words, each) for each in more]
    return moves


def adds_a_value(segment: Segment, question: OpenQuestion, clause: Clause) -> bool:
    """Whether a clause gives its value as one more, and not in place of the present one.

    A command does so if it is the request's own: "and cancel 1042", but not "and send it to Ely".
    """
    language, verb = segment.language, clause.plain.partition(" ")[0]
    changes = language.stems(" ".join(language.entries("values.changes")))
    own = question.subject | (changes if changes & question.subject else frozenset())
    again = not language.has("clauses.commands", verb) or (
        language.stem(verb) in own
        and not language.has("values.it", clause.plain)
        and not segment.text.is_correction([clause])
    )
    # "I have looked, and it's the 5th" says how things are, and adds nothing.
    again &= clause.asks or not language.cues("values.it_is").match(clause.plain)
    return (
        (clause.adds and again)
        or language.has("values.additions", f"{clause.joiner} {clause.plain}")
        or language.has("values.same_for", clause.plain)
    )


def _may_change(
    segment: Segment, question: OpenQuestion, clause: Clause, match: FieldMatch, *, corrects: bool
) -> bool:
    """Whether another value for a filled field is meant for this request."""
    if question.kind is None or (question.takes_any_words and not corrects):
        return False
    sentence = [
        each for each in segment.clauses if each.sentence == clause.sentence and each.opener is None
    ]
    last = segment.clauses.index(clause)
    whole = [
        each
        for each in sentence
        if each is clause
        or (each.fragment and segment.clauses.index(each) > last and segment.has_value(each))
        if each is clause or each.joiner != "but"
    ]
    rest = frozenset().union(*map(segment.rest, whole)) - question.topic
    pointed = corrects or match.score >= _POINTED
    if not pointed and _is_the_code_asked_for(segment, question, clause, match):
        return False
    if len(rest) > corrects + (not clause.asks and (pointed or question.kind != "field")):
        return False
    if (
        not corrects
        and segment.language.has("clauses.inquiries", clause.plain)
        and not segment.language.has("values.follow_ups", clause.plain)
        and question.kind != "field"
    ):
        return False
    return corrects or question.kind != "field" or match.score >= CUED - 0.5


def _is_the_code_asked_for(
    segment: Segment, question: OpenQuestion, clause: Clause, match: FieldMatch
) -> bool:
    """An account number or a PIN has no shape to be found by, so bare digits may be either."""
    if not all(segment.text.source[start:end].isdecimal() for start, end in match.spans):
        return False
    words, locale = segment.words([clause]), segment.ranker.mentions.locale
    return question.kind == "field" and any(
        is_free(field) and plainly_fits(field, words, locale) for field in question.asked_fields
    )
