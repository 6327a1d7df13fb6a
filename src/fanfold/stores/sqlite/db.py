"""The shared operations on a SQLite connection, where nothing ever has to be awaited."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from fanfold.stores.sql.db import Operation, Row
from fanfold.stores.sqlite.database import Database

T = TypeVar("T")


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
        if rows:
            self._measure(rows)
            self._connection.executemany(statement, rows)

    async def count_on(self, table: str) -> None:
        """SQLite always counts on from the highest."""

    async def me(self) -> str:
        return self._database.owners.join()

    async def alive(self, owner: str) -> bool:
        return self._database.owners.alive(owner)

    async def has_room(self) -> bool:
        return self._database.has_room()

    def _measure(self, rows: Sequence[Row]) -> None:
        sizes = (sum(len(value) for value in row if type(value) in (str, bytes)) for row in rows)
        self.largest_row = max(self.largest_row, *sizes)
