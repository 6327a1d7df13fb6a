"""The thread that talks to SQLite, so that no event loop ever waits for the disk."""

import asyncio
import logging
import queue
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from fanfold.engine.errors import SettingsError, StoreError
from fanfold.stores.sql.db import Mode, Operation
from fanfold.stores.sqlite.connections import is_full
from fanfold.stores.sqlite.database import Database
from fanfold.stores.sqlite.db import SqliteDb

T = TypeVar("T")
_Mode = Literal["read", "write", "erase", "close"]


@dataclass(slots=True)
class _Job:
    mode: _Mode
    operation: Operation[Any] | None
    future: asyncio.Future[Any] | None
    result: Any = None
    error: Exception | None = None


class Worker:
    """Commits together whatever queued up during the commit before. There is no timer."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None

    def ask(self, mode: Mode, operation: Operation[T], key: str = "") -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        self._put(_Job("write" if mode == "bulk" else mode, operation, future))
        return future

    def write_in_background(self, operation: Operation[object], key: str = "") -> None:
        self._put(_Job("write", operation, None))

    def close(self) -> asyncio.Future[None]:
        future = asyncio.get_running_loop().create_future()
        self._put(_Job("close", None, future))
        return future

    def stop(self, wait: float = 0) -> None:
        if (thread := self._thread) is not None and thread.is_alive():
            self._put(_Job("close", None, None))
            if wait:
                thread.join(None if self._database.has_erased else wait)

    def _put(self, job: _Job) -> None:
        with self._lock:
            if self._thread is not None and not self._thread.is_alive():
                raise StoreError(
                    f"the store {self._database.name} was open when this process was forked; "
                    'start processes with multiprocessing.get_context("spawn")'
                )
            self._jobs.put(job)
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="fanfold-store", daemon=True)
                thread.start()
                self._thread = thread

    def _serve(self) -> None:
        while True:
            if self._serve_queued():
                with self._lock:
                    if self._jobs.empty():
                        self._thread = None
                        return

    def _serve_queued(self) -> bool:
        """Serve every job that is waiting, and say whether the database was closed."""
        first = self._jobs.get()
        jobs: defaultdict[_Mode, list[_Job]] = defaultdict(list, {first.mode: [first]})
        while not self._jobs.empty():
            job = self._jobs.get()
            jobs[job.mode].append(job)
        for mode in ("read", "write", "erase", "close"):
            if mode in jobs:
                self._do(mode, jobs[mode])
                _answer(jobs[mode])
        return "close" in jobs

    def _do(self, mode: _Mode, jobs: list[_Job]) -> None:
        try:
            if mode == "close":
                self._database.close()
            elif mode == "write":
                self._commit(mode, jobs)
            else:  # even to read takes room, for the index of the log
                self._database.with_room(partial(self._commit, mode, jobs))
        except Exception as exc:
            for job in jobs:
                job.error = job.error or self._explain(exc)
                if mode == "close" and job.future is None:
                    logging.getLogger("fanfold").warning("%s", job.error)

    def _commit(self, mode: Mode, jobs: list[_Job], piece: int | None = None) -> None:
        db = self._database.connect(create=mode == "write")
        while not self._transact(db, mode, jobs, piece):
            pass

    def _transact(
        self, db: sqlite3.Connection, mode: Mode, jobs: list[_Job], piece: int | None
    ) -> bool:
        """Run jobs in one transaction.

        False if one failed half done: all is undone, and the others must go again.
        """
        shared = SqliteDb(db, self._database, piece)
        db.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
        before = db.total_changes
        try:
            for job in jobs:
                if job.error is None and job.operation is not None:
                    changes = db.total_changes
                    try:
                        job.result = shared.perform(job.operation)
                    except Exception as exc:
                        if mode == "erase" and is_full(exc):
                            raise
                        job.error = self._explain(exc)
                        if db.total_changes != changes or not db.in_transaction:
                            return False
            changed = db.total_changes != before
            if mode == "erase":
                self._database.note_erasure(changed=changed)
            elif changed:
                self._database.note_write(shared.largest_row)
            db.execute("COMMIT")
            return True
        finally:
            db.rollback()

    def _explain(self, exc: Exception) -> Exception:
        if isinstance(exc, UnicodeEncodeError):
            return SettingsError(f"an id or a name must be valid Unicode text, got {exc.object!a}")
        return self._database.explain(exc) if isinstance(exc, sqlite3.Error | OSError) else exc


def _answer(jobs: Sequence[_Job]) -> None:
    """Wake each loop once, however many of its jobs shared the commit."""
    by_loop: defaultdict[asyncio.AbstractEventLoop, list[_Job]] = defaultdict(list)
    for job in jobs:
        if job.future is not None:
            by_loop[job.future.get_loop()].append(job)
    for loop, theirs in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_settle, theirs)


def _settle(jobs: Sequence[_Job]) -> None:
    for job in jobs:
        if job.future is not None and not job.future.done():
            if job.error is None:
                job.future.set_result(job.result)
            else:
                job.future.set_exception(job.error)
