"""Copying all of one store into an empty one, of either kind."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fanfold.engine.errors import FanfoldError
from fanfold.stores.schema import TABLES
from fanfold.stores.sql.db import Db, Operation, Row
from fanfold.stores.sql.store import SqlStore

Fetch: TypeAlias = Callable[[Operation[Any]], Any]

_PAGE = 200
_PAGE_OF_FILES = 4
_STOP_FIRST = "stop whatever uses it, and copy again"


async def copy_store(source: SqlStore, target: SqlStore) -> dict[str, int]:
    """Copy a store, and return the rows by table. The target gets all or, on any error, none."""
    loop = asyncio.get_running_loop()

    async def read(operation: Operation[Any]) -> Any:
        return await source._read(operation)

    def fetch(operation: Operation[Any]) -> Any:
        """Read the source's next page.

        It blocks the target's thread, which has nothing else to do.
        """
        return asyncio.run_coroutine_threadsafe(read(operation), loop).result()

    if await source.runs(status=["running"], limit=1):
        raise FanfoldError(f"the store to copy has a run under way; {_STOP_FIRST}")
    before = await source._read(_census)
    if not any(before[table] for table in TABLES):
        raise FanfoldError("the store to copy is empty, or does not exist; check its URL")
    await target._backend.ask("bulk", lambda db: _fill(db, fetch, before))
    return {table: before[table] for table in TABLES}


async def _census(db: Db) -> dict[str, Any]:
    """Return figures that change whenever a store is written to."""
    queries = {table: f"SELECT count(*) FROM {table}" for table in TABLES}
    queries["last run"] = "SELECT max(started) FROM runs"
    return {name: (await db.rows(query))[0][0] for name, query in queries.items()}


async def _fill(db: Db, fetch: Fetch, before: dict[str, Any]) -> None:
    if any((await _census(db)).values()):
        raise FanfoldError("the store to copy into is not empty; name a new one")
    for table, key in TABLES.items():
        width, after = key.count(",") + 1, ()
        while rows := fetch(_page(table, key, after)):
            marks = ", ".join("?" * (len(rows[0]) - width))
            await db.many(f"INSERT INTO {table} VALUES ({marks})", [row[width:] for row in rows])
            after = rows[-1][:width]
        if key == "seq":
            await db.count_on(table)
    if fetch(_census) != before:
        raise FanfoldError(f"the store was written to while it was being copied; {_STOP_FIRST}")


def _page(table: str, key: str, after: Row) -> Operation[Sequence[Row]]:
    """Read the next rows, each with its key in front."""
    where = f"WHERE ({key}) > ({', '.join('?' * len(after))})" if after else ""
    order = ", ".join(f"{table}.{column}" for column in key.split(", "))
    size = _PAGE_OF_FILES if table == "files" else _PAGE
    query = f"SELECT {key}, * FROM {table} {where} ORDER BY {order} LIMIT {size}"
    return lambda db: db.rows(query, *after)
