"""Work that is done once, before a store is first used."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary


class FirstUse:
    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work
        self._done = False
        self._lines = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def wait(self) -> None:
        """Wait for the work to be done. Callers go on in the order in which they came."""
        if self._done and not self._lines:
            return
        async with self._lines.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if not self._done:
                await self._work()
                self._done = True
