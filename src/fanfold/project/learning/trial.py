"""Cross-validation of example lines: each is read by detectors that were trained without it."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from fanfold.abl.program import Agent, Program
from fanfold.conversation.routing.catalog import local_intents
from fanfold.engine.codec import digest
from fanfold.intents.cases import Case
from fanfold.intents.encoder import load_encoder
from fanfold.intents.labelled import wording_of
from fanfold.intents.reader import MessageReader
from fanfold.intents.request import Detection
from fanfold.intents.support import Support, support
from fanfold.intents.training import train
from fanfold.intents.vector_cache import embed_all

_FOLDS = 5
_REMEMBERED = 30_000
_MOST_HELD_OUT = 300
_BEYOND_CHANCE = 1.645  # standard errors, which chance exceeds one time in twenty


class LineResult(NamedTuple):
    right: bool
    sure: bool


Results: TypeAlias = Mapping[Case, LineResult]


@dataclass(frozen=True)
class TrialScore:
    """Of so many `lines`, the shares that get exactly their intents and that are settled without
    a model, and the share of the settled ones that are right.
    """

    lines: int
    accuracy: float | None
    settled: float | None
    settled_accuracy: float | None

    @classmethod
    def of(cls, results: Results) -> "TrialScore":
        every = list(results.values())
        shares = (
            [e.right for e in every],
            [e.sure for e in every],
            [e.right for e in every if e.sure],
        )
        return cls(len(every), *(sum(each) / len(each) if each else None for each in shares))

    @property
    def sure_counts(self) -> tuple[int, int]:
        """Count the lines that are settled, and those that are settled wrongly."""
        sure = round(self.lines * (self.settled or 0))
        return sure, round(sure * (1 - (self.settled_accuracy or 0)))

    def is_less_reliable(self, before: "TrialScore") -> bool:
        """Whether the settled lines are right less often, by more than chance explains."""
        (sure, wrong), (was_sure, was_wrong) = self.sure_counts, before.sure_counts
        if not (sure and was_sure):
            return False
        pooled = (wrong + was_wrong) / (sure + was_sure)
        error = math.sqrt(pooled * (1 - pooled) * (1 / sure + 1 / was_sure))
        return wrong / sure - was_wrong / was_sure > _BEYOND_CHANCE * error


class Trial:
    """Fits the detectors of `agents`, and writes no cache. A request counts from the `threshold`.

    Its methods block.
    """

    def __init__(
        self, program: Program, agents: Sequence[Agent], encoder: str, threshold: float
    ) -> None:
        self._program, self._agents, self._threshold = program, agents, threshold
        self._encoder = copy.copy(load_encoder(encoder))
        # Each fit reads the same lines in the same pieces, and embedding those is most of its cost.
        vars(self._encoder)["embed"] = lru_cache(maxsize=_REMEMBERED)(self._encoder.embed)
        self.embed = partial(embed_all, self._encoder, keep=False)
        self._names = [[each.name for each in local_intents(agent, program)] for agent in agents]
        self._results = lru_cache(maxsize=None)(self._read)
        self._placed = lru_cache(maxsize=None)(self._place_all)

    def held_out(self, cases: Sequence[Case]) -> list[Case]:
        """The lines to score on. The choice depends on their words alone."""
        own = (case for case in cases if any(_as_taught(case, names) for names in self._names))
        return sorted(own, key=_place)[:_MOST_HELD_OUT]

    def cross_validate(self, taught: Sequence[Case], held_out: Sequence[Case]) -> Results:
        """Read each line with detectors that have all but the fifth of `taught` that it is in."""
        results: dict[Case, LineResult] = {}
        folds = {case: _place(case)[0] for case in (*taught, *held_out)}
        for fold in sorted({folds[case] for case in held_out}):
            rest = tuple(case for case in taught if folds[case] != fold)
            results |= self._results(rest, tuple(e for e in held_out if folds[e] == fold))
        return results

    def doubtful(self, taught: Sequence[Case], new: Sequence[Case]) -> set[Case]:
        """The `new` lines that the detectors are sure are wrong, or that the rest contradict."""
        results = self._results(tuple(taught), tuple(new))
        found = {case for case, result in results.items() if result.sure and not result.right}
        given = self.support([*taught, *new])
        return found | {case for case in new if case in given and given[case].is_contradicted}

    def support(self, cases: Sequence[Case]) -> dict[Case, Support]:
        """The least that each line gets from the others, in any detector."""
        least: dict[Case, Support] = {}
        for names in self._names:
            own = {case: seen for case in cases if (seen := _as_taught(case, names))}
            for case, given in zip(own, support([*own.values()], names, self.embed), strict=True):
                least[case] = min(given, least.get(case, given))
        return least

    def can_be_sure(self, taught: Sequence[Case]) -> set[int]:
        """The numbers of the detectors that these lines let be sure of anything."""
        calibrations = (reader.weigher.calibration for _, reader in self._readers(taught))
        return {at for at, each in enumerate(calibrations) if each.sure_from is not None}

    def captured(
        self, taught: Sequence[Case], new: Sequence[Case], texts: Sequence[str]
    ) -> list[Case]:
        """The texts that get an intent only with the `new` lines, each with what it gains."""
        if not (texts and new):
            return []
        before, after = (self._placed(tuple(e), tuple(texts)) for e in (taught, [*taught, *new]))
        gains = ((text, tuple(sorted(after[text] - before[text]))) for text in texts)
        return [Case(text, gained) for text, gained in gains if gained]

    def _place_all(self, taught: Sequence[Case], texts: Sequence[str]) -> dict[str, set[str]]:
        placed = {text: set[str]() for text in texts}
        for _, reader in self._readers(taught):
            for text in texts:
                placed[text] |= self._intents_in(reader.read(text))
        return placed

    def _intents_in(self, detection: Detection) -> set[str]:
        firm = (each for each in detection.requests if (each.confidence or 0) >= self._threshold)
        return {each.category for each in firm if each.category}

    def _read(self, taught: Sequence[Case], cases: Sequence[Case]) -> Results:
        results: dict[Case, LineResult] = {}
        for names, reader in self._readers(taught):
            for case in cases:
                if (seen := _as_taught(case, names)) is not None:
                    detection, so_far = (
                        reader.read(case.text),
                        results.get(case, LineResult(True, True)),
                    )
                    right = self._intents_in(detection) == set(seen.intents)
                    results[case] = LineResult(
                        so_far.right and right, so_far.sure and detection.sure
                    )
        return results

    def _readers(self, taught: Sequence[Case]) -> Iterator[tuple[list[str], MessageReader]]:
        unrelated = [case.text for case in taught if not case.intents]
        for agent, names in zip(self._agents, self._names, strict=True):
            intents = local_intents(agent, self._program, taught)
            yield names, train(self._encoder, intents, unrelated, keep=False)


def _as_taught(case: Case, names: Collection[str]) -> Case | None:
    """The line as a detector of these intents has it. None if it is only another's."""
    own = tuple(name for name in case.intents if name in names)
    return Case(case.text, own) if own or not case.intents else None


def _place(case: Case) -> tuple[int, int]:
    """Its fold, and its place there."""
    place, fold = divmod(int(digest(wording_of(case.text))[:12], 16), _FOLDS)
    return fold, place
