"""Accuracy and speed of the local detector, beside a plain baseline on the same encoder.

    python benchmarks/detector.py [--examples 10] [--held-out] [--encoder NAME] [SET ...]

It needs the public sets in ../shared/data/intents. With --held-out, each set is scored with
weights fitted without it, which takes several minutes.
"""

import argparse
import re
import time
from collections.abc import Callable

import detector_fit
import numpy as np
from detector_data import MIXED_SETS, Domain, public

from fanfold.intents.encoder import load_encoder
from fanfold.intents.local import DEFAULT_ENCODER, LocalDetector
from fanfold.intents.request import DetectedRequest, Detection
from fanfold.intents.scoring import score
from fanfold.intents.training import train

Detect = Callable[[str], Detection]

COLUMNS = ("exact %", "F1 %", "split %", "settled %", "right %", "ECE %", "p50 ms", "p95 ms")


def baseline(domain: Domain, encoder_name: str) -> Detect:
    """Cut at each comma, stop and "and", and give each clause the intent with the nearest mean."""
    embed = load_encoder(encoder_name).embed
    means = np.array([sum(map(embed, (i.description, *i.examples))) for i in domain.intents])
    means /= np.linalg.norm(means, axis=1, keepdims=True)

    def detect(text: str) -> Detection:
        clauses = [c for c in re.split(r"[,;.?!]|\band\b", text) if len(c.split()) > 2] or [text]
        fits = [means @ embed(clause) for clause in clauses]
        requests = tuple(
            DetectedRequest(clause, domain.intents[fit.argmax()].name, float(fit.max()))
            for clause, fit in zip(clauses, fits, strict=True)
            if fit.max() >= 0.35
        )
        return Detection(requests, None, "baseline", sure=min(map(max, fits)) >= 0.6)

    return detect


def shipped(domain: Domain, encoder_name: str) -> Detect:
    detector = LocalDetector(domain.intents, encoder=encoder_name, unrelated=domain.unrelated)
    detector.load()
    return detector.detect


def held_out(domain: Domain, encoder_name: str) -> Detect:
    weights = detector_fit.fit_without(domain.name)
    return train(load_encoder(encoder_name), domain.intents, domain.unrelated, weights).read


def measure(domain: Domain, detect: Detect) -> list[float]:
    """One figure for each column. Times are CPU time, so that other work does not count."""
    pairs, times = [], []
    for case in domain.cases:
        started = time.process_time()
        pairs.append((case, detect(case.text)))
        times.append(1000 * (time.process_time() - started))
    in_scope, overall = score([pair for pair in pairs if pair[0].intents]), score(pairs)
    split = [
        len({request.category for request in detection.requests} - {None}) > 1
        for case, detection in pairs
        if len(case.intents) == 1
    ]
    shares = (
        in_scope.exact_set_accuracy,
        in_scope.micro_f1,
        np.mean(split),
        overall.settled,
        overall.settled_accuracy or 0,
        _calibration_error(pairs),
    )
    return [*(100 * share for share in shares), *np.percentile(times, [50, 95])]


def _calibration_error(pairs) -> float:
    """The gap between requests' confidence and how often they are right, over ten bins."""
    confidence, right = np.array(
        [
            (r.confidence, r.category in c.intents)
            for c, d in pairs
            for r in d.requests
            if r.category
        ]
    ).T
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(bins)


def _print_row(detector: str, name: str, figures) -> None:
    print(f"{detector:10}{name:14}", *(f"{figure:9.1f}" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=MIXED_SETS)
    parser.add_argument("--examples", type=int, default=10, help="examples for each intent")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()
    domains = [public(name).with_examples(options.examples) for name in options.sets]
    print(f"{'detector':10}{'set':14}", *(f"{column:>9}" for column in COLUMNS))
    for build in baseline, shipped, *([held_out] if options.held_out else []):
        rows = []
        for domain in domains:
            rows.append(measure(domain, build(domain, options.encoder)))
            _print_row(build.__name__, domain.name, rows[-1])
        _print_row(build.__name__, "mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
