"""The local reading of new requests: the detector's, with what values and recent requests add."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from fanfold.abl.program import Field
from fanfold.conversation.gather.matching import match_fields
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language.text import Span, Text, gaps
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.reading.ranking import DOUBTFUL, FAINT, FIRM, LIKELY, Ranker
from fanfold.intents.request import Detection, Request

_PERSON_CONFIDENCE = 0.95
_PLAIN_STATEMENT = 0.92
"""The confidence from which a statement beside a request is one too."""
_TERSE = 3
_MOST_CLAUSES = 8


class Recent(NamedTuple):
    """A request that was served lately."""

    intent: str
    values: Mapping[str, Any]


def read_requests(
    ranker: Ranker, detect: Callable[[str], Detection], recent: Sequence[Recent], person: str
) -> Detection:
    """The message's requests. `recent` is the latest first, and `person` the intent of asking for
    one. It blocks.
    """
    text = ranker.text
    apart = dict(_people(ranker, person))
    follow_up = _follow_up(ranker, recent, apart)
    if follow_up is not None:
        apart[follow_up[0]] = follow_up[1]
    rest = text.blanked(list(apart))
    detection = detect(rest if apart else text.source)
    found = list(place(rest, detection.requests))
    names = [request.category for request in detection.requests if request.category]
    placed = [
        each
        for span, request in found
        for each in _split(ranker, span, _second_look(ranker, span, request, list(apart), names))
    ]
    if apart:
        taken = {request.category for request in apart.values()}
        placed = [each for each in placed if _stands_beside(ranker, *each, taken)]
    asked = any(
        request.category and any(c.asks for c in text.clauses_in(span)) for span, request in placed
    )
    kept = [each for each in placed if not _is_aside(ranker, *each, others_ask=asked)]
    if kept or apart:
        placed = kept if apart else _joined(ranker, kept)
    if apart:  # a request's words end where those that were set apart begin
        placed = [_clipped(text, span, request, apart) for span, request in placed]
    requests = [request for _, request in sorted([*apart.items(), *placed], key=lambda e: e[0])]
    if [r.text for r in requests] != [r.text for r in detection.requests]:
        requests = [replace(request, needs=()) for request in requests]
    same = [r.category for r in requests] == [r.category for r in detection.requests]
    relationship = (detection.relationship or "independent") if len(requests) > 1 else None
    return replace(
        detection, requests=tuple(requests), relationship=relationship, sure=detection.sure and same
    )


def place(message: str, requests: Iterable[Request]) -> Iterator[tuple[Span, Request]]:
    at = 0
    for request in requests:
        start = message.find(request.text, at)
        at = max(at, start + 1)
        yield ((start, start + len(request.text)) if start >= 0 else (0, len(message))), request


def unexplained(
    text: Text, span: Span, matched: Sequence[Span], fields: Sequence[Field]
) -> frozenset[str]:
    """The stems in a part of a message that are no value, no word of a field and no cue."""
    language = text.language
    words = [word for word in text.words_in(span, matched) if not language.has("values.kin", word)]
    rest = " ".join(words)
    for name in ("values.follow_ups", "values.corrections", "values.others"):
        rest = language.cues(name).sub(" ", rest)
    own = (profile_of(field, language).words for field in fields)
    return language.content(rest.split()).difference(*own)


def _clipped(
    text: Text, span: Span, request: Request, apart: Iterable[Span]
) -> tuple[Span, Request]:
    """The longest stretch of the request's words that holds none of those spans."""
    start, end = max(
        gaps(span, [each for each in apart if span[0] < each[0] < span[1]]),
        key=lambda gap: gap[1] - gap[0],
    )
    return (start, end), replace(request, text=text.source[start:end].strip(" ,;"))


def _people(ranker: Ranker, person: str) -> Iterator[tuple[Span, Request]]:
    """The first clause that asks for a person, unless it is what an intent with a route is for."""
    text = ranker.text
    for clause in (each for each in text.clauses if asks_for_person(each, text.language)):
        judged = ranker.judge(clause.span)
        if (
            judged.intent == person
            or judged.confidence < FIRM
            or not judged.intent
            or ranker.profiles[judged.intent].subject.isdisjoint(text.language.stems(clause.plain))
        ):
            yield (
                clause.span,
                Request(text.source[clause.start : clause.end], person, _PERSON_CONFIDENCE),
            )
            return


def _follow_up(
    ranker: Ranker, recent: Sequence[Recent], taken: Collection[Span]
) -> tuple[Span, Request] | None:
    """Words that only give a new value for a recent request, as "and 1039?" does."""
    text = ranker.text
    for earlier in recent:
        if (profile := ranker.profiles.get(earlier.intent)) is None:
            continue
        expected = replace(profile.expectation(ranker.rivals), filled=list(earlier.values))
        matches = match_fields(ranker.mentions, profile.fields, expected)
        spans = sorted(span for match in matches.values() for span in match.spans)
        if not spans:
            continue
        new = any(match.values != (earlier.values.get(name),) for name, match in matches.items())
        span = (
            text.clause_at(spans[0][0]).start,
            max(spans[-1][1], text.clause_at(spans[-1][1] - 1).end),
        )
        if (profile.acts and not new) or any(
            span[0] < end and start < span[1] for start, end in taken
        ):
            return None
        confidence = _follows(ranker, earlier.intent, span, spans)
        if confidence is None:
            return None
        if earlier is not recent[0] and profile.acts_unasked:
            confidence = DOUBTFUL
        words = text.source[span[0] : span[1]]
        return span, Request(words, earlier.intent, confidence, follow_up=True)
    return None


def _follows(ranker: Ranker, intent: str, span: Span, matched: Sequence[Span]) -> float | None:
    """How sure it is that the words ask for the same again. None if they do not."""
    text, language, profile = ranker.text, ranker.text.language, ranker.profiles[intent]
    clauses = [clause for clause in text.clauses if clause.opener is None]
    inside = [clause for clause in text.clauses_in(span) if clause.opener is None]
    outside = [clause for clause in clauses if clause not in inside]
    if not inside or (
        inside[0].fragment
        and inside[0] is not clauses[0]
        and text.language.content(clauses[clauses.index(inside[0]) - 1].plain.split())
    ):
        return None
    words = text.plain_in(span, matched)
    cued = language.has("values.follow_ups", words) or any(
        clause.opener in ("correction", "no") or language.has("values.corrections", clause.plain)
        for clause in text.clauses
    )
    rest = unexplained(text, span, matched, profile.fields)
    if language.has("values.questions", language.cues("values.follow_ups").sub(" ", words)) or rest:
        judged = ranker.judge(span, favoured=[intent])
        if judged.intent != intent and judged.confidence >= DOUBTFUL:
            return None
        if rest - profile.topic:
            unsure = cued and judged.confidence < LIKELY
            return DOUBTFUL if unsure else None
        if not cued and judged.confidence >= LIKELY:
            return None  # it is a whole request
    if any(len(ranker.explained(name, span)) > max(len(matched), 1) for name in ranker.profiles):
        return None
    for clause in outside:
        if not (clause.asks or language.content(clause.plain.split())):
            continue
        other = ranker.judge(clause.span)
        takes = other.intent and other.confidence >= LIKELY and ranker.matches(other.intent, [span])
        refers = clause.asks and language.has("values.pronouns", clause.plain)
        if (
            takes
            and other.intent != intent
            and (not cued or refers)
            and not ranker.matches(other.intent or "", [clause.span])
        ):
            return None
        if clause.asks and not cued and other.confidence < LIKELY and refers:
            return None
    return FIRM


def _second_look(
    ranker: Ranker, span: Span, request: Request, without: Sequence[Span], beside: Collection[str]
) -> Request:
    """Weigh a request's values too, unless the detector is firm and they agree.

    Values that the request `beside` it could use count for that one's intent.
    """
    confidence = request.confidence or 0
    if request.category and confidence >= FIRM and ranker.is_plain(request.category, span):
        return request
    refusals = [clause.span for clause in ranker.text.clauses_in(span) if clause.refuses]
    favoured = [name for name in beside if len(ranker.explained(name, span)) > 1]
    judged = ranker.judge(span, without=[*without, *refusals], favoured=favoured)
    if judged.intent == request.category:
        agreed = judged.confidence if judged.doubted else max(judged.confidence, confidence)
        return replace(request, confidence=round(agreed, 3), ranking=judged.ranking)
    overrules = (
        judged.evidence > 0
        if request.category
        else judged.evidence > 1 or judged.confidence >= FIRM
    )
    if not overrules:
        return replace(request, ranking=judged.ranking)
    return replace(
        request,
        category=judged.intent,
        confidence=round(judged.confidence, 3),
        ranking=judged.ranking,
    )


def _split(ranker: Ranker, span: Span, request: Request) -> list[tuple[Span, Request]]:
    """Part from a request a clause that it has swallowed: one for another intent, or for none."""
    text, profile = ranker.text, ranker.profiles.get(request.category or "")
    clauses = [each for each in text.clauses_in(span) if each.opener is None and not each.refuses]
    if profile is None or len(clauses) < 2:
        return [(span, request)]
    matched = [
        s for match in ranker.matches(request.category or "", [span]).values() for s in match.spans
    ]
    terse = all(len(clause.plain.split()) <= _TERSE for clause in clauses)
    for at, clause in enumerate(clauses[:_MOST_CLAUSES]):
        rest = unexplained(text, clause.span, matched, profile.fields)
        stands = terse or (clause.asks and not clause.fragment)
        valued = any(clause.start <= start < clause.end for start, _ in matched)
        if (
            not stands
            or (rest & profile.topic and not valued)
            or not (rest or text.language.has("values.questions", clause.plain))
        ):
            continue
        last = max(
            each.end
            for each in (clause, *takewhile(lambda c: c.fragment and not terse, clauses[at + 1 :]))
        )
        if (at and last < clauses[-1].end) or (not at and last >= clauses[-1].end):
            continue
        own, other = (
            ((clause.start, span[1]), (span[0], clause.start))
            if at
            else ((span[0], last), (last, span[1]))
        )
        judged, stays = ranker.judge(own), ranker.judge(other)
        if (
            stays.intent != request.category
            or stays.confidence < LIKELY
            or (judged.intent == request.category and judged.confidence >= FAINT)
        ):
            continue
        known = judged.confidence >= (DOUBTFUL if valued or terse else LIKELY)
        if known or (at and clause.adds and rest and not valued):
            intent, confidence = (judged.intent, judged.confidence) if known else (None, 0.0)
            parts = [
                (other, replace(request, needs=())),
                (own, Request("", intent, round(confidence, 3), ranking=judged.ranking)),
            ]
            return [
                (part, replace(each, text=_trimmed(text, part)))
                for part, each in sorted(parts, key=lambda p: p[0])
            ]
    return [(span, request)]


def _trimmed(text: Text, span: Span) -> str:
    words = text.source[span[0] : span[1]].strip(" ,;+&")
    first, _, rest = words.partition(" ")
    return (
        rest if rest and text.language.cues("clauses.joiners").fullmatch(first.lower()) else words
    )


def _joined(ranker: Ranker, placed: list[tuple[Span, Request]]) -> list[tuple[Span, Request]]:
    """Neighbours with one intent are one request, if each gives what the other does not."""
    joined = placed[:1]
    for span, request in placed[1:]:
        before, earlier = joined[-1]
        name = request.category or ""
        if (
            name
            and name == earlier.category
            and not ranker.matches(name, [before]).keys() & ranker.matches(name, [span]).keys()
        ):
            confidence = max(earlier.confidence or 0, request.confidence or 0)
            words = ranker.text.source[before[0] : span[1]]
            joined[-1] = (before[0], span[1]), replace(earlier, text=words, confidence=confidence)
        else:
            joined.append((span, request))
    return joined


def _stands_beside(
    ranker: Ranker, span: Span, request: Request, taken: Collection[str | None]
) -> bool:
    """Whether what is left beside a follow-up or a call for a person is a request of its own."""
    asks = any(clause.asks for clause in ranker.text.clauses_in(span) if clause.start >= span[0])
    if request.category in taken:
        return bool(ranker.matches(request.category or "", [span]))
    return (asks and bool(ranker.text.language.stems(request.text))) or (
        request.confidence or 0
    ) >= FIRM


def _is_aside(ranker: Ranker, span: Span, request: Request, *, others_ask: bool) -> bool:
    """Whether words ask for nothing: they fit an intent weakly, or tell the story behind another
    request and name nothing of their own.
    """
    clauses = [clause for clause in ranker.text.clauses_in(span) if clause.opener is None]
    if not clauses or request.category is None or any(clause.asks for clause in clauses):
        return not clauses
    confidence = request.confidence or 0
    if confidence < DOUBTFUL + 0.1:
        return not any(clause.adds for clause in clauses)
    matches = ranker.matches(request.category, [span])
    tells = any(
        not clause.fragment and ranker.text.language.cues("clauses.subjects").match(clause.plain)
        for clause in clauses
    )
    added = any(
        ranker.text.language.has("values.additions", f"{c.joiner} {c.plain}") for c in clauses
    )
    return others_ask and tells and not added and not matches and confidence < _PLAIN_STATEMENT
