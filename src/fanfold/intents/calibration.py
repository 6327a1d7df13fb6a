"""The calibration of a head's scores, by cross-validation on a project's own lines."""

import numpy as np

from fanfold.intents.head import Head, HeadScores, Lines
from fanfold.intents.vectors import Floats

# For a bias, a score, its best rival and a keyword. A project with few lines stays near these.
_USUAL = np.array([-3.5, 10.0, -3.0, 2.0])
_PULL = 0.3
_CANDIDATES = 4
_FEW = 10
# It may be sure only if so many held-out lines, the surest, are so often right.
_LEAST_SHARE_SURE = 0.4
_FEWEST_SURE = 5
_SURE_AND_RIGHT = 0.9
# For each line with an intent.
_NEAR_MISSES = 1 / 3


class Calibration:
    """Turns a head's scores into probabilities.

    `taught` are the head's lines that are examples. Of these, `examples` counts each intent's,
    `unrelated` and `several` are the shares with no intent and with more than one, and `accuracy`
    is the share that get exactly their intents when left out with their near copies.

    `sure_from` is the least `certainty` that such lines bear out, and None if there is none. Real
    traffic has near misses. Where the lines have too few, each intent's own lines stand in for
    them, with that intent left out. `crowding` is how likely those then look to be for another.
    """

    def __init__(self, head: Head, taught: Lines) -> None:
        self.taught = taught
        rows = np.array([text in taught for text in head.lines])
        labels, held_out = head.labels[rows], HeadScores(*(each[rows] for each in head.held_out))
        near = held_out.scores >= np.sort(held_out.scores)[:, -_CANDIDATES:][:, :1]
        near |= labels > 0
        self._weights = logistic(_signs(held_out)[near], labels[near], _PULL, _USUAL)

        counts, self.examples = labels.sum(axis=1), labels.sum(axis=0)
        self.unrelated, self.several = (_share(each) for each in (counts == 0, counts > 1))
        chances = self.chances(head.apart)[rows]
        misses = self.chances(head.untaught)[rows][counts == 1]
        right = ((chances > 0.5) == labels).all(axis=1)
        self.accuracy = _share(right, usually=0.8)
        self.crowding = _share(misses.max(axis=1))
        self.sure_from = _least_sure(chances, right, misses, int((counts > 0).sum()))

    def log_odds(self, evidence: HeadScores) -> Floats:
        return _signs(evidence) @ self._weights

    def chances(self, evidence: HeadScores) -> Floats:
        """The probability, for each intent, that the text asks for it."""
        return chance_of(self.log_odds(evidence))


def certainty(chances: Floats) -> Floats:
    """The chance that the likelier answer is right for every intent."""
    return np.asarray(np.maximum(chances, 1 - chances).prod(axis=-1))


def chance_of(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def logistic(signs: Floats, right: Floats, pull: float, usual: Floats) -> Floats:
    """The weights of a logistic regression, pulled towards the `usual` ones."""
    weights = usual.copy()
    for _ in range(30):
        chances = chance_of(signs @ weights)
        curvature = (signs.T * (chances * (1 - chances))) @ signs + pull * np.eye(len(weights))
        step = np.linalg.solve(curvature, signs.T @ (chances - right) + pull * (weights - usual))
        weights -= step / max(1, np.abs(step).max())
    return weights


def _signs(evidence: HeadScores) -> Floats:
    scores = evidence.scores
    padded = np.concatenate([scores, np.zeros_like(scores[..., :1])], axis=-1)
    second, first = np.moveaxis(np.sort(padded)[..., -2:, None], -2, 0)
    rivals = np.where(scores == first, second, first)
    return np.stack([np.ones_like(scores), scores, rivals, evidence.keywords], axis=-1)


def _share(values: Floats, usually: float = 0) -> float:
    """A mean that stays near what it `usually` is while the values are few."""
    return float((values.sum() + usually * _FEW) / (len(values) + _FEW))


def _least_sure(chances: Floats, right: Floats, misses: Floats, requests: int) -> float | None:
    """`requests` counts the lines that have an intent."""
    lacking = max(0, _NEAR_MISSES * requests - (len(chances) - requests))
    every = np.vstack([chances, misses])
    weights = np.append(np.ones(len(chances)), np.full(len(misses), lacking / max(len(misses), 1)))
    certainties, named = certainty(every), np.flatnonzero(every.max(axis=1) > 0.5)
    order = named[np.argsort(-certainties[named], kind="stable")]
    hits = np.append(right, np.zeros(len(misses)))[order].cumsum()
    enough = hits >= max(_FEWEST_SURE, _LEAST_SHARE_SURE * requests)
    borne_out = order[enough & (hits >= _SURE_AND_RIGHT * weights[order].cumsum())]
    return float(certainties[borne_out[-1]]) if len(borne_out) else None
