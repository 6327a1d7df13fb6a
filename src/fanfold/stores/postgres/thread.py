"""The thread whose event loop talks to PostgreSQL, so that the store can serve any other loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from fanfold.engine.errors import StoreError
from fanfold.stores.postgres.server import Server
from fanfold.stores.sql.db import Mode, Operation

T = TypeVar("T")
Item = TypeVar("Item")


class ServerThread:
    """A `Backend` with its own thread, in which `on_notice` is called with each notice."""

    def __init__(self, url: str, on_notice: Callable[[str], None]) -> None:
        self._url = url
        self._on_notice = on_notice
        self._lock = threading.RLock()
        self._open: _Open | None = None

    def ask(self, mode: Mode, operation: Operation[T], key: str = "") -> asyncio.Future[T]:
        return asyncio.wrap_future(self.submit(lambda server: server.perform(mode, operation, key)))

    def write_in_background(self, operation: Operation[object], key: str = "") -> None:
        self.submit(lambda server: server.perform("write", operation, key))

    def submit(self, work: Callable[[Server], Coroutine[Any, Any, T]]) -> Future[T]:
        future: Future[T] = unstoppable()
        with self._lock:
            if self._open is None:
                self._open = _Open(Server(self._url, self._on_notice))
            elif not self._open.thread.is_alive():
                raise StoreError(
                    "the store was open when this process was forked; "
                    'start processes with multiprocessing.get_context("spawn")'
                )
            self._open.loop.call_soon_threadsafe(self._open.start, work, future)
        return future

    def close(self) -> asyncio.Future[None]:
        return asyncio.wrap_future(self._close())

    def stop(self, wait: float = 0) -> None:
        has_erased = (opened := self._open) is not None and opened.server.compaction.has_erased
        try:
            self._close().result(None if wait and has_erased else wait)
        except TimeoutError:
            pass
        except StoreError as error:
            logging.getLogger("fanfold").warning("%s", error)

    def _close(self) -> Future[None]:
        with self._lock:
            opened, self._open = self._open, None
        if opened is not None and opened.thread.is_alive():
            opened.loop.call_soon_threadsafe(opened.closing.set)
            return opened.closed
        closed: Future[None] = Future()
        closed.set_result(None)
        return closed


class _Open:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._tasks: set[asyncio.Task[None]] = set()
        self.loop = asyncio.new_event_loop()
        self.closing = asyncio.Event()
        self.closed: Future[None] = unstoppable()
        self.thread = threading.Thread(target=self._serve, name="fanfold-store", daemon=True)
        self.thread.start()

    def start(self, work: Callable[[Server], Coroutine[Any, Any, T]], future: Future[T]) -> None:
        async def settle() -> None:
            try:
                future.set_result(await work(self.server))
            except Exception as exc:
                future.set_exception(exc)

        task = self.loop.create_task(settle())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _serve(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                runner.run(self._until_closed())
        except Exception as exc:
            self.closed.set_exception(exc)
        else:
            self.closed.set_result(None)

    async def _until_closed(self) -> None:
        await self.closing.wait()
        await asyncio.gather(*self._tasks)
        await self.server.close()


class Group(Generic[Item]):
    """A group commit: it sends together whatever queued during the last send. There is no timer."""

    def __init__(
        self, thread: ServerThread, send: Callable[[Server, list[Item]], Coroutine[Any, Any, None]]
    ) -> None:
        self._thread = thread
        self._send = send
        self._lock = threading.Lock()
        self._items: list[Item] = []
        self._sending = False

    def add(self, item: Item) -> None:
        with self._lock:
            if not self._sending:
                self._thread.submit(self._drain)
                self._sending = True
            self._items.append(item)

    async def _drain(self, server: Server) -> None:
        while True:
            with self._lock:
                items, self._items = self._items, []
                self._sending = bool(items)
            if not items:
                return
            await self._send(server, items)


def unstoppable() -> Future[Any]:
    """Return a future that is settled even if whoever waits for it is cancelled."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
