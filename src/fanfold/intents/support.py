"""The support that a project's other lines give to each line's intents."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fanfold.intents.calibration import Calibration
from fanfold.intents.cases import Case
from fanfold.intents.head import Head
from fanfold.intents.pieces import plain
from fanfold.intents.vectors import Embed

_RIVAL_FROM = 0.5
_OWN_UNDER = 0.1


class Support(NamedTuple):
    """For a line that is left out: the least chance of an intent of its own, and the greatest of
    another. Having none counts as an intent.
    """

    own: float
    rival: float

    @property
    def lead(self) -> float:
        return self.own - self.rival

    @property
    def is_contradicted(self) -> bool:
        """A line that looks like nothing else is not, since it has the most to teach."""
        return self.own < _OWN_UNDER and self.rival >= _RIVAL_FROM


def support(cases: Sequence[Case], names: Sequence[str], embed: Embed) -> list[Support]:
    """Measure the support that each line gets from the others."""
    numbers = {name: number for number, name in enumerate(names)}
    lines = {
        plain(case.text): frozenset([numbers[name] for name in case.intents] or [len(names)])
        for case in cases
    }
    if len(lines) < 2:
        return [Support(1, 0)] * len(cases)
    head = Head(lines, embed(list(lines)), len(names) + 1)
    chances, own = Calibration(head, lines).chances(head.held_out), head.labels > 0
    found = map(Support, np.where(own, chances, 1).min(1), np.where(own, 0, chances).max(1))
    by_text = dict(zip(lines, found, strict=True))
    return [by_text[plain(case.text)] for case in cases]
