"""The interface between a cluster and the store that its machines share."""

import asyncio
import hashlib
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from fanfold.engine.journal import RunInfo, RunSpec, RunStatus
from fanfold.engine.store import Store


@dataclass(frozen=True, slots=True)
class Terms:
    """How a run is handed over.

    With `wait`, a turn queues behind its conversation's others. `streamed` says that somebody
    reads its text. `parent` is the run that it is a batch of.
    """

    task_queue: str
    wait: bool = False
    streamed: bool = False
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class Accepted:
    """The result of a handover.

    `previous` is the run's status before, and None if it is new. `last_event` is from then.
    """

    run: RunInfo
    previous: RunStatus | None
    last_event: int = 0


@dataclass(frozen=True, slots=True)
class Ticket:
    """The run at the head of a line, and the token that was last stored with it.

    It `is_ready` unless it waits, and has neither been woken nor reached its deadline.
    """

    run: RunInfo
    token: int
    is_ready: bool
    streamed: bool
    cancelling: bool


def line_key(line: str, task_queue: str) -> str:
    """Return a line's name for use outside the store, where its id could not be erased."""
    return hashlib.sha256(f"{task_queue}/{line}".encode()).hexdigest()


class Handovers(Protocol):
    """Runs that wait for a worker. Those of one line (`RunSpec.line`) go in the order accepted."""

    async def accept(self, spec: RunSpec, reopen: Collection[RunStatus], terms: Terms) -> Accepted:
        """Store the run as `queued`, unless it is under way or has ended for good.

        Raises `ConversationBusy` as `Journal.claim` does, unless the terms say to wait.
        """

    async def withdraw(self, spec: RunSpec) -> bool:
        """Erase a queued run that no worker has ever claimed. False if one has."""

    async def head(self, key: str) -> Ticket | None:
        """The first unfinished run of the line with this `line_key`, in the project that gave that
        queue a run of it.
        """

    async def status(self, run_id: str) -> RunStatus | None:
        """Return a run's status as stored, so `running` even if its owner is gone."""

    async def is_cancelling(self, run_id: str) -> bool: ...

    async def ask_to_cancel(self, run_id: str) -> dict[str, str]:
        """Mark a handed-over run and its batches. Returns the unfinished, with their lines."""

    async def stragglers(self, task_queue: str, before: float) -> list[tuple[str, bool]]:
        """List the oldest lines in which nothing executes, and whether each is a batch's."""


class Notices(Protocol):
    """Short JSON messages between processes. They keep their order, and can be lost."""

    def send(self, subject: str, message: Any) -> None: ...

    def subscribe(self, subject: str | None) -> AbstractContextManager[asyncio.Queue[Any]]:
        """Receive the messages on a subject or, with None, on every subject."""

    async def listening(self) -> None:
        """Start listening, and return once subscriptions work."""


@runtime_checkable
class SharedStore(Store, Protocol):
    @property
    def handovers(self) -> Handovers: ...

    @property
    def notices(self) -> Notices: ...
