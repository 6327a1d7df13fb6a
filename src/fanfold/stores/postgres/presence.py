"""A process's one lasting connection, which holds its liveness lock and receives notices."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

CHANNEL = "fanfold"

_CHECK_SECONDS = 5.0
_RETRY_SECONDS = 0.1


class Presence:
    """Holds the liveness lock.

    The server releases it when the process dies, so its runs are interrupted at once.

    They also look so while it reconnects. Whoever takes one over then fences this process out.
    """

    def __init__(
        self, connect: Callable[[], Awaitable[Any]], on_notice: Callable[[str], None]
    ) -> None:
        self.name = f"{os.getpid()}-{os.urandom(8).hex()}"
        self._connect = connect
        self._on_notice = on_notice
        self._held = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None

    async def established(self) -> None:
        if self._keeper is None:
            self._keeper = asyncio.create_task(self._keep())
        await self._held.wait()

    async def close(self) -> None:
        if self._keeper is not None:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])

    async def _keep(self) -> None:
        while True:
            with suppress(Exception):  # whoever needs the store meanwhile is told what is wrong
                await self._hold(await self._connect())
            await asyncio.sleep(_RETRY_SECONDS)

    async def _hold(self, connection: Any) -> None:
        lost = asyncio.Event()
        connection.add_termination_listener(lambda _: lost.set())
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await connection.execute(
                    "SELECT pg_advisory_lock(hashtextextended($1, 0))", self.name
                )
                await connection.add_listener(CHANNEL, lambda *notice: self._on_notice(notice[-1]))
            self._held.set()
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_CHECK_SECONDS):
                        await lost.wait()
                await connection.execute("SELECT 1", timeout=_CHECK_SECONDS)
        except asyncio.CancelledError:
            with suppress(Exception):  # so that the runs are interrupted when closing returns
                await connection.execute("SELECT pg_advisory_unlock_all()", timeout=1)
            raise
        finally:
            self._held.clear()
            connection.terminate()
