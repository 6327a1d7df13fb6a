"""The labelled messages on which the local detector is fitted and measured."""

import json
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fanfold.intents.cases import Case, read_cases
from fanfold.intents.request import Intent

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PUBLIC = DATA / "intents"
NATURAL_SETS = ("crosswoz", "curekart", "fastfood", "powerplay", "woz")
MIXED_SETS = ("bankmix", "clincmix", "mixsnips")
UNKNOWN = "?"


@dataclass(frozen=True)
class Domain:
    name: str
    intents: list[Intent]
    cases: list[Case]
    unrelated: tuple[str, ...] = ()

    def taught(self, lines: Sequence[Case]) -> "Domain":
        intents = [
            replace(i, examples=(*i.examples, *(c.text for c in lines if i.name in c.intents)))
            for i in self.intents
        ]
        unrelated = (*self.unrelated, *(case.text for case in lines if not case.intents))
        return replace(self, intents=intents, unrelated=unrelated)

    def learning(self, half: int) -> "Domain":
        """Taught every other case too, and left with the rest."""
        return replace(self.taught(self.cases[half::2]), cases=self.cases[1 - half :: 2])

    def with_examples(self, count: int) -> "Domain":
        return replace(
            self, intents=[replace(i, examples=i.examples[:count]) for i in self.intents]
        )


def public(name: str, folder: Path = PUBLIC) -> Domain:
    """A set with an intents.json and a dev.jsonl."""
    taught = json.loads((folder / name / "intents.json").read_text(encoding="utf-8"))
    intents = [Intent(key, i["description"], tuple(i["examples"])) for key, i in taught.items()]
    return Domain(name, intents, read_cases(folder / name / "dev.jsonl"))


def natural(name: str, examples: int = 10) -> Domain:
    """Messages that people wrote. Past ten examples, lines come from the set's pool."""
    folder = DATA / "natural" / name
    described = json.loads((folder / "intents.json").read_text(encoding="utf-8"))
    lines = read_cases(folder / "train.jsonl")
    counts = Counter(intent for line in lines for intent in line.intents)
    for line in read_cases(folder / "pool.jsonl") if examples > 10 else ():
        labels = line.intents or (UNKNOWN,)
        if min(counts[label] for label in labels) < examples:
            lines.append(line)
            counts.update(labels)
    intents = [Intent(key, description) for key, description in described.items()]
    return Domain(name, intents, read_cases(folder / "dev.jsonl")).taught(lines)


def in_cipher(domain: Domain) -> Domain:
    """With each letter for another, it stands for a language that the encoder does not know."""
    letters = "abcdefghijklmnopqrstuvwxyz", "edfgihjkolmnpqurstvwaxzcyb"
    table = str.maketrans(*(each + each.upper() for each in letters))

    def written(*texts: str) -> tuple[str, ...]:
        return tuple(text.translate(table) for text in texts)

    return Domain(
        domain.name,
        [Intent(i.name, *written(i.description), written(*i.examples)) for i in domain.intents],
        [replace(case, text=written(case.text)[0]) for case in domain.cases],
        written(*domain.unrelated),
    )


def desks() -> list[Domain]:
    """The model-written help desks that are kept beside this file."""
    text = Path(__file__).with_name("detector_desks.toml").read_text(encoding="utf-8")
    return [
        Domain(
            name,
            [Intent(key, texts[0], tuple(texts[1:])) for key, texts in desk["intents"].items()],
            [_case(*line.split(": ", 1)) for line in desk["messages"]],
        )
        for name, desk in tomllib.loads(text).items()
    ]


def _case(intents: str, text: str) -> Case:
    return Case(text, tuple(intents.split()))
