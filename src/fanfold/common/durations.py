"""Durations as people write them: `500ms`, `30s`, `12h`."""

import re
from collections.abc import Collection

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]+)(\.[0-9]+)?\s*([a-z]*)")


def parse_duration(
    text: str, units: Collection[str], *, bare: str = "", digits: int = 15
) -> float | None:
    """The seconds in `text`, or None unless it is a number with one of `units`.

    `bare` is the unit of a number that has none, and `digits` the most before its decimal point.
    """
    if (match := _DURATION.fullmatch(text)) is None:
        return None
    whole, fraction, unit = match[1], match[2] or "", match[3] or bare
    if len(whole) > digits or unit not in units:
        return None
    return float(whole + fraction) * _SECONDS[unit]
