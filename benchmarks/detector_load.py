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


def timed(work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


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
    print(f"{INTENTS} intents, {size * INTENTS} lines; seconds of CPU")
    print(f"the encoder alone {timed(lambda: list(map(embed, lines))):6.1f}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for label in "the first load", "a later load":
            detector = LocalDetector(intents)
            print(f"{label:17} {timed(detector.load):6.1f}")
    each = [timed(lambda text=text: detector.detect(text)) for text in messages]
    print(f"the median message {1000 * np.median(each):.0f} ms")


if __name__ == "__main__":
    main()
