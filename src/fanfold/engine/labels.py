"""What a store keeps of operators' labels, and what else teaching the local detector needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from fanfold.engine.codec import digest
from fanfold.engine.journal import JsonText
from fanfold.engine.sensitive import redactors_by_run

LabelsVersion: TypeAlias = tuple[int, float]
"""The number of labels and the time of the latest. Any change to them changes it."""


@dataclass(frozen=True)
class Label:
    """An operator's statement that `text` asks for `intents`, which may be none.

    The text is a request's words in `conversation`, and `run` is its turn if that is known.
    """

    id: str
    conversation: str
    run: str | None
    text: str
    intents: tuple[str, ...]
    at: float


class LabelStore(Protocol):
    """Storage for labels. Labels are erased with their conversation, and outlive a pruned run."""

    async def add_label(self, label: Label) -> Label | None:
        """Store a label, dated after all others. It replaces any of the same conversation and text.

        Returns it as stored, or None if its conversation is gone.
        """

    async def remove_label(self, label_id: str) -> bool:
        """Erase a label. False if there is none."""

    async def labels(self) -> list[Label]:
        """List labels, oldest first, with no sensitive value hidden."""

    async def labels_version(self) -> LabelsVersion: ...

    async def erased(self, marks: Sequence[str]) -> set[str]:
        """Return those of these `conversation_mark`s whose conversations were erased from this
        store.
        """


def conversation_mark(key: str, opened: float) -> str:
    """Return the digest that outlasts an erased conversation, by which what was learned from it is
    found.

    No other conversation has it, not even a later one of the same id.
    """
    return digest([key, float(opened)])[:16]


def version_of(labels: Sequence[Label]) -> LabelsVersion:
    return len(labels), labels[-1].at if labels else 0.0


def redacted(label: Label, sensitive: Sequence[JsonText]) -> Label:
    """Hide sensitive values. `sensitive` are the stored values of its conversation."""
    return replace(label, text=redactors_by_run(sensitive)(label.run or "")(label.text))
