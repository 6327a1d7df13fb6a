"""A reply, or one numbered part of it, matched against the fields of the open questions."""

import re
from collections.abc import Sequence

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.gather.fields import kind_of
from fanfold.conversation.gather.matching import FieldMatch, is_turned_down, match_fields
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.gather.scoring import Expectation, is_unsuitable
from fanfold.conversation.language import plain
from fanfold.conversation.language.text import Clause, Span
from fanfold.conversation.reading.profiles import is_no_order
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.ranking import Ranker, unexplained


class Segment:
    """Some `clauses` of a reply, at `span`, and the `questions` that they may answer.

    `fields` and `intents` are those of the questions. `matched` has the spans of the values that
    the segment gives for those fields. `asides` are clauses whose values answer nothing.
    """

    def __init__(
        self,
        ranker: Ranker,
        questions: Sequence[OpenQuestion],
        clauses: Sequence[Clause],
        span: Span,
    ) -> None:
        self.ranker, self.text, self.language = ranker, ranker.text, ranker.text.language
        self.questions, self.clauses, self.span = questions, clauses, span
        self.fields = [field for question in questions for field in question.fields]
        self.intents = {
            name for question in questions for name in question.intents if not question.guesses
        }
        self.asides: list[Clause] = []
        self.matched = self._matched()
        self.asides = [clause for clause in clauses if self._is_aside(clause)]
        self.matched = self._matched() if self.asides else self.matched

    def _matched(self) -> list[Span]:
        return [
            mention.span
            for question in self.questions
            for matches in [self.matches(question, [self.span])]
            for field in question.fields
            for mention in self.ranker.mentions.of(field, asked=field.name in question.asked)
            if field.name in matches and self.text.clause_at(mention.start) not in self.asides
            if mention.fit > 0 or mention.span in matches[field.name].spans
        ]

    def _is_aside(self, clause: Clause) -> bool:
        """Whether a date or an option is only part of a question about something else, as in
        "are you open on Sunday?", or is ruled out.
        """
        if any(question.takes_any_words for question in self.questions):
            return False
        subject = frozenset().union(*(question.subject for question in self.questions))
        timely = [profile_of(field, self.language) for field in self.fields]
        timely = [profile for profile in timely if profile.timely]
        if timely and is_unsuitable(self.text, clause, subject.union(*(p.words for p in timely))):
            return True
        if not (self.has_value(clause) and self.text.asks_for_a_fact(clause)):
            return False
        given = [
            (field, question)
            for question in self.questions
            for matches in [self.matches(question, [clause.span])]
            for field in question.fields
            if field.name in matches
        ]
        if all(field.pattern for field, _ in given):
            return False
        rest = self.rest(clause)
        return (
            bool(rest.difference(*(question.topic for question in self.questions)))
            or (not rest and self.language.has("values.questions", clause.plain))
            or any(
                is_no_order(self.text, clause.span, self.ranker.profiles.get(intent))
                for intent in self.intents
                if rest
            )
        )

    def words(self, clauses: Sequence[Clause]) -> str:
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
        """Where a clause starts, past its "and" but with a sign such as "$" or "#"."""
        start = self.text.words[self.text.word_at(clause.start) + bool(clause.joiner)].start
        prefix = re.search(r"[$€£¥₹#+]$", self.text.source[:start])
        return start - bool(prefix)

    def matches(self, question: OpenQuestion, within: Sequence[Span]) -> dict[str, FieldMatch]:
        """The values that the words `within` give for the question's fields."""
        asked = self.turned_down(question) or (question.asked if len(question.asked) == 1 else ())
        if not asked and question.kind == "confirmation" and self.text.is_correction(self.clauses):
            counts = [field.name for field in question.fields if kind_of(field) == "number"]
            asked = counts if len(counts) == 1 else ()
        expected = Expectation(
            asked,
            question.values,
            question.asked,
            question.topic,
            question.subject,
            self.ranker.rivals,
            question.acts_unasked,
            question.acts_unasked or question.kind == "confirmation",
        )
        for aside in self.asides:
            within = [
                part
                for start, end in within
                for part in ((start, min(end, aside.start)), (max(start, aside.end), end))
            ]
        return match_fields(self.ranker.mentions, question.fields, expected, within)

    def turned_down(self, question: OpenQuestion) -> list[str]:
        """The fields whose value the message denies: another that it gives is to replace that."""
        filled = (field for field in question.fields if field.name in question.values)
        return [
            f.name
            for f in filled
            if is_turned_down(self.ranker.mentions, f, question.values[f.name])
        ]

    def rest(self, clause: Clause) -> frozenset[str]:
        """The stems of a clause that no matched value accounts for."""
        return unexplained(self.text, clause.span, self.matched, self.fields)

    def has_value(self, clause: Clause) -> bool:
        return any(clause.start <= start < clause.end for start, _ in self.matched)

    def named(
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
