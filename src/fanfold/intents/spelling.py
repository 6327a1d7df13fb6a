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
        # The postings of all runs lie end to end, and a run is known by its place among them.
        self._places = {run: place for place, run in enumerate(postings)}
        self._counts = np.array([len(each) for each in postings.values()], dtype=np.intp)
        self._ends = self._counts.cumsum()
        self._rows = np.array([row for each in postings.values() for row, _ in each], dtype=np.intp)
        self._weights = np.array([weight for each in postings.values() for _, weight in each])

    def likeness(self, text: str) -> Floats:
        weights = self._weigh(text)
        known = [run for run in weights if run in self._places]
        if not known:
            return np.zeros(self._size)
        places = np.array([self._places[run] for run in known])
        counts = self._counts[places]
        ends = counts.cumsum()
        at = (self._ends[places] - ends).repeat(counts) + np.arange(ends[-1])
        products = np.array([weights[run] for run in known]).repeat(counts) * self._weights[at]
        return np.bincount(self._rows[at], products, self._size) / math.hypot(*weights.values())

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
