"""How often help articles give the right answer, a wrong one, or none.

python benchmarks/knowledge_answers.py [--fit]

Each folder of ../shared/data/help has `help/` and `questions.jsonl`, whose lines have `text`,
`kind` (answerable, near or off) and, if answerable, the `source` that answers it. Those of
`hard.jsonl` have no answer, though they are a word or so from one that has. `--fit` prints the
weights for knowledge/judging.py, and what each threshold gives, from the FITTED sets alone.
"""

import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from fanfold.project.libraries import open_libraries
from fanfold.settings import load_settings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FITTED = ("shop", "dentist", "saas", "vet")
UNSEEN = ("bank", "gym", "broadband")
STRANGERS = ("woz", "fastfood", "powerplay")
BASELINE_COSINE = 0.45
WRONG_WEIGHT = 0.25
"""The sets have more questions with no answer than a desk gets, so each counts for less."""


def library(folder):
    settings = load_settings(folder, {"knowledge": {"help": {"folder": "."}}})
    return open_libraries(folder, settings)["help"]


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def questions(name):
    files = (DATA / "help" / name / file for file in ("questions.jsonl", "hard.jsonl"))
    return [line for file in files if file.exists() for line in lines(file)]


def by_cosine(articles, text):
    best = max(articles.matches(text), key=lambda each: each.evidence.meaning, default=None)
    return best.passage.source if best and best.evidence.meaning >= BASELINE_COSINE else None


def by_search(articles, text):
    return articles.search(text)["source"]


def score(label, names, answer):
    counts = Counter()
    for name in names:
        articles = library(DATA / "help" / name / "help")
        for question in questions(name):
            source = answer(articles, question["text"])
            counts[question["kind"]] += 1
            if source is not None:
                counts[question["kind"], source == question["source"]] += 1
    print(
        f"{label:<34} right {counts['answerable', True]:>3} and wrong "
        f"{counts['answerable', False]} of {counts['answerable']} answerable; answered "
        f"{counts['near', False]} of {counts['near']} near, "
        f"{counts['hard', False]} of {counts['hard']} hard, "
        f"{counts['off', False]} of {counts['off']} off-topic"
    )


def strangers():
    """Messages that people wrote to quite other desks."""
    sets = (lines(DATA / "natural" / name / "dev.jsonl") for name in STRANGERS)
    texts = [line["text"] for each in sets for line in each]
    for name in UNSEEN:
        articles = library(DATA / "help" / name / "help")
        found = sum(articles.search(text)["found"] for text in texts)
        print(f"{name}: answered {found} of {len(texts)} messages written to other desks")


def samples():
    """Each set whole, and in three parts, where the others' questions have no answer."""
    for name in FITTED:
        files = sorted((DATA / "help" / name / "help").iterdir())
        for kept, weight in [(files, 1), *((files[start::3], 1 / 3) for start in range(3))]:
            with tempfile.TemporaryDirectory() as folder:
                for file in kept:
                    shutil.copy(file, folder)
                articles = library(Path(folder))
                for question in questions(name):
                    for best in articles.matches(question["text"])[:1]:
                        yield *best.evidence, 1, best.passage.source == question["source"], weight


def fit():
    table = np.array(list(samples()), dtype=float)
    x, right = table[:, :-2], table[:, -2]
    weight = table[:, -1] * np.where(right, 1, WRONG_WEIGHT)
    ridge, weights = np.diag([*x[:, :-1].var(axis=0), 0]), np.zeros(x.shape[1])
    for _ in range(25):
        chance = 1 / (1 + np.exp(-x @ weights))
        curvature = x.T * (weight * chance * (1 - chance)) @ x + ridge
        weights -= np.linalg.solve(curvature, x.T @ (weight * (chance - right)) + ridge @ weights)
    print("WEIGHTS =", tuple(weights.round(1).tolist()))
    for threshold in (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9):
        given = weight * (chance >= threshold)
        print(
            f"{threshold:.2f}: gives {given @ right / (weight @ right):.0%} of the right passages, "
            f"and {given @ right / given.sum():.0%} of its answers are right"
        )


if __name__ == "__main__":
    if "--fit" in sys.argv:
        fit()
    else:
        score("fitted", FITTED, by_search)
        score("unseen", UNSEEN, by_search)
        score(f"unseen, by a cosine of {BASELINE_COSINE} alone", UNSEEN, by_cosine)
        score("by words, fitted", ("zh", "de", "ja", "es"), by_search)
        score("by words, unseen", ("fr", "zh_clinic"), by_search)
        strangers()
