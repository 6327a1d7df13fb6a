"""Transactions on a PostgreSQL server that may restart at any moment. One event loop uses it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import asyncpg

from fanfold.stores.postgres import errors
from fanfold.stores.postgres.compaction import Compaction, noting_erasure
from fanfold.stores.postgres.connecting import Connector
from fanfold.stores.postgres.db import PostgresDb
from fanfold.stores.postgres.disk import Disk
from fanfold.stores.postgres.migrations import migrate
from fanfold.stores.postgres.presence import Presence
from fanfold.stores.sql.db import Mode, Operation

T = TypeVar("T")

POOL_SIZE = 8
PATIENCE = 3.0
"""For how many seconds an operation is tried again while the server is away."""

_ANSWER_SECONDS: dict[Mode, float | None] = {"read": 20, "write": 20, "erase": 600, "bulk": None}
_RECEIPT_SECONDS = 600


class Server:
    def __init__(self, url: str, on_notice: Callable[[str], None]) -> None:
        self._connect = Connector(url).connect
        self._name = errors.shown(url)
        self.presence = Presence(self._connect, on_notice)
        self._pool: Any = None
        self._migrated = False
        self._keys: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._tidied = time.monotonic()
        self._disk = Disk()
        self.compaction = Compaction(self._name, lambda: self._connection(None))

    async def perform(
        self, mode: Mode, operation: Operation[T], key: str = "", patience: float | None = None
    ) -> T:
        patience = PATIENCE if patience is None else patience
        give_up, pause = time.monotonic() + (0 if mode == "bulk" else patience), 0.01
        operation = noting_erasure(operation) if mode == "erase" else operation
        write = None if mode == "read" else _Write(operation, key)
        async with self._keys.setdefault(key, asyncio.Lock()) if key else nullcontext():
            while True:
                try:
                    result = await self._attempt(mode, operation, write)
                    if mode == "erase":
                        self.compaction.has_erased = True
                    return result
                except asyncpg.DiskFullError as exc:
                    self._disk.full = True
                    if mode != "erase" or write is None or not write.leaves_receipt:
                        raise errors.explain(self._name, exc) from None
                    write.leaves_receipt = False  # only that takes room, and erasing may repeat
                except Exception as exc:
                    if not errors.is_passing(exc) or time.monotonic() > give_up:
                        raise errors.explain(self._name, exc) from None
                await asyncio.sleep(pause := min(pause * 2, 0.25))

    async def close(self) -> None:
        await self.presence.close()
        try:
            await self.compaction.close()
        finally:
            if self._pool is not None:
                self._pool.terminate()

    async def _attempt(self, mode: Mode, operation: Operation[T], write: "_Write | None") -> T:
        if not self._migrated:
            await self._migrate()
        async with self._connection(_ANSWER_SECONDS[mode]) as connection:
            db = PostgresDb(connection, self.presence, self._disk)
            if write is None:
                return await operation(db)
            if time.monotonic() > self._tidied + _RECEIPT_SECONDS / 10:
                self._tidied = time.monotonic()
                age = f"interval '{_RECEIPT_SECONDS} seconds'"
                await db.change(f"DELETE FROM receipts WHERE at < now() - {age}")
            async with _transaction(connection, unhurried=mode == "bulk"):
                result: T = await write.once(db)
            return result

    async def _migrate(self) -> None:
        async with (
            self._connection(None) as connection,
            _transaction(connection),
        ):
            await migrate(PostgresDb(connection, self.presence, self._disk), self._name)
        self._migrated = True
        self.compaction.start()

    @asynccontextmanager
    async def _connection(self, seconds: float | None) -> AsyncIterator[Any]:
        if self._pool is None:
            self._pool = asyncpg.create_pool(
                min_size=0, max_size=POOL_SIZE, connect=self._connect, reset=_keep_as_it_is
            )
        pool = await self._pool
        connection = await pool.acquire(timeout=_ANSWER_SECONDS["read"])
        try:
            async with asyncio.timeout(seconds):
                yield connection
        except TimeoutError:
            connection.terminate()  # a server that is silent would not answer a rollback either
            raise
        finally:
            await pool.release(connection)


class _Write:
    """A write that takes effect once, however often it is tried.

    The answer to a commit can be lost, so the transaction leaves a receipt. An attempt that finds
    it there returns the result of the attempt before.
    """

    def __init__(self, operation: Operation[Any], key: str) -> None:
        self._operation = operation
        self._key = key
        self._receipt = os.urandom(16).hex()
        self._result: Any = None
        self.leaves_receipt = True

    async def once(self, db: PostgresDb) -> Any:
        if not self.leaves_receipt:
            return await self._operation(db)
        first = await db.change(
            "INSERT INTO receipts (id) SELECT ? FROM pg_advisory_xact_lock(hashtextextended(?, 1))"
            " ON CONFLICT DO NOTHING",
            self._receipt,
            self._key or self._receipt,
        )
        if first:
            self._result = await self._operation(db)
        return self._result


@asynccontextmanager
async def _transaction(connection: Any, *, unhurried: bool = False) -> AsyncIterator[None]:
    no_limit = "; SET LOCAL idle_in_transaction_session_timeout = 0" if unhurried else ""
    await connection.execute(f"BEGIN{no_limit}")
    try:
        yield
    except Exception:
        await connection.execute("ROLLBACK")
        raise
    await connection.execute("COMMIT")


async def _keep_as_it_is(connection: Any) -> None:
    """Skip the reset of a pooled connection: no operation leaves anything on it."""
