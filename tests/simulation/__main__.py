"""Plays each seed in every simulation: python -m tests.simulation FIRST_SEED COUNT [NAME ...]

A seed that fails is printed, and the others are still played.
"""

import sys
import time
import traceback
from collections import Counter
from functools import partial

from tests.simulation import approvals, payments, simulate

SIMULATIONS = {
    "work": partial(simulate.simulate, crashes=1),
    "payments": payments.simulate,
    "approvals": approvals.simulate,
}


def play(name, seeds):
    seen, failed, began = Counter(), [], time.process_time()
    for seed in seeds:
        try:
            seen += SIMULATIONS[name]([seed])
        except Exception:
            failed.append(seed)
            traceback.print_exc(limit=-1)
    each = (time.process_time() - began) / len(seeds)
    print(f"{name}: {len(seeds) - len(failed)} passed, at {each:.2f} s of CPU each; {dict(seen)}")
    if failed:
        print(f"{name}: FAILED {failed}")
    return not failed


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    passed = [play(name, range(first, first + count)) for name in sys.argv[3:] or SIMULATIONS]
    sys.exit(not all(passed))
