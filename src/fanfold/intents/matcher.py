"""Scores of a text against each intent, by meaning and by spelling."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fanfold.common.suggestions import closest_match
from fanfold.engine.threads import stop_if_abandoned
from fanfold.intents.contrast import ASIDES, STRANGERS
from fanfold.intents.encoder import Encoder, times
from fanfold.intents.pieces import UNSPACED, opening_words, plain, word_count
from fanfold.intents.pronouns import common_thing
from fanfold.intents.request import Intent
from fanfold.intents.spelling import Spelling, letter_runs
from fanfold.intents.vector_cache import embed_all
from fanfold.intents.vectors import Floats

_SPELLING_WEIGHT = 0.4
_RIDGE = 0.15
_PROTOTYPE_WEIGHT = 0.7
_TOO_CLOSE_FOR_CONTRAST = 0.45
_USUAL_FIT = 0.5
_FEW = 20
_SLIP = 0.8
_MOST_RESPELT = 30
_USUAL_LENGTH = 2.0
# With so little to go on, an intent's name is worth matching too.
_TOO_FEW_WORDS = 8


@dataclass(frozen=True)
class Match:
    """A text against the intents. `signs` is what its confidence is worked out from.

    `nearest` is the best intent's closest example. `unrelated` says that one of the project's
    examples of no intent is closer still.
    """

    text: str
    intent: int
    scores: Floats
    vector: Floats
    aside: float
    nearest: str
    likeness: float
    unrelated: bool
    signs: dict[str, float]

    @property
    def score(self) -> float:
        return float(self.scores[self.intent])


class Matcher:
    """Kernel ridge regression over the examples, plus the cosine to each intent's mean."""

    def __init__(
        self,
        encoder: Encoder,
        intents: Sequence[Intent],
        unrelated: Sequence[str],
        *,
        keep: bool = True,
    ) -> None:
        """`keep` says whether the examples' vectors may be written to the cache."""
        self._encoder = encoder
        groups = list(map(texts_of, intents))
        self.common_thing = common_thing(groups)
        groups += [list(ASIDES), [plain(text) for text in unrelated]]
        self._texts = [text for group in groups for text in group]
        labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        self._unrelated_rows = np.flatnonzero(labels == len(groups) - 1)
        vectors = embed_all(encoder, [*self._texts, *STRANGERS], keep=keep)
        vectors, strangers = vectors[: len(labels)], vectors[len(labels) :]

        taught = vectors[labels < len(intents)]
        far = (strangers @ taught.T).max(axis=1) < _TOO_CLOSE_FOR_CONTRAST
        self._texts += [text for text, kept in zip(STRANGERS, far, strict=True) if kept]
        self._vectors = np.vstack([vectors, strangers[far]])
        self._labels = np.append(labels, np.full(far.sum(), len(groups) - 1))
        self._rows = [np.flatnonzero(self._labels == label) for label in range(len(intents))]
        self._words = {
            word for group in groups[: len(intents)] for text in group for word in text.split()
        }
        self._mended = lru_cache(maxsize=1024)(self._mend)
        self._spelling = Spelling(list(map(letter_runs, self._texts)))

        targets = np.eye(len(groups))[self._labels]
        kernel = _kernel(self._vectors @ self._vectors.T, self._spelling.table())
        weights = np.linalg.solve(kernel + _RIDGE * np.eye(len(kernel)), targets)
        self._weights = np.ascontiguousarray(weights.T)
        sums = (targets.T @ self._vectors)[: len(intents)]
        self.prototypes = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        self._sizes = targets.sum(axis=0)
        rows = np.flatnonzero((self._labels < len(intents)) & (self._sizes[self._labels] > 2))
        self._usual_fit = _usual_fit(self._vectors[rows], sums[self._labels[rows]])
        lengths = np.log1p([word_count(self._texts[row]) for row in rows])
        self.usual_length = _mean_from(_USUAL_LENGTH, lengths)
        self.openers = opening_words([plain(e) for i in intents for e in i.examples])

    def respelt(self, text: str) -> str:
        """A `plain` text with the examples' words for those that look like slips of them."""
        words = text.split()
        return " ".join([*map(self._mended, words[:_MOST_RESPELT]), *words[_MOST_RESPELT:]])

    def _mend(self, word: str) -> str:
        if (
            len(word) < 3
            or not word.isalpha()
            or UNSPACED.search(word)
            or word in self._words
            or self._encoder.knows(word)
        ):
            return word
        alike = [e for e in self._words if e[0] == word[0] and abs(len(e) - len(word)) < 2]
        return closest_match(word, alike, _SLIP) or word

    def spelt_like(self, text: str) -> Floats:
        """The similarity in spelling of a `plain` text to each intent's nearest example."""
        best = np.zeros(len(self._sizes))
        np.maximum.at(best, self._labels, self._spelling.likeness(letter_runs(text)))
        return best[: len(self.prototypes)]

    def match(self, text: str) -> Match:
        """Match a text that is already in its `plain` form."""
        stop_if_abandoned()
        vector = self._encoder.embed(text)
        meant, spelt = times(self._vectors, vector), self._spelling.likeness(letter_runs(text))
        fitted = times(self._weights, _kernel(meant, spelt))
        aside, stranger = fitted[-2:]
        fits = times(self.prototypes, vector)
        scores = fitted[:-2] + _PROTOTYPE_WEIGHT * fits
        intent = int(scores.argmax())
        own = self._rows[intent]
        nearest = int(own[meant[own].argmax()])
        rival = max([0.15, *sorted(scores.tolist())[-2:-1]])
        sparse = 1 / self._sizes[intent]
        signs = {
            "bias": 1.0,
            "fitted": fitted[intent],
            "fit": fits[intent],
            "nearest": meant[nearest],
            "spelling": spelt[own].max(),
            "margin": scores[intent] - rival,
            "close_margin": min(scores[intent] - rival, 0.3),
            "aside": aside,
            "stranger": stranger,
            "length": math.log(1 + word_count(text)),
            "sparse": sparse,
            "sparse_fit": sparse * fits[intent],
            "usual_fit": self._usual_fit,
            "few_intents": 1 / len(scores),
        }
        example, likeness = self._texts[nearest], meant[nearest]
        unrelated = bool((meant[self._unrelated_rows] > likeness).any())
        return Match(text, intent, scores, vector, aside, example, likeness, unrelated, signs)


def _kernel(meant: Floats, spelt: Floats) -> Floats:
    half = (1 + meant) / 2
    return half * half * half + _SPELLING_WEIGHT * spelt


def _usual_fit(vectors: Floats, sums: Floats) -> float:
    """The mean cosine of an example to the rest of its intent: how good a true match looks here.

    A handful of examples count for little, since one author's are often near copies.
    """
    rest = sums - vectors
    fits = (rest * vectors).sum(axis=1) / np.linalg.norm(rest, axis=1)
    return _mean_from(_USUAL_FIT, fits)


def _mean_from(start: float, values: Floats) -> float:
    """A mean that stays near `start` while the values are few."""
    return float((_FEW * start + values.sum()) / (_FEW + len(values)))


def texts_of(intent: Intent) -> list[str]:
    sentences = re.split(r"[.;\n]\s", intent.description)
    texts = list(dict.fromkeys(filter(None, map(plain, [*sentences, *intent.examples]))))
    if sum(len(text.split()) for text in texts) < _TOO_FEW_WORDS:
        texts.append(plain(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", intent.name)))
    return texts
