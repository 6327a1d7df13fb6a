"""The shared operations on a PostgreSQL connection."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fanfold.stores.postgres.disk import Disk
from fanfold.stores.postgres.presence import Presence
from fanfold.stores.sql.db import Row


class PostgresDb:
    locking = "FOR UPDATE"
    piece: int | None = None

    def __init__(self, connection: Any, presence: Presence, disk: Disk) -> None:
        self.changes = 0
        """How many rows `change` has changed."""
        self._connection = connection
        self._presence = presence
        self._disk = disk
        self._alive: dict[str, bool] = {}

    def using(self, index: str) -> str:
        return ""

    async def rows(self, query: str, *values: Any) -> Sequence[Row]:
        rows: Sequence[Row] = await self._connection.fetch(_numbered(query), *values)
        return rows

    async def change(self, statement: str, *values: Any) -> int:
        tag = await self._connection.execute(_numbered(statement), *values)
        last = tag.rpartition(" ")[2]
        self.changes += (count := int(last) if last.isdigit() else 0)
        return count

    async def many(self, statement: str, rows: Sequence[Row]) -> None:
        if rows:
            await self._connection.executemany(_numbered(statement), rows)

    async def count_on(self, table: str) -> None:
        await self.rows(
            f"SELECT setval(pg_get_serial_sequence(?, 'seq'), max(seq)) FROM {table}", table
        )

    async def me(self) -> str:
        await self._presence.established()
        return self._presence.name

    async def alive(self, owner: str) -> bool:
        if owner != self._presence.name and owner not in self._alive:
            # A shared lock, so that two who ask together do not take each other for the owner.
            query = "SELECT NOT pg_try_advisory_xact_lock_shared(hashtextextended(?, 0))"
            ((self._alive[owner],),) = await self.rows(query, owner)
        return self._alive.get(owner, True)

    async def has_room(self) -> bool:
        return await self._disk.has_room(self._connection)


@lru_cache(maxsize=256)
def _numbered(statement: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)
