"""Spans of time as people write them in an option: `12h`, `30d`."""

import re

from fanfold.engine.errors import SettingsError

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


def age_in_seconds(age: str, option: str) -> float:
    """Raises `SettingsError`, which names the `option`."""
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-zA-Z]+)", age.strip()):
        unit = match[2].lower()
        for name, seconds in _UNITS.items():
            # A capital M may well mean months, and what is pruned by a wrong guess is gone.
            if unit in (name[0], name[:3], name, f"{name}s") and match[2] != "M":
                return float(match[1]) * seconds
    raise SettingsError(
        f"{option} takes a number and a unit (s, m, h, d or w), as in 30d; got {age!r:.80}"
    )
