"""Spans of time as people write them in an option: `12h`, `30d`."""

import re

from fanfold.common.durations import parse_duration
from fanfold.engine.errors import SettingsError

_UNIT_WORD = re.compile(r"(?<![a-z])(sec(?:onds?)?|min(?:utes?)?|hou(?:rs?)?|days?|wee(?:ks?)?)$")


def age_in_seconds(age: str, option: str) -> float:
    """Raises `SettingsError`, which names the `option`."""
    short = _UNIT_WORD.sub(lambda word: word[0][0], age.strip().lower())
    seconds = parse_duration(short, ("s", "m", "h", "d", "w"), digits=9)
    # A capital M may well mean months, and what is pruned by a wrong guess is gone.
    if seconds is not None and not age.strip().endswith("M"):
        return seconds
    raise SettingsError(
        f"{option} takes a number and a unit (s, m, h, d or w), as in 30d; got {age!r:.80}"
    )
