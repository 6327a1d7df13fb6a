"""The detector's requests, each located in the message and checked against its values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from fanfold.conversation.language.text import Span
from fanfold.conversation.reading.ranking import DOUBTFUL, FAINT, FIRM, LIKELY, Judgement, Ranker
from fanfold.intents.request import DetectedRequest

CERTAIN = 0.99
TERSE = 3
"""The most words that a terse clause has."""

Placed: TypeAlias = tuple[Span, DetectedRequest]


def place(message: str, requests: Iterable[DetectedRequest]) -> Iterator[Placed]:
    """Yield each request with its words' span, or the whole message's if they are not in it."""
    at, start, text = 0, -1, None
    for request in requests:
        found = message.find(request.text, at)
        start = start if found < 0 and request.text == text else found  # they share their words
        at, text = max(at, start + 1), request.text
        yield ((start, start + len(request.text)) if start >= 0 else (0, len(message))), request


def second_look(
    ranker: Ranker,
    span: Span,
    request: DetectedRequest,
    without: Sequence[Span],
    beside: Collection[str],
) -> DetectedRequest:
    """Weigh a request's values too, unless the detector is firm and they agree.

    Values that the request `beside` it could use count for that one's intent.
    """
    confidence = request.confidence or 0
    refusals = [clause.span for clause in ranker.text.clauses_in(span) if clause.refuses]
    if (
        request.category
        and confidence >= ranker.firm
        and ranker.is_plain(request.category, span)
        and not (refusals and ranker.judge(span, without=refusals).by_meaning >= FAINT)
    ):
        return request
    favoured = [name for name in beside if len(ranker.explained(name, span)) > 1]
    judged = ranker.judge(span, without=[*without, *refusals], favoured=favoured)
    if judged.intent == request.category:
        agreed = judged.confidence if judged.doubted else max(judged.confidence, confidence)
        return replace(request, confidence=round(agreed, 3), ranking=judged.ranking)
    if not _overrules(ranker, judged, request):
        contested = (
            judged.doubted
            or (judged.confidence >= FAINT and not ranker.explained(request.category or "", span))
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


def _overrules(ranker: Ranker, judged: Judgement, request: DetectedRequest) -> bool:
    """Whether the second look is to be believed, where it differs from the detector."""
    if judged.confidence >= FIRM > (request.confidence or 0) or judged.evidence > 1:
        return True
    if request.category or not judged.evidence:
        return judged.evidence > 0
    # A bare identifier is ranked as "my order", which is near every intent that has such words.
    profile = ranker.profiles[judged.intent or ""]
    risky = profile.acts and any(field.pattern for field in profile.fields)
    return judged.confidence >= LIKELY and not risky
