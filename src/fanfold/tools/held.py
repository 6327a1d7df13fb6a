"""A connection that many calls share."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from contextvars import Context
from typing import Generic, TypeVar

from fanfold.engine.errors import StepError

T = TypeVar("T")


class Held(Generic[T]):
    """Opens on first use, once per event loop, and again after it was lost.

    A task of its own keeps it open. So a caller that times out takes it from nobody else, and
    the end of `asyncio.run` closes it even if `aclose` was forgotten.
    """

    def __init__(self, open: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._open = open
        self._keepers: dict[asyncio.AbstractEventLoop, _Keeper[T]] = {}

    async def get(self) -> T:
        loop = asyncio.get_running_loop()
        keeper = self._keepers.get(loop)
        if keeper is None or keeper.task.done():
            for closed in [each for each in list(self._keepers) if each.is_closed()]:
                self._keepers.pop(closed, None)
            keeper = self._keepers[loop] = _Keeper(self._open)
        await keeper.settled.wait()
        if keeper.value is None:
            raise keeper.error
        return keeper.value

    async def discard(self, value: T) -> None:
        """Close `value`, which is broken, unless another caller has seen to that."""
        keeper = self._keepers.get(asyncio.get_running_loop())
        if keeper is not None and keeper.value is value:
            await self.aclose()

    async def aclose(self) -> None:
        keeper = self._keepers.pop(asyncio.get_running_loop(), None)
        if keeper is not None:
            keeper.stop()
            await asyncio.wait([keeper.task])


class _Keeper(Generic[T]):
    def __init__(self, open: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self.value: T | None = None
        self.error: Exception = StepError("the connection was closed", code="network_error")
        self.settled = asyncio.Event()
        self._stopping = asyncio.Event()
        self.task = asyncio.create_task(self._keep(open), context=Context())
        self.task.add_done_callback(lambda _: self.settled.set())

    def stop(self) -> None:
        self._stopping.set()
        if self.value is None:
            self.task.cancel()

    async def _keep(self, open: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        try:
            async with open() as self.value:
                self.settled.set()
                await self._stopping.wait()
        except Exception as exc:
            self.error = exc
