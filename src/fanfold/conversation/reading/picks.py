"""Replies that go by a label or a number: buttons, menu options and numbered answers."""

import re
from collections.abc import Sequence

from fanfold.conversation.language import plain
from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.conversation.moves import (
    Answer,
    Cancel,
    Move,
)
from fanfold.conversation.reading.menus import pick_in
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.ranking import DOUBTFUL
from fanfold.conversation.reading.segments import Segment
from fanfold.intents.wording import is_filler

_NUMBERED = re.compile(
    r"(?:^|(?<=[\s,;]))(\d{1,2})(?:[.)]\s+|:(?!\d\d\b)\s*|(?<=^\d)\s+(?=[A-Za-z]+-?\d|\d{4}))"
)


def direct_pick(text: Text, questions: Sequence[OpenQuestion]) -> list[Move]:
    """A message that is nothing but a button's label, or a pick from a menu."""
    words = plain(text.source)
    picks = [
        (question, pick)
        for question in questions
        if (
            pick := pick_in(words, question, text.language)
            if question.kind == "menu"
            else question.labels.get(words)
        )
    ]
    if len(picks) != 1 or (picks[0][0].takes_yes and sum(each.takes_yes for each in questions) > 1):
        return []
    return [Answer(picks[0][0].asker, text.source, pick=picks[0][1])]


def numbered_answers(
    text: Text, questions: Sequence[OpenQuestion]
) -> list[tuple[OpenQuestion, Span]]:
    """The parts of "1. Friday 2. yes", each with its question."""
    places = dict(enumerate((each for each in questions if isinstance(each.asker, int)), 1))
    marks = list(_NUMBERED.finditer(text.source))
    if not marks or not is_filler(text.source[: marks[0].start()]):
        return []
    if not all(int(mark[1]) in places for mark in marks):
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(text.source)]
    return [
        (places[int(mark[1])], (mark.end(), end)) for mark, end in zip(marks, ends, strict=True)
    ]


def menu_pick(segment: Segment, question: OpenQuestion, own: Sequence[Clause]) -> Move | None:
    """An option by its number in a clause of its own, or by what it is about."""
    words = segment.words(own)
    statements = [clause for clause in own if clause.opener is None]
    picks = {pick_in(clause.plain, question, segment.language) for clause in statements}
    if question.guesses and len(picks - {None}) > 1:
        return None  # one would be served, and the others lost
    for clause in statements[:1]:
        adverb = (
            len(clause.plain.split()) == 1
            and clause.plain.isalpha()
            and clause is not segment.clauses[-1]
        )
        if not adverb and (pick := pick_in(clause.plain, question, segment.language)):
            return Answer(question.asker, words, pick=pick)
    if question.guesses and not statements and (pick := _by_its_own_verb(segment, question, own)):
        return Answer(question.asker, words, pick=pick)
    declines = question.guesses or segment.language.has("values.neither", plain(words))
    if (
        declines
        and not statements
        and any(c.opener in ("no", "cancel") for c in own)
        and len(own) == len(segment.clauses)
    ):
        return Cancel(question.asker, words)
    if question.guesses or any(_rules_out(segment, clause) for clause in own):
        return None
    said = " ".join(clause.plain for clause in own if clause.opener in (None, "no"))
    if segment.language.cues("values.every").match(said) and not segment.matched:
        return Answer(question.asker, words, pick=question.buttons[0])  # the others are offered
    if not any(map(segment.rest, statements)):
        given = segment.matches(question, [segment.span]).items()
        having = [
            each
            for each in question.parts
            if given and all(match.values == (each.values.get(name),) for name, match in given)
        ]
        return _pick(question, words, [each.place for each in having])
    judged = segment.ranker.judge(
        (statements[0].start, statements[-1].end), favoured=question.intents
    )
    meant = [at for at, name in enumerate(question.intents) if name == judged.intent]
    named = segment.named([question.parts[at] for at in meant], statements)
    places = [each.place for each in named] or meant
    return _pick(question, words, places) if judged.confidence >= DOUBTFUL else None


def _by_its_own_verb(segment: Segment, menu: OpenQuestion, own: Sequence[Clause]) -> str | None:
    """The guess that "yes, cancel it" agrees to, if just one is about doing that."""
    stem = segment.language.stem
    if own[:1] and own[0].opener == "yes":
        verbs = {stem(each.plain.split()[0]) for each in own if each.opener == "cancel"}
        picks = {id for label, id in menu.labels.items() if stem(label.partition(" ")[0]) in verbs}
        return picks.pop() if len(picks) == 1 else None
    return None


def _pick(question: OpenQuestion, words: str, places: Sequence[int | None]) -> Answer | None:
    if len(places) != 1 or places[0] is None:
        return None
    return Answer(question.asker, words, pick=question.buttons[places[0]])


def _rules_out(segment: Segment, clause: Clause) -> bool:
    """Whether the clause may name a request only to call it off."""
    language = segment.language
    drops = language.cues("clauses.drops").match(clause.plain)
    own = frozenset().union(*(question.subject for question in segment.questions))
    return clause.refuses or bool(drops and own.isdisjoint(language.stems(drops[0])))
