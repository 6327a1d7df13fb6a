"""The local reading of new requests: the detector's, with what values and recent requests add."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias

from fanfold.conversation.gather.matching import match_fields
from fanfold.conversation.language.text import Span, Text, gaps
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.reading.ranking import DOUBTFUL, FAINT, FIRM, LIKELY, Ranker, unexplained
from fanfold.intents.request import Detection, Request

_PERSON_CONFIDENCE = 0.95
_PLAIN_STATEMENT = 0.92
"""The confidence from which a statement beside a request is one too."""
_CERTAIN = 0.99
_TERSE = 3
_MOST_CLAUSES = 8


Placed: TypeAlias = tuple[Span, Request]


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
    if text.is_long:
        return detect(text.source)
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
    placed = _without_story(ranker, _joined(ranker, placed), alone=not apart)
    if apart:  # a request's words end where those that were set apart begin
        placed = [_clipped(text, span, request, apart) for span, request in placed]
    requests = [request for _, request in sorted([*apart.items(), *placed], key=lambda e: e[0])]
    if apart or len(requests) != len(detection.requests):
        requests = [replace(request, needs=()) for request in requests]
    same = [r.category for r in requests] == [r.category for r in detection.requests]
    relationship = (detection.relationship or "independent") if len(requests) > 1 else None
    return replace(
        detection, requests=tuple(requests), relationship=relationship, sure=detection.sure and same
    )


def place(message: str, requests: Iterable[Request]) -> Iterator[Placed]:
    at = 0
    for request in requests:
        start = message.find(request.text, at)
        at = max(at, start + 1)
        yield ((start, start + len(request.text)) if start >= 0 else (0, len(message))), request


def _clipped(text: Text, span: Span, request: Request, apart: Iterable[Span]) -> Placed:
    """The longest stretch of the request's words that holds none of those spans."""
    start, end = max(
        gaps(span, [each for each in apart if span[0] < each[0] < span[1]]),
        key=lambda gap: gap[1] - gap[0],
    )
    return (start, end), replace(request, text=text.source[start:end].strip(" ,;"))


def _people(ranker: Ranker, person: str) -> Iterator[Placed]:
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


def _follow_up(ranker: Ranker, recent: Sequence[Recent], taken: Collection[Span]) -> Placed | None:
    """Words that only give a new value for a recent request, as "and 1039?" does."""
    text = ranker.text
    for earlier in recent:
        if (profile := ranker.profiles.get(earlier.intent)) is None:
            continue
        expected = replace(profile.expectation(ranker.rivals), filled=earlier.values)
        matches = match_fields(ranker.mentions, profile.fields, expected)
        spans = sorted(span for match in matches.values() for span in match.spans)
        if not spans:
            continue
        new = any(match.values != (earlier.values.get(name),) for name, match in matches.items())
        span = (
            text.clause_at(spans[0][0]).start,
            max(spans[-1][1], text.clause_at(spans[-1][1] - 1).end),
        )
        while (first := text.clause_at(span[0])).fragment and span[0] > text.clauses[0].start:
            before = text.clause_at(span[0] - 1)
            if (
                unexplained(text, before.span, (), profile.fields)
                or first.sentence != before.sentence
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
    if request.category and confidence >= ranker.firm and ranker.is_plain(request.category, span):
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
        contested = (
            judged.doubted
            or judged.confidence >= LIKELY
            or not ranker.is_plain(request.category or "", span)
        )
        doubt = min(confidence, DOUBTFUL) if contested else confidence
        return replace(request, confidence=doubt, ranking=judged.ranking)
    return replace(
        request,
        category=judged.intent,
        confidence=round(judged.confidence, 3),
        ranking=judged.ranking,
    )


def _split(ranker: Ranker, span: Span, request: Request) -> list[Placed]:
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
            (stays.intent != request.category or stays.confidence < LIKELY)
            and not (terse and judged.confidence >= FIRM and stays.confidence >= FAINT)
        ) or (judged.intent == request.category and judged.confidence >= FAINT):
            continue
        known = judged.confidence >= (
            FAINT if judged.evidence and not valued else DOUBTFUL if valued or terse else LIKELY
        )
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


def _without_story(ranker: Ranker, placed: list[Placed], *, alone: bool) -> list[Placed]:
    """Give the words that only tell the story behind a request to that request."""
    text = ranker.text
    asking = [
        at
        for at, (span, request) in enumerate(placed)
        if any(clause.asks for clause in text.clauses_in(span))
    ]
    placed = list(placed)
    for at in reversed(range(len(placed))):
        others = [other for other in asking if other != at]
        host = min(others, key=lambda other: (other < at, abs(other - at)), default=None)
        if host is None or not _is_story(ranker, placed[at], placed[host], before=at < host):
            continue
        (start, end), request = placed[host]
        if abs(host - at) == 1:
            span = min(start, placed[at][0][0]), max(end, placed[at][0][1])
            request = replace(request, text=text.source[span[0] : span[1]])
            if request.category is None or (request.confidence or 0) < LIKELY:
                request = _second_look(ranker, span, request, (), ())
            placed[host] = span, request
        del placed[at]
        asking = [other - (other > at) for other in others]
    firm = [each for each in placed if _asks_or_fits(text, each)]
    return firm if firm or not alone else placed


def _is_story(ranker: Ranker, part: Placed, host: Placed, *, before: bool) -> bool:
    text, language = ranker.text, ranker.text.language
    (span, request), (host_span, asked) = part, host
    clauses = [clause for clause in text.clauses_in(span) if clause.opener is None]
    theirs = [clause for clause in text.clauses_in(host_span) if clause.opener is None]
    if not clauses or not any(each.asks for each in theirs):
        return not clauses
    if request.category and language.has("values.conditions", clauses[0].plain.partition(" ")[0]):
        return False  # "if it has not shipped" is to be found out
    refers = before and any(
        language.has("values.pronouns", each.plain) for each in theirs if each.asks
    )
    added = next(
        each for each in (theirs if before else clauses) if each.asks or not before
    ).adds or any(language.has("values.additions", each.plain) for each in clauses)
    confidence = request.confidence or 0
    if any(clause.asks for clause in clauses):
        lent = (
            ranker.matches(asked.category or "", [span]).keys()
            - ranker.matches(asked.category or "", [host_span]).keys()
        )
        return confidence < LIKELY and refers and not added and len(lent) > 1
    if any(clause.refuses for clause in clauses) or (
        all(clause.story == 1 for clause in clauses if not clause.fragment)
        and not clauses[0].fragment
    ):
        return True
    if request.category is None:
        return (
            not added
            and asked.category is not None
            and not language.has("clauses.troubles", text.plain_in(span))
        )
    tells = any(not clause.fragment and len(clause.plain.split()) > _TERSE for clause in clauses)
    if added or not tells:
        return confidence < DOUBTFUL and tells
    names_its_own = (
        any(
            ranker.matches(request.category, [span]).get(field.name)
            and ranker.matches(asked.category or "", [host_span]).get(field.name)
            for field in ranker.profiles[request.category].fields
            if field.pattern
        )
        if request.category in ranker.profiles
        else True
    )
    # What acts is asked for outright, unless the words tell of trouble.
    acts = ranker.profiles[request.category].acts if request.category in ranker.profiles else False
    if acts and not names_its_own and not language.has("clauses.troubles", text.plain_in(span)):
        return True
    return not names_its_own and (
        confidence < _PLAIN_STATEMENT or (refers and confidence < _CERTAIN)
    )


def _asks_or_fits(text: Text, part: Placed) -> bool:
    clauses = [clause for clause in text.clauses_in(part[0]) if clause.opener is None]
    weak = part[1].category is not None and (part[1].confidence or 0) < DOUBTFUL
    return bool(clauses) and (not weak or any(clause.asks or clause.adds for clause in clauses))


def _joined(ranker: Ranker, placed: list[Placed]) -> list[Placed]:
    """Make one request of neighbours of which one only gives values for the other."""
    joined = placed[:1]
    for part in placed[1:]:
        earlier = joined[-1]
        span = earlier[0][0], part[0][1]
        pairs = ((earlier, part), (part, earlier))
        hosts = [host[1] for host, other in pairs if _only_gives_values(ranker, host, other, span)]
        if not hosts:
            joined.append(part)
            continue
        request = replace(
            hosts[0], text=ranker.text.source[span[0] : span[1]], needs=earlier[1].needs
        )
        if earlier[1].category == part[1].category:
            request = replace(
                request, confidence=max(earlier[1].confidence or 0, part[1].confidence or 0)
            )
        joined[-1] = span, _second_look(ranker, span, request, (), [request.category or ""])
    return joined


def _only_gives_values(ranker: Ranker, host: Placed, other: Placed, both: Span) -> bool:
    text, (span, request), name = ranker.text, other, host[1].category or ""
    if (profile := ranker.profiles.get(name)) is None:
        return False
    together, alone = ranker.matches(name, [both]), ranker.matches(name, [host[0]])
    given = {
        field: m.spans
        for field, m in together.items()
        if any(span[0] <= start < span[1] for start, _ in m.spans)
    }
    again = any(field in alone and not together[field].single for field in given)
    if name == request.category:
        return not again or (
            not unexplained(
                text, span, [s for each in given.values() for s in each], profile.fields
            )
            and not text.language.has("values.questions", text.plain_in(span))
        )
    later = max(host[0], span)[0]
    clause = text.clause_at(later)
    inside_a_clause = clause.start < later and text.plain_in((clause.start, later)) != clause.joiner
    inside_a_clause &= clause.start <= span[0] and span[1] <= clause.end + 2
    if not given:
        return (
            inside_a_clause
            and not text.language.stems(request.text) - profile.topic
            and not ranker.explained(request.category or "", span)
        )
    rest = unexplained(
        text, span, [each for spans in given.values() for each in spans], profile.fields
    )
    theirs = ranker.profiles.get(request.category or "")
    if not rest - profile.topic and not (theirs and rest & (theirs.subject - profile.subject)):
        asks_anew = (
            text.language.has("values.questions", text.plain_in(span))
            and (request.confidence or 0) >= LIKELY
        )
        return not asks_anew or len(given) > len(ranker.explained(request.category or "", span))
    weak = (request.confidence or 0) < LIKELY
    replaced = any(
        field in alone and together[field].single and together[field].values != alone[field].values
        for field in given
    )
    shared_id = any(field.pattern for field in profile.fields if field.name in given)
    return not again and (
        (weak and replaced)
        or (inside_a_clause and not shared_id and (request.confidence or 0) < _CERTAIN)
    )
