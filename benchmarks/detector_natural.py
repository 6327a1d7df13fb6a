"""The local detector on messages that people wrote, with ten examples an intent and with more.

    python benchmarks/detector_natural.py [--held-out] [SET ...]

It needs the sets in ../shared/data/natural. With --held-out, each set is scored with weights
fitted without it, which takes a few minutes a set.
"""

import argparse
import time

import numpy as np
from detector import Detect, held_out, shipped
from detector_data import NATURAL_SETS, Domain, natural

from fanfold.intents.local import DEFAULT_ENCODER

COLUMNS = ("served %", "wrong %", "sure %", "right %", "p50 ms")
# The planner's defaults: a request runs from the first, and one under the second gets a menu.
RUNS, MENU = 0.6, 0.5


def measure(domain: Domain, detect: Detect) -> list[float]:
    served, wrong, right, times = [], [], [], []
    for case in domain.cases:
        started = time.process_time()
        detection = detect(case.text)
        times.append(1000 * (time.process_time() - started))
        named = [each for each in detection.requests if each.category]
        asks = any(each.confidence < MENU for each in named)
        run = {each.category for each in named if each.confidence >= RUNS and not asks}
        served.append(run == set(case.intents))
        wrong.append(not run <= set(case.intents))
        right += served[-1:] * detection.sure
    shares = np.mean(served), np.mean(wrong), len(right) / len(served), np.mean(right or [np.nan])
    return [*(100 * share for share in shares), float(np.median(times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=NATURAL_SETS)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()
    build = held_out if options.held_out else shipped
    print(f"{'taught':9}{'set':11}", *(f"{column:>9}" for column in COLUMNS))
    for taught, load in ("ten", natural), ("learned", lambda name: natural(name, 100).learning(0)):
        rows = {
            each.name: measure(each, build(each, options.encoder))
            for each in map(load, options.sets)
        }
        rows["mean"] = np.nanmean(list(rows.values()), axis=0)
        for name, row in rows.items():
            print(f"{taught:9}{name:11}", *(f"{figure:9.1f}" for figure in row), flush=True)


if __name__ == "__main__":
    main()
