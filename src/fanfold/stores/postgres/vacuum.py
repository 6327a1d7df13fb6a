"""Having the server drop erased rows from its tables, indexes and statistics."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncpg

from fanfold.stores.postgres.disk import FREE_RESERVE, KEEP_RESERVE
from fanfold.stores.schema import TABLES
from fanfold.stores.sql import db

# The planner's statistics quote values, such as the ids of the busiest customers.
_STATEMENT = f"VACUUM (ANALYZE, INDEX_CLEANUP ON) {', '.join(TABLES)}"


class Vacuum:
    """Erasures that are close in time share one, and no reader or writer waits for it."""

    def __init__(self, execute: Callable[[str], Awaitable[None]]) -> None:
        self._execute = execute
        self._due = False
        self._closing = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def schedule(self) -> None:
        self._due = True
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._when_due())

    async def _vacuum(self) -> None:
        self._due = False
        try:
            try:
                await self._execute(_STATEMENT)
            except asyncpg.DiskFullError:
                await self._execute(FREE_RESERVE)
                await self._execute(_STATEMENT)
        except Exception as exc:
            logging.getLogger("fanfold").warning("erased rows are left to autovacuum: %s", exc)
        else:
            with suppress(Exception):  # the next one tries again
                await self._execute(KEEP_RESERVE)

    async def close(self) -> None:
        self._closing.set()
        if self._task is not None:
            await self._task

    async def _when_due(self) -> None:
        while self._due:
            with suppress(TimeoutError):
                async with asyncio.timeout(db.COMPACTION_SECONDS):
                    await self._closing.wait()
            await self._vacuum()
