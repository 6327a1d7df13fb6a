"""Drawing helpers for the views.

Text reaches Rich only as `Text`, so none of it is read as markup.
"""

import errno
import os
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from fanfold.cli.output import one_line

_LOOKS = {
    ("ok", "answered", "completed", "active"): ("✓", "green"),
    ("failed", "timeout", "timed_out", "in_doubt"): ("✗", "red"),
    ("refused", "dropped", "cancelled", "interrupted"): ("–", "yellow"),
    ("waiting", "queued"): ("?", "cyan"),
    ("escalated", "escalating"): ("↑", "magenta"),
}


class Screen(Console):
    def __init__(self) -> None:
        super().__init__(markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def look(status: str) -> tuple[str, str]:
    """A status's mark and colour."""
    return next((each for names, each in _LOOKS.items() if status in names), ("…", "cyan"))


def line(text: object, style: str = "") -> Text:
    return Text(one_line(str(text)), style)


def fitted(text: Text, width: int) -> Text:
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def duration(ms: float) -> str:
    if ms < 999.5:
        return f"{ms:.1f} ms" if ms < 9.95 else f"{ms:.0f} ms"
    if ms < 120_000:
        return f"{ms / 1000:.2f} s" if ms < 10_000 else f"{ms / 1000:.1f} s"
    return f"{ms / 60_000:.0f} min" if ms < 7_200_000 else f"{ms / 3_600_000:.1f} h"


def bar(times: Iterable[tuple[float, float]], total_ms: float, width: int, glyph: str) -> str:
    """Stretches of time on an axis `width` cells long. Even the briefest gets a cell."""
    cells, scale = [" "] * width, width / max(total_ms, 0.1)
    for start, end in times:
        first = min(int(start * scale), width - 1)
        last = min(max(round(end * scale), first + 1), width)
        cells[first:last] = glyph * (last - first)
    return "".join(cells)
