"""A SQLite database on disk."""

import shutil
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property, partial
from pathlib import Path

from fanfold.stores import schema
from fanfold.stores.sqlite import compaction
from fanfold.stores.sqlite.connections import (
    checkpoint,
    connect,
    is_full,
    pragma,
    retry_until_true,
    use_log,
)
from fanfold.stores.sqlite.database import PIECE, Database
from fanfold.stores.sqlite.owners import LockFileOwners
from fanfold.stores.sqlite.reserve import Reserve

_NO_ROOM = "met a disk error, or a disk too full even for erasing; see that it has some free space"

# Closing any handle on a file drops all of a process's locks on it, SQLite's too. So no thread
# may connect while another is creating the file.
_creating = threading.Lock()


class FileDatabase(Database):
    """A database in a file, which is created by the first write."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.name = str(path)
        self._path = path
        self._blank = Database()
        self._schedule: compaction.Schedule | None = None

    @cached_property
    def owners(self) -> LockFileOwners:
        return LockFileOwners(Path(f"{self._file}-owners"))

    @cached_property
    def _reserve(self) -> Reserve:
        return Reserve(self._file, self.owners)

    @cached_property
    def _file(self) -> Path:
        """Resolve the path, as SQLite keeps its log beside the file that a link leads to."""
        return self._path.resolve()

    def connect(self, *, create: bool) -> sqlite3.Connection:
        """Open a connection.

        Without `create`, a blank database stands in for one that does not exist yet.
        """
        if self._connection is None and (create or self._path.exists()):
            self._connection = self._open(create)
            if self._connection is not None:
                self._schedule = compaction.Schedule(self._file, self.compact)
        return self._connection or self._blank.connect(create=True)

    def note_write(self, largest_row: int) -> None:
        if self._connection is not None:
            self._reserve.keep(self._connection, largest_row)

    def note_erasure(self, *, changed: bool) -> None:
        if self._connection is not None:
            self.has_erased = True  # even if it found nothing, it ends what an earlier one began
            if changed:
                compaction.note_erasure(self._connection)

    def has_room(self) -> bool:
        return self._connection is None or self._reserve.has_room(self._connection)

    def with_room(self, attempt: Callable[[int], None]) -> None:
        """Run `attempt`. On a full disk, free the reserve, empty the log and try smaller pieces."""
        piece = PIECE
        with self._reserve.releasable() as free_reserve:
            while True:
                try:
                    if piece < PIECE:
                        free_reserve()
                        self._empty_log()
                    return attempt(piece)
                except (sqlite3.Error, OSError) as exc:
                    if not is_full(exc):
                        raise
                    if not (piece := piece // 4):
                        raise self._error(_NO_ROOM) from exc

    def _empty_log(self) -> None:
        with closing(connect(self._file)) as db:
            retry_until_true(lambda: checkpoint(db, "TRUNCATE"))

    def compact(self) -> None:
        """Compact the file. Any thread may call it. Raises `StoreError`."""
        try:
            with self.owners.lock("compacting", wait=-1):
                self.with_room(partial(compaction.compact, self._file))
        except TimeoutError:
            raise self._error(
                "is held by another program, so its file still has traces of what was erased; "
                "close that program and erase again"
            ) from None
        except (sqlite3.Error, OSError) as exc:
            raise self.explain(exc) from exc

    def close(self) -> None:
        super().close()
        if self._connection is None or self._schedule is None:
            return
        try:
            self._schedule.stop()
            if self.has_erased:
                self.compact()
        finally:
            self._connection.close()
            self._connection, self.has_erased = None, False
            self._reserve.restore()

    def _open(self, create: bool) -> sqlite3.Connection | None:
        with _creating:
            if not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            db = connect(self._file)
        try:
            version = self._format(db)
            if not version and not create:
                db.close()
                return None
            if not version:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            use_log(db)
            if version < schema.FORMAT:
                self._migrate(db)
            self._let_shrink(db)
        except BaseException:
            db.close()
            raise
        return db

    def _let_shrink(self, db: sqlite3.Connection) -> None:
        """Make the file able to shrink.

        A file of format 1 can shrink only once it has been rewritten, which takes room.
        """
        if pragma(db, "auto_vacuum"):
            return
        size = pragma(db, "page_count") * pragma(db, "page_size")
        if shutil.disk_usage(self._file.parent).free > 3 * size:
            with suppress(sqlite3.OperationalError):  # it is tried again at the next opening
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                db.execute("VACUUM")
                checkpoint(db)
