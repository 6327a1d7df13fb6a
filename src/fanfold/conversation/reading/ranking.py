"""Which intent some words are for, by their meaning and by the values that they hold."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeAlias

from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import label
from fanfold.conversation.gather.matching import FieldMatch, match_fields
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Clause, Span
from fanfold.conversation.reading.profiles import IntentProfile, identifiers
from fanfold.intents.request import Ranking

Rank: TypeAlias = Callable[[str], Ranking]

_CONTENDERS = 4
_PER_FIELD = 0.25
_FAVOUR = 0.15
_TELLING = 1.5
_LOOSE_FIT = 0.85
"""A score under which words are only near an intent."""
FAINT = 0.3
DOUBTFUL = 0.5
LIKELY = 0.65
FIRM = 0.85


class Judgement(NamedTuple):
    """`evidence` counts the intent's fields that the words give values for. It is `doubted` if
    the wording asks for something else.
    """

    intent: str | None
    confidence: float
    evidence: int = 0
    ranking: tuple[str, ...] = ()
    doubted: bool = False
    by_meaning: float = 0.0
    """The confidence that the words would give without their values."""


class Ranker:
    """Judges parts of one message. `rank` may block."""

    def __init__(
        self, mentions: Mentions, profiles: Mapping[str, IntentProfile], rank: Rank
    ) -> None:
        self.mentions = mentions
        self.text = mentions.text
        self.profiles = profiles
        self.rivals = identifiers(profiles.values())
        self._rank = cache(rank)

    def matches(self, intent: str, within: Sequence[Span]) -> dict[str, FieldMatch]:
        if (profile := self.profiles.get(intent)) is None:
            return {}
        return match_fields(self.mentions, profile.fields, profile.expectation(self.rivals), within)

    def explained(self, intent: str, span: Span) -> set[Span]:
        """The first mention for each of the intent's fields that has a telling one."""
        matches = self.matches(intent, [span]).values()
        return {match.spans[0] for match in matches if match.score >= _TELLING}

    def judge(
        self, span: Span, *, without: Sequence[Span] = (), favoured: Collection[str] = ()
    ) -> Judgement:
        """The words `without` those spans are ranked. The `favoured` intents win a close call."""
        ranking = self._rank(self._with_nouns(span, without))
        if ranking.best is None:
            return Judgement(None, 0.0)
        names = [
            *islice(ranking.scores, _CONTENDERS),
            *(n for n in favoured if n in ranking.scores),
        ]
        explained = {name: self.explained(name, span) for name in names}
        every = set().union(*explained.values())
        # A town in the name of a hotel is no sign of a train.
        inner = {
            (a, b) for a, b in every for c, d in every if c <= a and b <= d and b - a < d - c - 2
        }
        explained = {name: spans - inner for name, spans in explained.items()}
        best = max(
            names,
            key=lambda n: (
                ranking.scores[n] + _PER_FIELD * len(explained[n]) + _FAVOUR * (n in favoured)
            ),
        )
        count, confidence = len(explained[best]), ranking.confidence
        if best != ranking.best and confidence >= FIRM and count < 2 and best not in favoured:
            best, count = ranking.best, len(explained[ranking.best])
        if best != ranking.best:
            confidence = min(confidence, DOUBTFUL)
        others = {span for name in names if name != best for span in explained[name]}
        if count > 1 and explained[best] - others:
            confidence = max(confidence, FIRM)
        elif count > 1 or (explained[best] - others and confidence >= FAINT):
            confidence = max(confidence, LIKELY)
        loose = (
            ranking.scores[best] < _LOOSE_FIT and count < 2 and self._has_strange_verb(best, span)
        )
        if doubted := loose or self._undoes(best, span):
            confidence = min(confidence, DOUBTFUL)
        order = tuple(dict.fromkeys((best, *ranking.scores)))
        by_meaning = ranking.confidence if best == ranking.best else 0.0
        return Judgement(best, confidence, count, order, doubted, by_meaning)

    def is_plain(self, intent: str, span: Span) -> bool:
        """Whether the values in the words give no cause to doubt that they are for this intent."""
        if self._undoes(intent, span) or self._has_strange_verb(intent, span):
            return False
        own = len(self.explained(intent, span))
        wider = (
            name for name, profile in self.profiles.items() if len(profile.slots) > max(own, 1)
        )
        return not any(len(self.explained(name, span)) > max(own, 1) for name in wider)

    def _with_nouns(self, span: Span, without: Sequence[Span]) -> str:
        """The words with "my order" for a bare order number, which says nothing to the detector."""
        language, words = self.text.language, self.text.blanked(without)[span[0] : span[1]]
        fields = [
            field for profile in self.profiles.values() for field in profile.fields if field.pattern
        ]
        named = [
            (m, noun)
            for field in fields
            if (noun := _noun(field, language))
            for m in self.mentions.of(field)
        ]
        nouns = {
            m.span: noun
            for m, noun in named
            if not any(each.span == m.span and other != noun for each, other in named)
        }
        own = language.entries("values.own")[0]
        for (start, end), noun in sorted(nouns.items(), reverse=True):
            inside = (
                span[0] <= start
                and end <= span[1]
                and words[start - span[0] : end - span[0]].strip()
            )
            if inside and language.stem(noun) not in language.stems(words):
                words = f"{words[: start - span[0]]}{own} {noun}{words[end - span[0] :]}"
        if len(set(nouns.values())) == 1 and not language.stems(words):
            words = language.cues("values.it").sub(
                f"{own} {next(iter(nouns.values()))}", words, count=1
            )
        return words.strip()

    def _has_strange_verb(self, intent: str, span: Span) -> bool:
        """Whether all that is asked to be done is something that the intent never speaks of."""
        language, profile = self.text.language, self.profiles.get(intent)
        asking = [each for each in self.text.clauses_in(span) if each.asks and not each.fragment]
        verbs = [verb for clause in asking if (verb := _verb(clause, language))]
        return (
            profile is not None
            and len(verbs) == len(asking) > 0
            and profile.topic.isdisjoint(verbs)
        )

    def _undoes(self, intent: str, span: Span) -> bool:
        """Whether a word asks for the reverse of the intent: "unblock" is near "block"."""
        language, profile = self.text.language, self.profiles.get(intent)
        undone = (
            language.stem(word.removeprefix(prefix))
            for word in self.text.words_in(span)
            for prefix in language.entries("values.reversing_prefixes")
            if word.startswith(prefix) and profile and language.stem(word) not in profile.topic
        )
        return profile is not None and any(stem in profile.topic for stem in undone)


def _noun(field: Field, language: Language) -> str | None:
    """What an identifier identifies. A time of day identifies nothing."""
    words = [word for word in label(field).split() if word not in language.function_words]
    return words[0] if words and "time" not in profile_of(field, language).kinds else None


def _verb(clause: Clause, language: Language) -> str | None:
    """The stem of what a clause asks to have done, unless that is only to tell or to check."""
    leads = language.cues("clauses.before_a_verb").finditer(clause.plain)
    verb = clause.plain[max((lead.end() for lead in leads), default=0) :].strip().partition(" ")[0]
    says_little = (
        language.cues("clauses.asks").match(verb)
        or verb in language.function_words
        or language.has("clauses.plain_verbs", verb)
    )
    return language.stem(verb) if verb.isalpha() and not says_little else None


def rank_by_words(profiles: Mapping[str, IntentProfile], language: Language, text: str) -> Ranking:
    """With no detector, an intent is as likely as the words that it alone shares with the text."""
    stems = language.stems(text)
    counts = Counter(stem for profile in profiles.values() for stem in stems & profile.topic)
    scores = {
        name: sum(1 / counts[stem] for stem in stems & profile.topic)
        for name, profile in profiles.items()
    }
    ranked = {name: each for name, each in sorted(scores.items(), key=lambda s: -s[1]) if each}
    return Ranking(ranked, FIRM if max(scores.values(), default=0) >= 1 else 0.0)
