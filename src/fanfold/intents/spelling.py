"""Likeness by spelling, which catches the names and typing slips that an encoder blurs."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise, repeat
from typing import TypeAlias

import numpy as np

from fanfold.intents.pieces import UNSPACED, words_of
from fanfold.intents.vectors import Floats

Runs: TypeAlias = Counter[str]
"""How often a text has each run of letters or of words."""

_FEW_TEXTS = 24


def letter_runs(text: str) -> Runs:
    """Each word's runs of 3 to 5 letters, or of 1 to 3 in a script that has no spaces."""
    return Counter(chain.from_iterable(map(_runs_of, text.split())))


def word_runs(text: str) -> Runs:
    """The words, and each pair of neighbours."""
    words = words_of(text)
    return Counter([*words, *map(" ".join, pairwise(words))])


class Spelling:
    """Cosines between texts as TF-IDF vectors of their runs."""

    def __init__(self, counted: Sequence[Runs]) -> None:
        self._size = len(counted)
        # The postings of all runs lie end to end, and a run is known by its place among them.
        self._places = {run: n for n, run in enumerate(dict.fromkeys(chain.from_iterable(counted)))}
        places = np.fromiter(map(self._places.get, chain.from_iterable(counted)), np.intp)
        repeats = np.fromiter(chain.from_iterable(each.values() for each in counted), float)
        rows = np.arange(self._size).repeat([len(each) for each in counted])
        # The last place has no postings, and stands for any run that no text has.
        self._counts = np.bincount(places, minlength=len(self._places) + 1)
        self._ends = self._counts.cumsum()
        self._rarity = 1 + math.log(1 + self._size) - np.log1p(self._counts)
        weights = self._rarity[places] * (1 + np.log(repeats))
        weights /= np.sqrt(np.bincount(rows, weights * weights))[rows]
        order = np.argsort(places, kind="stable")
        self._rows, self._weights = rows[order], weights[order]

    def likeness(self, runs: Runs) -> Floats:
        places = np.fromiter(map(self._places.get, runs, repeat(-1)), np.intp, len(runs))
        counts = self._counts[places]
        ends = counts.cumsum()
        if not (runs and ends[-1]):
            return np.zeros(self._size)
        weights = self._rarity[places] * (1 + np.log(np.fromiter(runs.values(), float, len(runs))))
        at = (self._ends[places] - ends).repeat(counts) + np.arange(ends[-1])
        products = weights.repeat(counts) * self._weights[at]
        return np.bincount(self._rows[at], products, self._size) / math.sqrt(weights @ weights)

    def table(self) -> Floats:
        """The likeness of each of its own texts to each."""
        # Most runs are in few texts, and are added pair by pair. The rest make a small matrix.
        common = self._counts > _FEW_TEXTS
        places = np.arange(len(common)).repeat(self._counts)
        dense, kept = np.zeros((self._size, common.sum()), dtype=np.float32), common[places]
        dense[self._rows[kept], (common.cumsum() - 1)[places[kept]]] = self._weights[kept]
        table = dense @ dense.T
        for count in range(2, _FEW_TEXTS + 1):
            at = self._ends[self._counts == count, None] - 1 - np.arange(count)
            rows, weights = self._rows[at], self._weights[at].astype(np.float32)
            pairs = rows[:, :, None] * self._size + rows[:, None, :]
            np.add.at(
                table.reshape(-1),
                pairs.ravel(),
                (weights[:, :, None] * weights[:, None, :]).ravel(),
            )
        table[self._rows, self._rows] = 1
        return table


@lru_cache(maxsize=4096)
def _runs_of(word: str) -> tuple[str, ...]:
    padded, lengths = (word, (1, 2, 3)) if UNSPACED.search(word) else (f" {word} ", (3, 4, 5))
    return tuple(padded[i : i + n] for n in lengths for i in range(len(padded) - n + 1))
