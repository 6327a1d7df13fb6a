"""Fit the local detector's weights, and write them to src/fanfold/intents/weights.json.

    python benchmarks/detector_fit.py

It takes a few minutes, and needs the public sets in ../shared/data/intents.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from detector_data import MIXED_SETS, UNKNOWN, Domain, desks, public

from fanfold.intents import masking
from fanfold.intents.encoder import load_encoder
from fanfold.intents.local import DEFAULT_ENCODER
from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import plain
from fanfold.intents.reader import Reader
from fanfold.intents.readings import Lattice, Reading, Signs, Weights

WEIGHTS = Path(__file__).resolve().parents[1] / "src" / "fanfold" / "intents" / "weights.json"
UNKNOWN_SHARE = 0.15
MOST_SIGNS = 64


@dataclass(frozen=True)
class Project:
    """Some of a domain's intents. A case's truth is their indexes, and None for any other."""

    domain: str
    matcher: Matcher
    cases: list[tuple[str, set[int | None]]]


@cache
def encoder():
    """A copy of the default encoder that remembers its vectors: projects meet the same texts."""
    remembering = copy(load_encoder(DEFAULT_ENCODER))
    remembering.embed = cache(remembering.embed)
    return remembering


def projects() -> list[Project]:
    """Projects of many shapes, so that the weights suit any number of intents or examples."""
    chance = random.Random(0)
    made = []
    for domain in map(public, MIXED_SETS):
        everything = len(domain.intents)
        shapes = [(everything, 10, 800), (everything, 5, 400), (everything, 0, 150)]
        shapes += [(size, count, 60) for size in (1, 2, 2, 3, 4, 6) for count in (0, 3, 5, 10)]
        made += [_project(domain, *shape, chance) for shape in shapes]
    for desk in desks():
        everything = len(desk.intents)
        shapes = [(everything, count, 99) for count in (0, 3, 3, 4, 4, 4, 5, 5)]
        shapes += [(size, count, 99) for size in (1, 2, 2, 2) for count in (0, 3, 5)]
        made += [replace(_project(desk, *shape, chance), domain="desks") for shape in shapes]
    return made


def _project(domain: Domain, size: int, examples: int, most: int, chance: random.Random) -> Project:
    intents = [
        replace(intent, examples=tuple(chance.sample(intent.examples, examples)))
        for intent in chance.sample(domain.intents, size)
    ]
    index = {intent.name: number for number, intent in enumerate(intents)}
    known, beside, unknown = [], [], []
    for case in chance.sample(domain.cases, len(domain.cases)):
        truth = {index.get(name) for name in case.intents or [UNKNOWN]}
        group = known if None not in truth else beside if len(truth) > 1 else unknown
        if group is not unknown or len(case.intents) <= 1:
            group.append((case.text, truth))
    known = known[:most]
    few = max(2, round(len(known) * UNKNOWN_SHARE))
    matcher = Matcher(encoder(), intents, ())
    matcher.match = cache(matcher.match)
    return Project(domain.name, matcher, known + beside[:few] + unknown[:few])


def fit(training: Sequence[Project]) -> Weights:
    """Fit the three models in turn, since each takes its signs from the one before."""
    weights = {"confidence": _logistic(_lone_requests(training))}
    lattices = [pair for project in training for pair in _lattices(project, weights)]
    weights["reading"] = _reading_weights(lattices)
    weights["sure"] = _logistic(_best_readings(lattices))
    return weights


def _lone_requests(training: Sequence[Project]) -> Iterable[tuple[Signs, bool]]:
    for project in training:
        for text, truth in project.cases:
            if len(truth) == 1:
                match = project.matcher.match(plain(text))
                yield match.signs, {match.intent} == truth


def _lattices(project: Project, weights: Weights) -> Iterable[tuple[Lattice, set]]:
    reader = Reader([], project.matcher, weights)
    for text, truth in project.cases:
        said = masking.without_filler(text)
        windows = list(reader.lattices(reader.asked(said)[0], said))
        if len(windows) == 1:
            yield windows[0][1], truth


def _best_readings(lattices: Iterable[tuple[Lattice, set]]) -> Iterable[tuple[Signs, bool]]:
    for lattice, truth in lattices:
        ranked = lattice.ranked()
        if None not in (found := _intents(ranked[0][1])):
            yield lattice.sure_signs(ranked), found == truth


def _intents(reading: Reading) -> set[int | None]:
    return {part.intent for part in reading}


def _logistic(samples: Iterable[tuple[Signs, bool]], penalty: float = 0.3) -> Signs:
    signs, right = zip(*samples, strict=True)
    x, y = np.array([list(row.values()) for row in signs], float), np.array(right, float)
    w = np.zeros(x.shape[1])
    for _ in range(25):
        p = 1 / (1 + np.exp(-x @ w))
        curvature = (x.T * (p * (1 - p))) @ x + penalty * np.eye(len(w))
        w -= np.linalg.solve(curvature, x.T @ (p - y) + penalty * w)
    return dict(zip(signs[0], np.round(w, 3).tolist(), strict=True))


def _reading_weights(lattices: Iterable[tuple[Lattice, set]], penalty: float = 0.3) -> Signs:
    """Make the readings with the right intents likely. The labels do not say where the cuts are."""
    names: defaultdict[str, int] = defaultdict(lambda: len(names))
    tables, rights = [], []
    for lattice, truth in lattices:
        readings = list(lattice.readings())
        right = [_intents(r) == truth and len(r) == len(truth) for r in readings]
        if any(right) and not all(right):
            tables.append(_sign_table(lattice, readings, names))
            rights += right
    x, right = np.vstack(tables)[:, : len(names)], np.array(rights)
    sizes = [len(table) for table in tables]
    starts = np.cumsum([0, *sizes[:-1]])

    def shares(scores):
        odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        return odds / np.repeat(np.add.reduceat(odds, starts), sizes)

    w = np.zeros(len(names))
    for _ in range(40):
        scores = x @ w
        p, wanted = shares(scores), shares(np.where(right, scores, -np.inf))
        weighted = x * p[:, None]
        means = np.add.reduceat(weighted, starts)
        curvature = x.T @ weighted - means.T @ means + penalty * np.eye(len(w))
        w -= 0.5 * np.linalg.solve(curvature, x.T @ (p - wanted) + penalty * w)
    return dict(sorted(zip(names, np.round(w, 3).tolist(), strict=True)))


def _sign_table(lattice: Lattice, readings: Sequence[Reading], names: dict[str, int]):
    def row(signs: Signs):
        values = np.zeros(MOST_SIGNS)
        values[[names[name] for name in signs]] = list(signs.values())
        return values

    of_part = cache(lambda part: row(lattice.part_signs(part)))
    of_cut = cache(lambda pair: row(lattice.cut_signs(*pair)))
    return np.array([sum(map(of_part, r)) + sum(map(of_cut, pairwise(r))) for r in readings])


if __name__ == "__main__":
    WEIGHTS.write_text(json.dumps(fit(projects()), indent=2) + "\n", encoding="utf-8")
