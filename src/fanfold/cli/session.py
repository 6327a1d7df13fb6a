"""An event loop for the length of a command, which Ctrl-C and SIGTERM stop without loss."""

import asyncio
import logging
import os
import shlex
import signal
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from fanfold.cli import output
from fanfold.engine.errors import Interrupted, SettingsError
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.engine.dispatch import Dispatcher
    from fanfold.project.hosted import HostedProject

T = TypeVar("T")

_GRACE_SECONDS = 0.25
# Launchers pass a signal on to a child that has had it already, which is not a second Ctrl-C.
_SAME_SIGNAL_SECONDS = 1.0


class CliSession:
    """The loop stands still between calls of `wait`, so a command may block on its input there."""

    def __init__(self, runner: asyncio.Runner, dispatcher: "Dispatcher | None", store: Any) -> None:
        self._runner = runner
        self._dispatcher = dispatcher
        self._store = store

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work`. A signal leaves its run resumable, and raises `KeyboardInterrupt`."""
        results: list[T] = []
        try:
            self._runner.run(self._until_stopped(work, results.append))
        except Interrupted as stop:
            advice = self.advice(f"fanfold resume {shlex.quote(stop.run_id)}")
            kept = f" Finished work is stored; to go on: {advice}" if advice else ""
            output.note(f"\nInterrupted.{kept}")
        if not results:
            raise KeyboardInterrupt
        return results[0]

    def advice(self, command: str) -> str | None:
        """`command` as it must be typed to find this session's store. None if nothing is kept."""
        return with_store(command, self._store)

    async def _until_stopped(self, work: Coroutine[Any, Any, T], give: Callable[[T], None]) -> None:
        with _signalled() as stop:
            task = asyncio.create_task(work)
            either: list[asyncio.Future[Any]] = [task, stop]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not stop.done():
                return give(task.result())
            # Cancelling the task would cancel its run for good, so the run is stopped first.
            if self._dispatcher is not None:
                await self._dispatcher.interrupt()
                await asyncio.wait([task], timeout=_GRACE_SECONDS)
                await self._dispatcher.interrupt()  # one that was only just starting
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        return None


@contextmanager
def session(
    *closers: Callable[[], Coroutine[Any, Any, None]],
    dispatcher: "Dispatcher | None" = None,
    store: Any = None,
) -> Iterator[CliSession]:
    """`store` is the setting that the dispatcher's store was opened from."""
    log, handler = logging.getLogger("fanfold"), _OneLine(logging.WARNING)
    log.addHandler(handler)
    with asyncio.Runner() as runner:
        try:
            yield CliSession(runner, dispatcher, store)
        finally:
            for close in closers:
                runner.run(close())
            log.removeHandler(handler)


@contextmanager
def project_session(
    path: str, *, model: str | None, store: str | None, name: str | None = None
) -> Iterator[tuple[CliSession, "HostedProject"]]:
    from fanfold.project.folder import load_folder
    from fanfold.project.hosted import HostedProject
    from fanfold.settings.dispatchers import left_behind

    project = HostedProject(load_folder(path, {"model": model, "store": store, "name": name}))
    for warning in (*project.warnings, *left_behind(project.folder.settings, {"--model": model})):
        output.warn(warning)
    turns = project.turns
    url = turns.services.settings.store
    with session(project.aclose, dispatcher=turns.dispatcher, store=url) as opened:
        yield opened, project


def with_store(command: str, url: Any) -> str | None:
    """`command` as it must be typed to find the store of this setting. None if nothing is kept."""
    if not isinstance(url, str):
        return command
    if url.lower().startswith(("memory:", "sqlite:///:memory:")):
        return None
    with suppress(SettingsError):
        if url == load_settings().store:
            return command
    may_hold_password = not url.lower().startswith("sqlite:")
    return f"{command} --store {'URL' if may_hold_password else shlex.quote(url)}"


@contextmanager
def _signalled() -> Iterator[asyncio.Future[float]]:
    """A future that a signal completes. A second one ends the process, whatever blocks it."""
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[float] = loop.create_future()
    first: list[float] = []

    def handle(*_: object) -> None:
        if not first:
            first.append(time.monotonic())
            loop.call_soon_threadsafe(stop.set_result, first[0])
        elif time.monotonic() - first[0] > _SAME_SIGNAL_SECONDS:
            if os.isatty(2):
                os.write(2, b"\x1b[?25h\n")  # a live view hides the cursor
            os._exit(130)

    before = {each: signal.signal(each, handle) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


class _OneLine(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]}" if record.exc_info else ""
        output.warn(record.getMessage() + cause)
