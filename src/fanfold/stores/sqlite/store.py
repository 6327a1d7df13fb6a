"""The `Store` interface, served by the worker thread."""

import asyncio
import atexit
import os
import weakref
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from fanfold.engine.errors import StoreError
from fanfold.engine.journal import (
    Batch,
    Behind,
    Claim,
    ConversationInfo,
    Ending,
    JsonText,
    MemoryKey,
    Record,
    RunInfo,
    RunSpec,
    RunStatus,
    StoredEvent,
    StoredMessage,
)
from fanfold.stores.sqlite import erasing, reads, writes
from fanfold.stores.sqlite.database import Database, FileDatabase
from fanfold.stores.sqlite.runs import Runs, tenure
from fanfold.stores.sqlite.worker import Worker

T = TypeVar("T")


class SqliteStore:
    """A store in the SQLite file at `path`, which is created by the first write."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._attach(FileDatabase(self.path))

    def _attach(self, database: Database) -> None:
        self._runs = Runs(database)
        self._worker = Worker(database)
        weakref.finalize(self, self._worker.stop).atexit = False
        _stores.add(self)

    async def claim(
        self, spec: RunSpec, *, reopen: Collection[RunStatus] = (), token: int | None = None
    ) -> Claim | RunInfo | Behind:
        answer: Claim | RunInfo | Behind | None = None

        def take(db: Connection) -> Claim | RunInfo | Behind:
            nonlocal answer
            answer = writes.claim(db, self._runs, spec, reopen, token)
            return answer

        def give_back(db: Connection) -> None:
            if isinstance(answer, Claim):
                writes.release(db, {tenure(answer): answer.previous or "interrupted"})

        await self._store_releases()
        try:
            return await self._worker.ask("write", take)
        except asyncio.CancelledError:  # or the run would stay busy with nobody executing it
            self._worker.tell("write", give_back)
            raise

    async def append(self, claim: Claim, batch: Batch) -> None:
        await self._worker.ask("write", lambda db: writes.append(db, claim, batch))

    async def finish(self, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
        return await self._worker.ask("write", lambda db: writes.finish(db, claim, batch, ending))

    async def release(self, claim: Claim, status: RunStatus = "interrupted") -> None:
        self._runs.given_up[tenure(claim)] = status
        with suppress(StoreError):  # the next claim tries again
            await self._store_releases()

    async def _store_releases(self) -> None:
        if given_up := self._runs.given_up.copy():
            await self._worker.ask("write", lambda db: writes.release(db, given_up))
            for held in given_up:
                self._runs.given_up.pop(held, None)

    async def run(self, run_id: str) -> RunInfo | None:
        stored = await self._read(lambda db: self._runs.find(db, run_id))
        return None if stored is None else stored.info

    async def runs(
        self,
        *,
        conversation: str | None = None,
        status: Collection[RunStatus] | None = None,
        flawed: bool = False,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        listed = self._runs.listed
        return await self._read(lambda db: listed(db, conversation, status, flawed, before, limit))

    async def records(self, run_id: str) -> list[Record]:
        return await self._read(lambda db: reads.records(db, run_id))

    async def events(
        self, run_id: str, *, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]:
        return await self._read(lambda db: reads.events(db, run_id, after, limit))

    async def sensitive(self, run_id: str) -> list[JsonText]:
        return await self._read(lambda db: reads.sensitive_of_run(db, run_id))

    async def open_conversation(self, conversation: ConversationInfo) -> ConversationInfo:
        return await self._worker.ask(
            "write", lambda db: writes.open_conversation(db, conversation)
        )

    async def conversation(self, conversation_id: str) -> ConversationInfo | None:
        return await self._read(lambda db: reads.conversation(db, conversation_id))

    async def conversations(
        self, *, status: str | None = None, limit: int | None = None
    ) -> list[ConversationInfo]:
        return await self._read(lambda db: reads.conversations(db, status, limit))

    async def messages(self, conversation_id: str) -> list[StoredMessage]:
        return await self._read(lambda db: reads.messages(db, conversation_id))

    async def recall(self, keys: Sequence[MemoryKey]) -> dict[MemoryKey, JsonText]:
        return await self._read(lambda db: reads.recall(db, keys))

    async def erase_conversation(self, conversation_id: str) -> int:
        return await self._worker.ask("erase", lambda db: erasing.conversation(db, conversation_id))

    async def erase_user(self, user_id: str) -> int:
        return await self._worker.ask("erase", lambda db: erasing.user(db, user_id))

    async def erase_run(self, run_id: str) -> bool:
        return bool(await self._worker.ask("erase", lambda db: erasing.run(db, run_id)))

    async def erase_runs(self, *, ended_before: float) -> int:
        return await self._worker.ask("erase", lambda db: erasing.old_runs(db, ended_before))

    async def aclose(self) -> None:
        """Runs still claimed through this store become interrupted. Using it again reopens it."""
        await self._worker.ask("close", lambda _: None)

    def _read(self, operation: Callable[[Connection], T]) -> asyncio.Future[T]:
        return self._worker.ask("read", operation)


_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Leave each store as one whole file, with no log or lock beside it."""
    for store in list(_stores):
        store._worker.stop(wait=1.0)
