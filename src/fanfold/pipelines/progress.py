"""A map's progress bar, for a terminal or a notebook."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fanfold.engine.usage import Usage

if TYPE_CHECKING:
    from rich.progress import Progress

_lock = threading.Lock()
# A console has one live area, so maps that run at the same time share it.
_display: "Progress | None" = None


@contextmanager
def progress_bar(
    name: str, total: int, *, shown: bool, usage: Usage | None = None
) -> Iterator[Callable[[bool], None]]:
    """Gives a function to call as each item ends, with whether it failed. `usage` is the run's."""
    if not (shown and _watched()):
        yield lambda failed: None
        return
    global _display
    with _lock:
        display = _display = _display or _start()
        bar = display.add_task(name, total=total, failed="", cost="")
    failures = 0

    def advance(failed: bool) -> None:
        nonlocal failures
        failures += failed
        cost = (
            f"${spent:,.{2 if spent >= 1 else 4}f}" if (spent := usage and usage.cost_usd) else ""
        )
        display.update(bar, advance=1, failed=f"{failures:,} failed" if failures else "", cost=cost)

    try:
        yield advance
    finally:
        with _lock:
            if len(display.tasks) > 1:
                display.remove_task(bar)
            else:
                display.stop()
                _display = None


def _watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _start() -> "Progress":
    from rich import progress
    from rich.console import Console

    # Left to itself, Rich draws in a notebook only if ipywidgets is installed.
    console = (
        Console(force_jupyter=False, force_terminal=True, width=80, file=_NotebookLine())  # type: ignore[arg-type]
        if _in_notebook()
        else Console(stderr=True)
    )
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[cost]}"),
        progress.TextColumn("{task.fields[failed]}", style="red"),
        console=console,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=not _in_notebook(),
    )
    display.start()
    return display


class _NotebookLine:
    """Shows each frame in place of the last, in one output of the cell."""

    encoding = "utf-8"

    def __init__(self) -> None:
        display = sys.modules["IPython.display"].display
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, frame: str) -> None:
        from rich.text import Text

        if text := Text.from_ansi(frame).plain.strip():
            self._output.update({"text/plain": text}, raw=True)

    def flush(self) -> None:
        """Each frame is sent as it is written."""
