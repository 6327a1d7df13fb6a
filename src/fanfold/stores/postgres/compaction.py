"""Removing the bytes of erased data from the server's tables, indexes and statistics."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import asyncpg

from fanfold.engine.errors import StoreError, Unreachable
from fanfold.stores.postgres import errors
from fanfold.stores.postgres.db import PostgresDb
from fanfold.stores.postgres.disk import FREE_RESERVE, KEEP_RESERVE
from fanfold.stores.postgres.rewrite import SESSION, discard_copy, rewrite, rewrite_locked
from fanfold.stores.schema import TABLES
from fanfold.stores.sql import db as shared
from fanfold.stores.sql.db import Db, Operation

T = TypeVar("T")
log = logging.getLogger("fanfold")

REST_SECONDS = 3600.0
"""A compaction rewrites the whole store, so open stores begin them no more often than this."""

_DUE = """SELECT erased FROM upkeep
    WHERE erased > cleared AND began <= clock_timestamp() - make_interval(secs => $1)"""
_TURN = "SELECT pg_try_advisory_lock(hashtextextended('fanfold compaction', 0))"
_OWNS_DATABASE = (
    "SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()"
)
_VACUUM = f"VACUUM (ANALYZE, INDEX_CLEANUP ON) {', '.join(TABLES)}"


def noting_erasure(operation: Operation[T]) -> Operation[T]:
    """Wrap an operation so that it makes a compaction due if it changes any row."""

    async def erase(db: Db) -> T:
        assert isinstance(db, PostgresDb)
        before = db.changes
        result = await operation(db)
        if db.changes != before:
            await db.change("UPDATE upkeep SET erased = erased + 1")
        return result

    return erase


class Compaction:
    """Runs compactions. One covers all earlier erasures, those of a dead process included."""

    def __init__(self, name: str, connect: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        self._name = name
        self._connect = connect
        self._schedule: asyncio.Task[None] | None = None
        self.has_erased = False
        """Whether closing has a compaction to wait for."""

    def start(self) -> None:
        if self._schedule is None:
            self._schedule = asyncio.create_task(self._now_and_then())

    async def close(self) -> None:
        """Finish compacting. Raises `StoreError` if what this process erased has left traces."""
        if self._schedule is not None:
            self._schedule.cancel()
            await asyncio.wait([self._schedule])
        while self.has_erased and not await self._compact(rest=0):
            await asyncio.sleep(0.1)

    async def _now_and_then(self) -> None:
        while True:
            await asyncio.sleep(shared.COMPACTION_SECONDS)
            try:
                await self._compact(REST_SECONDS)
            except Unreachable:  # whoever uses the store is told
                pass
            except StoreError as error:
                log.warning("%s", error)

    async def _compact(self, rest: float) -> bool:
        """Compact if that is due. False if it is, but another process is doing it."""
        try:
            async with self._connect() as connection:
                if await connection.fetchval(_DUE, rest) is None:
                    return True
                try:
                    if not await connection.fetchval(_TURN):
                        return False
                    if (erased := await connection.fetchval(_DUE, rest)) is not None:
                        await self._clear(connection, erased)
                    return True
                finally:
                    connection.terminate()  # and with it the lock and the settings
        except Exception as exc:
            raise errors.explain(self._name, exc) from None

    async def _clear(self, connection: Any, erased: int) -> None:
        try:
            await connection.execute("UPDATE upkeep SET began = now()")
            await connection.execute(SESSION)
            await _rewrite_tables(connection)
            await self._clear_statistics(connection)
            await connection.execute("UPDATE upkeep SET cleared = $1", erased)
        except (TimeoutError, asyncpg.LockNotAvailableError):
            raise StoreError(
                f"the store {self._name} is held by another program, so its files still have "
                "traces of what was erased; end that program's transaction and erase again"
            ) from None
        except asyncpg.DiskFullError:
            await _free_deleted_rows(connection)
            log.warning(
                "the store %s has no room for a copy of its largest table, so its files still have "
                "traces of what was erased; free some space and erase again",
                self._name,
            )
        with suppress(asyncpg.DiskFullError):  # the next one tries again
            await connection.execute(KEEP_RESERVE)

    async def _clear_statistics(self, connection: Any) -> None:
        """Clear the planner's statistics, which quote values such as the busiest customers' ids."""
        if await connection.fetchval(_OWNS_DATABASE):
            with suppress(TimeoutError):
                await rewrite_locked(connection, "pg_catalog.pg_statistic")
                return
        log.warning(
            "the files of the store %s may still have samples of what was erased; "
            "have the database's owner run VACUUM FULL pg_statistic",
            self._name,
        )


async def _rewrite_tables(connection: Any) -> None:
    await discard_copy(connection)
    try:
        for table in TABLES:
            await rewrite(connection, table)
    except Exception:
        with suppress(Exception):  # the next compaction does it
            await discard_copy(connection)
        raise


async def _free_deleted_rows(connection: Any) -> None:
    """Let the tables use their room again, which takes next to none."""
    await connection.execute("RESET lock_timeout")
    try:
        await connection.execute(_VACUUM)
    except asyncpg.DiskFullError:
        await connection.execute(FREE_RESERVE)
        await connection.execute(_VACUUM)
