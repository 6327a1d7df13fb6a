"""From a message to its requests: mask what asks for nothing, cut, and take the best reading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from fanfold.intents import masking
from fanfold.intents.links import relate
from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import JOINERS, cut, plain
from fanfold.intents.readings import Lattice, Weights, probability
from fanfold.intents.request import Detection, Request

SURE = 0.9

# Every run of pieces is embedded, so the work grows with the cube of their number.
_MOST_PIECES = 8
_MOST_PIECES_WHEN_LONG = 3
_LONG = 2000
_WINDOW = re.compile(
    r"(?s)\S(?:.{0,499}\Z|.{200,498}[.?!\n](?=\s)|.{200,498}[,;]|.{200,498}\s|.{499})"
)
_TAUGHT_REFUSAL = 0.7
_LOOK_BACK = 200
_WORD_AND_CLOSING = re.compile(r"(\w+)[.?!)\"'”%]*")


@dataclass(frozen=True)
class _Found:
    start: int
    end: int
    intent: int | None
    confidence: float


class Reader:
    """Reads messages against one set of intents. It holds no state between them."""

    def __init__(self, names: Sequence[str], matcher: Matcher, weights: Weights) -> None:
        self._names = names
        self._matcher = matcher
        self._weights = weights

    def read(self, message: str) -> Detection:
        said = masking.without_filler(message)
        if not re.search(r"\w", said):
            return Detection((), None, "local", sure=False, cause="the message asks for nothing")
        asked, refused = self.asked(said)
        found: list[_Found] = []
        chances = []
        for offset, lattice in self.lattices(asked, said):
            ranked = lattice.ranked()
            chances.append(probability(lattice.sure_signs(ranked), self._weights["sure"]))
            for part in ranked[0][1]:
                first, last = lattice.pieces[part.first], lattice.pieces[part.after - 1]
                _add(
                    found,
                    _Found(offset + first.start, offset + last.end, part.intent, part.confidence),
                )
        found = found or [_Found(0, len(message), None, 0.0)]
        spans = _spans(said, found)
        relationship, needs = relate(message, spans)
        requests = tuple(
            self._request(message[start:end], one, needed)
            for one, (start, end), needed in zip(found, spans, needs, strict=True)
        )
        doubt = _doubt(requests, chances, refused=refused, choice=relationship == "ambiguous")
        return Detection(requests, relationship, "local", sure=doubt is None, cause=doubt)

    def asked(self, said: str) -> tuple[str, bool]:
        """The text with details and refusals blanked, and whether it refuses anything."""
        asked, refusals = masking.without_details(said), masking.refusals(said)
        for refusal in refusals:
            if not self._is_taught(refusal[0]):
                asked = masking.without(asked, refusal)
        return asked, bool(refusals)

    def lattices(self, asked: str, said: str) -> Iterator[tuple[int, Lattice]]:
        """A lattice for each window of the text, with the window's offset."""
        most = _MOST_PIECES if len(asked) <= _LONG else _MOST_PIECES_WHEN_LONG
        for window in _WINDOW.finditer(asked):
            # A pronoun may point to something before the window.
            start = max(0, window.start() - _LOOK_BACK)
            text = " " * (window.start() - start) + window[0]
            if plain(text) and (pieces := cut(text, self._matcher.openers, most)):
                before = said[start : window.end()]
                yield start, Lattice(text, pieces, self._matcher, self._weights, before)

    def _is_taught(self, refusal: str) -> bool:
        """Whether an example is worded so, as "I don't want your emails" may be."""
        match = self._matcher.match(plain(refusal))
        return match.likeness >= _TAUGHT_REFUSAL and bool(masking.refusals(match.nearest))

    def _request(self, text: str, found: _Found, needs: tuple[int, ...]) -> Request:
        if found.intent is None:
            return Request(text, None, 0.0, needs=needs)
        return Request(text, self._names[found.intent], round(found.confidence, 3), needs=needs)


def _add(found: list[_Found], new: _Found) -> None:
    """Join a request that runs on from the window before."""
    if found and found[-1].intent == new.intent:
        last = found.pop()
        new = replace(new, start=last.start, confidence=max(last.confidence, new.confidence))
    found.append(new)


def _spans(said: str, found: Sequence[_Found]) -> list[tuple[int, int]]:
    """Widen the requests over what was blanked between them, leaving out filler and joiners."""
    starts = [len(said) - len(said.lstrip(" \t\r\n,;:.?!-–—")), *(one.start for one in found[1:])]
    spans = []
    for start, limit in pairwise([*starts, len(said)]):
        words = _WORD_AND_CLOSING.finditer(said, start, limit)
        ends = [word.end() for word in words if word[1].lower() not in JOINERS]
        spans.append((start, max(ends, default=limit)))
    return spans


def _doubt(
    requests: Sequence[Request], chances: Sequence[float], *, refused: bool, choice: bool
) -> str | None:
    if any(request.category is None for request in requests):
        return "a request fits no intent"
    if refused:
        return "the message turns something down"
    if choice:
        return "the message offers a choice"
    if len(chances) > 1:
        return "the message is long, and was read in parts"
    return "another reading is possible" if chances[0] < SURE else None
