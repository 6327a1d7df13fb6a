"""The interface that the shared operations need of a database."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Row: TypeAlias = Sequence[Any]
Operation: TypeAlias = Callable[["Db"], Coroutine[Any, Any, T]]
Mode: TypeAlias = Literal["read", "write", "erase", "bulk"]
"""`bulk` is a write that may take any time, and is never repeated."""

NO_LIMIT = 2**62
_VALUES_AT_ONCE = 100
COMPACTION_SECONDS = 30.0
"""How often an open store looks whether a compaction is due."""


class Db(Protocol):
    """An open transaction. Statements mark their values with `?`.

    An operation awaits nothing but these methods, since SQLite runs it with no event loop.
    """

    locking: str
    """Ends a query, to keep other writers from its rows until the transaction ends."""

    piece: int | None
    """How many rows an erasure may delete in one transaction. None if it holds up nobody else."""

    def using(self, index: str) -> str:
        """Return an index hint to follow a table's name, for a planner that needs one."""

    async def rows(self, query: str, *values: Any) -> Sequence[Row]: ...

    async def change(self, statement: str, *values: Any) -> int:
        """Execute a statement, and return the number of rows changed."""

    async def many(self, statement: str, rows: Sequence[Row]) -> None: ...

    async def count_on(self, table: str) -> None:
        """Advance the `seq` counter past the highest value that was inserted explicitly."""

    async def me(self) -> str:
        """Return the name under which this process owns runs, until it closes the store or dies."""

    async def alive(self, owner: str) -> bool: ...

    async def has_room(self) -> bool:
        """Whether the disk has room."""


class Backend(Protocol):
    """Runs each operation in a transaction. Writes with the same `key` go one at a time, those
    of one process in the order asked.
    """

    def ask(self, mode: Mode, operation: Operation[T], key: str = "") -> asyncio.Future[T]:
        """Queue an operation, and return its future.

        Cancelling the wait does not stop the operation.
        """

    def write_in_background(self, operation: Operation[object], key: str = "") -> None:
        """Queue a write whose result nobody waits for."""

    def close(self) -> asyncio.Future[None]:
        """Close once all that was asked is done, and what was erased has been compacted away.

        A later operation opens the database again.
        """

    def stop(self, wait: float = 0) -> None:
        """As `close`, from outside any event loop."""


async def one(db: Db, query: str, *values: Any) -> Row | None:
    rows = await db.rows(query, *values)
    return rows[0] if rows else None


async def rows_for(db: Db, query: str, *values: Any, each: Sequence[Any]) -> list[Row]:
    """Return the rows of a query whose last values, at `{}`, are a list of any length."""
    found: list[Row] = []
    for at in range(0, len(each), _VALUES_AT_ONCE):
        some = each[at : at + _VALUES_AT_ONCE]
        found += await db.rows(query.format(", ".join("?" * len(some))), *values, *some)
    return found
