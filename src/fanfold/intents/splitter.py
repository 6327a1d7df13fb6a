"""From a message to its likeliest parts: mask what asks for nothing, cut, and rank the readings."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fanfold.intents import masking
from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import cut, plain
from fanfold.intents.readings import Lattice, MessagePart, Reading, Signs, Weights
from fanfold.intents.windows import LONG, likeliest, windows_in

FIRM = 0.8
LOOK_BACK = 200
MOST_REQUESTS = 12

# Every run of pieces is embedded, so the work grows with the text's length times the square of
# their number. A message of up to so many characters gets so many pieces a window.
_MOST_PIECES = ((200, 8), (280, 7), (LONG, 6), (math.inf, 2))
_STRANGE = 0.2
_LISTED = 0.6
_TERSE = 4
_SLASHED = re.compile(r"(?<!\S)([^\W\d]{3,})/([^\W\d]{3,})(?![^\s,.?!])")
_TAUGHT_REFUSAL = 0.7


@dataclass(frozen=True)
class Split:
    """A window, at `offset` in its message. It is `rivalled` if its parts may well be others."""

    offset: int
    lattice: Lattice
    ranked: list[tuple[float, Reading]]
    parts: Reading
    signs: Signs
    rivalled: bool


class Splitter:
    def __init__(self, matcher: Matcher, weights: Weights) -> None:
        self._matcher = matcher
        self._weights = weights

    def split(self, asked: str, said: str) -> Iterator[Split]:
        for offset, lattice in self.lattices(asked, said):
            ranked = lattice.ranked()
            signs, best = lattice.sure_signs(ranked), ranked[0][1]
            listed = next((reading for _, reading in ranked if _is_bare_list(reading)), best)
            rivalled = signs["swallowed"] >= FIRM or listed is not best
            # After a mere comma may come a detail, as in "refund, wrong parcel".
            if all(lattice.pieces[part.first].joined for part in listed[1:]):
                best = listed
            parts = tuple(each for part in best for each in _without_a_stranger(lattice, part))
            yield Split(offset, lattice, ranked, parts, signs, rivalled)

    def texts(self, message: str) -> dict[int | None, str]:
        """The words for each intent that it finds, the background left out."""
        said = masking.without_filler(message)
        return {
            part.intent: each.lattice.words(part)
            for each in self.split(self.asked(said)[0], said)
            for part in each.parts
            if part.intent is not None
        }

    def asked(self, said: str) -> tuple[str, bool]:
        """The text with details and refusals blanked, and whether it refuses anything."""
        asked, refusals = masking.without_details(said), masking.refusals(said)
        if len(asked.split()) <= _TERSE:
            asked = _SLASHED.sub(r"\1+\2", asked)
        for count, refusal in enumerate(refusals):
            if count >= MOST_REQUESTS or not self._is_taught(refusal[0]):
                asked = masking.without(asked, refusal)
        return asked, bool(refusals)

    def lattices(self, asked: str, said: str) -> Iterator[tuple[int, Lattice]]:
        """A lattice for each window of the text that is read, with the window's offset."""
        most = next(pieces for length, pieces in _MOST_PIECES if len(asked) <= length)
        for window in likeliest(windows_in(asked), self._matcher):
            # A pronoun may point to something before the window.
            start = max(0, window.start() - LOOK_BACK)
            text = " " * (window.start() - start) + window[0]
            if plain(text) and (pieces := cut(text, self._matcher.openers, most)):
                before = said[start : window.end()]
                yield start, Lattice(text, pieces, self._matcher, self._weights, before)

    def _is_taught(self, refusal: str) -> bool:
        """Whether the examples make it a request, as "I don't want your emails" may be."""
        match = self._matcher.match(plain(refusal[:LOOK_BACK]))
        if match.likeness >= _TAUGHT_REFUSAL and masking.refusals(match.nearest):
            return True
        return masking.gives_up(refusal, match.nearest)


def _is_bare_list(reading: Reading) -> bool:
    """Whether it only names several intents, each in a word or two, as "refund + hours" does."""
    return len(reading) > 1 and all(
        part.words <= 2 and part.intent is not None and part.confidence >= _LISTED
        for part in reading
    )


def _without_a_stranger(lattice: Lattice, part: MessagePart) -> Reading:
    """Part a command that fits nothing from the request that it is joined to, or it would be lost.

    One with a pronoun, as in "freeze my card and keep it so", goes on about that request.
    """
    for at in range(part.first + 1, part.after) if part.intent is not None else ():
        piece, head, tail = (
            lattice.pieces[at],
            lattice.span(part.first, at),
            lattice.span(at, part.after),
        )
        stands = head.intent == part.intent and head.confidence >= FIRM
        strange = tail.confidence < _STRANGE and tail.words > 2 and not piece.refers
        if piece.joined and piece.commands and stands and strange:
            return head, replace(tail, intent=None)
    return (part,)
