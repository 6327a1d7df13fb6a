"""Disk space that is set aside, because deleting from SQLite takes room before it gives any."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from fanfold.stores.sqlite.connections import pragma
from fanfold.stores.sqlite.owners import LockFileOwners

_SPARE = 1024 * 1024
_STEP = 256 * 1024
_MOST_EXCESS = 8 * 1024 * 1024


class Reserve:
    """A file beside the database. No write is committed unless it is large enough for an erasure,
    which must first copy the log into the database, and then log the zeros of a whole row.
    """

    def __init__(self, database: Path, owners: LockFileOwners) -> None:
        self._database = database
        self._path = owners.folder / "reserve"
        self._owners = owners
        self._lent = 0
        self._page_size = 0

    def keep(self, db: sqlite3.Connection, largest_row: int) -> None:
        """Top up the reserve before a write commits. Raises `OSError` if the disk has no room."""
        if largest_row > _STEP:
            db.execute("UPDATE upkeep SET largest_row = max(largest_row, ?)", (largest_row,))
        needed, held = self._needed(db), self._held()
        if needed <= held <= needed + _MOST_EXCESS:
            return
        try:
            with self._owners.lock("lent", wait=0):
                self._resize(needed + _STEP)
        except TimeoutError:  # an erasure is using the room
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None

    def has_room(self, db: sqlite3.Connection) -> bool:
        missing = max(0, self._needed(db) - self._held())
        return shutil.disk_usage(self._database.parent).free >= missing + _SPARE

    @contextmanager
    def releasable(self) -> Iterator[Callable[[], None]]:
        """Yield a function that frees the reserve. No writer refills it before the block ends."""
        with ExitStack() as stack:

            @cache
            def free() -> None:
                stack.enter_context(self._owners.lock("lent", wait=-1))
                self._lent = self._held() or self._lent
                self._path.unlink(missing_ok=True)

            yield free

    def restore(self) -> None:
        """Refill the freed reserve, if there is room, before another program takes the space."""
        lent, self._lent = self._lent, 0
        if lent:
            with suppress(OSError), self._owners.lock("lent", wait=0):
                self._resize(max(lent, self._held()))

    def _needed(self, db: sqlite3.Connection) -> int:
        ((largest_row,),) = db.execute("SELECT largest_row FROM upkeep").fetchall()
        self._page_size = self._page_size or pragma(db, "page_size")
        size = pragma(db, "page_count") * self._page_size
        only_logged = size - self._database.stat().st_size
        # The log's frames have headers, and pointer maps change too.
        return int(_SPARE + max(only_logged, largest_row * 1.02))

    def _held(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def _resize(self, size: int) -> None:
        self._path.touch(mode=0o600)
        with self._path.open("r+b", buffering=0) as file:
            held = file.seek(0, os.SEEK_END)
            try:
                # Random, since a file system that compresses would keep no room for zeros.
                while file.tell() < size:
                    file.write(os.urandom(_STEP))
            except OSError as exc:
                if exc.errno == errno.EFBIG:  # a limit on each file, which no reserve helps with
                    return
                file.truncate(held)
                raise
            file.truncate(size)
