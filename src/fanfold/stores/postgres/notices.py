"""Short messages between the processes of one store. They keep their order, and can be lost."""

import asyncio
import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from fanfold.engine.codec import digest, dumps
from fanfold.engine.errors import StoreError
from fanfold.stores.postgres.presence import CHANNEL
from fanfold.stores.postgres.server import Server
from fanfold.stores.postgres.thread import Group, ServerThread

Inbox: TypeAlias = asyncio.Queue[Any]

_TOO_LONG = 8000
_EVERY_SUBJECT = "*"


class Subscribers:
    def __init__(self) -> None:
        self.by_subject: dict[str, dict[Inbox, asyncio.AbstractEventLoop]] = {}

    def dispatch(self, payload: str) -> None:
        subject, _, rest = payload.partition(" ")
        inboxes = self.by_subject.get(subject, {}) | self.by_subject.get(_EVERY_SUBJECT, {})
        for inbox, loop in inboxes.items():
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(inbox.put_nowait, json.loads(rest.partition(" ")[2]))


class Notices:
    def __init__(self, thread: ServerThread, subscribers: Subscribers) -> None:
        self._thread = thread
        self._inboxes = subscribers.by_subject
        self._outbox = Group(thread, _send)
        self._numbers = itertools.count()

    def send(self, subject: str, message: Any) -> None:
        # Numbered, since PostgreSQL folds equal notices that are sent together.
        payload = f"{digest(subject)} {next(self._numbers)} {dumps(message)}"
        if len(payload) < _TOO_LONG:  # or PostgreSQL would refuse those sent with it too
            self._outbox.add(payload)

    @contextmanager
    def subscribe(self, subject: str | None) -> Iterator[Inbox]:
        """Receive the messages on `subject`, for as long as the process is `listening`."""
        key, inbox = _EVERY_SUBJECT if subject is None else digest(subject), asyncio.Queue[Any]()
        self._inboxes.setdefault(key, {})[inbox] = asyncio.get_running_loop()
        try:
            yield inbox
        finally:
            inboxes = self._inboxes.get(key, {})
            inboxes.pop(inbox, None)
            if not inboxes:
                self._inboxes.pop(key, None)

    async def listening(self) -> None:
        """Begin to listen. Raises `StoreError` if the store cannot be reached."""
        await self._thread.ask("read", lambda db: db.me())


async def _send(server: Server, payloads: list[str]) -> None:
    with suppress(StoreError):  # whoever listens also looks at the store now and then
        query = "SELECT pg_notify(?, payload) FROM unnest(?::text[]) payload"
        await server.perform("read", lambda db: db.rows(query, CHANNEL, payloads), patience=0)
