"""The splitter's reading, weighed against what the head makes of the same words.

Each request that the splitter found gets a new confidence, and an intent that it missed may be
added. The head counts for more as lines grow many, or where the encoder makes little of them.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from fanfold.intents.calibration import Calibration, certainty, chance_of
from fanfold.intents.head import Head, HeadScores
from fanfold.intents.labelled import AS_TAUGHT
from fanfold.intents.matcher import Match, Matcher
from fanfold.intents.pieces import plain
from fanfold.intents.readings import MessagePart, Signs, Weights, log_odds, probability, weigh
from fanfold.intents.request import Ranking
from fanfold.intents.splitter import Split
from fanfold.intents.vectors import Floats

_MOST_ADDED = 4
_WORTH_WEIGHING = -3.0
_MOST_LOG_ODDS = 6.0
# Cross-validation on so few lines says nothing. Over so many more, it comes to count in full.
_TOO_FEW, _RISE = 80, 40
_NOT_FOUND = -2.0
# With so many lines, an intent counts as half taught.
_ENOUGH_LINES = 30
# What a full score of the head is worth among the matcher's scores.
_HEAD_SCALE = 1.6
_WITH = re.compile(r"(?<=\w)\s+(?=with\s+\w)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ScoredStretch:
    """Some words of a window, with what the matcher and the head make of them."""

    start: int
    end: int
    match: Match
    evidence: HeadScores
    log_odds: Floats


@dataclass(frozen=True, eq=False)
class IntentCandidate:
    """An intent that the `stretch` may ask for. It has a `part` if the splitter found it."""

    intent: int
    stretch: ScoredStretch
    part: MessagePart | None
    kind: Literal["kept", "added"]
    signs: Signs
    say: float
    """How far its signs count, from 0 to 1, against the splitter's own confidence."""
    taught: bool | None
    """Whether the intent is right, if these very words are one of the project's lines."""

    def confidence(self, weights: Weights) -> float:
        if self.taught is False:
            return 0.0
        weighed, split = weigh(self.signs, weights[self.kind]), self.signs.get("split", _NOT_FOUND)
        blended = chance_of(np.array(self.say * weighed + (1 - self.say) * split))
        return max(float(blended), AS_TAUGHT * bool(self.taught))


class Weigher:
    """Combines the matcher's and the head's scores.

    `unseen` is the share of the project's lines that the head has and the matcher has not.
    """

    def __init__(
        self, matcher: Matcher, head: Head, calibration: Calibration, unseen: float
    ) -> None:
        self._matcher, self._head, self.calibration = matcher, head, calibration
        self.meaning = head.meaning
        self._share = max(unseen, 1 - head.meaning)
        self._say = min(1, max(2 * self._share, (len(calibration.taught) - _TOO_FEW) / _RISE, 0))

    def candidates(self, split: Split) -> tuple[list[IntentCandidate], list[ScoredStretch]]:
        """List the candidates of the window's parts, then those that the head adds; and its
        clauses.
        """
        lattice, ranked, parts = split.lattice, split.ranked, split.parts

        @cache
        def stretch(first: int, after: int) -> ScoredStretch:
            start, end = lattice.pieces[first].start, lattice.pieces[after - 1].end
            return self._stretch(start, end, lattice.span(first, after).match)

        count = len(lattice.pieces)
        cuts = {at for at in range(count) if lattice.pieces[at].marked}
        cuts |= {0, count, *(part.first for part in parts)}
        whole = stretch(0, count)
        clauses = [
            each
            for first, after in pairwise(sorted(cuts))
            for each in self._cut_at_with(lattice.text, stretch(first, after))
        ]
        stretches = [*clauses, *(stretch(part.first, part.after) for part in parts), whole]
        found = {part.intent for part in parts} - {None}
        taught = self.calibration.taught.get(plain(lattice.text))
        best = np.max([each.log_odds for each in stretches], axis=0)
        likeliest = np.argsort(-best, kind="stable")[:_MOST_ADDED].tolist()
        missed = [each for each in likeliest if best[each] > _WORTH_WEIGHING] + sorted(taught or ())

        def candidate(
            intent: int, where: ScoredStretch, part: MessagePart | None
        ) -> IntentCandidate:
            chance = sum(p for p, reading in ranked if any(e.intent == intent for e in reading))
            signs = self._signs(intent, whole, where, chance, beside=bool(found - {intent}))
            if part is not None:
                signs |= self._split_signs(intent, part.confidence)
            known = None if taught is None else intent in taught
            return IntentCandidate(
                intent, where, part, "kept" if part else "added", signs, self._say, known
            )

        kept = [
            candidate(part.intent, stretch(part.first, part.after), part)
            for part in parts
            if part.intent is not None
        ]
        added = [
            candidate(intent, max(stretches, key=lambda each: each.log_odds[intent]), None)
            for intent in dict.fromkeys(missed)
            if intent not in found
        ]
        return kept + added, clauses

    def rank(self, names: Sequence[str], text: str, weights: Weights) -> Ranking:
        """A `plain` text as one request."""
        match = self._matcher.match(self._matcher.respelt(text))
        whole, share = self._stretch(0, 0, match), self._share
        scores = (1 - share) * match.scores + share * _HEAD_SCALE * whole.evidence.scores
        taught = self.calibration.taught.get(text)
        scores[list(taught or ())] += 1
        best, alone = int(scores.argmax()), probability(match.signs, weights["confidence"])
        alone = alone if best == match.intent else 0.0
        signs = self._signs(best, whole, whole, alone, beside=False) | self._split_signs(
            best, alone
        )
        known = None if taught is None else best in taught
        confidence = IntentCandidate(best, whole, None, "kept", signs, self._say, known).confidence(
            weights
        )
        ranked = sorted(zip(names, map(float, scores), strict=True), key=lambda each: -each[1])
        return Ranking(dict(ranked), confidence)

    def is_borne_out(self, candidate: IntentCandidate) -> bool:
        """Whether held-out lines of which the head was as certain were nearly always right."""
        least = self.calibration.sure_from
        return least is not None and self.certainty(candidate) >= least

    def certainty(self, candidate: IntentCandidate) -> float:
        return float(certainty(chance_of(candidate.stretch.log_odds)))

    def project_signs(self, intent: int) -> dict[str, float]:
        lines, unrelated = self.calibration.examples[intent], self.calibration.unrelated
        return {
            "taught": float(lines / (lines + _ENOUGH_LINES)),
            "foreign": 1 - self._head.meaning,
            "unrelated": unrelated / (unrelated + 0.1),
            "crowding": self.calibration.crowding,
        }

    def _stretch(self, start: int, end: int, match: Match) -> ScoredStretch:
        evidence = self._head.weigh(match.text, match.vector)
        return ScoredStretch(start, end, match, evidence, self.calibration.log_odds(evidence))

    def _cut_at_with(self, text: str, clause: ScoredStretch) -> Iterator[ScoredStretch]:
        """It joins requests too seldom for the splitter, but "a burger with a coke" is two."""
        cut = _WITH.search(text, clause.start, clause.end)
        halves = [(clause.start, cut.start()), (cut.end(), clause.end)] if cut else []
        if not (halves and all(plain(text[start:end]) for start, end in halves)):
            yield clause
            return
        for start, end in halves:
            yield self._stretch(
                start, end, self._matcher.match(self._matcher.respelt(plain(text[start:end])))
            )

    def _signs(
        self, intent: int, whole: ScoredStretch, own: ScoredStretch, chance: float, *, beside: bool
    ) -> dict[str, float]:
        project, match = self.project_signs(intent), own.match
        views = {
            "whole": _clipped(whole.log_odds[intent]),
            "own": _clipped(own.log_odds[intent]),
            "readings": log_odds(chance),
        }
        signs = {"bias": 1.0, "beside": float(beside), **project, **views}
        for name in ("taught", "foreign", "unrelated", "beside"):
            signs |= {f"{name}.{view}": signs[name] * value for view, value in views.items()}
        several = self.calibration.several / (self.calibration.several + 0.05)
        own_score, whole_score = (float(e.evidence.scores[intent]) for e in (own, whole))
        return signs | {
            "unrelated.score": project["unrelated"] * own_score,
            "unrelated.crowding": project["unrelated"] * project["crowding"],
            "unrelated.length": project["unrelated"] * match.signs["length"],
            "unrelated.fit": project["unrelated"] * float(match.scores[intent]),
            "taught.score": project["taught"] * whole_score,
            "taught.beside": project["taught"] * beside,
            "own_keyword": float(own.evidence.keywords[intent]),
            "taught.own_keyword": project["taught"] * float(own.evidence.keywords[intent]),
            "several": several,
            "several.own": several * views["own"],
            "whole_score": whole_score,
            "own_score": own_score,
            "rival": _rival(whole.evidence.scores, intent),
            "keyword": float(whole.evidence.keywords[intent]),
            "taught.keyword": project["taught"] * float(whole.evidence.keywords[intent]),
            "strange": self._head.strangeness(match.text),
            "score": float(match.scores[intent]),
            "margin": float(match.scores[intent]) - _rival(match.scores, intent),
            "aside": float(match.aside),
            "length": match.signs["length"],
            "sparse": 1 / (1 + float(self.calibration.examples[intent])),
            "few_intents": match.signs["few_intents"],
        }

    def _split_signs(self, intent: int, confidence: float) -> dict[str, float]:
        project, split = self.project_signs(intent), log_odds(confidence)
        shared = {
            f"{name}.split": project[name] * split for name in ("taught", "foreign", "unrelated")
        }
        return {"split": split, **shared}


def sure_signs(
    weigher: Weigher, chosen: Sequence[IntentCandidate], confidences: Sequence[float]
) -> Signs:
    """The features that predict whether the `chosen` candidates are exactly right."""
    weakest = min(chosen, key=weigher.certainty)
    return weigher.project_signs(weakest.intent) | {
        "all": log_odds(math.prod(max(each, 1 - each) for each in confidences)),
        "head": log_odds(weigher.certainty(weakest)),
        "accuracy": log_odds(weigher.calibration.accuracy),
        "added": float(any(each.part is None for each in chosen)),
    }


def _clipped(value: float) -> float:
    return max(-_MOST_LOG_ODDS, min(_MOST_LOG_ODDS, float(value)))


def _rival(scores: Floats, intent: int) -> float:
    return float(np.delete(scores, intent).max(initial=0))
