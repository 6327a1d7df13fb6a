"""The local reading of new requests: the detector's, with what values and recent requests add."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from fanfold.conversation.language.text import Span
from fanfold.conversation.reading.boundaries import (
    clip_request,
    join_requests,
    keep_lists_whole,
    split_request,
)
from fanfold.conversation.reading.candidates import CERTAIN, Placed, place, second_look
from fanfold.conversation.reading.follow_ups import Recent, find_follow_up
from fanfold.conversation.reading.labelled_parts import is_followed, labelled_parts
from fanfold.conversation.reading.plausibility import weigh_strange_words
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.reading.ranking import FAINT, FIRM, Ranker
from fanfold.conversation.reading.stories import without_story
from fanfold.intents.labelled import Labelled
from fanfold.intents.request import DetectedRequest, Detection

_PERSON_CONFIDENCE = 0.95


def read_requests(
    ranker: Ranker,
    detect: Callable[[str], Detection],
    labelled: Labelled,
    recent: Sequence[Recent],
    person: str,
    reachable: bool,
) -> Detection:
    """The message's requests. `recent` is the latest first, and `person` the intent of asking for
    one, who may not be `reachable`. It blocks.
    """
    text = ranker.text
    if text.is_long:
        return detect(text.source)
    apart = dict(_people(ranker, person, reachable))
    follow_up = find_follow_up(ranker, recent, apart)
    if follow_up is not None:
        apart[follow_up[0]] = follow_up[1]
    detection = _read_beside(ranker, detect, labelled, person, apart, {})
    missed = {
        span: part
        for span, part in labelled_parts(text, labelled, list(apart)).items()
        if not is_followed(text, span, part, detection.requests)
    }
    return _read_beside(ranker, detect, labelled, person, apart, missed) if missed else detection


def _read_beside(
    ranker: Ranker,
    detect: Callable[[str], Detection],
    labelled: Labelled,
    person: str,
    follows_or_calls: Mapping[Span, DetectedRequest],
    by_label: Mapping[Span, DetectedRequest],
) -> Detection:
    """The requests that have been set apart, with those in the rest of the message."""
    text, apart = ranker.text, {**follows_or_calls, **by_label}
    rest = text.blanked(list(apart))
    detection = detect(rest if apart else text.source)
    found = keep_lists_whole(ranker, list(place(rest, detection.requests)))
    names = [request.category for request in detection.requests if request.category]
    placed = [
        each
        for span, request in found
        for each in split_request(
            ranker, span, second_look(ranker, span, request, list(apart), names)
        )
    ]
    if follows_or_calls:
        taken = {request.category for request in apart.values()}
        placed = [each for each in placed if _stands_beside(ranker, *each, taken)]
    elif apart:
        placed = [each for each in placed if text.language.stems(each[1].text)]
    placed = without_story(ranker, join_requests(ranker, placed), alone=not apart)
    if apart:  # a request's words end where those that were set apart begin
        placed = [clip_request(text, span, request, apart) for span, request in placed]
    placed = [(span, _checked(ranker, span, request, person)) for span, request in placed]
    if labelled.wordings:  # an operator's word beats the doubts above, as it does the detector's
        own = replace(detection, requests=tuple(request for _, request in placed))
        if (corrected := labelled.correct(rest, own)) != own:
            placed = list(place(rest, corrected.requests))
    requests = [request for _, request in sorted([*apart.items(), *placed], key=lambda e: e[0])]
    if apart or len(requests) != len(detection.requests):
        requests = [replace(request, needs=()) for request in requests]
    same = [r.category for r in requests] == [r.category for r in detection.requests]
    same = same or (not apart and bool(labelled.intents_of(rest)))
    relationship = (detection.relationship or "independent") if len(requests) > 1 else None
    return replace(
        detection, requests=tuple(requests), relationship=relationship, sure=detection.sure and same
    )


def _checked(ranker: Ranker, span: Span, request: DetectedRequest, person: str) -> DetectedRequest:
    """The request, doubted if its words are about something else."""
    text = ranker.text
    said = [each for each in text.clauses_in(span) if each.opener is None]
    if said and all(text.language.has("clauses.consults", each.plain) for each in said):
        return replace(request, confidence=min(request.confidence or 0, FAINT))
    if request.category != person:
        return weigh_strange_words(ranker, span, request)
    # Passing a customer on cannot be taken back, so some word has to speak of a person.
    if (request.confidence or 0) >= CERTAIN or text.language.has(
        "people.signs", text.plain_in(span)
    ):
        return request
    return replace(request, confidence=min(request.confidence or 0, FAINT))


def _people(ranker: Ranker, person: str, reachable: bool) -> Iterator[Placed]:
    """The first clause that asks for a person, unless it is what an intent with a route is for."""
    text = ranker.text
    for clause in (each for each in text.clauses if asks_for_person(each, text.language)):
        judged = ranker.judge(clause.span)
        if (
            judged.intent == person
            or (reachable and text.language.has("people.insists", clause.plain))
            or judged.confidence < FIRM
            or not judged.intent
            or ranker.profiles[judged.intent].subject.isdisjoint(text.language.stems(clause.plain))
        ):
            yield (
                clause.span,
                DetectedRequest(text.source[clause.start : clause.end], person, _PERSON_CONFIDENCE),
            )
            return


def _stands_beside(
    ranker: Ranker, span: Span, request: DetectedRequest, taken: Collection[str | None]
) -> bool:
    """Whether what is left beside a follow-up or a call for a person is a request of its own."""
    asks = any(clause.asks for clause in ranker.text.clauses_in(span) if clause.start >= span[0])
    if request.category in taken:
        return bool(ranker.matches(request.category or "", [span]))
    return (asks and bool(ranker.text.language.stems(request.text))) or (
        request.confidence or 0
    ) >= FIRM
