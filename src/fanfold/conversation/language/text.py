"""A message cut into words and clauses, with what the wording says of each clause."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias, get_args

from fanfold.conversation.language import WORD, Language, plain_word

Span: TypeAlias = tuple[int, int]
Opener: TypeAlias = Literal["cancel", "no", "yes", "weak_yes", "correction", "filler"]

_SENTENCE_END = re.compile(r"[?!;\n]|\.(?:\s|$)")
_PAUSE = re.compile(r"[,:()–—&+]|\s-|-\s|\.\.")
_LONGEST_OPENER = 8
_MOST_CLAUSES = 40


class Word(NamedTuple):
    start: int
    end: int
    text: str
    after_pause: bool


@dataclass(frozen=True, slots=True, eq=False)
class Clause:
    """A clause of a text. `plain` is its words without the `joiner` that opens it.

    An `opener` is a clause such as "yes" or "never mind". One that `asks` is a question, a wish
    or a command; one that `adds` joins something to what came before. `story` is from 0 to 1: how
    plainly it tells how things stand or stood. A `fragment` goes on from the clause before it.
    """

    start: int
    end: int
    plain: str
    sentence: int
    joiner: str = ""
    opener: Opener | None = None
    asks: bool = False
    is_question: bool = False
    adds: bool = False
    refuses: bool = False
    story: float = 0
    fragment: bool = False

    @property
    def span(self) -> Span:
        return self.start, self.end


class Text:
    def __init__(self, source: str, language: Language) -> None:
        self.source = source
        self.language = language
        self.words: list[Word] = []
        end = 0
        for match in WORD.finditer(source):
            gap = source[end : match.start()]
            paused = gap != " " and bool(_SENTENCE_END.search(gap) or _PAUSE.search(gap))
            spelt = language.spellings.get(typed := plain_word(match[0]), typed)
            self.words.append(Word(match.start(), match.end(), spelt, paused))
            end = match.end()
        for at, (word, after) in enumerate(pairwise(self.words)):
            if language.cues("clauses.slipped_and").fullmatch(f"{word.text} {after.text}"):
                self.words[at] = word._replace(text=language.entries("clauses.joiners")[0])
        for at in range(1, len(self.words) - 1):
            if self._is_short_for_number(at):
                self.words[at] = self.words[at]._replace(text=language.entries("values.number")[0])
                self.words[at + 1] = self.words[at + 1]._replace(after_pause=False)
        self._starts = [word.start for word in self.words]

    @property
    def is_long(self) -> bool:
        """Whether it has too many clauses for each to be weighed against the others."""
        return len(self.clauses) > _MOST_CLAUSES

    @property
    def whole(self) -> Span:
        return 0, len(self.source)

    @cached_property
    def clauses(self) -> list[Clause]:
        clauses: list[Clause] = []
        for sentence, words in self._runs():
            before = clauses[-1] if clauses and clauses[-1].sentence == sentence else None
            clauses += self._clauses(words, sentence, before)
        for at in reversed(range(1, len(clauses))):  # the mark at its end is the whole question's
            if clauses[at].fragment and clauses[at].is_question and clauses[at - 1].asks:
                clauses[at - 1] = replace(clauses[at - 1], is_question=True)
            if self._is_polite_end(clauses[at - 1], clauses[at]):
                clauses[at - 1] = replace(clauses[at - 1], asks=True)
        contented, declined = self.language.cues("clauses.contented"), False
        for at, clause in enumerate(clauses):
            if declined and contented.fullmatch(clause.plain):
                clauses[at] = replace(clause, opener="filler")
            if 0 < at < len(clauses) - 1 and self._is_dismissed(*clauses[at - 1 : at + 2]):
                clauses[at] = replace(clause, asks=False, refuses=True)
            declined = clause.opener == "no" or (declined and clause.opener == "filler")
        return clauses

    @cached_property
    def _clause_starts(self) -> list[int]:
        return [clause.start for clause in self.clauses]

    def clause_at(self, offset: int) -> Clause:
        return self.clauses[max(bisect_right(self._clause_starts, offset) - 1, 0)]

    def clauses_in(self, span: Span) -> list[Clause]:
        first = max(bisect_right(self._clause_starts, span[0]) - 1, 0)
        near = self.clauses[first : bisect_right(self._clause_starts, span[1] - 1)]
        return [each for each in near if each.end > span[0]]

    def asks_for_a_fact(self, clause: Clause) -> bool:
        """Whether it is a question such as "is it here?", and no proposal such as "is two ok?"."""
        return (
            clause.opener is None
            and self.language.has("clauses.fact_questions", clause.plain)
            and not self.language.has("clauses.proposals", clause.plain)
        )

    def is_correction(self, clauses: Sequence[Clause]) -> bool:
        return any(
            clause.opener in ("correction", "no")
            or self.language.has("values.corrections", clause.plain)
            for clause in clauses
        )

    def word_at(self, offset: int) -> int:
        """The index of the last word that starts at the offset or before it."""
        return max(bisect_right(self._starts, offset) - 1, 0)

    def words_in(self, span: Span, without: Sequence[Span] = ()) -> list[str]:
        words = self.words[self.word_at(span[0]) : self.word_at(span[1]) + 1]
        return [
            word.text
            for word in words
            if span[0] <= word.start < span[1]
            if not any(start < word.end and word.start < end for start, end in without)
        ]

    def plain_in(self, span: Span, without: Sequence[Span] = ()) -> str:
        return " ".join(self.words_in(span, without))

    def blanked(self, spans: Sequence[Span]) -> str:
        """The message with spaces in place of the spans, so that offsets still hold."""
        letters = list(self.source)
        for start, end in spans:
            letters[start:end] = " " * (end - start)
        return "".join(letters)

    def _is_short_for_number(self, at: int) -> bool:
        """Whether the word is the "no" of "order no. 1042", which denies nothing."""
        language, (before, word) = self.language, self.words[at - 1 : at + 1]
        if word.after_pause or word.text not in language.entries("values.number"):
            return False
        ahead = " ".join(each.text for each in self.words[at + 1 : at + 3])
        return (
            bool(language.content([before.text]))
            and self._opener([before]) is None
            and bool(language.cues("values.codes").match(ahead))
        )

    def _is_dismissed(self, before: Clause, clause: Clause, after: Clause) -> bool:
        """Whether "never mind" runs on into the clause, and what is wanted comes after a pause."""
        paused = [self.words[self.word_at(each.start)].after_pause for each in (clause, after)]
        return (
            before.opener == "cancel"
            and bool(self.language.cues("clauses.dismissals").fullmatch(before.plain))
            and paused == [False, True]
            and not (clause.opener or clause.is_question or after.opener or after.adds)
            and not after.fragment
        )

    def _is_polite_end(self, before: Clause, clause: Clause) -> bool:
        """Whether the "please" of "this and that please" is for the clause before too."""
        stated = self.language.cues("clauses.subjects").match(before.plain)
        return (
            clause.joiner == "and"
            and bool(self.language.cues("clauses.please", at_end=True).search(clause.plain))
            and not (stated or before.opener or before.refuses)
            and before.sentence == clause.sentence
        )

    def _runs(self) -> Iterator[tuple[int, list[Word]]]:
        """Words with no punctuation or joining word among them, by their sentence's number."""
        run, sentence = list[Word](), 0
        for at, word in enumerate(self.words):
            if run and (word.after_pause or self._joins(at, run)):
                yield sentence, run
                sentence += bool(_SENTENCE_END.search(self.source, run[-1].end, word.start))
                run = []
            run.append(word)
        if run:
            yield sentence, run

    def _joins(self, at: int, run: list[Word]) -> bool:
        """Whether the word opens a clause. The second of "and also" does not, nor "I also need"."""
        language, word = self.language, self.words[at].text
        joiners = language.cues("clauses.joiners")
        if not joiners.fullmatch(word) or joiners.fullmatch(run[-1].text):
            return False
        if not language.cues("clauses.weak_joiners").fullmatch(word):
            return True
        ahead = " ".join(each.text for each in self.words[at + 1 : at + 5])
        opens = (
            language.cues(f"clauses.{name}").match(ahead)
            for name in ("subjects", "asks", "commands")
        )
        return any(opens) and not language.function_words.issuperset(each.text for each in run)

    def _clauses(self, words: list[Word], sentence: int, before: Clause | None) -> Iterator[Clause]:
        at = int(self.language.has("clauses.joined_yes", " ".join(w.text for w in words[:2])))
        while at < len(words) and (found := self._opener(words[at : at + _LONGEST_OPENER])):
            opener, length = found
            if self._goes_on(words[at : at + length], words[at + length :]):
                break
            part, at = words[at : at + length], at + length
            plain = " ".join(word.text for word in part)
            asked = at == len(words) and self._ends_in_question(part[-1])
            yield Clause(
                part[0].start, part[-1].end, plain, sentence, opener=opener, is_question=asked
            )
        if at < len(words):
            polite = any(self.language.has("clauses.please", word.text) for word in words[:at])
            yield self._clause(words[at:], sentence, before, polite=polite)

    def _goes_on(self, opener: list[Word], rest: list[Word]) -> bool:
        """Whether what looks like an opener begins a phrase, as in "correct the number"."""
        plain = " ".join(word.text for word in opener)
        whole = " ".join(word.text for word in (*opener, *rest[:2]))
        if self.language.cues("clauses.no_openers").match(whole):
            return True
        alone = self.language.cues("clauses.only_alone").fullmatch(plain)
        return bool(alone and rest and not self._opener(rest[:_LONGEST_OPENER]))

    def _opener(self, words: list[Word]) -> tuple[Opener, int] | None:
        """The longest opener that the words begin with, and its length in words."""
        plain, found = " ".join(word.text for word in words), None
        for opener in get_args(Opener):
            match = self.language.cues(f"openers.{opener}").match(plain)
            if match and (found is None or match.end() > found[1]):
                found = opener, match.end()
        return found and (found[0], plain.count(" ", 0, found[1]) + 1)

    def _clause(
        self, words: list[Word], sentence: int, before: Clause | None, *, polite: bool
    ) -> Clause:
        language, texts = self.language, [word.text for word in words]
        joined = 0
        while joined < len(texts) - 1 and language.cues("clauses.joiners").fullmatch(texts[joined]):
            joined += 1
        plain = " ".join(texts[joined:])
        opening = re.sub(r"^(?:(?:just|first|now|please) )+", "", plain)
        is_question = self._ends_in_question(words[-1])
        commands = language.cues("clauses.commands").match(opening) is not None
        if obliged := language.cues("clauses.obligations").match(opening):
            verb = opening[obliged.end() :].strip().partition(" ")[0]
            commands = language.has("clauses.commands", verb)
            commands &= language.stem(verb) not in language.light_words
        asks = polite or commands or language.has("clauses.asks", opening)
        refuses = language.has("clauses.refuses", opening)
        stands = asks or refuses or bool(language.cues("clauses.subjects").match(opening))
        story = 0.4 * language.has("clauses.story", plain)
        if language.has("clauses.present_state", plain) and not asks:
            story = 1
        if language.has("clauses.relatives", plain) and not joined:
            asks = stands = False
        fragment = not stands and before is not None and before.opener is None
        if fragment and before is not None:
            listed = before.asks and texts[0] == "and"  # "have you this and that at the moment?"
            asks, story = before.asks, before.story if listed else story or before.story
        return Clause(
            words[0].start,
            words[-1].end,
            plain,
            sentence,
            joiner=texts[0] if joined else "",
            asks=(asks or is_question) and not refuses,
            is_question=is_question,
            adds=language.has("clauses.adds", " ".join(texts))
            or self.source[max(words[0].start - 2, 0) : words[0].start].strip() in ("+", "&"),
            refuses=refuses,
            story=story,
            fragment=fragment,
        )

    def _ends_in_question(self, last: Word) -> bool:
        return self.source[last.end : last.end + 3].lstrip(" !\"')")[:1] == "?"


def gaps(whole: Span, taken: Sequence[Span]) -> Iterator[Span]:
    """The parts of a span that lie outside the `taken` ones."""
    at = whole[0]
    for start, end in sorted(taken):
        if at < start:
            yield at, start
        at = max(at, end)
    yield at, whole[1]


def yes_or_no(answer: str, language: Language) -> bool | None:
    """Read a whole short answer. None if it is neither, is both, or says anything more."""
    clauses = Text(answer, language).clauses
    if any(clause.opener is None for clause in clauses):
        return None
    said = {clause.opener for clause in clauses}
    if said & {"no", "cancel"}:
        return None if said & {"yes", "weak_yes"} else False
    return True if said & {"yes", "weak_yes"} and "correction" not in said else None
