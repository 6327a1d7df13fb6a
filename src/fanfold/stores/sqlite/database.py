"""Opening a SQLite database, and saying what is wrong with it."""

import errno
import sqlite3
import weakref
from collections.abc import Callable
from functools import cached_property

from fanfold.engine.errors import StoreError
from fanfold.stores import schema
from fanfold.stores.sqlite.connections import code, connect
from fanfold.stores.sqlite.owners import Owners

APPLICATION_ID = int.from_bytes(b"fnfd")
PIECE = 1024
"""How many rows are deleted, or pages moved, while other writers wait."""

# `erased` counts erasures, and `cleared` those of which no trace is left. A file of format 1 may
# hold traces.
_UPKEEP = (
    """CREATE TABLE upkeep (erased INTEGER NOT NULL, cleared INTEGER NOT NULL,
        passes INTEGER NOT NULL, largest_row INTEGER NOT NULL)""",
    """INSERT INTO upkeep SELECT user_version > 0, 0, 0,
        (SELECT coalesce(max(length(value)), 0) FROM records) FROM pragma_user_version""",
)

_ELSEWHERE = "or name another store with --store or FANFOLD_STORE"
_LOCKED = f"is locked by another program; close that program and try again, {_ELSEWHERE}"
_DAMAGED = f"is damaged, or is not a database; restore it from a backup, move it away, {_ELSEWHERE}"
_READ_ONLY = f"cannot be written; make it and its folder writable, {_ELSEWHERE}"
_FULL = "cannot grow, as the disk is full; free some space, or delete old runs with `fanfold prune`"
_TROUBLES = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: f"met a disk error; see whether the disk is full, {_ELSEWHERE}",
}
_OS_TROUBLES = {
    errno.EACCES: _READ_ONLY,
    errno.EROFS: _READ_ONLY,
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
}


class Database:
    """A database in memory. One thread uses it at a time."""

    name = "memory://"
    has_erased = False
    """Whether closing has a compaction to wait for."""

    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None

    @cached_property
    def owners(self) -> Owners:
        return Owners()

    def connect(self, *, create: bool) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(None)
            # Its data outlives `close`, so the connection ends only with this object.
            weakref.finalize(self, self._connection.close).atexit = False
            self._migrate(self._connection)
        return self._connection

    def note_write(self, largest_row: int) -> None:
        """Called before a write commits, which it may refuse by raising `OSError`."""

    def note_erasure(self, *, changed: bool) -> None:
        """Called before a piece of an erasure commits."""

    def has_room(self) -> bool:
        return True

    def with_room(self, attempt: Callable[[int], None]) -> None:
        """Do what must work on a full disk. `attempt` is given the size of piece to try."""
        attempt(PIECE)

    def close(self) -> None:
        self.owners.leave()

    def explain(self, exc: sqlite3.Error | OSError) -> StoreError:
        if isinstance(exc, TimeoutError):
            trouble: str | None = _LOCKED
        elif isinstance(exc, OSError):
            trouble = _OS_TROUBLES.get(exc.errno or 0)
        else:
            trouble = _TROUBLES.get(code(exc))
        error = self._error(trouble or f"cannot be used ({exc}); check that file, {_ELSEWHERE}")
        error.__cause__ = exc
        return error

    def _error(self, trouble: str) -> StoreError:
        return StoreError(f"the store {self.name} {trouble}")

    def _format(self, db: sqlite3.Connection) -> int:
        """Return the database's format, which is 0 if it is blank. Refuses one that is not ours."""
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION_ID and (application or version or tables):
            raise self._error(f"is another program's database; move it away, {_ELSEWHERE}")
        if version > schema.FORMAT:
            raise self._error(f"{schema.too_new(version)}, {_ELSEWHERE}")
        return int(version)

    def _migrate(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Read under the lock, since another process may have migrated it meanwhile.
            version = self._format(db)
            for migration in schema.MIGRATIONS[version:]:
                for statement in migration:
                    db.execute(statement.format(serial="INTEGER PRIMARY KEY"))
            for statement in _UPKEEP if version < 2 else ():
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {schema.FORMAT}")
