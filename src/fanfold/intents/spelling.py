"""Likeness by spelling, which catches the names and typing slips that an encoder blurs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from fanfold.intents.encoder import Floats


class Spelling:
    """Cosines between texts as TF-IDF vectors of their words' 3 to 5 letter runs."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._size = len(texts)
        self._frequency = Counter(run for text in texts for run in _letter_runs(text))
        postings: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for row, text in enumerate(texts):
            for run, weight in self._weigh(text).items():
                postings[run].append((row, weight))
        self._postings = {run: np.array(rows) for run, rows in postings.items()}

    def likeness(self, text: str) -> Floats:
        weights = {run: w for run, w in self._weigh(text).items() if run in self._postings}
        if not weights:
            return np.zeros(self._size)
        found = [self._postings[run] for run in weights]
        rows, theirs = np.concatenate(found).T
        ours = np.repeat(list(weights.values()), [len(postings) for postings in found])
        return np.bincount(rows.astype(int), ours * theirs, self._size).astype(float)

    def _weigh(self, text: str) -> dict[str, float]:
        weights = {
            run: (1 + math.log(count))
            * (1 + math.log((1 + self._size) / (1 + self._frequency.get(run, 0))))
            for run, count in _letter_runs(text).items()
        }
        norm = math.hypot(*weights.values())
        return {run: weight / norm for run, weight in weights.items()}


def _letter_runs(text: str) -> Counter[str]:
    padded = [f" {word} " for word in text.split()]
    return Counter(w[i : i + n] for w in padded for n in (3, 4, 5) for i in range(len(w) - n + 1))
