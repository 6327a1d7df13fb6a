"""The labelled messages on which the local detector is fitted and measured."""

import json
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from fanfold.intents.cases import Case, read_cases
from fanfold.intents.request import Intent

PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "data" / "intents"
MIXED_SETS = ("bankmix", "clincmix", "mixsnips")
UNKNOWN = "?"


@dataclass(frozen=True)
class Domain:
    name: str
    intents: list[Intent]
    cases: list[Case]

    def with_examples(self, count: int) -> "Domain":
        return replace(
            self, intents=[replace(i, examples=i.examples[:count]) for i in self.intents]
        )


def public(name: str, folder: Path = PUBLIC) -> Domain:
    """A set with an intents.json and a dev.jsonl."""
    taught = json.loads((folder / name / "intents.json").read_text(encoding="utf-8"))
    intents = [Intent(key, i["description"], tuple(i["examples"])) for key, i in taught.items()]
    return Domain(name, intents, read_cases(folder / name / "dev.jsonl"))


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
