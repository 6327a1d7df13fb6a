"""Events: the one source for traces, streams, telemetry and metrics."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from fanfold.engine.journal import StoredEvent
from fanfold.engine.redaction import Redactor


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
    def read(cls, stored: StoredEvent, redact: Redactor) -> Self:
        data = redact(json.loads(stored.data))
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
    """Is told a run's events once they are stored. Models stream only if one wants `text`.

    A cluster calls `queued` once it has accepted the run, which may be long before any event.
    """

    tell: Callable[[Event], None]
    text: bool = False
    queued: Callable[[], None] = lambda: None

    def hear(self, event: Event) -> None:
        """A listener's fault is never the run's."""
        try:
            self.tell(event)
        except Exception:
            logging.getLogger("fanfold").exception("a listener to a run failed")


async def stream(start: Callable[[Listener], Awaitable[object]]) -> AsyncGenerator[Event, None]:
    """The events and text of the run that `start` executes. Closing the stream cancels it."""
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
