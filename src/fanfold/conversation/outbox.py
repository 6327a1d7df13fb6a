"""Sending the customers' messages that a connection did not take during their turns."""

import asyncio
import contextvars
import json
import logging
from collections.abc import Callable
from contextlib import suppress

from fanfold.conversation.services import Services
from fanfold.engine.errors import StoreError
from fanfold.engine.journal import Outgoing
from fanfold.engine.retry import RetryPolicy

log = logging.getLogger("fanfold")

_BACK_OFF = RetryPolicy(base_delay=1.0, max_delay=60.0)
_AT_ONCE = 16
_LOOK_SECONDS = 1.0
_CLOSING_SECONDS = 5.0
# A claim outlasts its attempt by this much, and then lapses even if its process lives.
_SPARE_SECONDS = 30.0


class Outbox:
    """Sends stored messages.

    Each connection has a task of its own for as long as messages wait for it.
    """

    def __init__(self, services: Callable[[], Services]) -> None:
        self.services = services
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        self.closed = False
        """While it is set, nothing wakes it."""

    def wake(self) -> None:
        """Send in the background whatever waits, until nothing does."""
        for name in () if self.closed else self.services().connections:
            self._woken.add(name)
            task = self._tasks.get(name)
            if task is None or task.done() or task.get_loop().is_closed():
                # In a context of its own, so that it is no part of the run that woke it.
                self._tasks[name] = asyncio.create_task(
                    self._drain(name), context=contextvars.Context()
                )

    async def watch(self) -> None:
        """Until cancelled, also send what other processes leave behind."""
        while True:
            self.wake()
            await asyncio.sleep(_LOOK_SECONDS)

    async def aclose(self) -> None:
        """Give what is due a few seconds. The rest stays stored."""
        loop, self.closed = asyncio.get_running_loop(), True
        tasks = [task for task in self._tasks.values() if task.get_loop() is loop]
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=_CLOSING_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _drain(self, name: str) -> None:
        while name in self.services().connections:
            self._woken.discard(name)
            services, taken = self.services(), False
            with suppress(StoreError):
                due = await services.store.due_outgoing(name, limit=_AT_ONCE)
                if due is None and name not in self._woken:
                    return
                taken = any(await asyncio.gather(*(_send(services, each) for each in due or ())))
            if taken or name in self._woken:
                continue
            if self.closed:
                return
            await asyncio.sleep(_LOOK_SECONDS)


async def _send(services: Services, message: Outgoing) -> bool:
    """Whether the connection took it."""
    store, timeout = services.store, services.settings.runtime.tool_timeout
    with suppress(StoreError):  # the claim lapses, and the message goes again with the same key
        if (claimed := await store.claim_outgoing(message, timeout + _SPARE_SECONDS)) is None:
            return False
        payload = json.loads(claimed.payload) | {"idempotency_key": claimed.key}
        delay: float | None = _BACK_OFF.delay(message.attempts)
        try:
            async with asyncio.timeout(timeout):
                await services.connections[claimed.connection](payload)
            delay = None
        except Exception as error:  # its text may quote the customer
            log.warning(
                "the connection `%s` has not taken a message (%s); it will be sent again",
                claimed.connection,
                getattr(error, "code", None) or type(error).__name__,
            )
        finally:
            await store.release_outgoing(claimed, retry_in=delay)
        return delay is None
    return False
