"""A classifier over all of a project's lines, whole, with those of several intents and of none.

It is kernel ridge regression, one against the rest, on meaning, spelling and words. That has a
closed form for what each line would score if it were left out, so cross-validation is free.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fanfold.engine.threads import stop_if_abandoned
from fanfold.intents.encoder import times
from fanfold.intents.spelling import Spelling, word_runs
from fanfold.intents.vectors import Floats

Lines: TypeAlias = Mapping[str, frozenset[int]]
"""Texts in their `plain` form, each with the indexes of its intents."""

_RIDGE = 0.3
# Solving takes cubic time, so more lines are dealt among models whose scores are averaged.
_SHARD = 1800
# An author's examples are often near copies, which would vouch for each other.
_TWIN = 1.2
_MOST_TWINS = 8
_KEYWORD_DOUBT = 2.0
_LIKELIEST = 6


class Evidence(NamedTuple):
    """For each intent, the model's score and that of the most telling word. Or a row of each."""

    scores: Floats
    keywords: Floats


class Head:
    """`meaning` is from 0 to 1: how well the encoder tells these lines apart, beside spelling."""

    def __init__(self, lines: Lines, vectors: Floats, intents: int) -> None:
        self.lines = lines
        texts = list(lines)
        self.labels = np.zeros((len(texts), intents), dtype=np.float32)
        for row, own in enumerate(lines.values()):
            self.labels[row, list(own)] = 1
        self._keywords = _Keywords(lines, intents)
        # Sorted by intent, so that each shard gets its share of each.
        order = sorted(range(len(texts)), key=lambda row: sorted(lines[texts[row]]))
        count = math.ceil(len(texts) / _SHARD)
        self._shards = list[_Shard]()
        scores, apart, untaught = np.zeros((3, *self.labels.shape), dtype=np.float32)
        for rows in (order[first::count] for first in range(count)):
            shard = _Shard([texts[row] for row in rows], vectors[rows], self.labels[rows])
            self._shards.append(shard)
            scores[rows], apart[rows], untaught[rows] = shard.held_out, shard.apart, shard.untaught
        self.meaning = float(np.mean([shard.meaning for shard in self._shards]))
        keywords = [self._keywords.best(text, without=own) for text, own in lines.items()]
        self.held_out = Evidence(scores, np.array(keywords))
        """What each line gets from all the others."""
        self.apart = Evidence(apart, self.held_out.keywords)
        """What it gets if its near copies are left out too."""
        self.untaught = Evidence(untaught, self.held_out.keywords * (1 - self.labels))
        """What a line of one intent gets if that whole intent is left out, as a near miss would."""

    def weigh(self, text: str, vector: Floats) -> Evidence:
        scores = sum(shard.scores(text, vector) for shard in self._shards) / len(self._shards)
        return Evidence(np.asarray(scores), self._keywords.best(text))

    def strangeness(self, text: str) -> float:
        """The share of its words that are in no line with an intent."""
        return self._keywords.strangeness(text)


class _Shard:
    def __init__(self, texts: Sequence[str], vectors: Floats, labels: Floats) -> None:
        self._vectors = vectors
        self._letters, self._words = Spelling(texts), Spelling(texts, word_runs)
        meant, spelt = vectors @ vectors.T, (self._letters.table() + self._words.table()) / 2
        stop_if_abandoned()
        by_meaning, by_spelling = (_neighbours_agree(each, labels) for each in (meant, spelt))
        self.meaning = min(1, by_meaning / by_spelling) ** 3
        kernel = self._kernel(meant, spelt)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        inverse = np.linalg.inv(kernel)
        self._weights = inverse @ labels
        self.held_out = labels - self._weights / inverse.diagonal()[:, None]
        self.apart = labels.copy()
        for row, alike in enumerate(meant + spelt > _TWIN):
            twins = np.flatnonzero(alike & (labels[:, labels[row] > 0] > 0).any(axis=1))
            rows = [row, *twins[twins != row][:_MOST_TWINS].tolist()]
            self.apart[row] -= self._left_out(inverse, rows)[0]
        self.untaught = np.zeros_like(labels)
        for own in (labels * (labels.sum(axis=1) == 1)[:, None]).T:
            rows = np.flatnonzero(own).tolist()
            self.untaught[rows] = -self._left_out(inverse, rows) * (1 - labels[rows])

    def _left_out(self, inverse: Floats, rows: list[int]) -> Floats:
        """By how much these lines' scores would miss their labels, if all were left out."""
        return np.linalg.solve(inverse[np.ix_(rows, rows)], self._weights[rows])

    def scores(self, text: str, vector: Floats) -> Floats:
        spelt = (self._letters.likeness(text) + self._words.likeness(text)) / 2
        return times(self._weights.T, self._kernel(times(self._vectors, vector), spelt))

    def _kernel(self, meant: Floats, spelt: Floats) -> Floats:
        half = (1 + meant) / 2
        near = self.meaning * half * half * half
        return near + spelt * (1 - self.meaning / 2 + near / 2)


def _neighbours_agree(likeness: Floats, labels: Floats) -> float:
    """How many lines share an intent with their nearest neighbour. A few say little."""
    nearest = (likeness - 2 * np.eye(len(labels), dtype=np.float32)).argmax(axis=1)
    return 10 + float((labels * labels[nearest]).any(axis=1).sum())


class _Keywords:
    """How surely a word, or a pair of words, goes with each intent, however long its message."""

    def __init__(self, lines: Lines, intents: int) -> None:
        self._intents = intents
        self._seen = Counter[str]()
        counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for text, own in lines.items():
            runs = word_runs(text).keys()
            self._seen.update(runs)
            for run in runs:
                for intent in own:
                    counts[run][intent] += 1
        self._with = {run: each.most_common(_LIKELIEST) for run, each in counts.items()}

    def best(self, text: str, without: frozenset[int] | None = None) -> Floats:
        """If the text is itself a line, pass its intents as `without`."""
        best, own = [0.0] * self._intents, without or ()
        for run in word_runs(text):
            if counts := self._with.get(run):
                seen = self._seen[run] - (without is not None) + _KEYWORD_DOUBT
                for intent, count in counts:
                    best[intent] = max(best[intent], (count - (intent in own)) / seen)
        return np.array(best)

    def strangeness(self, text: str) -> float:
        words = [run for run in word_runs(text) if " " not in run]
        return sum(word not in self._with for word in words) / max(len(words), 1)
