"""Every way to read a short text as requests, and how likely each is.

A reading joins neighbouring pieces into parts, and gives each part its best intent or none. Its
score is a weighted sum of signs: those of each part, and those of each cut between two parts.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import combinations, pairwise

from fanfold.intents.matcher import Match, Matcher
from fanfold.intents.pieces import Piece, plain, word_count
from fanfold.intents.pronouns import resolved

Signs = Mapping[str, float]
Weights = Mapping[str, Signs]

_MAYBE_KNOWN = 0.03
_MAYBE_UNKNOWN = 0.6
_PLAIN = 0.95


@cache
def fitted_weights() -> Weights:
    """The weights that benchmarks/detector_fit.py writes."""
    weights: Weights = json.loads(files("fanfold.intents").joinpath("weights.json").read_bytes())
    return weights


def weigh(signs: Signs, weights: Signs) -> float:
    return float(sum([weights[name] * value for name, value in signs.items()]))


def probability(signs: Signs, weights: Signs) -> float:
    return 1 / (1 + math.exp(-weigh(signs, weights)))


@dataclass(frozen=True, eq=False)
class MessagePart:
    """Pieces `first` up to `after`, read as one request for `intent` or for something unknown."""

    first: int
    after: int
    intent: int | None
    confidence: float
    match: Match
    words: int


Reading = tuple[MessagePart, ...]


class Lattice:
    """The parts of one text, and the signs by which readings of it are scored."""

    def __init__(
        self, text: str, pieces: Sequence[Piece], matcher: Matcher, weights: Weights, said: str
    ) -> None:
        """`said` is the text before masking, where a pronoun's meaning is looked for."""
        self.pieces = pieces
        self._unmarked = {at for at, piece in enumerate(pieces) if at and not piece.marked}
        self._matcher = matcher
        self._weights = weights
        self._spans: dict[tuple[int, int], MessagePart] = {}
        self._starting: list[list[MessagePart]] = []
        self.text, self._said = text, said
        spans = list(combinations(range(len(pieces) + 1), 2))
        self._read(spans, skipping=True)
        if next(self.readings(), None) is None:
            self._read(spans, skipping=False)

    def _read(self, spans: list[tuple[int, int]], *, skipping: bool) -> None:
        """Match the spans. The longest cost most, so those that hold plain questions for three
        intents may be skipped, as may those that join half of a plain sentence to another.
        """
        held: dict[tuple[int, int], frozenset[int | None]] = {}
        for first, after in sorted(spans, key=lambda s: (s[1] - s[0], not self._is_whole(*s))):
            cuts = (at for at in range(first + 1, after) if self.pieces[at].marked)
            halves = (held[first, at] | held[at, after] for at in cuts)
            inner = [held[first + 1, after], held[first, after - 1]] if after - first > 1 else []
            held[first, after] = max((*halves, *inner), key=len, default=frozenset())
            needless = len(held[first, after]) > 2 or self._breaks_a_plain_sentence(first, after)
            if (first, after) in self._spans or (skipping and needless):
                continue
            part = self._spans[first, after] = self._part(first, after)
            opening = self.pieces[first]
            asks = opening.asks or opening.commands
            if asks and part.confidence >= _PLAIN and self._is_whole(first, after):
                held[first, after] = held[first, after] or frozenset([part.intent])
        self._starting = [[] for _ in self.pieces]
        for part in (self._spans[span] for span in spans if span in self._spans):
            if part.confidence >= _MAYBE_KNOWN:
                self._starting[part.first].append(part)
            if part.confidence < _MAYBE_UNKNOWN:
                self._starting[part.first].append(replace(part, intent=None))

    def _breaks_a_plain_sentence(self, first: int, after: int) -> bool:
        stops = [0, *(at for at, piece in enumerate(self.pieces) if at and piece.stop)]
        return any(
            (start, end) in self._spans
            and self._spans[start, end].confidence >= _PLAIN
            and not any(piece.marked for piece in self.pieces[start + 1 : end])
            and (start < first < end < after or first < start < after < end)
            for start, end in pairwise([*stops, len(self.pieces)])
        )

    def _part(self, first: int, after: int) -> MessagePart:
        start, end = self.pieces[first].start, self.pieces[after - 1].end
        words = self._matcher.respelt(plain(self.text[start:end]))
        match = self._match(words, self._said[:end], self.pieces[first])
        confidence = probability(match.signs, self._weights["confidence"])
        if match.unrelated:
            confidence = min(confidence, _MAYBE_KNOWN / 2)
        return MessagePart(first, after, match.intent, confidence, match, word_count(words))

    def _match(self, words: str, said: str, opening: Piece) -> Match:
        """The best match of the words, as written or with their pronoun resolved."""
        written = self._matcher.match(words)
        if opening.refers or probability(written.signs, self._weights["confidence"]) >= _PLAIN:
            return written
        forms = resolved(words, said, self._matcher.common_thing)
        best = max([written, *map(self._matcher.match, forms)], key=lambda match: match.score)
        # A noun borrowed from the neighbour must not make the two look like one request.
        return replace(best, vector=written.vector)

    def readings(self, before: Reading = ()) -> Iterator[Reading]:
        """Neighbouring parts never share an intent: together they would be one request."""
        at = before[-1].after if before else 0
        if at == len(self.pieces):
            yield before
            return
        for part in self._starting[at]:
            last = before[-1] if before else None
            if last is None or (
                part.intent != last.intent and (last.first, part.after) in self._spans
            ):
                yield from self.readings((*before, part))

    def ranked(self) -> list[tuple[float, Reading]]:
        """List the readings with their probabilities, the likeliest first."""
        weights = self._weights["reading"]
        of_part = cache(lambda part: weigh(self.part_signs(part), weights))
        of_cut = cache(lambda pair: weigh(self.cut_signs(*pair), weights))
        readings = list(self.readings())
        scores = [sum(map(of_part, r)) + sum(map(of_cut, pairwise(r))) for r in readings]
        top = max(scores)
        odds = [math.exp(score - top) for score in scores]
        total = sum(odds)
        return sorted(
            ((odd / total, reading) for odd, reading in zip(odds, readings, strict=True)),
            key=lambda pair: -pair[0],
        )

    def part_signs(self, part: MessagePart) -> Signs:
        opening, match = self.pieces[part.first], part.match
        length = math.log(1 + part.words)
        alone = part.after - part.first == len(self.pieces)
        signs = {
            "bias": 1.0,
            "alone": alone,
            "confidence": part.confidence,
            "log_confidence": math.log(part.confidence),
            "score": match.score,
            "fit": match.signs["fit"],
            "margin": match.signs["margin"],
            "sparse": match.signs["sparse"],
            "aside": match.aside,
            "usual_fit": match.signs["usual_fit"],
            "odd_length": abs(length - self._matcher.usual_length),
            "stranger": match.signs["stranger"],
            "length": length,
            "tiny": part.words <= 2 and not alone,
            "asks": any(piece.asks for piece in self.pieces[part.first : part.after]),
            "opens": opening.asks or opening.commands,
            "refers": opening.refers,
            "swallowed": self.swallowed(part),
        }
        kind = "unknown" if part.intent is None else "known"
        return {f"{kind}.{name}": value for name, value in signs.items()}

    def span(self, first: int, after: int) -> MessagePart:
        """The part made of these pieces. It is matched now if it was skipped."""
        return self._spans.get((first, after)) or self._part(first, after)

    def words(self, part: MessagePart) -> str:
        return self.text[self.pieces[part.first].start : self.pieces[part.after - 1].end]

    def swallowed(self, part: MessagePart) -> float:
        """The best confidence of a question or wish inside the part that is for another intent."""
        inner = (
            self._spans[first, after]
            for first, after in combinations(range(part.first, part.after + 1), 2)
            if self.pieces[first].asks and self._is_whole(first, after)
        )
        return max((p.confidence for p in inner if p.intent != part.match.intent), default=0.0)

    def _is_whole(self, first: int, after: int) -> bool:
        return first not in self._unmarked and after not in self._unmarked

    def cut_signs(self, left: MessagePart, right: MessagePart) -> Signs:
        cut, one, other = self.pieces[right.first], left.match, right.match
        near = (
            self._spans[right.first - 1, right.first].match,
            self._spans[right.first, right.first + 1].match,
        )
        signs: dict[str, float] = {
            "cut.stop": cut.stop,
            "cut.capital": cut.capital,
            "cut.comma": cut.comma,
            "cut.joined": cut.joined,
            "cut.added": cut.added,
            "cut.bare": not cut.marked,
            "cut.commands": cut.commands,
            "cut.states": cut.states and not cut.asks,
            "cut.bare_asks": cut.asks and not cut.marked,
            "cut.alike": float(one.vector @ other.vector),
            "cut.near_alike": float(near[0].vector @ near[1].vector),
        }
        if left.intent is None or right.intent is None:
            return signs | {"beside.bias": 1.0, "beside.alike": signs["cut.alike"]}
        whole = self._spans[left.first, right.after].match
        explained = one.scores[other.intent], other.scores[one.intent]
        leads = one.score - explained[0], other.score - explained[1]
        prototypes = self._matcher.prototypes
        return signs | {
            "between.kinship": float(prototypes[one.intent] @ prototypes[other.intent]),
            "between.explained": max(explained),
            "between.least_lead": min(leads),
            "between.least_score": min(one.score, other.score),
            "between.least_confidence": min(left.confidence, right.confidence),
            "between.whole_score": whole.score,
            "between.whole_second": min(whole.scores[one.intent], whole.scores[other.intent]),
        }

    def sure_signs(self, ranked: Sequence[tuple[float, Reading]]) -> Signs:
        """The features that predict whether the likeliest reading has exactly the right intents."""
        best = ranked[0][1]
        intents = {part.intent for part in best}
        agreed = sum(chance for chance, r in ranked if {part.intent for part in r} == intents)
        return {
            "bias": 1.0,
            "agreed": log_odds(agreed),
            "confidence": log_odds(math.prod(part.confidence for part in best)),
            "longest": math.log(1 + max(part.words for part in best)),
            "parts": len(best),
            "swallowed": max(map(self.swallowed, best)),
            "sparse": max(part.match.signs["sparse"] for part in best),
        }


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-3), 1 - 1e-3)
    return math.log(chance / (1 - chance))
