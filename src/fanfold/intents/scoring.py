"""Scores detections against labelled cases, for `fanfold eval`. Shares run from 0 to 1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from fanfold.intents.cases import Case
from fanfold.intents.request import Detection

Pairs = Sequence[tuple[Case, Detection]]

THRESHOLDS = tuple(hundredths / 100 for hundredths in range(30, 100, 5))
TRUSTED_ACCURACY = 0.97
_DEFAULT_THRESHOLD = 0.6


@dataclass(frozen=True)
class Confusion:
    """`found` stood in for `expected` so often. None is a missed or an extra intent."""

    expected: str | None
    found: str | None
    count: int


@dataclass(frozen=True)
class MissedCase:
    """A case whose set of intents came out wrong."""

    line: int
    text: str
    expected: tuple[str, ...]
    found: tuple[str, ...]


@dataclass(frozen=True)
class Threshold:
    """The effect that a threshold would have.

    The first two scores leave out the requests below it. `cleared` is the share of cases whose
    every request has an intent and reaches it, and `cleared_accuracy` their exact-set accuracy.
    """

    threshold: float
    exact_set_accuracy: float
    micro_f1: float
    cleared: float
    cleared_accuracy: float | None


@dataclass(frozen=True)
class Recommended:
    """Values for `confidence_threshold` under [multi_intent] and under [pipeline.short_circuit].

    The first gives the best exact-set accuracy, staying nearest the default on a tie. The second is
    the lowest, from the first up, whose cleared cases are 97% right; None if there is none.
    """

    confidence_threshold: float
    short_circuit_threshold: float | None


@dataclass(frozen=True)
class Score:
    """A detector's score.

    `settled` is the share of cases that a cascade would not pass on to a model.
    """

    cases: int
    exact_set_accuracy: float
    micro_f1: float
    settled: float
    settled_accuracy: float | None
    confusions: tuple[Confusion, ...]
    misses: tuple[MissedCase, ...]
    sweep: tuple[Threshold, ...]
    recommended: Recommended


def score(pairs: Pairs) -> Score:
    """Score each case's detection. Confusions come commonest first, and misses in case order."""
    misses = tuple(
        MissedCase(case.line, case.text, case.intents, found)
        for case, detection in pairs
        if set(found := _found(detection)) != set(case.intents)
    )
    confused = Counter(pair for miss in misses for pair in _confused(miss))
    settled = [pair for pair in pairs if pair[1].sure]
    sweep = tuple(_at(threshold, pairs) for threshold in THRESHOLDS)
    return Score(
        cases=len(pairs),
        exact_set_accuracy=_exact(pairs),
        micro_f1=_micro_f1(pairs),
        settled=_share(len(settled), len(pairs)),
        settled_accuracy=_exact(settled) if settled else None,
        confusions=tuple(Confusion(*pair, count) for pair, count in confused.most_common()),
        misses=misses,
        sweep=sweep,
        recommended=_recommend(sweep),
    )


def _found(detection: Detection, threshold: float = 0) -> tuple[str, ...]:
    kept = (r for r in detection.requests if r.confidence is None or r.confidence >= threshold)
    return tuple(dict.fromkeys(r.category for r in kept if r.category is not None))


def _clears(detection: Detection, threshold: float) -> bool:
    return bool(detection.requests) and all(
        r.category is not None and (r.confidence is None or r.confidence >= threshold)
        for r in detection.requests
    )


def _exact(pairs: Pairs, threshold: float = 0) -> float:
    right = sum(set(_found(detection, threshold)) == set(case.intents) for case, detection in pairs)
    return _share(right, len(pairs))


def _micro_f1(pairs: Pairs, threshold: float = 0) -> float:
    sets = [(set(case.intents), set(_found(detection, threshold))) for case, detection in pairs]
    labels = sum(len(expected) + len(found) for expected, found in sets)
    if pairs and not labels:
        return 1.0
    return _share(2 * sum(len(expected & found) for expected, found in sets), labels)


def _confused(miss: MissedCase) -> Iterator[tuple[str | None, str | None]]:
    missed = [name for name in miss.expected if name not in miss.found]
    return zip_longest(missed, [name for name in miss.found if name not in miss.expected])


def _at(threshold: float, pairs: Pairs) -> Threshold:
    cleared = [pair for pair in pairs if _clears(pair[1], threshold)]
    return Threshold(
        threshold,
        _exact(pairs, threshold),
        _micro_f1(pairs, threshold),
        _share(len(cleared), len(pairs)),
        _exact(cleared) if cleared else None,
    )


def _recommend(sweep: Sequence[Threshold]) -> Recommended:
    best = max(
        sweep, key=lambda row: (row.exact_set_accuracy, -abs(row.threshold - _DEFAULT_THRESHOLD))
    ).threshold
    trusted = (
        row.threshold
        for row in sweep
        if row.threshold >= best and (row.cleared_accuracy or 0) >= TRUSTED_ACCURACY
    )
    return Recommended(best, next(trusted, None))


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
