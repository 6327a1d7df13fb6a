"""From a message to its requests: split it, weigh the parts, and say whether that is sure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from fanfold.intents import masking
from fanfold.intents.labelled import as_labelled
from fanfold.intents.links import relate
from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import JOINERS, plain
from fanfold.intents.placement import FAINT, PlacedRequest, place
from fanfold.intents.readings import Signs, Weights, probability
from fanfold.intents.request import DetectedRequest, Detection, Ranking, Relationship
from fanfold.intents.splitter import FIRM, LOOK_BACK, MOST_REQUESTS, Split, Splitter
from fanfold.intents.weighing import Weigher, sure_signs
from fanfold.intents.windows import LONG, MOST_WINDOWS, windows_in
from fanfold.intents.wording import is_pleasantry

_SURE_OF_READING = 0.82
_WORD_AND_CLOSING = re.compile(r"(\w+)[^\w\s,;:&+，、–—-]*")


@dataclass(frozen=True)
class Window:
    """The requests that were found in a window.

    It has `signs` for being sure if any of that has an intent.
    """

    found: list[PlacedRequest]
    signs: Signs | None
    rivalled: bool


class MessageReader:
    """Reads messages against one set of intents. It holds no state between them."""

    def __init__(
        self, names: Sequence[str], matcher: Matcher, weigher: Weigher, weights: Weights
    ) -> None:
        self._names = names
        self._matcher = matcher
        self._weights = weights
        self.splitter = Splitter(matcher, weights)
        self.weigher = weigher

    def read(self, message: str) -> Detection:
        said = masking.without_filler(message)
        if not re.search(r"\w", said):
            return self._pleasantry(message)
        asked, refused = self.splitter.asked(said)
        windows = [self.window(split) for split in self.splitter.split(asked, said)]
        found = [one for window in windows for one in window.found]
        wanted = [one for one in found if not one.background] or found
        merged = _merged(wanted) or [PlacedRequest(0, None, 0.0)]
        relationship, placed = _related(message, said, merged)
        requests = tuple(
            self._request(message[start:end], one, needs)
            for one, ((start, end), needs) in zip(merged, placed, strict=True)
        )
        doubt = self._doubt(windows, refused=refused, choice=relationship == "ambiguous")
        if len(windows_in(asked)) > MOST_WINDOWS:
            doubt = "the message is very long, and only its likeliest sentences were read closely"
        detection = Detection(requests, relationship, "local", sure=doubt is None, cause=doubt)
        # The parts were weighed as masked, and the lines are not.
        if (taught := self.weigher.calibration.taught.get(plain(message))) is not None:
            return as_labelled(message, detection, [self._names[each] for each in sorted(taught)])
        return detection

    def window(self, split: Split) -> Window:
        candidates, clauses = self.weigher.candidates(split)
        confidences = {each: each.confidence(self._weights) for each in candidates}
        found = place(split, confidences, clauses)
        if not (chosen := [one.candidate for one in found if one.candidate]):
            return Window(found, None, split.rivalled)
        signs = {**split.signs, **sure_signs(self.weigher, chosen, list(confidences.values()))}
        return Window(found, signs, split.rivalled)

    def rank(self, text: str) -> Ranking:
        if not (words := plain(text[:LONG])):
            return Ranking({}, 0.0)
        return self.weigher.rank(self._names, words, self._weights)

    def _pleasantry(self, message: str) -> Detection:
        """No request, unless an intent has such examples, as one named `greeting` would."""
        match = self._matcher.match(plain(message[:LOOK_BACK]))
        confidence = probability(match.signs, self._weights["confidence"])
        requests: tuple[DetectedRequest, ...] = ()
        if is_pleasantry(message) and is_pleasantry(match.nearest) and confidence >= FAINT:
            requests = (
                DetectedRequest(message.strip(), self._names[match.intent], round(confidence, 3)),
            )
        return Detection(requests, None, "local", sure=False, cause="the message asks for nothing")

    def _request(self, text: str, found: PlacedRequest, needs: tuple[int, ...]) -> DetectedRequest:
        if found.intent is None:
            return DetectedRequest(text, None, 0.0, needs=needs)
        return DetectedRequest(
            text, self._names[found.intent], round(found.confidence, 3), needs=needs
        )

    def _doubt(self, windows: Sequence[Window], *, refused: bool, choice: bool) -> str | None:
        found = [one for window in windows for one in window.found]
        if not found or any(one.intent is None for one in found):
            return "part of the message fits no intent"
        if any(one.confidence < FIRM for one in found):
            return "a request fits its intent weakly"
        if refused:
            return "the message turns something down"
        if choice:
            return "the message offers a choice"
        if len(windows) > 1:
            return "the message is long, and was read in parts"
        if self.weigher.calibration.sure_from is None:
            return "the examples are too few, or too alike, to be sure of any message"
        if not all(one.candidate and self.weigher.is_borne_out(one.candidate) for one in found):
            return "examples that fit no better were too often wrong"
        [window] = windows
        chance = probability(window.signs, self._weights["sure"]) if window.signs else 0
        return (
            "another reading is possible" if window.rivalled or chance < _SURE_OF_READING else None
        )


def _merged(found: Sequence[PlacedRequest]) -> list[PlacedRequest]:
    """Neighbours with one intent are one request. In a very long list, all with one intent are."""
    runs = [list(run) for _, run in groupby(found, key=lambda one: one.intent)]
    merged = [replace(run[0], confidence=max(one.confidence for one in run)) for run in runs]
    if len(merged) <= MOST_REQUESTS:
        return merged
    firsts = {one.intent: one for one in reversed(merged)}
    return sorted(firsts.values(), key=lambda one: one.start)


def _related(
    message: str, said: str, found: Sequence[PlacedRequest]
) -> tuple[Relationship | None, list[tuple[tuple[int, int], tuple[int, ...]]]]:
    """As `relate`. Requests that share their words share their place in its order."""
    starts = sorted({one.start for one in found})
    relationship, placed = relate(message, _spans(said, starts))
    places = [starts.index(one.start) for one in found]
    return relationship or ("independent" if len(found) > 1 else None), [
        (span, tuple(index for index, other in enumerate(places) if other in needs))
        for span, needs in (placed[place] for place in places)
    ]


def _spans(said: str, starts: Sequence[int]) -> list[tuple[int, int]]:
    """Widen the requests over what was blanked between them, leaving out filler and joiners."""
    starts = [len(said) - len(said.lstrip(" \t\r\n,;:.?!&-–—")), *starts[1:]]
    spans = []
    for start, limit in pairwise([*starts, len(said)]):
        words = _WORD_AND_CLOSING.finditer(said, start, limit)
        ends = [word.end() for word in words if word[1].lower() not in JOINERS]
        spans.append((start, max(ends, default=limit)))
    return spans
