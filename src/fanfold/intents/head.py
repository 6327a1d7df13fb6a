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
from fanfold.intents.spelling import Runs, Spelling, letter_runs, word_runs
from fanfold.intents.vectors import Floats

Lines: TypeAlias = Mapping[str, frozenset[int]]
"""Texts in their `plain` form, each with the indexes of its intents."""

_RIDGE = 0.3
# Solving takes cubic time, so more lines are dealt among models whose scores are averaged.
_SHARD = 1800
# An author's examples are often near copies, which would vouch for each other.
_TWIN = 1.2
_MOST_TWINS = 8
_SMALL_MATRIX = 128
_KEYWORD_DOUBT = 2.0
_LIKELIEST = 6


class HeadScores(NamedTuple):
    """For each intent, the model's score and that of the most telling word. Or a row of each."""

    scores: Floats
    keywords: Floats


class Head:
    """A classifier of whole texts.

    `meaning` is from 0 to 1: how well the encoder tells these lines apart, beside spelling.
    """

    def __init__(self, lines: Lines, vectors: Floats, intents: int) -> None:
        self.lines = lines
        texts = list(lines)
        self.labels = np.zeros((len(texts), intents), dtype=np.float32)
        for row, own in enumerate(lines.values()):
            self.labels[row, list(own)] = 1
        words = list(map(word_runs, texts))
        self._keywords = _Keywords(words, list(lines.values()), intents)
        # Sorted by intent, so that each shard gets its share of each.
        order = sorted(range(len(texts)), key=lambda row: sorted(lines[texts[row]]))
        count = math.ceil(len(texts) / _SHARD)
        self._shards = list[_Shard]()
        scores, apart, untaught = np.zeros((3, *self.labels.shape), dtype=np.float32)
        for rows in (order[first::count] for first in range(count)):
            shard = _Shard(
                Spelling([letter_runs(texts[row]) for row in rows]),
                Spelling([words[row] for row in rows]),
                vectors[rows],
                self.labels[rows],
            )
            self._shards.append(shard)
            scores[rows], apart[rows], untaught[rows] = shard.held_out, shard.apart, shard.untaught
        self.meaning = float(np.mean([shard.meaning for shard in self._shards]))
        keywords = list(map(self._keywords.best, words, lines.values()))
        self.held_out = HeadScores(scores, np.array(keywords))
        """What each line gets from all the others."""
        self.apart = HeadScores(apart, self.held_out.keywords)
        """What it gets if its near copies are left out too."""
        self.untaught = HeadScores(untaught, self.held_out.keywords * (1 - self.labels))
        """What a line of one intent gets if that whole intent is left out, as a near miss would."""

    def weigh(self, text: str, vector: Floats) -> HeadScores:
        letters, words = letter_runs(text), word_runs(text)
        scores = sum(shard.scores(letters, words, vector) for shard in self._shards)
        return HeadScores(np.asarray(scores / len(self._shards)), self._keywords.best(words))

    def strangeness(self, text: str) -> float:
        """The share of its words that are in no line with an intent."""
        return self._keywords.strangeness(text)


class _Shard:
    def __init__(self, letters: Spelling, words: Spelling, vectors: Floats, labels: Floats) -> None:
        self._letters, self._words, self._vectors = letters, words, vectors
        meant, spelt = vectors @ vectors.T, (letters.table() + words.table()) / 2
        stop_if_abandoned()
        by_meaning, by_spelling = (_neighbours_agree(each, labels) for each in (meant, spelt))
        self.meaning = min(1, by_meaning / by_spelling) ** 3
        kernel = self._kernel(meant, spelt)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        inverse = _invert(kernel.astype(np.float64)).astype(kernel.dtype)
        weights = inverse @ labels
        self._weights = np.ascontiguousarray(weights.T)

        def left_out(rows: list[int]) -> Floats:
            """By how much these lines' scores would miss their labels, if all were left out."""
            return np.linalg.solve(inverse[np.ix_(rows, rows)], weights[rows])

        self.held_out = labels - weights / inverse.diagonal()[:, None]
        self.apart = self.held_out.copy()
        twinned = (meant + spelt > _TWIN) & (labels @ labels.T > 0)
        np.fill_diagonal(twinned, False)
        for row in np.flatnonzero(twinned.any(axis=1)).tolist():
            twins = np.flatnonzero(twinned[row])[:_MOST_TWINS].tolist()
            self.apart[row] = labels[row] - left_out([row, *twins])[0]
        self.untaught = np.zeros_like(labels)
        for own in (labels * (labels.sum(axis=1) == 1)[:, None]).T:
            rows = np.flatnonzero(own).tolist()
            self.untaught[rows] = -left_out(rows) * (1 - labels[rows])

    def scores(self, letters: Runs, words: Runs, vector: Floats) -> Floats:
        spelt = (self._letters.likeness(letters) + self._words.likeness(words)) / 2
        return times(self._weights, self._kernel(times(self._vectors, vector), spelt))

    def _kernel(self, meant: Floats, spelt: Floats) -> Floats:
        half = (1 + meant) / 2
        near = self.meaning * half * half * half
        return near + spelt * (1 - self.meaning / 2 + near / 2)


def _invert(matrix: Floats) -> Floats:
    """Invert a symmetric, positive definite matrix in place, by halves.

    NumPy's own inverse makes no use of the symmetry, and takes several times as long.
    """
    if len(matrix) <= _SMALL_MATRIX:
        matrix[:] = _symmetric(np.linalg.inv(matrix))
        return matrix
    half = len(matrix) // 2
    first, between, second = matrix[:half, :half], matrix[:half, half:], matrix[half:, half:]
    explained = _invert(first) @ between
    second -= between.T @ explained
    between[:] = -explained @ _invert(second)
    first -= _symmetric(between @ explained.T)
    matrix[half:, :half] = between.T
    return matrix


def _symmetric(matrix: Floats) -> Floats:
    """Where many lines are alike, rounding that differs between the halves grows at each level."""
    return (matrix + matrix.T) / 2


def _neighbours_agree(likeness: Floats, labels: Floats) -> float:
    """How many lines share an intent with their nearest neighbour. A few say little."""
    nearest = (likeness - 2 * np.eye(len(labels), dtype=np.float32)).argmax(axis=1)
    return 10 + float((labels * labels[nearest]).any(axis=1).sum())


class _Keywords:
    """How surely a word, or a pair of words, goes with each intent, however long its message."""

    def __init__(
        self, words: Sequence[Runs], labels: Sequence[frozenset[int]], intents: int
    ) -> None:
        self._intents = intents
        self._seen = Counter[str]()
        counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for runs, own in zip(words, labels, strict=True):
            self._seen.update(runs.keys())
            for run in runs:
                for intent in own:
                    counts[run][intent] += 1
        self._with = {run: each.most_common(_LIKELIEST) for run, each in counts.items()}

    def best(self, words: Runs, without: frozenset[int] | None = None) -> Floats:
        """If the text is itself a line, pass its intents as `without`."""
        best, own = [0.0] * self._intents, without or ()
        for run in words:
            if counts := self._with.get(run):
                seen = self._seen[run] - (without is not None) + _KEYWORD_DOUBT
                for intent, count in counts:
                    if (share := (count - (intent in own)) / seen) > best[intent]:
                        best[intent] = share
        return np.array(best)

    def strangeness(self, text: str) -> float:
        words = [run for run in word_runs(text) if " " not in run]
        return sum(word not in self._with for word in words) / max(len(words), 1)
