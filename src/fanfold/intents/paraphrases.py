"""Close paraphrases of labelled words, which get the same label."""

import re
from collections.abc import Mapping
from dataclasses import replace

from fanfold.intents.encoder import Encoder, times
from fanfold.intents.labelled import ranked_first, wording_of
from fanfold.intents.pieces import UNSPACED
from fanfold.intents.request import DetectedRequest, Detection, Ranking
from fanfold.intents.splitter import FIRM
from fanfold.intents.vector_cache import embed_all
from fanfold.intents.windows import LONG

# The manual's page on learning says how often messages this near share their intent.
_NEAR = 0.9
_CONFIDENCE = 0.9
_REVERSES = re.compile(
    r"\b(?:no|not|never|cannot|without|off|stop|\w+n't|(?:do|ca|wo|did|is)nt|(?:un|dis)\w{3,})\b"
)


class Paraphrases:
    """Applies labels to paraphrases.

    `labels` gives the intents of each wording. No label beats a firm reading of other words.

    Creating one blocks, as its methods do. It writes no cache.
    """

    def __init__(self, encoder: Encoder, labels: Mapping[str, tuple[str, ...]]) -> None:
        self._encoder, self._labels = encoder, labels
        self._wordings = [each for each in labels if len(each) <= LONG]
        self._vectors = embed_all(encoder, self._wordings, keep=False)

    def correct(self, detection: Detection) -> Detection:
        requests = tuple(map(self._corrected, detection.requests))
        if requests == detection.requests:
            return detection
        return replace(detection, requests=requests, sure=False, cause="a request is like a label")

    def rerank(self, text: str, ranking: Ranking) -> Ranking:
        intents = self._intents_of(text, ranking.best, ranking.confidence)
        if intents is None:
            return ranking
        return ranked_first(ranking, intents, max(ranking.confidence, _CONFIDENCE))

    def _corrected(self, request: DetectedRequest) -> DetectedRequest:
        confidence = request.confidence or 0
        intents = self._intents_of(request.text, request.category, confidence)
        if intents is None:
            return request
        if not intents:
            return replace(request, category=None, confidence=0.0)
        return replace(request, category=intents[0], confidence=max(confidence, _CONFIDENCE))

    def _intents_of(self, text: str, read: str | None, confidence: float) -> tuple[str, ...] | None:
        """Those of the nearest label, if it counts for a text that was `read` as some intent."""
        if not self._wordings or len(text) > LONG or not (wording := wording_of(text)):
            return None
        likeness = times(self._vectors, self._encoder.embed(wording))
        nearest = self._wordings[int(likeness.argmax())]
        intents = self._labels[nearest]
        # A list that lacks one of its items is still very near.
        if likeness.max() < _NEAR or len(intents) > 1 or not _comparable(wording, nearest):
            return None
        return intents if confidence < FIRM or intents == (read,) else None


def _comparable(one: str, other: str) -> bool:
    """An encoder puts opposites together, and so it does all texts in a script that it lacks."""
    words, others = set(one.split()), set(other.split())
    return (
        2 * len(words & others) >= min(len(words), len(others))
        and len(_REVERSES.findall(one)) == len(_REVERSES.findall(other))
        and not UNSPACED.search(one + other)
    )
