"""Opening a SQLite database, and saying what is wrong with it."""

import errno
import logging
import sqlite3
import threading
import time
import weakref
from functools import cached_property
from pathlib import Path

from fanfold.engine.errors import StoreError
from fanfold.stores import schema
from fanfold.stores.sqlite.owners import LOCK_WAIT, LockFileOwners, Owners

APPLICATION_ID = int.from_bytes(b"fnfd")

# Rewriting a larger file would hold the lock for longer than other processes wait for it.
_LARGEST_REWRITE = 128 * 1024 * 1024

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
_OS_TROUBLES = {errno.EACCES: _READ_ONLY, errno.EROFS: _READ_ONLY, errno.ENOSPC: _FULL}

# Closing any handle on a file drops all of a process's locks on it, SQLite's too. So no thread
# may connect while another is creating the file.
_creating = threading.Lock()


class Database:
    """A database in memory. One thread uses it at a time."""

    name = "memory://"

    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None

    @cached_property
    def owners(self) -> Owners:
        return Owners()

    def connect(self, *, create: bool) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _connect(":memory:")
            # Its data outlives `close`, so the connection ends only with this object.
            weakref.finalize(self, self._connection.close).atexit = False
            self._migrate(self._connection)
        return self._connection

    def purge(self) -> None:
        """Remove every trace of deleted rows from the disk."""

    def close(self) -> None:
        self.owners.leave()

    def explain(self, exc: sqlite3.Error | OSError) -> StoreError:
        if isinstance(exc, TimeoutError):
            trouble: str | None = _LOCKED
        elif isinstance(exc, OSError):
            trouble = _OS_TROUBLES.get(exc.errno or 0)
        else:
            trouble = _TROUBLES.get(_code(exc))
        error = self._error(trouble or f"cannot be used ({exc}); check that file, {_ELSEWHERE}")
        error.__cause__ = exc
        return error

    def _error(self, trouble: str) -> StoreError:
        return StoreError(f"the store {self.name} {trouble}")

    def _format(self, db: sqlite3.Connection) -> int:
        """The database's format, which is 0 if it is blank. Refuses one that is not ours."""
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
            for migration in schema.MIGRATIONS[self._format(db) :]:
                for statement in migration:
                    db.execute(statement.format(serial="INTEGER PRIMARY KEY"))
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {schema.FORMAT}")


class FileDatabase(Database):
    """A database in a file, which is created by the first write."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.name = str(path)
        self._path = path
        self._blank = Database()

    @cached_property
    def owners(self) -> Owners:
        return LockFileOwners(Path(f"{self._path.resolve()}-owners"))

    def connect(self, *, create: bool) -> sqlite3.Connection:
        """Without `create`, a blank database stands in for one that does not exist yet."""
        if self._connection is None and (create or self._path.exists()):
            self._connection = self._open(create)
        return self._connection or self._blank.connect(create=True)

    def purge(self) -> None:
        """SQLite zeroes a deleted row, but not the copies left where it moved that row from."""
        if (db := self._connection) is None:
            return
        (size,) = db.execute(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        if size <= _LARGEST_REWRITE:
            db.execute("VACUUM")
        else:
            logging.getLogger("fanfold").warning(
                "the store %s is too large to rewrite while in use, so fragments of what was "
                "erased may stay in its unused space; run SQLite's VACUUM on it while it is idle",
                self.name,
            )
        ((busy, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if busy:
            raise self._error(
                "is being read by another program, so its log still holds what was erased; "
                "close that program and erase again"
            )

    def close(self) -> None:
        super().close()
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _open(self, create: bool) -> sqlite3.Connection | None:
        with _creating:
            if not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            db = _connect(str(self._path))
        try:
            version = self._format(db)
            if not version and not create:
                db.close()
                return None
            _use_log(db)
            if version < schema.FORMAT:
                self._migrate(db)
        except BaseException:
            db.close()
            raise
        return db


def _connect(target: str) -> sqlite3.Connection:
    return sqlite3.connect(target, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False)


def _use_log(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA secure_delete = ON")
    db.execute(f"PRAGMA journal_size_limit = {16 * 1024 * 1024}")
    give_up = time.monotonic() + LOCK_WAIT
    while True:  # SQLite does not wait for this lock when two processes want it together
        try:
            db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as exc:
            if _code(exc) != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.005)
        else:
            return


def _code(exc: sqlite3.Error) -> int:
    return getattr(exc, "sqlite_errorcode", 0) & 0xFF
