"""Writing a run's records and events to its journal, and passing events on to its listeners."""

import asyncio
import time
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fanfold.engine import event_types
from fanfold.engine.codec import Codec, describe
from fanfold.engine.events import Event, Listener
from fanfold.engine.file import File
from fanfold.engine.file_refs import keeping_files
from fanfold.engine.journal import Batch, Claim, Ending, Journal, Record, RunInfo, StoredEvent
from fanfold.engine.limits import Limits
from fanfold.engine.redaction import Redactor, scrub_json
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.side_effects import SideEffects
from fanfold.engine.store import with_result

# An event waits this long for a step's result to share a commit with, so that a quick step
# costs one commit and not two. Unless somebody reads the run as a stream, only its first events
# are in a hurry, as they tell that it has begun.
_EVENT_DELAY = 0.02
_UNWATCHED_DELAY = 0.25


class Writer:
    """Commits one run's records and events in order, and announces events once they are safe."""

    def __init__(self, journal: Journal, claim: Claim, listeners: Sequence[Listener]) -> None:
        self._journal = journal
        self._claim = claim
        self._listeners = listeners
        self.wants_text = any(listener.text for listener in listeners)
        self._loop = asyncio.get_running_loop()
        self._zero = self._loop.time() - (time.time() - claim.started)
        self._last_event = claim.last_event
        own = weakref.proxy(self)  # or a cycle would keep the whole run until a collection
        self.sensitive = SensitiveValues(
            claim.sensitive,
            claim.spec.id,
            lambda entry: own._batch.sensitive.append(scrub_json(entry)),
        )
        self._batch = Batch()
        self.side_effects = SideEffects(
            claim, lambda key, call: own._batch.side_effects.update({key: call})
        )
        self._files: set[File] = set()
        self._waiters: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._flusher: asyncio.Task[None] | None = None
        self._error: Exception | None = None
        self._closed = False
        self._delay = _EVENT_DELAY

    @property
    def redact(self) -> Redactor:
        return self.sensitive.redact

    @property
    def elapsed_ms(self) -> float:
        return round((self._loop.time() - self._zero) * 1000, 1)

    def event(self, type: str, path: str, data: dict[str, Any], key: str | None = None) -> None:
        if key is not None and key in self._claim.event_keys:
            return
        self._last_event += 1
        text = scrub_json(describe(data))
        self._batch.events.append(
            StoredEvent(self._last_event, key, type, self.elapsed_ms, path, text)
        )
        # A commit that is waiting takes the event along.
        if not self._waiters and self._timer is None and not self._closed:
            self._timer = self._loop.call_later(self._delay, self._flush_soon)

    def text(self, path: str, data: dict[str, Any]) -> None:
        shown = data | {"text": self.sensitive.redact_lasting(data["text"])}
        event = Event(None, "text", self.elapsed_ms, path, shown)
        self._notify(event, (listener for listener in self._listeners if listener.text))

    def with_files(self, codec: Codec[Any], limits: Limits) -> Codec[Any]:
        """Wrap `codec` for one step's result, whose files are stored ahead of its record."""
        source = partial(self._journal.file, self._claim.spec.id)
        return keeping_files(codec, self._files.update, source, limits)

    def add(self, record: Record) -> None:
        """Have a record stored with the next commit, or with the ending."""
        self._batch.records.append(record)

    def commit(self, record: Record | None = None) -> asyncio.Future[None]:
        """Store `record` and the events so far. Cancelling the wait does not stop the write."""
        if self._error is not None:
            raise self._error
        if record is not None:
            self._batch.records.append(record)
        stored = self._loop.create_future()
        self._waiters.append(stored)
        self._flush_soon()
        return stored

    async def finish(self, ending: Ending) -> RunInfo:
        await self.close()
        if self._error is not None:
            raise self._error
        self.event(event_types.run_end.name, "", event_types.run_end.data(status=ending.status))
        run = await self._journal.finish(self._claim, self._batch, ending)
        if self._listeners:
            *before, last = self._batch.events
            self._announce(before, veiled=False)
            run_end = with_result(Event.read(last, self.redact), run, self.redact)
            self._notify(run_end, self._listeners)
        return replace(run, hid_nothing=self.sensitive.is_empty)

    async def close(self) -> None:
        """Wait for the writes under way. After this, nothing is written unasked."""
        self._closed = True
        self._stop_timer()
        if self._flusher is not None:
            await self._flusher

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _flush_soon(self) -> None:
        self._stop_timer()
        if self._flusher is None and self._error is None:
            self._flusher = self._loop.create_task(self._flush())

    async def _flush(self) -> None:
        while self._waiters or (self._batch.events and self._timer is None and not self._closed):
            self._stop_timer()
            self._delay = _EVENT_DELAY if self.wants_text else _UNWATCHED_DELAY
            batch, self._batch = self._batch, Batch()
            waiters, self._waiters = self._waiters, []
            files = list(self._files)
            self._files.clear()
            try:
                if files:
                    await self._journal.keep_files(self._claim, files)
                await self._journal.append(self._claim, batch)
            except Exception as exc:
                self._fail(exc, waiters + self._waiters)
                break
            # Stored before it is announced: nobody may see a result that a crash could undo.
            self._announce(batch.events, veiled=self.sensitive.veiled)
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        self._flusher = None

    def _fail(self, error: Exception, waiters: Iterable[asyncio.Future[None]]) -> None:
        """Stop writing. One lost batch ends all writing, since later records may rest on it."""
        self._error = error
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(error)

    def _announce(self, events: Iterable[StoredEvent], *, veiled: bool) -> None:
        if not self._listeners:
            return
        trusted = [each for each in self._listeners if each.redacts_later or not veiled]
        others = [each for each in self._listeners if each not in trusted]
        for event in events:
            if trusted:
                self._notify(Event.read(event, self.redact), trusted)
            if others:
                self._notify(Event.read(event, self.redact, veiled=True), others)

    def _notify(self, event: Event, listeners: Iterable[Listener]) -> None:
        for listener in listeners:
            listener.notify(event)
