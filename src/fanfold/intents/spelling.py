"""Likeness by spelling, which catches the names and typing slips that an encoder blurs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from fanfold.intents.encoder import Floats


class Spelling:
    """Cosines between texts as TF-IDF vectors of their words' 3 to 5 letter runs."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._size = len(texts)
        frequency = Counter(run for text in texts for run in _letter_runs(text))
        self._unseen = 1 + math.log(1 + self._size)
        self._rarity = {run: self._unseen - math.log(1 + n) for run, n in frequency.items()}
        postings: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for row, text in enumerate(texts):
            weights = self._weigh(text)
            norm = math.hypot(*weights.values())
            for run, weight in weights.items():
                postings[run].append((row, weight / norm))
        self._rows = {run: np.array([row for row, _ in each]) for run, each in postings.items()}
        self._weights = {
            run: np.array([weight for _, weight in each]) for run, each in postings.items()
        }

    def likeness(self, text: str) -> Floats:
        weights = self._weigh(text)
        known = [run for run in weights if run in self._rows]
        if not known:
            return np.zeros(self._size)
        rows, theirs = (
            np.concatenate([table[run] for run in known]) for table in (self._rows, self._weights)
        )
        ours = np.repeat([weights[run] for run in known], [len(self._rows[run]) for run in known])
        return np.bincount(rows, ours * theirs, self._size) / math.hypot(*weights.values())

    def _weigh(self, text: str) -> dict[str, float]:
        rarity, unseen = self._rarity.get, self._unseen
        return {
            run: rarity(run, unseen) * (1 + math.log(count) if count > 1 else 1)
            for run, count in _letter_runs(text).items()
        }


def _letter_runs(text: str) -> Counter[str]:
    return Counter(chain.from_iterable(map(_runs_of, text.split())))


@lru_cache(maxsize=4096)
def _runs_of(word: str) -> tuple[str, ...]:
    padded = f" {word} "
    return tuple(padded[i : i + n] for n in (3, 4, 5) for i in range(len(padded) - n + 1))
