"""The choice of the candidates that become requests, and of where each one's words begin."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fanfold.intents.readings import Lattice, MessagePart
from fanfold.intents.splitter import FIRM, Split
from fanfold.intents.weighing import IntentCandidate, ScoredStretch

FAINT = 0.3
# A second request under the planner's threshold would only put the first behind a menu.
_ADDED = 0.55
_POSSIBLE = 0.03
_BESIDE = 0.12
_WANTING = re.compile(
    r"[?？؟]|\b(?:need|want|broken|down|wrong|missing|lost|stolen|fail\w*|error|problem|stopped|keeps"
    r"|can['’]?t|cannot|won['’]?t|(?:not|\w+n['’]t)\s+work\w*)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PlacedRequest:
    """A request's place in a message. Its words run up to the next later `start`, so requests with
    one start share their words.
    """

    start: int
    intent: int | None
    confidence: float
    background: bool = False
    candidate: IntentCandidate | None = None


def place(
    split: Split, confidences: Mapping[IntentCandidate, float], clauses: Sequence[ScoredStretch]
) -> list[PlacedRequest]:
    """List the requests in the order of their words, with offsets in the message."""
    kept = {each.part: each for each in confidences if each.part}
    found = [
        _of_part(
            split.lattice, part, kept.get(part), confidences[kept[part]] if part in kept else 0
        )
        for part in split.parts
    ]
    added = sorted((each for each in confidences if not each.part), key=lambda c: -confidences[c])
    for each in added:
        best = max(one.confidence for one in found)
        if confidences[each] >= _ADDED or confidences[each] > max(best, FAINT):
            _add(
                found,
                PlacedRequest(0, each.intent, confidences[each], False, each),
                each.stretch,
                clauses,
            )
    if max(one.confidence for one in found) >= FIRM:
        found = [one if one.confidence >= _BESIDE else _unknown(one) for one in found]
    return [replace(one, start=split.offset + one.start) for one in found]


def _unknown(one: PlacedRequest) -> PlacedRequest:
    return PlacedRequest(one.start, None, 0.0, one.background)


def _of_part(
    lattice: Lattice, part: MessagePart, candidate: IntentCandidate | None, confidence: float
) -> PlacedRequest:
    """A statement that fits nothing and reports no trouble is the background to a request."""
    pieces = lattice.pieces[part.first : part.after]
    start, end = pieces[0].start, pieces[-1].end
    asks = pieces[0].commands or pieces[0].added or any(piece.asks for piece in pieces)
    wants = asks or _WANTING.search(lattice.text, start, end + 1)
    ends_sentence = part.after == len(lattice.pieces) or lattice.pieces[part.after].stop
    listed = pieces[0].joined and ends_sentence
    background = not (confidence >= FAINT or wants or listed)
    if confidence < _POSSIBLE:
        return PlacedRequest(start, None, 0.0, background)
    return PlacedRequest(start, part.intent, confidence, background, candidate)


def _add(
    found: list[PlacedRequest],
    new: PlacedRequest,
    stretch: ScoredStretch,
    clauses: Sequence[ScoredStretch],
) -> None:
    """It takes the place of a doubtful part, or clauses from a likely one, or shares its words."""
    inside = [each for each in clauses if stretch.start <= each.start < stretch.end]
    own = max(inside, key=lambda each: each.log_odds[new.intent])
    at = max(index for index, one in enumerate(found) if one.start <= own.start)
    host, end = found[at], found[at + 1].start if found[at + 1 :] else clauses[-1].end
    if host.intent is None or host.confidence < min(new.confidence, 0.5):
        found[at] = replace(new, start=host.start)
        return
    hosts = [each for each in clauses if host.start <= each.start < end]
    its = max(hosts, key=lambda each: each.log_odds[host.intent])
    shared = at > 0 and found[at - 1].start == host.start
    if its is own or shared:
        found.insert(at + 1, replace(new, start=host.start))
    elif its.start < own.start:
        found.insert(at + 1, replace(new, start=own.start))
    else:
        after = hosts[hosts.index(own) + 1].start
        found[at : at + 1] = replace(new, start=host.start), replace(host, start=after)
