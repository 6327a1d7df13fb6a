"""The local reading of a message while something is open."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.gather.answers import named_change
from fanfold.conversation.gather.fields import is_free
from fanfold.conversation.gather.matching import CUED, FieldMatch, is_turned_down, match_fields
from fanfold.conversation.gather.profile import roles_of, swapped
from fanfold.conversation.gather.scoring import Expectation
from fanfold.conversation.language import plain
from fanfold.conversation.language.text import Clause, Span, Text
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
)
from fanfold.conversation.reading.decisions import calls_off, decide
from fanfold.conversation.reading.menus import pick_in, place_in
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.ranking import DOUBTFUL, FIRM, LIKELY, Ranker, unexplained
from fanfold.conversation.reading.values import MOST_VALUES
from fanfold.intents.wording import is_filler

_NUMBERED = re.compile(r"(?:^|(?<=[\s,;]))(\d{1,2})(?:[.)]\s+|:(?!\d\d\b)\s*)")
_MOST_RANKED = 12
_POINTED = 3.5
"""The score of a value that the words around it give to a field."""
_WORDS_OF_A_TOPIC = 4
"""Fewer are an answer where any words may be: "the blue one" is no new topic."""


@dataclass(frozen=True, slots=True)
class Abilities:
    """Whether the agent can get a `person`, and whether a model `routes` what fits no intent."""

    person: bool
    routes: bool


def read_reply(ranker: Ranker, questions: Sequence[OpenQuestion], can: Abilities) -> list[Move]:
    """The message's moves. It blocks if `ranker` does."""
    text = ranker.text
    if direct := _direct(text, questions):
        return direct
    if text.is_long:  # a text that was pasted in is an answer, or for the asker to give back
        return (
            [Answer(questions[0].asker, text.source, attempt=True)] if len(questions) == 1 else []
        )
    if len(questions) > 1 and (pieces := _numbered(text, questions)):
        return [
            move
            for question, span in pieces
            for move in _Reading(ranker, [question], can, text.clauses_in(span), span).moves()
        ]
    return _Reading(ranker, questions, can, text.clauses, text.whole).moves()


def _direct(text: Text, questions: Sequence[OpenQuestion]) -> list[Move]:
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


def _numbered(text: Text, questions: Sequence[OpenQuestion]) -> list[tuple[OpenQuestion, Span]]:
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


class _Reading:
    """Parts that ask for something else are set apart first. The rest is for the questions."""

    def __init__(
        self,
        ranker: Ranker,
        questions: Sequence[OpenQuestion],
        can: Abilities,
        clauses: Sequence[Clause],
        span: Span,
    ) -> None:
        self.ranker, self.text, self.language = ranker, ranker.text, ranker.text.language
        self.questions, self.can, self.span = questions, can, span
        self.clauses = clauses
        self.fields = [field for question in questions for field in question.fields]
        self.intents = {
            name for question in questions for name in question.intents if not question.guesses
        }
        self.matched = [
            mention.span
            for question in questions
            for matches in [self._matches(question, [self.span])]
            for field in question.fields
            for mention in ranker.mentions.of(field, asked=field.name in question.asked)
            if field.name in matches
            and (mention.fit > 0 or mention.span in matches[field.name].spans)
        ]

    def moves(self) -> list[Move]:
        claimed = [each for each in self.questions if each.claims(self._words(self.clauses))]
        people = [each for each in self.clauses if asks_for_person(each, self.language)]
        people = people if self.can.person and not claimed else []
        others = self._requests([clause for clause in self.clauses if clause not in people])
        own = [clause for clause in self.clauses if clause not in (*people, *others)]
        if len(claimed) == 1:
            apart = bool(others) and claimed[0].claims(self._words(own))
            answer = Answer(claimed[0].asker, self._words(own if apart else self.clauses))
            return [answer, NewRequest(self._words(others))] if apart else [answer]
        moves = self._for_questions(own, others)
        answered = {move.asker for move in moves if isinstance(move, Answer | Correction | Repeat)}
        strays = [
            clause
            for clause in own
            if self._is_stray(clause, answered=bool(moves or others or people))
        ]
        if strays and self.can.routes:
            others = sorted([*others, *strays], key=lambda clause: clause.start)
        elif strays:
            moves.append(Unknown(self._words(strays)))
        own = [clause for clause in own if clause not in strays]
        moves += self._free_answer(own, answered, alone=not (moves or others or people))
        moves += [NewRequest(self._words(others))] if others else []
        moves += [PersonRequest(self._words(people))] if people else []
        if not moves and len(self.questions) == 1:
            return [Answer(self.questions[0].asker, self._words(self.clauses), attempt=True)]
        return moves

    def _words(self, clauses: Sequence[Clause]) -> str:
        """The clauses as they were written, with the punctuation that ends each run of them."""
        source, runs = self.text.source, list[list[int]]()
        if len(clauses) == len(self.clauses):
            return (
                re.sub(r"(?i)[\s,;]*(\band)?\s*$", "", source[self.span[0] : self.span[1]]).strip()
                if self.span != self.text.whole
                else source
            )
        for at, clause in enumerate(self.clauses):
            if clause in clauses and at and self.clauses[at - 1] in clauses:
                runs[-1][1] = clause.end
            elif clause in clauses:
                runs.append([self._after_joiner(clause), clause.end])
        ends = (re.match(r"[?!.]?", source[end : end + 1]) for _, end in runs)
        return " ".join(
            source[start:end] + (mark[0] if mark else "")
            for (start, end), mark in zip(runs, ends, strict=True)
        )

    def _after_joiner(self, clause: Clause) -> int:
        start = self.text.words[self.text.word_at(clause.start) + bool(clause.joiner)].start
        prefix = re.search(r"[$€£¥₹#+]$", self.text.source[:start])
        return start - bool(prefix)

    def _matches(self, question: OpenQuestion, within: Sequence[Span]) -> dict[str, FieldMatch]:
        asked = self._turned_down(question) or (question.asked if len(question.asked) == 1 else ())
        expected = Expectation(
            asked,
            question.values,
            question.asked,
            question.topic,
            question.subject,
            self.ranker.rivals,
        )
        return match_fields(self.ranker.mentions, question.fields, expected, within)

    def _turned_down(self, question: OpenQuestion) -> list[str]:
        """The fields whose value the message denies: another that it gives is to replace that."""
        filled = (field for field in question.fields if field.name in question.values)
        return [
            f.name
            for f in filled
            if is_turned_down(self.ranker.mentions, f, question.values[f.name])
        ]

    def _rest(self, clause: Clause) -> frozenset[str]:
        return unexplained(self.text, clause.span, self.matched, self.fields)

    def _requests(self, clauses: Sequence[Clause]) -> list[Clause]:
        """The clauses that are for another intent, with those that go on from them."""
        found: list[Clause] = []
        intent, ranked = None, 0
        for clause in (each for each in clauses if each.opener is None and self.ranker.profiles):
            inquires = any(
                self.language.has(name, clause.plain)
                for name in ("values.questions", "clauses.inquiries")
            )
            speaks = self._rest(clause) or inquires
            judged = None
            if speaks and not clause.refuses and ranked < _MOST_RANKED:
                ranked += 1
                judged = self._other_intent(clause)
            if judged is not None:
                found.append(clause)
                intent = judged
            elif intent is not None and self._goes_on(clause, found, intent):
                found.append(clause)
        return found

    def _other_intent(self, clause: Clause) -> str | None:
        following = takewhile(
            lambda each: each.fragment and (not self._rest(each) or self._has_value(each)),
            self.clauses[self.clauses.index(clause) + 1 :],
        )
        span = clause.start, max((each.end for each in following), default=clause.end)
        # A name such as "Museum Hotel" says nothing of what is asked about it.
        names = [
            (start, end)
            for start, end in self.matched
            if " " in self.text.source[start:end].strip()
        ]
        judged = self.ranker.judge(span, without=names, favoured=self.intents)
        if judged.intent is None or judged.intent in self.intents:
            return None
        answers = self._has_value(clause)
        if any(question.takes_any_words for question in self.questions):
            long = len(clause.plain.split()) >= _WORDS_OF_A_TOPIC - clause.asks
            needed = LIKELY if clause.asks and clause.adds else FIRM
            return judged.intent if long and judged.confidence >= needed else None
        if (
            answers
            and not clause.asks
            and self._rest(clause).isdisjoint(self.ranker.profiles[judged.intent].topic)
        ):
            return None
        corrects = self.language.has("values.corrections", clause.plain)
        if answers and (corrects or not judged.evidence):
            return judged.intent if clause.asks and judged.confidence >= FIRM else None
        if answers and judged.by_meaning < DOUBTFUL and judged.evidence <= self._given_in(span):
            return None
        needed = DOUBTFUL if clause.asks or clause.adds else LIKELY if judged.evidence else FIRM
        return judged.intent if judged.confidence >= needed else None

    def _has_value(self, clause: Clause) -> bool:
        return any(clause.start <= start < clause.end for start, _ in self.matched)

    def _given_in(self, span: Span) -> int:
        """How many values the words give the open questions, counting one that was asked twice."""
        return max(
            sum(1 + (name in question.asked) for name in self._matches(question, [span]))
            for question in self.questions
        )

    def _goes_on(self, clause: Clause, found: Sequence[Clause], intent: str) -> bool:
        """Whether a clause after a new request is more of that request."""
        if clause.fragment and found[-1].sentence == clause.sentence:
            return True
        has = self.ranker.matches(intent, [each.span for each in found])
        return bool(self.ranker.matches(intent, [clause.span]).keys() - has.keys())

    def _for_questions(self, own: Sequence[Clause], others: Sequence[Clause]) -> list[Move]:
        within = [(max(c.start - 1, self.span[0]), min(c.end, self.span[1])) for c in own]
        matches = {
            q.asker: self._matches(q, within) or self._choice(q, own) for q in self.questions
        }
        if len(self.questions) > 1:
            matches = self._shared_out(matches, own)
        deciding = self._deciding(own)
        moves: list[Move] = []
        for question in self.questions:
            found = self._by_values(question, matches[question.asker], own)
            moves += found
            if any(isinstance(move, Answer | Correction) for move in found):
                continue
            repeated = [
                span
                for name, match in matches[question.asker].items()
                if match.values == (question.values.get(name),)
                for span in match.spans
            ]
            if question.kind == "menu" and (
                pick := self._pick(question, own, matches[question.asker])
            ):
                moves.append(pick)
            elif question in deciding:
                if (decision := decide(self.text, question, own, others, repeated)) is not None:
                    said = [clause for clause in own if clause.opener] or own
                    moves.append(Answer(question.asker, self._words(said), decision=decision))
            elif (
                question.kind is not None
                and not deciding
                and self._is_called_off(question, own, others)
            ):
                everything = any(self.language.has("values.every", clause.plain) for clause in own)
                moves.append(Cancel(None if everything else question.asker, self._words(own)))
        return moves

    def _deciding(self, own: Sequence[Clause]) -> list[OpenQuestion]:
        """The questions that a yes or no is for. One that could mean several is for none."""
        takers = [question for question in self.questions if question.takes_yes]
        if any(question.asker != "person" for question in takers):
            takers = [question for question in takers if question.asker != "person"]
        elif len(self.questions) > 1 and any(
            clause.opener not in ("yes", "no", "filler") for clause in own
        ):
            return []
        if len(takers) < 2 or any(
            self.language.has("values.every", clause.plain) for clause in own
        ):
            return takers
        if all(clause.opener in ("cancel", "filler") for clause in own):
            return takers
        return named if len(named := self._named(takers, own)) == 1 else []

    def _named(
        self, questions: Sequence[OpenQuestion], clauses: Sequence[Clause]
    ) -> list[OpenQuestion]:
        """The questions whose own words or values the clauses use."""
        words = " ".join(clause.plain for clause in clauses)
        stems = self.language.stems(words)

        def marks(question: OpenQuestion) -> set[str]:
            values = {plain(to_text(value)) for value in question.values.values()}
            said = {value for value in values if f" {value} " in f" {words} "}
            return said | stems & (question.subject | question.action)

        return [
            question
            for question in questions
            if marks(question).difference(
                *(marks(other) for other in questions if other is not question)
            )
        ]

    def _shared_out(
        self, matches: Mapping[Asker, dict[str, FieldMatch]], own: Sequence[Clause]
    ) -> dict[Asker, dict[str, FieldMatch]]:
        """A value that suits several questions is for the one that it suits best, or names."""
        kept: dict[Asker, dict[str, FieldMatch]] = {asker: {} for asker in matches}
        for question in self.questions:
            for name, match in matches[question.asker].items():
                mine = []
                for value, span in zip(match.values, match.spans, strict=False):
                    rivals = {
                        other.asker: each.score
                        for other in self.questions
                        for each in matches[other.asker].values()
                        if other is not question
                        and any(s < span[1] and span[0] < e for s, e in each.spans)
                    }
                    contenders = [q for q in self.questions if q is question or q.asker in rivals]
                    named = self._named(contenders, [self.text.clause_at(span[0])])
                    if (
                        not rivals
                        or named == [question]
                        or (not named and match.score - max(rivals.values()) >= 1)
                    ):
                        mine.append((value, span))
                if mine:
                    values, spans = zip(*mine, strict=True)
                    kept[question.asker][name] = replace(match, values=values, spans=spans)
        return kept

    def _choice(self, question: OpenQuestion, own: Sequence[Clause]) -> dict[str, FieldMatch]:
        """One of the values that the question named, by its place, or all of them."""
        words = " ".join(clause.plain for clause in own if clause.opener is None)
        for name, choices in question.choices.items():
            if self.language.cues("values.every").fullmatch(words):
                return {name: FieldMatch(tuple(choices), (self.span,) * len(choices), CUED)}
            if (place := place_in(words, len(choices), self.language, digits=False)) is not None:
                return {name: FieldMatch((choices[place],), (self.span,), CUED)}
        return {}

    def _by_values(
        self, question: OpenQuestion, matches: Mapping[str, FieldMatch], own: Sequence[Clause]
    ) -> list[Move]:
        words, asker = self._words(own), question.asker
        corrects = bool(self._turned_down(question)) or any(
            clause.opener in ("correction", "no")
            or self.language.has("values.corrections", clause.plain)
            for clause in own
        )
        changed = named_change(question.fields, words, self.ranker.mentions.locale)
        changed = changed or (
            {} if matches else swapped(self.text, question.fields, question.values)
        )
        values = {name: value for name, value in changed.items() if name not in question.values}
        corrections = {name: value for name, value in changed.items() if name in question.values}
        paired = roles_of(question.fields, self.language)
        paired = (
            paired
            if len(set(paired.values())) > 1 and paired.keys().isdisjoint(question.values)
            else {}
        )
        choices, more = {}, list[dict[str, Any]]()
        for name, match in ({} if changed else matches).items():
            current = question.values.get(name)
            new = [
                value
                for value in match.values
                if to_text(value).casefold() != to_text(current).casefold()
            ]
            clause = self.text.clause_at(match.spans[-1][0])
            if current is None and (
                match.choices or match.alternatives or (name in paired and len(new) > 1)
            ):
                choices[name] = new
            elif current is None:
                values[name] = new[0]
                more += [{name: value} for value in new[1:]]
            elif (
                not new
                or (match.choices and len(new) > 1)
                or not self._may_change(question, clause, match, corrects=corrects)
            ):
                continue
            elif (len(new) < len(match.values) and not (match.choices or corrects)) or (
                self._adds(clause) and not corrects
            ):
                more += [{name: value} for value in new]
            else:
                corrections[name] = new[0]
                more += [{name: value} for value in new[1:]]
        moves: list[Move] = [Correction(asker, words, corrections)] if corrections else []
        wanted = (
            question.kind == "field" and not question.takes_any_words and not question.takes_yes
        )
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
        if moves or question.kind != "field" or not values:
            moves += [Repeat(asker, words, each) for each in more[:MOST_VALUES]]
        return moves

    def _adds(self, clause: Clause) -> bool:
        return (
            clause.adds
            and not self.language.has("clauses.commands", clause.plain.partition(" ")[0])
        ) or self.language.has("values.additions", clause.plain)

    def _may_change(
        self, question: OpenQuestion, clause: Clause, match: FieldMatch, *, corrects: bool
    ) -> bool:
        """Whether another value for a filled field is meant for this request."""
        if question.kind in ("input", None) or (question.takes_any_words and not corrects):
            return False
        sentence = [
            each
            for each in self.clauses
            if each.sentence == clause.sentence and each.opener is None
        ]
        last = self.clauses.index(clause)
        whole = [
            each
            for each in sentence
            if each is clause
            or (each.fragment and self.clauses.index(each) > last and self._has_value(each))
        ]
        rest = frozenset().union(*map(self._rest, whole)) - question.topic
        pointed = corrects or match.score >= _POINTED
        if len(rest) > corrects + (not clause.asks and (pointed or question.kind != "field")):
            return False
        if (
            not corrects
            and self.language.has("clauses.inquiries", clause.plain)
            and not self.language.has("values.follow_ups", clause.plain)
            and question.kind != "field"
        ):
            return False
        return corrects or question.kind != "field" or match.score >= CUED - 0.5

    def _pick(
        self, question: OpenQuestion, own: Sequence[Clause], matches: Mapping[str, FieldMatch]
    ) -> Move | None:
        """An option by its number in a clause of its own, or by what it is about."""
        words = self._words(own)
        statements = [clause for clause in own if clause.opener is None]
        for clause in statements[:1]:
            adverb = (
                len(clause.plain.split()) == 1
                and clause.plain.isalpha()
                and clause is not self.clauses[-1]
            )
            if not adverb and (pick := pick_in(clause.plain, question, self.language)):
                return Answer(question.asker, words, pick=pick)
        if (
            question.guesses
            and not statements
            and any(c.opener in ("no", "cancel") for c in own)
            and len(own) == len(self.clauses)
        ):
            return Cancel(question.asker, words)
        if question.guesses or not statements or not self.language.stems(words):
            return None
        judged = self.ranker.judge(
            (statements[0].start, statements[-1].end), favoured=question.intents
        )
        meant = [at for at, name in enumerate(question.intents) if name == judged.intent]
        if len(meant) == 1 and judged.confidence >= DOUBTFUL:
            return Answer(question.asker, words, pick=str(meant[0] + 1))
        return None

    def _is_called_off(
        self, question: OpenQuestion, own: Sequence[Clause], others: Sequence[Clause]
    ) -> bool:
        named = self._named(self.questions, own) if len(self.questions) > 1 else []
        return (not named or question in named) and calls_off(self.text, question, own, others)

    def _is_stray(self, clause: Clause, *, answered: bool) -> bool:
        """Whether a clause asks for something that is neither the open request nor another."""
        if (
            clause.opener
            or not clause.asks
            or any(clause.start <= start < clause.end for start, _ in self.matched)
        ):
            return False
        rest = self._rest(clause).difference(*(q.topic | q.action for q in self.questions))
        if any(question.takes_any_words or question.kind == "menu" for question in self.questions):
            return (
                bool(rest)
                and clause.adds
                and clause.is_question
                and clause is not self.clauses[0]
                and all(q.kind == "field" for q in self.questions)
            )
        reads = any(question.reads for question in self.questions)
        return bool(rest) and (answered or not (reads or self.can.routes))

    def _free_answer(
        self, own: Sequence[Clause], answered: Collection[Asker], *, alone: bool
    ) -> list[Move]:
        """What is left is for the one question that takes any words."""
        takers = [q for q in self.questions if q.takes_any_words and q.asker not in answered]
        left = [
            clause
            for clause in own
            if clause.opener in (None, "yes", "no")
            and not (
                answered
                and (
                    clause.opener
                    or any(clause.start <= start < clause.end for start, _ in self.matched)
                )
            )
        ]
        if len(takers) != 1 or (any(clause.opener == "cancel" for clause in own) and not alone):
            return []
        if alone:
            return [Answer(takers[0].asker, self._words(self.clauses), attempt=True)]
        if takers[0].kind is None or not left:
            return []
        yes_no = all(clause.opener for clause in left)
        if yes_no and takers[0].kind == "field":
            return []
        return [Answer(takers[0].asker, self._words(left))]
