"""Connecting to SQLite, and waiting for its locks."""

import errno
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

LOCK_WAIT = 5.0


def connect(path: Path | None) -> sqlite3.Connection:
    """Connect to a file that exists, or to a new database in memory."""
    db = sqlite3.connect(
        ":memory:" if path is None else f"{path.as_uri()}?mode=rw",
        timeout=LOCK_WAIT,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
        cached_statements=512,
    )
    db.execute("PRAGMA secure_delete = ON")
    return db


def use_log(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = FULL")
    db.execute(f"PRAGMA journal_size_limit = {16 * 1024 * 1024}")
    # SQLite does not wait for this lock when two processes want it together.
    retry_until_true(lambda: db.execute("PRAGMA journal_mode = WAL").fetchall())


def pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def checkpoint(db: sqlite3.Connection, mode: str = "PASSIVE") -> bool:
    """Copy the log into the file. False if a reader or another checkpoint held part of it back."""
    ((busy, logged, copied),) = db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
    return not busy and logged == copied


def retry_until_true(attempt: Callable[[], object], seconds: float | None = None) -> None:
    """Retry until the result is true and no lock is met, or raise `TimeoutError`."""
    give_up = time.monotonic() + (LOCK_WAIT if seconds is None else seconds)
    while True:
        try:
            if attempt():
                return
        except sqlite3.OperationalError as exc:
            if code(exc) != sqlite3.SQLITE_BUSY:
                raise
        if time.monotonic() > give_up:
            raise TimeoutError
        time.sleep(0.002)


def is_full(exc: BaseException) -> bool:
    """Whether the error means a full disk.

    SQLite reports some ways of meeting a full disk, and any quota, as a disk error.
    """
    if isinstance(exc, OSError):
        return exc.errno in (errno.ENOSPC, errno.EDQUOT)
    return code(exc) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def code(exc: BaseException) -> int:
    return getattr(exc, "sqlite_errorcode", 0) & 0xFF
