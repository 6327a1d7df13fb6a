"""Events: the one source for traces, streams, telemetry and metrics."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from fanfold.engine.event_fields import redact_record
from fanfold.engine.journal import StoredEvent
from fanfold.engine.redaction import Redactor, Veil

# These hold what is said to the customer, who cannot wait for the run's end.
_SPOKEN = ("human_message", "rich_content")
_VEIL = Veil()


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened `at_ms` after its run began, at the step `path`.

    `id` counts from 1 within the run. It is None for `text` events, which are not stored.
    """

    id: int | None
    type: str
    at_ms: float
    path: str
    data: dict[str, Any]

    @classmethod
    def read(cls, stored: StoredEvent, redact: Redactor, *, veiled: bool = False) -> Self:
        """Decode a stored event.

        A `veiled` event keeps its structure and labels, and shows none of its data.
        """
        veiled = veiled and stored.type not in _SPOKEN
        data = redact_record(json.loads(stored.data), _VEIL if veiled else redact)
        return cls(stored.id, stored.type, stored.at_ms, stored.path, data)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "type": self.type,
            "at_ms": self.at_ms,
            "path": self.path,
            "data": self.data,
        }


@dataclass(frozen=True, slots=True)
class Listener:
    """Receives a run's events once they are stored. Models stream only if one wants `text`.

    A cluster calls `queued` once it has accepted the run, which may be long before any event.
    One that `redacts_later`, once the run has ended, is told events that are not veiled.
    """

    on_event: Callable[[Event], None]
    text: bool = False
    queued: Callable[[], None] = lambda: None
    redacts_later: bool = False

    def notify(self, event: Event) -> None:
        """Call `on_event`. An exception there is logged, and never fails the run."""
        try:
            self.on_event(event)
        except Exception:
            logging.getLogger("fanfold").exception("a listener to a run failed")


async def stream(start: Callable[[Listener], Awaitable[object]]) -> AsyncGenerator[Event, None]:
    """Yield the events and text of the run that `start` executes. Closing the stream cancels it."""
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    task = asyncio.ensure_future(start(Listener(queue.put_nowait, text=True)))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (event := await queue.get()) is not None:
            yield event
        task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])
        with suppress(asyncio.CancelledError):
            task.exception()  # marks an error that nobody stayed to hear as retrieved
