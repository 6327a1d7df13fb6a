"""A turn at a terminal: its specialists side by side as they work, and the reply as it grows."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.text import Text

from fanfold.cli.output import counted, dollars, harmless
from fanfold.cli.views.drawing import Screen, bar, duration, fitted, line, look
from fanfold.engine.events import Event
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.timeline import Span, Timeline

_AGENT_KINDS = ("branch", "delegate", "handoff")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.08
_LEAST_AXIS_MS = 1000.0


async def follow(events: AsyncGenerator[Event, None]) -> dict[str, Any]:
    """Show a turn's stream, and give its turn. The specialists' rows stay on the screen."""
    screen, view = Screen(), _View()
    with Live(console=screen, auto_refresh=False, transient=True) as live:
        reading = asyncio.create_task(view.read(events))
        try:
            while not (await asyncio.wait([reading], timeout=_FRAME_SECONDS))[0]:
                live.update(view.frame(screen), refresh=True)
        finally:
            reading.cancel()
            await asyncio.wait([reading])
    turn = reading.result()
    if rows := list(view.rows(screen.width, ended=True)):
        screen.print(Text(), *rows, sep="\n")
    return turn


def print_reply(reply: str, turn: dict[str, Any]) -> None:
    screen = Screen()
    if reply:
        screen.print(Text(f"\n{harmless(reply)}"))
    if turn.get("requests"):
        facts = [duration(turn["duration_ms"])]
        if calls := turn["usage"]["model_calls"]:
            tokens = turn["usage"]["input_tokens"] + turn["usage"]["output_tokens"]
            facts += [counted(calls, "model call"), counted(tokens, "token")]
            facts += filter(None, [dollars(turn["usage"].get("cost_usd"))])
        facts += [] if turn["status"] == "active" else [turn["status"]]
        screen.print(Text(f"\n{' · '.join([*facts, turn['run']])}", "dim"))
    screen.print()


class _View:
    def __init__(self) -> None:
        self._timeline = Timeline()
        self._heard_at = time.monotonic()
        self._text = ""

    async def read(self, events: AsyncGenerator[Event, None]) -> dict[str, Any]:
        turn = {}
        async with aclosing(events):
            async for event in events:
                self._heard_at = time.monotonic()
                self._timeline.add(event)
                if event.type == "text":
                    self._text += event.data["text"]
                elif event.type == "run_end":
                    turn = event.data["turn"]
        return turn

    def frame(self, screen: Screen) -> Group:
        """What fits on the screen: a taller frame could not be wiped again."""
        rows = list(self.rows(screen.width, ended=False))[: max(screen.height // 2, 1)]
        room = max(screen.height - len(rows) - 3, 1)
        tail = harmless(self._text[-room * screen.width :])
        reply = list(Text(tail).wrap(screen, screen.width))[-room:] if tail else []
        busy = any(span.status == "running" for span in self._agents())
        waiting = [] if reply or busy else [Text(_spinner(), "cyan")]
        return Group(Text(), *rows, *[Text()] * bool(rows), *reply, *waiting)

    def rows(self, width: int, *, ended: bool) -> Iterator[Text]:
        spans, now = self._agents(), self._timeline.now_ms
        now += 0 if ended else (time.monotonic() - self._heard_at) * 1000
        times = [each for span in spans for each in span.times(now)]
        if not times:
            return
        zero = min(start for start, _ in times)
        axis = max(max(end for _, end in times) - zero, 0 if ended else _LEAST_AXIS_MS)
        names = min(max(line(span.name).cell_len for span in spans), width // 3)
        cells = max(min(width - names - 16, width // 4, 24), 1)
        for span in spans:
            mark, colour = look(span.outcome)
            own = [(start - zero, end - zero) for start, end in span.times(now)]
            row = Text.assemble(
                (f"  {_spinner() if span.status == 'running' else mark} ", colour),
                fitted(line(span.name, "bold"), names),
                (f" {bar(own, axis, cells, '━')} ", colour),
                f"{duration(span.duration_ms(now)):>7}  ",
                line(_doing(span), "dim"),
            )
            row.truncate(width, overflow="ellipsis")
            yield row

    def _agents(self) -> list[Span]:
        return [span for span in self._timeline.root.walk() if span.kind in _AGENT_KINDS]


def _doing(span: Span) -> str:
    """What it is busy with, or else what it was asked. An error's text is for the trace."""
    if span.status == "running":
        busy = [each.name for each in span.walk() if each.status == "running" and each is not span]
        return ", ".join(busy)
    return str(span.details.get("request") or "").replace(HIDDEN, "…")


def _spinner() -> str:
    return _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
