"""The dispatcher that hands runs to the cluster."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fanfold.cluster import notifications
from fanfold.cluster.following import POLL_SECONDS, Follower
from fanfold.cluster.temporal import Temporal
from fanfold.engine.dispatch import Job
from fanfold.engine.errors import Interrupted, StoreError, Unreachable
from fanfold.engine.events import Event, Listener
from fanfold.engine.handover import Accepted, SharedStore, Terms
from fanfold.engine.journal import ENDED, RunInfo, RunSpec

_CANCEL_SECONDS = 10.0
_UNDER_WAY = ("queued", "running")


class ClusterDispatcher:
    """Stores a run as `queued`, wakes a worker, and follows the run through the store.

    Dispatching a run that is under way joins it. With `wait`, a turn queues behind the others of
    its conversation. With a `parent`, the runs are its batches, and are cancelled only with it.
    """

    def __init__(
        self, store: SharedStore, temporal: Temporal, *, wait: bool, parent: str | None = None
    ) -> None:
        self.store = store
        self.temporal = temporal
        self.observers: list[Callable[[RunSpec], Listener]] = []
        self._terms = Terms(temporal.options.task_queue, wait, parent=parent)
        self._following: dict[str, set[asyncio.Timeout]] = {}
        self._health: tuple[float, asyncio.Task[str | None]] | None = None

    def for_batches_of(self, run_id: str) -> "ClusterDispatcher":
        return ClusterDispatcher(self.store, self.temporal, wait=False, parent=run_id)

    async def dispatch(self, job: Job, listeners: Sequence[Listener] = ()) -> RunInfo:
        """Raises `Unreachable`, whose text says whether the run is stored and will go on."""
        run_id, stop = job.spec.id, asyncio.timeout(None)
        try:
            async with stop:
                self._following.setdefault(run_id, set()).add(stop)
                with self.store.notices.subscribe(notifications.about_run(run_id)) as inbox:
                    return await self._see_through(job, listeners, inbox, stop)
        except TimeoutError:
            raise Interrupted(run_id) from None
        finally:
            self._following[run_id].discard(stop)
            if not self._following[run_id]:
                del self._following[run_id]

    async def cancel(self, run_id: str) -> bool:
        """A turn that waits behind another is marked at once, and ends when its time comes."""
        with self.store.notices.subscribe(notifications.about_run(run_id)) as inbox:
            await self.store.notices.listening()
            return await self._cancel(run_id, self._follower(run_id, 0, ()), inbox)

    async def interrupt(self) -> None:
        """Stop following. The runs go on."""
        for stops in self._following.values():
            for stop in stops:
                if not stop.expired():
                    stop.reschedule(0)
        await asyncio.sleep(0)

    async def relay_notifications(
        self,
        stored: Callable[[str, str | None], None],
        text: Callable[[str, str | None, Event], None],
    ) -> None:
        """Report the project's runs that other processes dispatched, until cancelled."""
        with self.store.notices.subscribe(None) as inbox:
            while not await self._listening():
                await asyncio.sleep(POLL_SECONDS)
            while True:
                notice = await inbox.get()
                if notice is None or notice["run"] in self._following:
                    continue
                if notice["project"] not in ("", self.store.project):
                    continue
                if "text" in notice:
                    text(notice["run"], notice["conversation"], Event(**notice["text"]))
                else:
                    stored(notice["run"], notice["conversation"])

    async def _see_through(
        self,
        job: Job,
        listeners: Sequence[Listener],
        inbox: asyncio.Queue[Any],
        stop: asyncio.Timeout,
    ) -> RunInfo:
        everyone = [*listeners, *(observe(job.spec) for observe in self.observers)]
        terms = replace(self._terms, streamed=any(each.text for each in everyone))
        # A task of its own, so that a cancellation cannot come between its two writes.
        handing = asyncio.create_task(self._hand_over(job, terms))
        handing.add_done_callback(lambda task: task.cancelled() or task.exception())
        follower = self._follower(job.spec.id, 0, ())
        try:
            accepted = await asyncio.shield(handing)
            if accepted.run.status in ENDED:
                return accepted.run
            for listener in listeners:
                listener.queued()
            told = listeners if accepted.previous in _UNDER_WAY else everyone
            follower = self._follower(job.spec.id, accepted.last_event, told)
            return await follower.follow(inbox)
        except asyncio.CancelledError:
            if not stop.expired() and terms.parent is None:
                with suppress(Exception):  # it was refused, or the cluster cannot be told
                    if (await handing).previous not in _UNDER_WAY:
                        await self._cancel(job.spec.id, follower, inbox)
            raise

    async def _hand_over(self, job: Job, terms: Terms) -> Accepted:
        spec, store = job.spec, self.store
        accepted = await store.handovers.accept(spec, job.reopen, terms)
        if accepted.run.status in ENDED:
            return accepted
        # Once it is stored, workers find it even unasked. So it is either followed or taken back.
        await self._listening()
        try:
            await self.temporal.wake(spec.line, batch=terms.parent is not None)
        except Unreachable as error:
            if accepted.previous is None and await self._withdraw(spec):
                raise Unreachable(f"{error}. Nothing was accepted, so try again") from None
        return accepted

    async def _listening(self) -> bool:
        with suppress(StoreError):
            await self.store.notices.listening()
            return True
        return False

    async def _withdraw(self, spec: RunSpec) -> bool:
        try:
            return await self.store.handovers.withdraw(spec)
        except StoreError:
            return False

    async def _cancel(self, run_id: str, follower: Follower, inbox: asyncio.Queue[Any]) -> bool:
        marked = await self.store.handovers.ask_to_cancel(run_id)
        for each in marked:
            self.store.notices.send(notifications.to_cancel(each), None)
        if (line := marked.get(run_id)) is None:
            return False
        with suppress(Unreachable, TimeoutError):  # the mark stays, for whoever comes to the run
            async with asyncio.timeout(_CANCEL_SECONDS):
                if await self.store.handovers.status(run_id) == "queued":
                    await self.temporal.wake(line, batch=False)
                await follower.follow(inbox)
        return True

    def _follower(self, run_id: str, after: int, listeners: Sequence[Listener]) -> Follower:
        return Follower(self.store, run_id, after, listeners, self._check)

    async def _check(self) -> None:
        """Raises `Unreachable` if no run can start now. Followers share one recent look."""
        health, now = self._health, time.monotonic()
        if (
            health is None
            or now > health[0]
            or health[1].get_loop() is not asyncio.get_running_loop()
        ):
            health = self._health = now + POLL_SECONDS, asyncio.create_task(self._trouble())
        if trouble := await asyncio.shield(health[1]):
            raise Unreachable(trouble)

    async def _trouble(self) -> str | None:
        queue = self._terms.task_queue
        try:
            await self.temporal.check()
            if await notifications.answers(self.store.notices, notifications.to_workers(queue)):
                return None
        except StoreError as error:
            return str(error)
        return f"no worker is serving the task queue `{queue}`; start one with `fanfold worker`"
