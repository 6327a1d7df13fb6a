"""Exact matches of labelled words, which override any other reading."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from fanfold.engine.redaction import HIDDEN
from fanfold.intents import masking
from fanfold.intents.cases import Case
from fanfold.intents.pieces import ANY_VALUE, plain
from fanfold.intents.request import DetectedRequest, Detection, Ranking, Relationship

AS_TAUGHT = 0.97


def wording_of(text: str) -> str:
    """A key shared by texts that differ only in greetings, identifiers and hidden values."""
    text = text.replace(HIDDEN, ANY_VALUE)
    return plain(masking.without_details(masking.without_filler(text))) or plain(text)


def has_words(wording: str) -> bool:
    """Whether it can take a label. A bare "1" means something else in each conversation."""
    return any(map(str.isalpha, wording))


def ranked_first(ranking: Ranking, intents: Sequence[str], confidence: float) -> Ranking:
    first = {name: 1 + max(ranking.scores.values(), default=0) for name in intents}
    rest = {name: score for name, score in ranking.scores.items() if name not in first}
    return Ranking(first | rest, confidence if intents else 0.0)


def as_labelled(message: str, detection: Detection, intents: Sequence[str]) -> Detection:
    """The detection of a message that asks for just these intents. Its cuts stay if they agree."""
    if {each.category for each in detection.requests} - {None} == set(intents):
        return replace(detection, requests=tuple(map(_firm, detection.requests)))
    requests = _sharing(DetectedRequest(message.strip(), None, 0.0), intents)
    relationship: Relationship | None = "independent" if len(requests) > 1 else None
    cause = "the message repeats a line, but does not read like it"
    return Detection(tuple(requests), relationship, "local", sure=False, cause=cause)


class Labelled:
    """Operators' labels, as a detector of the intents `names` sees them. The last given wins."""

    def __init__(self, labels: Iterable[Case] = (), names: Collection[str] = ()) -> None:
        self.wordings: dict[str, tuple[str, ...]] = {}
        for label in labels:
            own = tuple(name for name in label.intents if name in names)
            if (own or not label.intents) and has_words(wording := wording_of(label.text)):
                self.wordings[wording] = own

    def intents_of(self, text: str) -> tuple[str, ...] | None:
        """The labelled intents of these words, or None if they have no label."""
        return self.wordings.get(wording_of(text)) if self.wordings else None

    def correct(self, message: str, detection: Detection) -> Detection:
        """The detection, with the label of the whole message or else those of its requests."""
        if (intents := self.intents_of(message)) is not None:
            if intents and any(each.category is None for each in detection.requests):
                detection = replace(detection, requests=())
            return _settled(as_labelled(message, detection, intents), sure=bool(intents))
        labels = [self.intents_of(each.text) for each in detection.requests]
        if all(label is None for label in labels):
            return detection
        requests = list[DetectedRequest]()
        for request, label in zip(detection.requests, labels, strict=True):
            new = [request] if label is None else _sharing(request, label)
            requests += [each for each in new if each not in requests]
        before, after = ([e.category for e in each] for each in (detection.requests, requests))
        if len(before) != len(after):
            requests = [replace(each, needs=()) for each in requests]
        relationship = (detection.relationship or "independent") if len(requests) > 1 else None
        corrected = replace(detection, requests=tuple(requests), relationship=relationship)
        return corrected if before == after else replace(corrected, sure=False)

    def rerank(self, text: str, ranking: Ranking) -> Ranking:
        intents = self.intents_of(text)
        return ranking if intents is None else ranked_first(ranking, intents, AS_TAUGHT)


def _firm(request: DetectedRequest) -> DetectedRequest:
    confidence = max(request.confidence or 0, AS_TAUGHT)
    return replace(request, confidence=confidence) if request.category else request


def _sharing(request: DetectedRequest, intents: Sequence[str]) -> list[DetectedRequest]:
    """A request for each of the intents, all with the same words."""
    text, needs = request.text, request.needs
    named = [DetectedRequest(text, name, AS_TAUGHT, needs=needs) for name in intents]
    return named or [DetectedRequest(text, None, 0.0, needs=needs)]


def _settled(detection: Detection, *, sure: bool) -> Detection:
    cause = None if sure else "the message is labelled as fitting no intent"
    return replace(detection, sure=sure, cause=cause)
