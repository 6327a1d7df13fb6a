"""The runs that this server has taken on. Each is a task of its own, which no client can drop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator
from typing import Any

from fanfold.engine.errors import FanfoldError, StoreError
from fanfold.engine.events import Listener
from fanfold.server.problems import Problem, problem_of
from fanfold.server.release import Release

log = logging.getLogger("fanfold")


class RunTask:
    """A run being seen to its end. `execute` gives its `listener` to the dispatcher."""

    def __init__(
        self,
        release: Release,
        run: str,
        conversation: str | None,
        user_id: str | None,
        execute: Callable[["RunTask"], Awaitable[Any]],
    ) -> None:
        self.release = release
        self.run = run
        self.conversation = conversation
        self.user_id = user_id
        self.is_stored = False
        self._settled = asyncio.Event()
        self.task = asyncio.ensure_future(execute(self))
        self.task.add_done_callback(lambda _: self._settled.set())

    @property
    def listener(self) -> Listener:
        return Listener(lambda _: self.found_stored(), queued=self.found_stored)

    def found_stored(self) -> None:
        self.is_stored = True
        self._settled.set()

    async def stored(self) -> None:
        """Wait until a crash can no longer lose the run. Raises the `Problem` that refused it."""
        await self._settled.wait()
        if not self.is_stored:
            await self.result()

    async def result(self) -> Any:
        """Cancelling this wait leaves the run alone. Raises `Problem`."""
        await asyncio.wait([self.task])
        if self.task.cancelled():
            raise Problem(409, "cancelled", f"run {self.run} was cancelled before it could answer")
        if (error := self.task.exception()) is not None:
            raise problem_of(error, **({"run": self.run} if self.is_stored else {})) from error
        return self.task.result()


class RunTasks:
    """Tasks by key, so that a repeated request can join the first."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, RunTask] = {}
        self.lost = asyncio.Event()
        """Set when a fault of the store has left a run interrupted."""

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> Iterator[RunTask]:
        return iter(list(self._tasks.values()))

    def get(self, key: Hashable) -> RunTask | None:
        return self._tasks.get(key)

    def add(self, key: Hashable, run_task: RunTask) -> None:
        self._tasks[key] = run_task
        run_task.task.add_done_callback(lambda _: self._ended(key))

    async def wait(self, which: Callable[[RunTask], bool] = lambda _: True) -> None:
        while tasks := [run_task.task for run_task in self if which(run_task)]:
            await asyncio.wait(tasks)

    async def cancel(self, which: Callable[[RunTask], bool]) -> None:
        for run_task in filter(which, self):
            run_task.task.cancel()
        await self.wait(which)

    def _ended(self, key: Hashable) -> None:
        run_task = self._tasks.pop(key)
        error = None if run_task.task.cancelled() else run_task.task.exception()
        if isinstance(error, StoreError):
            log.warning("run %s: %s", run_task.run, error)
            self.lost.set()
        elif error is not None and not isinstance(error, FanfoldError | Problem):
            log.error("run %s failed", run_task.run, exc_info=error)
