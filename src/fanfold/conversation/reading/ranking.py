"""Which intent some words are for, by their meaning and by the values that they hold."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeAlias

from fanfold.abl.program import Field
from fanfold.common.suggestions import closest_match
from fanfold.conversation.gather.fields import kind_of, label
from fanfold.conversation.gather.matching import FieldMatch, match_fields
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language import WORD, Language
from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.conversation.reading.profiles import IntentProfile, identifiers, is_no_order
from fanfold.intents.request import Ranking

Rank: TypeAlias = Callable[[str], Ranking]

_CONTENDERS = 4
_PER_FIELD = 0.25
_FAVOUR = 0.15
_TELLING = 1.5
_MISSPELT = 0.8
_CLEAR_LEAD = 0.25
_NEAR = 0.55
FAINT = 0.3
DOUBTFUL = 0.5
LIKELY = 0.65
FIRM = 0.85


class Judgement(NamedTuple):
    """The verdict on some words' intent.

    `evidence` counts the intent's fields that the words give values for. It is `doubted` if the
    wording asks for something else.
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
        self,
        mentions: Mentions,
        profiles: Mapping[str, IntentProfile],
        rank: Rank,
        threshold: float = 0,
    ) -> None:
        self.mentions = mentions
        self.text = mentions.text
        self.profiles = profiles
        self.firm = max(FIRM, threshold)
        """The confidence that needs no second look. Under `threshold` a request gets a menu."""
        self.rivals = identifiers(profiles.values())
        self._rank = cache(rank)
        self._matches: dict[tuple[str, tuple[Span, ...]], dict[str, FieldMatch]] = {}

    def matches(self, intent: str, within: Sequence[Span]) -> dict[str, FieldMatch]:
        if (profile := self.profiles.get(intent)) is None:
            return {}
        if (key := (intent, tuple(within))) not in self._matches:
            expected = profile.expectation(self.rivals)
            self._matches[key] = match_fields(self.mentions, profile.fields, expected, within)
        return self._matches[key]

    def explained(self, intent: str, span: Span) -> set[Span]:
        """The first mention for each of the intent's fields that has a telling one."""
        matches = self.matches(intent, [span]).values()
        return {match.spans[0] for match in matches if match.score >= _TELLING}

    def judge(
        self, span: Span, *, without: Sequence[Span] = (), favoured: Collection[str] = ()
    ) -> Judgement:
        """The words `without` those spans are ranked. The `favoured` intents win a close call."""
        ranking = self._rank(self.wording(span, without))
        if ranking.best is None:
            return Judgement(None, 0.0)
        explained = self._explained_by_each(ranking, span, favoured)
        scores = {
            name: ranking.scores[name]
            + self._support(name, span, len(spans))
            + _FAVOUR * (name in favoured)
            for name, spans in explained.items()
        }
        best = max(scores, key=lambda name: scores[name])
        weak = len(explained[best]) < 2 or self._own_words(
            ranking.best, best, span
        ) > self._own_words(best, ranking.best, span)
        firm = ranking.confidence >= FIRM and weak and best not in favoured
        # Values alone do not turn a plain request into one that acts with no approval.
        unasked = best in self.profiles and self.profiles[best].acts_unasked
        if unasked and ranking.confidence >= FIRM and best not in favoured:
            firm |= not self._own_words(best, ranking.best, span)
        if firm or is_no_order(self.text, span, self.profiles.get(best)):
            best = ranking.best
        count, others = len(explained[best]), [name for name in scores if name != best]
        lead = scores[best] - max((scores[name] for name in others), default=0)
        alone = explained[best].difference(*(explained[name] for name in others))
        near = [
            name
            for name in others
            if ranking.scores[best] - ranking.scores[name] < _CLEAR_LEAD
            if not self._only_inquires(name, span)
        ]
        apart = explained[best].difference(*(explained[name] for name in near))
        by_meaning = ranking.confidence if best == ranking.best else 0.0
        confidence = by_meaning or min(ranking.confidence, DOUBTFUL)
        if count > 1 and (alone or lead >= _CLEAR_LEAD):
            confidence = max(confidence, FIRM)
        elif (
            count > 1
            or (alone and confidence >= FAINT)
            or (count and lead >= _CLEAR_LEAD and ranking.scores[best] >= _NEAR)
            or (apart and ranking.scores[best] >= _NEAR)
            or ((by_meaning >= FAINT or alone or apart) and self._is_named(best, span))
        ):
            confidence = max(confidence, LIKELY)
        if doubted := self.asks_otherwise(best, span):
            confidence = min(confidence, DOUBTFUL)
        order = tuple(
            dict.fromkeys(
                (*sorted(scores, key=lambda name: (name != best, -scores[name])), *ranking.scores)
            )
        )
        return Judgement(best, confidence, count, order, doubted, by_meaning)

    def _explained_by_each(
        self, ranking: Ranking, span: Span, favoured: Collection[str]
    ) -> dict[str, set[Span]]:
        """For each intent that is in the running, the values that it has a use for."""
        first = {*islice(ranking.scores, _CONTENDERS), *favoured}
        wide = {name for name, profile in self.profiles.items() if len(profile.slots) > 1}
        explained = {
            name: self.explained(name, span) for name in ranking.scores if name in first | wide
        }
        every = set().union(*explained.values())
        # A town in the name of a hotel is no sign of a train.
        inner = {
            (a, b) for a, b in every for c, d in every if c <= a and b <= d and b - a < d - c - 2
        }
        return {
            name: spans - inner
            for name, spans in explained.items()
            if name in first or len(spans) > 1
        }

    def _own_words(self, intent: str, other: str, span: Span) -> int:
        """How many of the words, values apart, only the one intent of the two is spoken of with."""
        if intent == other or not {intent, other} <= self.profiles.keys():
            return 0
        both = [*self.explained(intent, span), *self.explained(other, span)]
        fields = [*self.profiles[intent].fields, *self.profiles[other].fields]
        stems = unexplained(self.text, span, both, fields)
        return len(stems & self.profiles[intent].topic - self.profiles[other].topic)

    def fit(self, intent: str, words: str) -> float:
        """The intent's score for any words, by their meaning alone."""
        return self._rank(words).scores.get(intent, 0.0)

    def strange_stems(self, intent: str, span: Span) -> set[str]:
        """Return the stems that are no value, and never occur with the intent, even misspelt."""
        if (profile := self.profiles.get(intent)) is None:
            return set()
        apart = [each.span for field in profile.fields for each in self.mentions.of(field)]
        apart += [each.span for each in self.text.clauses if each.opener or each.refuses]
        stems = unexplained(self.text, span, apart, profile.fields)
        stems |= set(filter(None, self.verbs(span)))
        stems -= profile.topic | self.text.language.light_words
        return {each for each in stems if not closest_match(each, profile.topic, _MISSPELT)}

    def _support(self, intent: str, span: Span, count: int) -> float:
        """What the values and the mood of the words add to an intent's score."""
        profile, language = self.profiles.get(intent), self.text.language
        others = (each.topic for name, each in self.profiles.items() if name != intent)
        stems = language.stems(
            self.text.plain_in(span, [c.span for c in self.text.clauses if c.refuses])
        )
        named = profile is not None and bool((stems & profile.subject).difference(*others))
        return _PER_FIELD * (count + (count > 1) + named) - _FAVOUR * self._only_inquires(
            intent, span
        )

    def _only_inquires(self, intent: str, span: Span) -> bool:
        """Whether the intent acts, and the words only ask how things stand."""
        profile = self.profiles.get(intent)
        asking = [each for each in self.text.clauses_in(span) if each.asks and not each.fragment]
        inquiries = (self.text.language.has("clauses.inquiries", each.plain) for each in asking)
        return bool(profile and profile.acts and asking) and all(inquiries)

    def is_plain(self, intent: str, span: Span) -> bool:
        """Whether the values in the words give no cause to doubt that they are for this intent."""
        if self.asks_otherwise(intent, span):
            return False
        wider = [
            name for name in self.profiles if name != intent and self._may_fill(name, span) > 1
        ]
        own = max(len(self.explained(intent, span)), 1) if wider else 0
        return not any(len(self.explained(name, span)) > own for name in wider)

    def _may_fill(self, intent: str, span: Span) -> int:
        """A quick upper bound on how many of the intent's fields the words give values for."""
        return sum(
            kind_of(field) == "number"  # "a night" is a count too
            or any(span[0] <= each.start < span[1] for each in self.mentions.of(field))
            for field in self.profiles[intent].fields
        )

    def wording(self, span: Span, without: Sequence[Span]) -> str:
        """The words spelt out, with "my order" for a bare order number, which says nothing."""
        language, words = self.text.language, self.text.blanked(without)[span[0] : span[1]]
        words = language.cues("clauses.lead_ins").sub(
            lambda lead: " " * len(lead[0]), words, count=1
        )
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
        return WORD.sub(
            lambda word: language.spellings.get(word[0].lower(), word[0]), words
        ).strip()

    def _is_named(self, intent: str, span: Span) -> bool:
        """Whether the words have one of the intent's description alone, and none that it lacks."""
        if (profile := self.profiles.get(intent)) is None:
            return False
        matched = [each for match in self.matches(intent, [span]).values() for each in match.spans]
        stems = set(unexplained(self.text, span, matched, ()))
        own = profile.topic.union(
            *(profile_of(f, self.text.language).words for f in profile.fields)
        )
        for stem in [
            stem for stem in stems if not any(stem in each.topic for each in self.profiles.values())
        ]:
            if near := closest_match(stem, own, _MISSPELT):
                stems = stems - {stem} | {near}
        others = (each.subject for name, each in self.profiles.items() if name != intent)
        return len(stems - own) <= (len(stems) > 2) and bool(
            (stems & profile.subject).difference(*others)
        )

    def verbs(self, span: Span) -> list[str | None]:
        """Return what each asking clause wants done, or None where its verb says little."""
        asking = (each for each in self.text.clauses_in(span) if each.asks and not each.fragment)
        verbs = ((clause, _verb(clause, self.text.language)) for clause in asking)
        return [None if verb and self._opens_with_a_value(each) else verb for each, verb in verbs]

    def _opens_with_a_value(self, clause: Clause) -> bool:
        fields = (field for profile in self.profiles.values() for field in profile.fields)
        start = self.text.words[self.text.word_at(clause.start) + bool(clause.joiner)].start
        return any(each.start == start for field in fields for each in self.mentions.of(field))

    def has_strange_verb(self, intent: str, span: Span) -> bool:
        """Whether all that is asked to be done is something that the intent never speaks of."""
        profile, verbs = self.profiles.get(intent), self.verbs(span)
        known = profile is None or any(verb is None or verb in profile.topic for verb in verbs)
        return bool(verbs) and not known

    def asks_otherwise(self, intent: str, span: Span) -> bool:
        """Whether the words are near the intent in meaning, but only speak of what it does, or ask
        to reverse, end or alter that: "unblock" for "block", or "cancel my booking" for "book".
        """
        if (profile := self.profiles.get(intent)) is None:
            return False
        if is_no_order(self.text, span, profile):
            return True
        language, verbs = self.text.language, self.verbs(span)
        groups = [group for group in language.verb_groups if group.isdisjoint(profile.topic)]
        if verbs and all(any(verb in group for group in groups) for verb in verbs):
            return True
        return profile.acts and any(
            language.stem(word.removeprefix(prefix)) in profile.topic
            for word in self.text.words_in(span)
            for prefix in language.entries("values.reversing_prefixes")
            if word.startswith(prefix) and len(word) > len(prefix) + 3
            if language.stem(word) not in profile.topic
        )


def _noun(field: Field, language: Language) -> str | None:
    """What an identifier identifies. A time of day identifies nothing."""
    words = [word for word in label(field).split() if word not in language.function_words]
    return words[0] if words and "time" not in profile_of(field, language).kinds else None


def _verb(clause: Clause, language: Language) -> str | None:
    """The stem of what a clause asks to have done, unless that is only to tell or to check."""
    if language.has("clauses.removals", clause.plain):
        return language.stem(language.entries("verbs.ending")[0])
    leads = language.cues("clauses.before_a_verb").finditer(clause.plain)
    verb = clause.plain[max((lead.end() for lead in leads), default=0) :].strip().partition(" ")[0]
    says_little = (
        language.cues("clauses.asks").match(verb)
        or verb in language.function_words
        or language.has("clauses.plain_verbs", verb)
    )
    return language.stem(verb) if verb.isalpha() and not says_little else None


def rank_by_words(profiles: Mapping[str, IntentProfile], language: Language, text: str) -> Ranking:
    """Rank intents without a detector, by the words that each alone shares with the text."""
    stems = language.stems(text)
    counts = Counter(stem for profile in profiles.values() for stem in stems & profile.topic)
    scores = {
        name: sum(1 / counts[stem] for stem in stems & profile.topic)
        for name, profile in profiles.items()
    }
    ranked = {name: each for name, each in sorted(scores.items(), key=lambda s: -s[1]) if each}
    return Ranking(ranked, FIRM if max(scores.values(), default=0) >= 1 else 0.0)


def unexplained(
    text: Text, span: Span, matched: Sequence[Span], fields: Sequence[Field]
) -> frozenset[str]:
    """The stems in a part of a message that are no value, no word of a field and no cue."""
    language = text.language
    words = [word for word in text.words_in(span, matched) if not language.has("values.kin", word)]
    rest = " ".join(words)
    for name in ("clauses.emphasis", "values.follow_ups", "values.corrections", "values.others"):
        rest = language.cues(name).sub(" ", rest)
    own = (profile_of(field, language).words for field in fields)
    return language.content(rest.split()).difference(*own)
