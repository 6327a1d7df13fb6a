"""The process: listening, starting up, and stopping without losing a turn."""

import asyncio
import gc
import logging
import os
import socket
import sys
import time
from collections.abc import Coroutine, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn

from fanfold.engine.errors import SettingsError
from fanfold.engine.redaction import keep_secret
from fanfold.server.app import create_app
from fanfold.server.customers.tokens import sweep_expired
from fanfold.server.guard import KEY_VARIABLE, is_loopback
from fanfold.server.origins import refuse_origins_without_key
from fanfold.server.recovery import resume_after_faults, resume_interrupted, wake_when_due
from fanfold.server.release import Release
from fanfold.server.reloading import Reloader, log_warnings
from fanfold.server.service import Service

log = logging.getLogger("fanfold")

_BACKLOG = 4096
_LAST_WRITES_SECONDS = 3
# Longer than a load balancer keeps an idle connection, so that it is never the one surprised.
_KEEP_ALIVE_SECONDS = 75
# Launchers pass a signal on to a child that has had it already, which is not a second one.
_SAME_SIGNAL_SECONDS = 1.0


def serve(path: Path, overrides: Mapping[str, Any], host: str, port: int, reload: bool) -> None:
    """Serve until SIGTERM or SIGINT. Raises `FanfoldError` if it cannot start."""
    key = keep_secret(os.environ.get(KEY_VARIABLE, "").strip()) or None
    # Cached bytecode would miss an edit of the same size within the same second.
    sys.dont_write_bytecode |= reload
    with _listen(host, port, key) as listener:
        _allow_many_connections()
        release = Release.load(path, overrides)
        refuse_origins_without_key(release.folder.settings)
        log_warnings(release)
        asyncio.run(_serve(release, listener, key, (path, overrides) if reload else None))


async def _serve(
    release: Release,
    listener: socket.socket,
    key: str | None,
    watched: tuple[Path, Mapping[str, Any]] | None,
) -> None:
    service = Service(release)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(lambda: service.release.project.aclose())
        await release.turns.prepare()
        _beside(stack, resume_after_faults(service))
        _beside(stack, wake_when_due(service))
        _beside(stack, service.relay_notifications())
        _beside(stack, sweep_expired(service))
        if release.turns.sends_late:
            _beside(stack, release.turns.outbox.watch())
        if watched is not None:
            watching = asyncio.Event()
            task = _beside(stack, Reloader(service, *watched).follow(watching))
            task.add_done_callback(lambda _: watching.set())
            await watching.wait()
        server = _Server(service, key)
        gc.freeze()  # what is loaded by now stays, so collections need not walk through it
        await resume_interrupted(service)
        await server.serve([listener])


def _beside(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    async def told() -> None:
        try:
            await work
        except Exception:
            log.exception("a background task has stopped; the server goes on without it")

    task = asyncio.create_task(told())
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)
    return task


class _Server(uvicorn.Server):
    """Drains before it closes any connection, so that clients get the turns they wait for."""

    def __init__(self, service: Service, key: str | None) -> None:
        config = uvicorn.Config(
            create_app(service, key),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_LAST_WRITES_SECONDS,
        )
        super().__init__(config)
        self._service = service
        self._loop = asyncio.get_running_loop()
        self._stop, self._hurry = asyncio.Event(), asyncio.Event()
        self._signalled = 0.0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signalled = self._signalled or time.monotonic()
        again = time.monotonic() - self._signalled > _SAME_SIGNAL_SECONDS
        self._loop.call_soon_threadsafe((self._hurry if again else self._stop).set)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        host, port, *_ = (sockets or [])[0].getsockname()
        host = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d", self._service.store.project, host, port)
        release = self._service.release
        if release.has_agents:
            log.info("The chat window is on a sample page at http://%s:%d/demo", host, port)
        if release.pipelines:
            log.info("Pipelines: %s", ", ".join(release.pipelines))

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(super().main_loop())
        try:
            await self._stop.wait()
            if running := len(self._service.tasks):
                log.info("Stopping once %d runs have ended; signal again to stop now", running)
            await self._service.drain(self._hurry)
        finally:
            ticking.cancel()


def _listen(host: str, port: int, key: str | None) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if key is None and not is_loopback(str(address[0])):
            raise SettingsError(
                f"{host!r} can be reached from other machines, so it needs a key: "
                f"set {KEY_VARIABLE}, or leave out --host"
            )
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise SettingsError(
            f"cannot listen on {host}:{port}: {error}; choose another --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than a thousand conversations need."""
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
