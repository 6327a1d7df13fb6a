"""Follow-ups: words that repeat a recent request with a new value."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fanfold.conversation.gather.matching import is_turned_down, match_fields
from fanfold.conversation.gather.profile import swapped
from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.conversation.reading.candidates import Placed
from fanfold.conversation.reading.profiles import IntentProfile, is_no_order
from fanfold.conversation.reading.ranking import DOUBTFUL, FIRM, LIKELY, Ranker, unexplained
from fanfold.intents.request import DetectedRequest

_FEW_WORDS = 2


class Recent(NamedTuple):
    """A request that was served lately."""

    intent: str
    values: Mapping[str, Any]


def find_follow_up(
    ranker: Ranker, recent: Sequence[Recent], taken: Collection[Span]
) -> Placed | None:
    """Find words that only give a new value for a recent request, as "and 1039?" does."""
    text = ranker.text
    for earlier in sorted(recent, key=lambda each: not _is_denied(ranker, each)):
        if (profile := ranker.profiles.get(earlier.intent)) is None:
            continue
        expected = replace(profile.expectation(ranker.rivals), filled=earlier.values)
        matches = match_fields(ranker.mentions, profile.fields, expected)
        spans = sorted(span for match in matches.values() for span in match.spans)
        if not spans and (request := _without_a_value(ranker, earlier)):
            return text.whole, request
        if not spans:
            continue
        new = any(match.values != (earlier.values.get(name),) for name, match in matches.items())
        span = (
            text.clause_at(spans[0][0]).start,
            max(spans[-1][1], text.clause_at(spans[-1][1] - 1).end),
        )
        while span[0] > text.clauses[0].start:
            first, before = text.clause_at(span[0]), text.clause_at(span[0] - 1)
            if (
                unexplained(text, before.span, (), profile.fields)
                or first.sentence != before.sentence
                or before.opener
            ):
                break
            span = before.start, span[1]
        if (profile.acts and not new) or any(
            span[0] < end and start < span[1] for start, end in taken
        ):
            return None
        confidence = _follows(ranker, earlier.intent, span, spans)
        if confidence is None:
            return None
        # What was done with no approval stays done, so a correction would do it a second time.
        if profile.acts_unasked and (earlier is not recent[0] or _corrects(text)):
            confidence = DOUBTFUL
        words = text.source[span[0] : span[1]]
        whole = unexplained(text, span, spans, profile.fields) & profile.subject
        follows = not whole or _keeps_values(text, span, profile)
        return span, DetectedRequest(words, earlier.intent, confidence, follow_up=follows)
    return None


def _without_a_value(ranker: Ranker, earlier: Recent) -> DetectedRequest | None:
    """The request again for "the other way round", or for "my other order", which is asked for."""
    text, profile = ranker.text, ranker.profiles[earlier.intent]
    said = [each for each in text.clauses if each.opener is None]
    if len(said) != 1 or profile.acts_unasked:
        return None
    if swapped(text, profile.fields, earlier.values):
        return DetectedRequest(text.source, earlier.intent, LIKELY, follow_up=True)
    identified = [f for f in profile.fields if f.pattern and f.name in earlier.values]
    words = text.language.cues("values.follow_ups").sub(" ", said[0].plain)
    bare = not unexplained(text, said[0].span, (), identified)
    asks = text.language.has("values.questions", words)
    another = text.language.has("values.others", words) and (said[0].adds or words != said[0].plain)
    if identified and bare and another and not asks:
        return DetectedRequest(text.source, earlier.intent, LIKELY)
    return None


def _is_denied(ranker: Ranker, earlier: Recent) -> bool:
    """Whether the words say that a value of that request was wrong: "1041, not 1040"."""
    profile = ranker.profiles.get(earlier.intent)
    return any(
        is_turned_down(ranker.mentions, field, earlier.values[field.name])
        for field in (profile.fields if profile else ())
        if field.name in earlier.values
    )


def _follows(ranker: Ranker, intent: str, span: Span, matched: Sequence[Span]) -> float | None:
    """How sure it is that the words ask for the same again. None if they do not."""
    text, language, profile = ranker.text, ranker.text.language, ranker.profiles[intent]
    clauses = [clause for clause in text.clauses if clause.opener is None]
    inside = [clause for clause in text.clauses_in(span) if clause.opener is None]
    outside = [clause for clause in clauses if clause not in inside]
    if not inside or (
        inside[0].fragment
        and inside[0] is not clauses[0]
        and language.content((before := clauses[clauses.index(inside[0]) - 1].plain).split())
        and not language.has("values.sameness", before)
        and not _is_led_up_to(ranker, intent, clauses, inside[0])
    ):
        return None
    words = text.plain_in(span, matched)
    if is_no_order(text, span, profile):
        return None
    cued = language.has("values.follow_ups", words) or text.is_correction(text.clauses)
    rest = unexplained(text, span, matched, profile.fields)
    cued |= not rest and inside[-1].is_question and not profile.acts
    confidence = FIRM
    if profile.acts_unasked and not cued:  # "have a nice Sunday" asks for nothing
        return None if text.plain_in(text.whole, [*matched, *_fillers(text)]) else DOUBTFUL
    asks = language.has("values.questions", language.cues("values.follow_ups").sub(" ", words))
    commands = (language.has("clauses.commands", verb or "") for verb in ranker.verbs(span))
    if asks or rest or any(commands):
        judged = ranker.judge(span, favoured=[intent])
        if judged.intent != intent and judged.confidence >= DOUBTFUL:
            return None
        if rest - profile.topic:
            if not cued or (judged.confidence >= LIKELY and not text.is_correction(text.clauses)):
                return None
            harmless = not profile.acts and len(rest - profile.topic) <= _FEW_WORDS
            confidence = (
                LIKELY if harmless and not ranker.has_strange_verb(intent, span) else DOUBTFUL
            )
        elif not cued and judged.confidence >= LIKELY:
            return None  # it is a whole request
    if any(len(ranker.explained(name, span)) > max(len(matched), 1) for name in ranker.profiles):
        return None
    repeats = cued and (
        inside[-1].is_question
        or inside[0].joiner == "and"
        or language.has("values.repeats", words)
        or text.is_correction(text.clauses)
    )
    for clause in outside:
        if not (clause.asks or language.content(clause.plain.split())):
            continue
        other = ranker.judge(clause.span)
        takes = ranker.matches(other.intent or "", [span]) if other.confidence >= LIKELY else {}
        refers = clause.asks and language.has("values.pronouns", clause.plain)
        goes_on = clause.fragment and not clause.adds and clause.start > span[0]
        if (
            takes
            and other.intent != intent
            and (not repeats or refers or goes_on)
            and takes.keys().isdisjoint(ranker.matches(other.intent or "", [clause.span]))
        ):
            return None
        if clause.asks and not cued and other.confidence < LIKELY and refers:
            return None
    return confidence


def _is_led_up_to(ranker: Ranker, intent: str, clauses: Sequence[Clause], value: Clause) -> bool:
    """Whether a few words only bring in an identifier, as a correction or as one more.

    "Oops, got the digits muddled, 1043" does so, and "and my older one, 1038".
    """
    text, profile, lead = ranker.text, ranker.profiles[intent], clauses[0]
    given = ranker.matches(intent, [value.span])
    another = lead.adds and text.language.has("values.one", lead.plain)
    return (
        len(clauses) == 2
        and not (lead.asks or profile.acts_unasked)
        and any(field.pattern and field.name in given for field in profile.fields)
        and (another or text.is_correction(text.clauses))
    )


def _keeps_values(text: Text, span: Span, profile: IntentProfile) -> bool:
    """Whether words with a verb of their own take over the last request's other values.

    Where that acts with no approval, they have to say so: "move 1041 too".
    """
    words = text.plain_in(span)
    return (
        not profile.acts_unasked
        or _corrects(text)
        or any(text.language.has(f"values.{cues}", words) for cues in ("sameness", "likewise"))
    )


def _corrects(text: Text) -> bool:
    return any(
        each.opener in ("correction", "no") or text.language.has("values.restatements", each.plain)
        for each in text.clauses
    )


def _fillers(text: Text) -> list[Span]:
    return [clause.span for clause in text.clauses if clause.opener]
