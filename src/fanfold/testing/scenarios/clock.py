"""Virtual time: whenever everything is only waiting, the clock jumps to the next timer."""

import asyncio
import selectors
import threading
import time
from collections.abc import Coroutine
from datetime import datetime
from typing import Any, TypeVar
from unittest import mock

from fanfold.engine.threads import calls_under_way
from fanfold.stores.sql.db import Mode, Operation
from fanfold.stores.sql.store import SqlStore
from fanfold.stores.sqlite.database import Database
from fanfold.stores.sqlite.worker import Worker

T = TypeVar("T")


class VirtualClock:
    """Real time plus all that was skipped. `store` is in memory.

    Nothing is skipped while a thread, the store or a socket may still bring an answer, so real
    work is never timed out early. With `start`, the calendar begins at that time.
    """

    def __init__(self, start: datetime | None = None) -> None:
        self.skipped = 0.0
        self._offset = 0.0 if start is None else start.timestamp() - time.time()
        self._worker = _CountingWorker(Database())
        self.store = SqlStore(self._worker)

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run on a loop of its own, while the whole process reads the virtual time."""
        wall, monotonic = time.time, time.monotonic
        with (
            mock.patch("time.time", lambda: wall() + self._offset + self.skipped),
            mock.patch("time.monotonic", lambda: monotonic() + self.skipped),
            asyncio.Runner(
                loop_factory=lambda: asyncio.SelectorEventLoop(_Skipper(self))
            ) as runner,
        ):
            return runner.run(main)

    @property
    def idle(self) -> bool:
        return not self._worker.asked and not calls_under_way()


class _CountingWorker(Worker):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.asked: set[asyncio.Future[Any]] = set()

    def ask(self, mode: Mode, operation: Operation[T], key: str = "") -> asyncio.Future[T]:
        answer = super().ask(mode, operation, key)
        self.asked.add(answer)
        answer.add_done_callback(self.asked.discard)
        return answer


class _Skipper(selectors.DefaultSelector):
    def __init__(self, clock: VirtualClock) -> None:
        super().__init__()
        self._clock = clock

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        no_sockets = len(self.get_map()) == 1  # but for the loop's own wake-up pipe
        if not (timeout and no_sockets and self._clock.idle and not _executor_is_busy()):
            return super().select(timeout)
        ready = super().select(0)
        self._clock.skipped += 0 if ready else timeout
        return ready


def _executor_is_busy() -> bool:
    """A tool's own `asyncio.to_thread` shows only as a pool thread, which may be working."""
    return any(thread.name.startswith("asyncio_") for thread in threading.enumerate())
