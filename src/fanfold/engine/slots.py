"""Concurrency limits, shared fairly."""

import asyncio
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from functools import cache


class Slots:
    """A semaphore whose waiters are served owner by owner, so a wide run cannot starve others.

    It may be shared by event loops in several threads.
    """

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._lock = threading.Lock()
        self._queues: OrderedDict[Hashable, deque[asyncio.Future[None]]] = OrderedDict()

    @property
    def taken(self) -> int:
        return self._size - self._free

    def try_acquire(self) -> bool:
        with self._lock:
            if not self._free:
                return False
            self._free -= 1
            return True

    async def acquire(self, owner: Hashable = None) -> None:
        granted = asyncio.get_running_loop().create_future()
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._queues.setdefault(owner, deque()).append(granted)
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():  # the slot arrived just ahead of the cancellation
                self.release()
            raise

    def release(self) -> None:
        while (waiter := self._next_waiter()) is not None:
            try:
                waiter.get_loop().call_soon_threadsafe(self._grant, waiter)
            except RuntimeError:  # its loop has closed
                continue
            return

    def _next_waiter(self) -> asyncio.Future[None] | None:
        """Return the waiter that gets a freed slot. With nobody waiting, the slot becomes free."""
        with self._lock:
            while self._queues:
                owner, queue = self._queues.popitem(last=False)
                waiter = queue.popleft()
                if queue:
                    self._queues[owner] = queue
                if not waiter.cancelled():
                    return waiter
            self._free += 1
            return None

    def _grant(self, waiter: asyncio.Future[None]) -> None:
        if waiter.cancelled():
            self.release()
        else:
            waiter.set_result(None)


@cache
def process_slots(size: int) -> Slots:
    """Return the model slots of this process. Projects that state the same size share them."""
    return Slots(size)
