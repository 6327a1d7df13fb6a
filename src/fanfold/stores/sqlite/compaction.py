"""Removing erased data and free pages from a file and its log, while others go on writing."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fanfold.engine.errors import StoreError
from fanfold.stores.sql import db as shared
from fanfold.stores.sqlite.connections import checkpoint, connect, pragma, retry_until_true, use_log
from fanfold.stores.sqlite.pages import clear_gaps, logged_pages

_READERS_SECONDS = 0.25
_PASSES = 3


def note_erasure(db: sqlite3.Connection) -> None:
    db.execute("UPDATE upkeep SET erased = erased + 1")


def _is_due(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT erased > cleared FROM upkeep").fetchall()[0][0])


def compact(path: Path, piece: int) -> None:
    """Compact the file, if anything was erased. The caller keeps other compactions out.

    Raises `TimeoutError` if another program stays in a transaction.
    """
    with closing(connect(path)) as writer, closing(connect(path)) as reader:
        if not _is_due(reader):
            return
        use_log(writer)
        use_log(reader)
        # A checkpoint that waits for readers keeps writers waiting too.
        writer.execute("PRAGMA busy_timeout = 10")
        _shrink(writer, piece)
        erased = _clear(path, writer, reader)
        retry_until_true(lambda: checkpoint(writer) and checkpoint(writer, "TRUNCATE"))
        with _writing(writer):
            writer.execute("UPDATE upkeep SET cleared = ?", (erased,))


def _shrink(db: sqlite3.Connection, piece: int) -> None:
    """Give free pages back to the disk, and leave the write lock to others half of the time."""
    slices = -(-pragma(db, "freelist_count") // piece) if pragma(db, "auto_vacuum") else 0
    for _ in range(slices):
        began = time.monotonic()
        retry_until_true(lambda: db.executescript(f"PRAGMA incremental_vacuum({piece})"))
        checkpoint(db)
        time.sleep(min(time.monotonic() - began, 0.1))


def _clear(path: Path, writer: sqlite3.Connection, reader: sqlite3.Connection) -> int:
    """Clear erased bytes. Writers cannot wait for a slow reader, so such a reader fails a pass."""
    for _ in range(_PASSES):
        _freeze(writer, reader)
        clear_gaps(path)
        with suppress(TimeoutError):
            return _catch_up(path, writer, reader)
        reader.rollback()
    raise TimeoutError


def _freeze(writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
    """Leave `reader` on a snapshot that is all in the file. No checkpoint may change the file
    under it, so until it ends, whatever is written stays in the log.
    """

    def attempt() -> bool:
        checkpoint(reader)  # most of it, while writers need not wait
        with _writing(writer):
            if frozen := checkpoint(reader):
                reader.execute("BEGIN")
                _is_due(reader)  # the first read takes the snapshot
            return frozen

    retry_until_true(attempt)


def _catch_up(path: Path, writer: sqlite3.Connection, reader: sqlite3.Connection) -> int:
    """Clear the pages written since `_freeze`. Returns the number of erasures that this covers."""
    with _writing(writer):
        changed = logged_pages(path, pragma(writer, "page_size"))
        reader.rollback()
        retry_until_true(lambda: checkpoint(reader), _READERS_SECONDS)
        clear_gaps(path, changed)
        # A commit makes every other connection drop its cache, whose pages still have their gaps.
        writer.execute("UPDATE upkeep SET passes = passes + 1")
        return int(writer.execute("SELECT erased FROM upkeep").fetchone()[0])


@contextmanager
def _writing(db: sqlite3.Connection) -> Iterator[None]:
    retry_until_true(lambda: db.execute("BEGIN IMMEDIATE"))
    with db:
        yield


class Schedule:
    """Compacts now and then until it is stopped, so a dead process's erasures are cleared too."""

    def __init__(self, path: Path, compact: Callable[[], None]) -> None:
        self._path = path
        self._compact = compact
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="fanfold-compaction", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._stopped.wait(shared.COMPACTION_SECONDS):
            try:
                if self._is_due():
                    self._compact()
            except StoreError as error:
                logging.getLogger("fanfold").warning("%s", error)

    def _is_due(self) -> bool:
        try:
            with closing(connect(self._path)) as db:
                return _is_due(db)
        except sqlite3.Error:  # whoever uses the store is told what is wrong with it
            return False
