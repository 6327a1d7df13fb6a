"""Appending to a persistent list. A turn and its store do it alike."""

import json
from typing import Any, NamedTuple

MOST_ITEMS = 1000
MOST_CHARS = 256_000
"""Of a list, as JSON."""


class Addition(NamedTuple):
    """An append to a list. `start` is what the list begins as if nothing is stored."""

    items: list[Any]
    unique: bool = False
    max_size: int | None = None
    start: Any = None

    def to(self, stored: Any) -> list[Any]:
        """Return the longer list.

        Of equal items the first stays, and past a limit the oldest go.
        """
        before = self.start if stored is None else stored
        items = [*as_list(before), *self.items]
        if self.unique:
            items = _distinct(items)
        items = items[-(self.max_size or MOST_ITEMS) :]
        room = MOST_CHARS
        for at in reversed(range(len(items))):
            if (room := room - len(json.dumps(items[at], ensure_ascii=False)) - 1) < 0:
                return items[at + 1 :]
        return items


def as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not any(
            item == other and isinstance(item, bool) == isinstance(other, bool) for other in kept
        ):
            kept.append(item)
    return kept
