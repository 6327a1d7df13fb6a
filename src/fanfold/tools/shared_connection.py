"""A connection that many calls share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import Context
from typing import Generic, TypeVar

from fanfold.engine.errors import StepError

T = TypeVar("T")


class SharedConnection(Generic[T]):
    """Opens on first use, once per event loop, and again after it was lost.

    A task of its own keeps it open. So a caller that times out takes it from nobody else, and
    the end of `asyncio.run` closes it even if `aclose` was forgotten.
    """

    def __init__(self, open: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._open = open
        self._keepers: dict[asyncio.AbstractEventLoop, _Keeper[T]] = {}

    async def get(self) -> T:
        return await self._keeper().opened()

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[T]:
        """As `get`, but `discard` leaves it open until this block ends."""
        keeper = self._keeper()
        keeper.borrowers += 1
        try:
            yield await keeper.opened()
        finally:
            keeper.borrowers -= 1
            if not keeper.borrowers and self._keepers.get(asyncio.get_running_loop()) is not keeper:
                await keeper.close()

    def discard(self, borrowed: T) -> None:
        """Give later callers a new one. Its last borrower closes this one."""
        loop = asyncio.get_running_loop()
        if loop in self._keepers and self._keepers[loop].value is borrowed:
            del self._keepers[loop]

    async def aclose(self) -> None:
        if keeper := self._keepers.pop(asyncio.get_running_loop(), None):
            await keeper.close()

    def _keeper(self) -> "_Keeper[T]":
        loop = asyncio.get_running_loop()
        keeper = self._keepers.get(loop)
        if keeper is None or keeper.task.done():
            for closed in [each for each in list(self._keepers) if each.is_closed()]:
                self._keepers.pop(closed, None)
            keeper = self._keepers[loop] = _Keeper(self._open)
        return keeper


class _Keeper(Generic[T]):
    def __init__(self, open: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self.value: T | None = None
        self.borrowers = 0
        self.error: Exception = StepError("the connection was closed", code="network_error")
        self.settled = asyncio.Event()
        self._stopping = asyncio.Event()
        self.task = asyncio.create_task(self._keep(open), context=Context())
        self.task.add_done_callback(lambda _: self.settled.set())

    async def opened(self) -> T:
        await self.settled.wait()
        if self.value is None:
            raise self.error
        return self.value

    async def close(self) -> None:
        self._stopping.set()
        if self.value is None:
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _keep(self, open: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        try:
            async with open() as self.value:
                self.settled.set()
                await self._stopping.wait()
        except Exception as exc:
            self.error = exc
