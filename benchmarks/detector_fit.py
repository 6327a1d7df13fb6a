"""Fit the local detector's weights, and write them to src/fanfold/intents/weights.json.

    python benchmarks/detector_fit.py [--splitter]

It takes a few minutes, and needs the public sets in ../shared/data. The splitter's own weights
are kept unless they are asked for, since the local reader's thresholds are set against them.
"""

import json
import random
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from detector_data import (
    MIXED_SETS,
    NATURAL_SETS,
    UNKNOWN,
    Domain,
    desks,
    in_cipher,
    natural,
    public,
)

from fanfold.intents import masking
from fanfold.intents.calibration import logistic
from fanfold.intents.encoder import load_encoder
from fanfold.intents.local import DEFAULT_ENCODER
from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import plain
from fanfold.intents.placement import FAINT
from fanfold.intents.readings import Lattice, Reading, Signs, Weights, fitted_weights
from fanfold.intents.splitter import Splitter
from fanfold.intents.training import train

WEIGHTS = Path(__file__).resolve().parents[1] / "src" / "fanfold" / "intents" / "weights.json"
UNKNOWN_SHARE = 0.15
MOST_SIGNS = 64


@dataclass(frozen=True)
class Project:
    """A case's truth is the indexes of its intents, and None for any that the project lacks.

    The splitter is fitted only on projects that are `for_splitter`.
    """

    domain: Domain
    cases: list[tuple[str, set[int | None]]]
    for_splitter: bool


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
        made += [_project(replace(desk, name="desks"), *shape, chance) for shape in shapes]
    whole = [public("banking77"), *(public(name).learning(0) for name in MIXED_SETS)]
    for name in NATURAL_SETS:
        whole += [natural(name), natural(name, 30), *map(natural(name, 100).learning, (0, 1))]
    foreign = [natural("woz"), natural("woz", 100).learning(0), natural("curekart", 30).learning(0)]
    foreign += [replace(each, cases=each.cases[::3]) for each in map(public, MIXED_SETS)]
    return made + [_whole(domain) for domain in (*whole, *map(in_cipher, foreign))]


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
    return Project(replace(domain, intents=intents), known + beside[:few] + unknown[:few], True)


def _whole(domain: Domain) -> Project:
    index = {intent.name: number for number, intent in enumerate(domain.intents)}
    cases = [(c.text, {index.get(name) for name in c.intents or [UNKNOWN]}) for c in domain.cases]
    return Project(domain, cases, False)


def fit(training: Sequence[Project], *, splitter: bool) -> Weights:
    """Fit the models in turn, since each takes its signs from those before."""
    shipped = {key: fitted_weights()[key] for key in ("confidence", "reading")}
    first = fit_splitter([each for each in training if each.for_splitter]) if splitter else shipped
    return fit_weighing(training, first)


@cache
def fit_without(name: str) -> Weights:
    """Weights that have seen nothing of this set."""
    training = [each for each in projects() if each.domain.name != name]
    return fit(training, splitter=name in MIXED_SETS)


def fit_splitter(training: Sequence[Project]) -> Weights:
    matchers = [(Matcher(encoder(), each.domain.intents, ()), each.cases) for each in training]
    lone = [
        (matcher.match(plain(text)), truth)
        for matcher, cases in matchers
        for text, truth in cases
        if len(truth) == 1
    ]
    weights = {"confidence": _logistic((m.signs, {m.intent} == truth) for m, truth in lone)}
    lattices = [
        (lattice, truth)
        for matcher, cases in matchers
        for text, truth in cases
        for _, lattice in _only_window(Splitter(matcher, weights), text, Splitter.lattices)
    ]
    return weights | {"reading": _reading_weights(lattices)}


def fit_weighing(training: Sequence[Project], splitter: Weights) -> Weights:
    weights, splits = dict(splitter), []
    for project in training:
        reader = train(encoder(), project.domain.intents, project.domain.unrelated, weights)
        for text, truth in project.cases:
            splits += [(reader, s, truth) for s in _only_window(reader.splitter, text)]
    candidates = [
        (each, each.intent in truth)
        for reader, split, truth in splits
        for each in reader.weigher.candidates(split)[0]
        if each.taught is None
    ]
    for kind in "kept", "added":
        samples = ((each.signs, right) for each, right in candidates if each.kind == kind)
        weights[kind] = _logistic(samples, penalty=2)
    windows = ((reader.window(split), truth) for reader, split, truth in splits)
    weights["sure"] = _logistic(
        (window.signs, {one.intent for one in window.found} == truth)
        for window, truth in windows
        if all(one.confidence >= FAINT for one in window.found)
    )
    return weights


def _only_window(splitter: Splitter, text: str, read=Splitter.split) -> list:
    said = masking.without_filler(text)
    windows = list(read(splitter, splitter.asked(said)[0], said))
    return windows if len(windows) == 1 else []


def _intents(reading: Reading) -> set[int | None]:
    return {part.intent for part in reading}


def _logistic(samples: Iterable[tuple[Signs, bool]], penalty: float = 0.3) -> Signs:
    signs, right = zip(*samples, strict=True)
    x, y = np.array([list(row.values()) for row in signs], float), np.array(right, float)
    w = logistic(x, y, penalty, np.zeros(x.shape[1]))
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
    fitted = fit(projects(), splitter="--splitter" in sys.argv)
    WEIGHTS.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
