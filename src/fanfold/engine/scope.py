"""A place in a run, through which code takes steps and emits events."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Unpack

from fanfold.engine.clock import Clock
from fanfold.engine.codec import digest, dumps
from fanfold.engine.errors import LimitExceeded
from fanfold.engine.event_types import EventType, Fields, StepNotes
from fanfold.engine.journal import Record
from fanfold.engine.redaction import spellings
from fanfold.engine.run import Run
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.side_effects import SideEffects
from fanfold.engine.slots import Slots
from fanfold.engine.usage import Usage

_NOT_IN_A_NAME = re.compile("[/%\x00-\x1f\ud800-\udfff]")


class Scope:
    """A path in a run.

    Paths and events are numbered in the order that code asks for them, so one scope belongs to
    one task: give each concurrent branch a child of its own, made before they start.

    In a pipeline's run, `node` is the path of the outermost step or agent that it is part of.
    Where this execution may come to a place twice, `recent` holds its own records from there down.
    """

    __slots__ = (
        "_counts",
        "clocks",
        "key",
        "name",
        "node",
        "notes",
        "path",
        "recent",
        "run",
        "usage",
    )

    def __init__(
        self,
        run: Run,
        path: str = "",
        name: str = "",
        clocks: tuple[Clock, ...] = (),
        node: str = "",
        recent: dict[str, Record] | None = None,
    ) -> None:
        self.run = run
        self.path = path
        self.name = name
        self.clocks = clocks
        self.node = node
        self.recent = recent
        self.key: str | None = None
        self.notes: StepNotes = {}
        self.usage: Usage | None = None
        self._counts: dict[str, int] = {}

    def child(self, name: str) -> "Scope":
        """Return the place `path/name`. The caller sees to it that the name is used once."""
        return self._under(name, "")

    def next(self, name: str) -> "Scope":
        """Return the place `path/name#0`, then `path/name#1`, and so on."""
        return self._under(name, f"#{self.count(name)}")

    def count(self, what: str) -> int:
        """Count `what`, and return how often it was counted here before."""
        before = self._counts.get(what, 0)
        self._counts[what] = before + 1
        return before

    def emit(self, event: EventType[Fields], /, *_: Fields.args, **data: Fields.kwargs) -> None:
        """Add an event to the trace, unless an earlier execution of this run did."""
        self.add_event(event.name, data)

    def add_event(self, type: str, data: dict[str, Any]) -> None:
        """As `emit`, for a wrapper whose own signature checks the fields."""
        key = f"{self.path} {type} {self.count(f' {type}')}"
        self.run.writer.event(type, self.path, data, key)

    @property
    def record(self) -> Record | None:
        """The stored record of the step at this place."""
        path, run = self.path, self.run
        recent = self.recent.get(path) if self.recent else None
        return recent or run.adopted.get(path) or run.claim.records.get(path)

    async def commit(self, record: Record) -> None:
        """Store the record of the step at this place."""
        if self.recent is not None:
            self.recent[self.path] = record
        await self.run.writer.commit(record)

    def remember(self, value: Any) -> None:
        """Keep JSON data as the record of this place. It is stored no later than any after it."""
        record = Record(self.path, "ok", "", dumps(value), None)
        if self.recent is not None:
            self.recent[self.path] = record
        self.run.writer.add(record)

    def remembered(self) -> Any:
        """Return what `remember` was last given here, or None."""
        return None if (record := self.record) is None else json.loads(record.value)

    def adopt(self, record: Record) -> None:
        """Have the step at this place replay a record that was made at another."""
        self.run.adopted[self.path] = record._replace(path=self.path, usage=None)

    def note(self, **details: Unpack[StepNotes]) -> None:
        """Add details to the `step_end` event of the step at this place."""
        self.notes.update(details)

    @property
    def wants_text(self) -> bool:
        return self.run.writer.wants_text

    def text(self, text: str, **data: Any) -> None:
        """Send a piece of text to whoever is reading. It is not stored."""
        if text and self.wants_text:
            self.run.writer.text(self.path, {"text": text, **data})

    @property
    def sensitive(self) -> SensitiveValues:
        return self.run.writer.sensitive

    @property
    def side_effects(self) -> SideEffects:
        return self.run.writer.side_effects

    def hide(self, value: Any) -> None:
        """Mark a value as sensitive: from now on it is redacted wherever events are read."""
        self.sensitive.hide(spellings(value))

    def charge(self, usage: Usage) -> None:
        """Count what the step at this place paid for, whether or not it goes on to succeed."""
        if self.usage is None:
            self.usage = Usage()
        self.usage.add(usage)
        self.run.usage.add(usage)

    def now(self) -> datetime:
        """Return the time at which the run began. A replay sees the same time."""
        return datetime.fromtimestamp(self.run.claim.started, UTC)

    def seed(self) -> str:
        """Return fresh random text at each call. A replay sees the same sequence."""
        return digest([self.run.id, self.run.claim.started, self.path, self.count(" seed")])

    @property
    def idempotency_key(self) -> str:
        """The key of the step here, or that of the call it repeats if that was first made
        elsewhere.
        """
        return self.key or digest([self.run.id, self.path])

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Stop the timeouts of this step and those around it. Deadlines still hold."""
        clocks, since = self.clocks, time.perf_counter()
        for clock in clocks:
            clock.pause()
        try:
            yield
        finally:
            for clock in clocks:
                clock.resume()
            waited = (time.perf_counter() - since) * 1000
            self.notes["waitedMs"] = round(self.notes.get("waitedMs", 0) + waited, 1)

    def model_slot(self) -> "_ModelSlot":
        """Hold a slot of the run and one of the process for a model call; charge it inside."""
        return _ModelSlot(self)

    def _under(self, name: str, number: str) -> "Scope":
        part = _NOT_IN_A_NAME.sub(_escaped, name) + number
        path = f"{self.path}/{part}" if self.path else part
        return Scope(self.run, path, name, self.clocks, self.node, self.recent)


class _ModelSlot:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._held: list[Slots] = []

    async def __aenter__(self) -> None:
        run = self._scope.run
        limit = run.rules.limits.model_calls_per_turn
        if run.rules.count_model_calls and run.usage.model_calls + run.calls_under_way >= limit:
            raise LimitExceeded("the number of model calls", "model_calls_per_turn", limit)
        run.calls_under_way += 1
        try:
            for slots in run.slots:
                if not slots.try_acquire():
                    with self._scope.waiting():
                        await slots.acquire(run.id)
                self._held.append(slots)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._scope.run.calls_under_way -= 1
        for slots in self._held:
            slots.release()


def _escaped(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
