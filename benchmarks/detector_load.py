"""The local detector's time to load 100 intents and 5,000 lines, and to read a message.

    python benchmarks/detector_load.py

It needs the sets in ../shared/data. Beside it stands the encoder alone, on the same lines.
"""

import os
import random
import tempfile
import time

import numpy as np
from detector_data import MIXED_SETS, natural, public

from fanfold.intents.encoder import load_encoder
from fanfold.intents.local import DEFAULT_ENCODER, LocalDetector
from fanfold.intents.request import Intent

INTENTS, LINES, MESSAGES = 100, 5000, 200


def timed(work) -> tuple[float, float]:
    """Seconds of CPU, in all threads, and seconds on the clock."""
    cpu, clock = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - clock


def _print_row(label: str, work) -> None:
    print(f"{label:17}", *(f"{seconds:7.1f}" for seconds in timed(work)))


def main() -> None:
    domains = [natural(name, 100) for name in ("curekart", "fastfood", "powerplay", "woz")]
    domains += map(public, ("banking77", *MIXED_SETS))
    texts = [text for each in domains for intent in each.intents for text in intent.examples]
    texts += [case.text for each in domains for case in each.cases if len(case.intents) == 1]
    texts = list(dict.fromkeys(texts))
    messages = random.Random(0).sample(texts, MESSAGES)
    lines = [text for text in texts if text not in messages][:LINES]
    size = len(lines) // INTENTS
    intents = [Intent(f"i{n}", "", tuple(lines[n * size :][:size])) for n in range(INTENTS)]
    embed = load_encoder(DEFAULT_ENCODER).embed
    print(f"{INTENTS} intents, {size * INTENTS} lines\n{'seconds':17} {'CPU':>7} {'clock':>7}")
    _print_row("the encoder alone", lambda: list(map(embed, lines)))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for label in "the first load", "a later load":
            detector = LocalDetector(intents)
            _print_row(label, detector.load)
    each = [timed(lambda text=text: detector.detect(text))[0] for text in messages]
    print(f"the median message {1000 * np.median(each):.0f} ms of CPU")


if __name__ == "__main__":
    main()
