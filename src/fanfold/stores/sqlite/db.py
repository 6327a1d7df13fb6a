"""The shared operations on a SQLite connection, where nothing ever has to be awaited."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import length_hint
from sqlite3 import Connection
from typing import Any, TypeVar

from fanfold.stores.sql.db import Operation, Row
from fanfold.stores.sqlite.database import Database

T = TypeVar("T")

_ONE_ROW = re.compile(r"(?<=VALUES )\(\?(?:, \?)*\)")
_ROWS_AT_ONCE = 25


class SqliteDb:
    locking = ""  # a writer has the whole database to itself

    def __init__(self, connection: Connection, database: Database, piece: int | None) -> None:
        self.piece = piece
        self.largest_row = 0
        """Roughly, in bytes, of those written."""
        self._connection = connection
        self._database = database

    def perform(self, operation: Operation[T]) -> T:
        try:
            operation(self).send(None)
        except StopIteration as end:
            result: T = end.value
            return result
        raise RuntimeError("a store's operation may await nothing but its database")

    def using(self, index: str) -> str:
        return f"INDEXED BY {index}"

    async def rows(self, query: str, *values: Any) -> Sequence[Row]:
        return self._connection.execute(query, values).fetchall()

    async def change(self, statement: str, *values: Any) -> int:
        self._measure([values])
        return self._connection.execute(statement, values).rowcount

    async def many(self, statement: str, rows: Sequence[Row]) -> None:
        """Execute a statement for many rows.

        Each row that SQLite runs alone must wait for the GIL, so inserts go in groups.
        """
        if not rows:
            return
        self._measure(rows)
        if _ONE_ROW.search(statement) is None:
            self._connection.executemany(statement, rows)
            return
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            group = rows[at : at + _ROWS_AT_ONCE]
            values = list(chain.from_iterable(group))
            self._connection.execute(_for_rows(statement, len(group)), values)

    async def count_on(self, table: str) -> None:
        """Do nothing, as SQLite always continues from the highest value."""

    async def me(self) -> str:
        return self._database.owners.join()

    async def alive(self, owner: str) -> bool:
        return self._database.owners.alive(owner)

    async def has_room(self) -> bool:
        return self._database.has_room()

    def _measure(self, rows: Sequence[Row]) -> None:
        sizes = [sum(map(length_hint, row)) for row in rows]
        self.largest_row = max(self.largest_row, *sizes)


@lru_cache(maxsize=256)
def _for_rows(statement: str, count: int) -> str:
    return _ONE_ROW.sub(lambda row: ", ".join([row[0]] * count), statement, count=1)
