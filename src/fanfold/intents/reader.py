"""From a message to its requests: mask what asks for nothing, cut, and take the best reading."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from fanfold.intents import masking
from fanfold.intents.links import relate
from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import JOINERS, cut, plain
from fanfold.intents.readings import Lattice, Part, Reading, Weights, probability
from fanfold.intents.request import Detection, Ranking, Request
from fanfold.intents.windows import LONG, MOST_WINDOWS, likeliest, windows_in
from fanfold.intents.wording import is_pleasantry

_SURE_OF_READING = 0.91
_SURE_OF_REQUEST = 0.8
_FAINT = 0.3
_STRANGE = 0.2

# Every run of pieces is embedded, so the work grows with the text's length times the square of
# their number. A message of up to so many characters gets so many pieces a window.
_MOST_PIECES = ((200, 8), (280, 7), (LONG, 6), (math.inf, 2))
_MOST_REQUESTS = 12
_WANTING = re.compile(
    r"\?|\b(?:need|want|broken|down|wrong|missing|lost|stolen|fail\w*|error|problem|stopped|keeps"
    r"|can['’]?t|cannot|won['’]?t|(?:not|\w+n['’]t)\s+work\w*)\b",
    re.IGNORECASE,
)
_LISTED = 0.6
_TERSE = 4
_SLASHED = re.compile(r"(?<!\S)([^\W\d]{3,})/([^\W\d]{3,})(?![^\s,.?!])")
_TAUGHT_REFUSAL = 0.7
_LOOK_BACK = 200
_WORD_AND_CLOSING = re.compile(r"(\w+)[^\w\s,;:&+，、–—-]*")


@dataclass(frozen=True)
class _Found:
    start: int
    intent: int | None
    confidence: float
    background: bool


class Reader:
    """Reads messages against one set of intents. It holds no state between them."""

    def __init__(self, names: Sequence[str], matcher: Matcher, weights: Weights) -> None:
        self._names = names
        self._matcher = matcher
        self._weights = weights

    def read(self, message: str) -> Detection:
        said = masking.without_filler(message)
        if not re.search(r"\w", said):
            return self._pleasantry(message)
        asked, refused = self.asked(said)
        found: list[_Found] = []
        chances = []
        for offset, lattice in self.lattices(asked, said):
            ranked = lattice.ranked()
            signs = lattice.sure_signs(ranked)
            rivalled = signs["swallowed"] >= _SURE_OF_REQUEST
            best = ranked[0][1]
            listed = next((reading for _, reading in ranked if _is_bare_list(reading)), best)
            rivalled |= listed is not best
            # After a mere comma may come a detail, as in "refund, wrong parcel".
            if all(lattice.pieces[part.first].joined for part in listed[1:]):
                best = listed
            chances.append(0 if rivalled else probability(signs, self._weights["sure"]))
            parts = [each for part in best for each in _without_a_stranger(lattice, part)]
            found += [_found(asked, offset, lattice, part) for part in parts]
        wanted = [one for one in found if not one.background] or found
        merged = _merged(wanted) or [_Found(0, None, 0.0, background=False)]
        relationship, placed = relate(message, _spans(said, merged))
        requests = tuple(
            self._request(message[start:end], one, needs)
            for one, ((start, end), needs) in zip(merged, placed, strict=True)
        )
        doubt = _doubt(found, chances, refused=refused, choice=relationship == "ambiguous")
        if len(windows_in(asked)) > MOST_WINDOWS:
            doubt = "the message is very long, and only its likeliest sentences were read closely"
        return Detection(requests, relationship, "local", sure=doubt is None, cause=doubt)

    def rank(self, text: str) -> Ranking:
        if not (words := plain(text[:LONG])):
            return Ranking({}, 0.0)
        match = self._matcher.match(self._matcher.respelt(words))
        scores = sorted(
            zip(self._names, map(float, match.scores), strict=True), key=lambda s: -s[1]
        )
        return Ranking(dict(scores), probability(match.signs, self._weights["confidence"]))

    def asked(self, said: str) -> tuple[str, bool]:
        """The text with details and refusals blanked, and whether it refuses anything."""
        asked, refusals = masking.without_details(said), masking.refusals(said)
        if len(asked.split()) <= _TERSE:
            asked = _SLASHED.sub(r"\1+\2", asked)
        for count, refusal in enumerate(refusals):
            if count >= _MOST_REQUESTS or not self._is_taught(refusal[0]):
                asked = masking.without(asked, refusal)
        return asked, bool(refusals)

    def lattices(self, asked: str, said: str) -> Iterator[tuple[int, Lattice]]:
        """A lattice for each window of the text that is read, with the window's offset."""
        most = next(pieces for length, pieces in _MOST_PIECES if len(asked) <= length)
        for window in likeliest(windows_in(asked), self._matcher):
            # A pronoun may point to something before the window.
            start = max(0, window.start() - _LOOK_BACK)
            text = " " * (window.start() - start) + window[0]
            if plain(text) and (pieces := cut(text, self._matcher.openers, most)):
                before = said[start : window.end()]
                yield start, Lattice(text, pieces, self._matcher, self._weights, before)

    def _pleasantry(self, message: str) -> Detection:
        """No request, unless an intent has such examples, as one named `greeting` would."""
        match = self._matcher.match(plain(message[:_LOOK_BACK]))
        confidence = probability(match.signs, self._weights["confidence"])
        requests: tuple[Request, ...] = ()
        if is_pleasantry(message) and is_pleasantry(match.nearest) and confidence >= _FAINT:
            requests = (Request(message.strip(), self._names[match.intent], round(confidence, 3)),)
        return Detection(requests, None, "local", sure=False, cause="the message asks for nothing")

    def _is_taught(self, refusal: str) -> bool:
        """Whether the examples make it a request, as "I don't want your emails" may be."""
        match = self._matcher.match(plain(refusal[:_LOOK_BACK]))
        if match.likeness >= _TAUGHT_REFUSAL and masking.refusals(match.nearest):
            return True
        return masking.gives_up(refusal, match.nearest)

    def _request(self, text: str, found: _Found, needs: tuple[int, ...]) -> Request:
        if found.intent is None:
            return Request(text, None, 0.0, needs=needs)
        return Request(text, self._names[found.intent], round(found.confidence, 3), needs=needs)


def _is_bare_list(reading: Reading) -> bool:
    """Whether it only names several intents, each in a word or two, as "refund + hours" does."""
    return len(reading) > 1 and all(
        part.words <= 2 and part.intent is not None and part.confidence >= _LISTED
        for part in reading
    )


def _without_a_stranger(lattice: Lattice, part: Part) -> Reading:
    """Part a command that fits nothing from the request that it is joined to, or it would be lost.

    One with a pronoun, as in "freeze my card and keep it so", goes on about that request.
    """
    for at in range(part.first + 1, part.after) if part.intent is not None else ():
        piece, head, tail = (
            lattice.pieces[at],
            lattice.span(part.first, at),
            lattice.span(at, part.after),
        )
        stands = head.intent == part.intent and head.confidence >= _SURE_OF_REQUEST
        strange = tail.confidence < _STRANGE and tail.words > 2 and not piece.refers
        if piece.joined and piece.commands and stands and strange:
            return head, replace(tail, intent=None)
    return (part,)


def _found(asked: str, offset: int, lattice: Lattice, part: Part) -> _Found:
    """A statement that fits nothing and reports no trouble is the background to a request."""
    pieces = lattice.pieces[part.first : part.after]
    start, end = offset + pieces[0].start, offset + pieces[-1].end
    fits = part.intent is not None and part.confidence >= _FAINT
    asks = pieces[0].commands or pieces[0].added or any(piece.asks for piece in pieces)
    wants = asks or _WANTING.search(asked, start, end + 1)
    ends_sentence = part.after == len(lattice.pieces) or lattice.pieces[part.after].stop
    listed = pieces[0].joined and ends_sentence
    return _Found(start, part.intent, part.confidence, background=not (fits or wants or listed))


def _merged(found: Sequence[_Found]) -> list[_Found]:
    """Neighbours with one intent are one request. In a very long list, all with one intent are."""
    runs = [list(run) for _, run in groupby(found, key=lambda one: one.intent)]
    merged = [replace(run[0], confidence=max(one.confidence for one in run)) for run in runs]
    if len(merged) <= _MOST_REQUESTS:
        return merged
    firsts = {one.intent: one for one in reversed(merged)}
    return sorted(firsts.values(), key=lambda one: one.start)


def _spans(said: str, found: Sequence[_Found]) -> list[tuple[int, int]]:
    """Widen the requests over what was blanked between them, leaving out filler and joiners."""
    starts = [len(said) - len(said.lstrip(" \t\r\n,;:.?!&-–—")), *(one.start for one in found[1:])]
    spans = []
    for start, limit in pairwise([*starts, len(said)]):
        words = _WORD_AND_CLOSING.finditer(said, start, limit)
        ends = [word.end() for word in words if word[1].lower() not in JOINERS]
        spans.append((start, max(ends, default=limit)))
    return spans


def _doubt(
    found: Sequence[_Found], chances: Sequence[float], *, refused: bool, choice: bool
) -> str | None:
    if not found or any(one.intent is None for one in found):
        return "part of the message fits no intent"
    if any(one.confidence < _SURE_OF_REQUEST for one in found):
        return "a request fits its intent weakly"
    if refused:
        return "the message turns something down"
    if choice:
        return "the message offers a choice"
    if len(chances) > 1:
        return "the message is long, and was read in parts"
    return "another reading is possible" if chances[0] < _SURE_OF_READING else None
