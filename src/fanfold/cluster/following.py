"""The follower of a run that a worker executes."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import zip_longest
from typing import Any

from fanfold.cluster.notifications import received
from fanfold.engine.errors import RunAborted, Unreachable
from fanfold.engine.events import Event, Listener
from fanfold.engine.handover import SharedStore
from fanfold.engine.journal import ENDED, RunInfo
from fanfold.engine.store import read_events

log = logging.getLogger("fanfold")

POLL_SECONDS = 2.0
PATIENCE = 30.0
"""For how many seconds a caller waits on while something that its run needs is away."""

_AT_REST = ENDED | {"waiting"}
_PAGE = 1000


class Follower:
    """Notices can be lost, so silence is a cue to look at the store, and to `check` the cluster."""

    def __init__(
        self,
        store: SharedStore,
        run_id: str,
        after: int,
        listeners: Sequence[Listener],
        check: Callable[[], Awaitable[None]],
    ) -> None:
        self._store = store
        self._run_id = run_id
        self._after = after
        self._listeners = listeners
        self._check = check

    async def follow(self, inbox: asyncio.Queue[Any]) -> RunInfo:
        """The run, once it has ended or waits. Its listeners have then been told all of it."""
        troubled_since: float | None = None
        while True:
            notices = await received(inbox, POLL_SECONDS)
            try:
                if await (self._handle_notices(notices) if notices else self._look()):
                    run = await self._store.run(self._run_id)
                    if run is not None and run.status in _AT_REST:
                        await self._catch_up()
                        return run
                troubled_since = None
            except Unreachable as trouble:
                if troubled_since is None:
                    troubled_since = time.monotonic()
                    log.warning("run %s is held up: %s", self._run_id, trouble)
                if time.monotonic() - troubled_since >= PATIENCE:
                    raise Unreachable(
                        f"{trouble}. Run {self._run_id} is stored, and goes on once that is fixed"
                    ) from None

    async def _handle_notices(self, notices: list[Any]) -> bool:
        """Whether the run is over."""
        for notice, later in zip_longest(notices, notices[1:]):
            if "text" in notice:
                self._notify(Event(**notice["text"]))
            elif later is None or "text" in later:
                await self._catch_up(notice["stored"])
        return any(notice.get("over") for notice in notices)

    async def _look(self) -> bool:
        status = await self._store.handovers.status(self._run_id)
        if status is None:
            raise RunAborted(f"run {self._run_id} was erased before it ended")
        if status in _AT_REST:
            return True
        await self._catch_up()
        await self._check()
        return False

    async def _catch_up(self, last: int | None = None) -> None:
        """No further than `last`, so that text keeps its place among the events."""
        while self._listeners and (last is None or self._after < last):
            limit = _PAGE if last is None else min(_PAGE, last - self._after)
            events = await read_events(self._store, self._run_id, after=self._after, limit=limit)
            for event in events:
                self._after = event.id or 0
                self._notify(event)
            if len(events) < limit:
                return

    def _notify(self, event: Event) -> None:
        for listener in self._listeners:
            if listener.text or event.id is not None:
                listener.notify(event)
