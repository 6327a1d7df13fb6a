"""The choice of inner calls that are made afresh when a step is tried again."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from fanfold.engine.scope import Scope


class FinishedCall(NamedTuple):
    """A call that has returned. `key` names its callee, its inputs and their occurrence."""

    key: str
    by_model: bool


def suspects(rounds: Sequence[Sequence[FinishedCall]], *, widely: bool) -> list[str]:
    """The calls whose answers may have made a try fail. Those of one round ran side by side.

    They are those from the last round that asked a model, or `widely` all, for the last try.
    """
    asked = [at for at, calls in enumerate(rounds) if any(each.by_model for each in calls)]
    first = 0 if widely else asked[-1] if asked else len(rounds) - 1
    return [each.key for calls in rounds[first:] for each in calls]


class Retakes:
    """Tracks which take of each call counts.

    Every change is a record, so a resume finds the same.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._takes: dict[str, list[int]] = {}
        self._pinned: set[str] = set()
        self._latest: set[str] = set()
        self._changes = 0
        while (change := self._place().remembered()) is not None:
            self._apply(**change)

    def name_of(self, key: str) -> str:
        """The last part of the call's path."""
        return f"{key}~{takes[-1]}" if (takes := self._takes.get(key)) else key

    def retaken(self, keys: Iterable[str]) -> list[str]:
        """The keys that the latest retake has asked afresh, and that have not been taken back."""
        return [key for key in keys if key in self._latest and key not in self._pinned]

    def retake(self, keys: Iterable[str]) -> bool:
        """False if there is none left that may be."""
        if afresh := [key for key in keys if key not in self._pinned]:
            self._change(afresh=afresh, pinned=[])
        return bool(afresh)

    def take_back(self, keys: Collection[str]) -> None:
        """Go back to the answers that these had before, for good: a side effect rests on them."""
        self._change(afresh=[], pinned=sorted(keys))

    def _change(self, **change: list[str]) -> None:
        self._place().remember(change)
        self._apply(**change)

    def _apply(self, afresh: list[str], pinned: list[str]) -> None:
        self._changes += 1
        self._latest = set(afresh) or self._latest
        for key in afresh:
            self._takes.setdefault(key, []).append(self._changes)
        for key in pinned:
            self._takes[key].pop()
        self._pinned.update(pinned)

    def _place(self) -> Scope:
        return self._scope.child(f"retake#{self._changes}")
