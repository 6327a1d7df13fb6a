"""Blocking functions, run beside the event loop.

The standard library's pool joins its threads at exit, so one hung tool would keep the process
alive. These are daemons, and one whose caller has given up is simply left behind.
"""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any, TypeVar

from fanfold.engine.slots import Slots

T = TypeVar("T")

MAX_THREADS = 256
_IDLE_SECONDS = 5.0

_slots = Slots(MAX_THREADS)
_idle = threading.Semaphore(0)
_calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
_caller_left: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("caller_left")


async def in_thread(call: Callable[[], T]) -> T:
    """Run `call` in a thread. If cancelled, return at once; the call runs on, unheard,
    until it ends or comes to `stop_if_abandoned`.

    At most `MAX_THREADS` calls are awaited at once. An abandoned one no longer counts. Nor does
    one that is made for another's thread, which holds a slot while it waits.
    """
    if counts := _caller_left.get(None) is None:
        await _slots.acquire()
    left = threading.Event()
    try:
        context = contextvars.copy_context()
        context.run(_caller_left.set, left)
        result: Future[T] = Future()
        if not _idle.acquire(blocking=False):
            threading.Thread(target=_serve, name="fanfold-call", daemon=True).start()
        _calls.put((partial(context.run, call), result))
        return await asyncio.wrap_future(result)
    except asyncio.CancelledError:
        left.set()
        raise
    finally:
        if counts:
            _slots.release()


def stop_if_abandoned() -> None:
    """End long work in a thread once nobody waits for it. Anywhere else, this does nothing."""
    if (left := _caller_left.get(None)) is not None and left.is_set():
        raise CancelledError


def calls_under_way() -> int:
    """Count the calls that someone is waiting for."""
    return _slots.taken


def _serve() -> None:
    while True:
        try:
            _run(*_calls.get(timeout=_IDLE_SECONDS))
        except queue.Empty:
            if _idle.acquire(blocking=False):  # otherwise a caller is counting on this thread
                return
        else:
            _idle.release()


def _run(call: Callable[[], Any], result: Future[Any]) -> None:
    if not result.set_running_or_notify_cancel():
        return
    try:
        result.set_result(call())
    except BaseException as exc:
        error = exc
        # These would break the task or the loop that awaits them. No signal reaches this thread.
        if isinstance(exc, StopIteration | CancelledError) or not isinstance(exc, Exception):
            error = RuntimeError(f"the function raised {exc!r}")
            error.__cause__ = exc
        result.set_exception(error)
