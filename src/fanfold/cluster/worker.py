"""A worker: it takes lines from Temporal, and executes the run at the head of each."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum
from temporalio.worker import Worker as TemporalWorker

from fanfold.cluster import notifications
from fanfold.cluster.execution import Jobs, execute, job_for
from fanfold.cluster.temporal import Temporal
from fanfold.cluster.workflow import ACTIVITY, LineWorkflow, Next, RunLine
from fanfold.engine.dispatch import LocalDispatcher
from fanfold.engine.errors import Fenced, Interrupted, StoreError
from fanfold.engine.handover import SharedStore, Ticket

log = logging.getLogger("fanfold")

_ATTEMPT_BITS = 32
_BEATS_PER_TIMEOUT = 4
_WATCH_SECONDS = 0.25
_LAST_REPORTS_SECONDS = 5.0
_AT_ONCE = Next(0)


class ClusterWorker:
    def __init__(self, store: SharedStore, temporal: Temporal, jobs: Jobs) -> None:
        self.local = LocalDispatcher(store)
        self._store = store
        self._temporal = temporal
        self._options = temporal.options
        self._jobs = jobs
        self._executions: set[asyncio.Task[None]] = set()
        self._stopping = False

    async def serve(self, stop: asyncio.Event, hurry: asyncio.Event) -> None:
        """Work until `stop`, finish what is under way until `hurry`, and leave the rest to others.

        Raises `StoreError` if a service cannot be reached at the start. Later, it waits for it.
        """
        await self._store.notices.listening()
        await self._temporal.check()
        client, queue = await self._temporal.client(), self._options.task_queue
        pollers = [
            self._poller(client, queue, [LineWorkflow]),
            self._poller(client, self._temporal.batch_queue, []),
        ]
        polling = [asyncio.create_task(poller.run()) for poller in pollers]
        answering = notifications.answer(self._store.notices, notifications.to_workers(queue))
        tasks = [asyncio.create_task(each) for each in (stop.wait(), answering, self._sweep())]
        log.info("Working on the task queue %s at %s", queue, self._options.temporal)
        try:
            await asyncio.wait([*polling, *tasks], return_when=asyncio.FIRST_COMPLETED)
            await self._drain(pollers, hurry)
            for task in (*polling, *tasks):
                if task.done():
                    task.result()
        finally:
            for task in (*polling, *tasks):
                task.cancel()

    def _poller(self, client: Client, queue: str, workflows: list[type]) -> TemporalWorker:
        beat = timedelta(seconds=self._options.heartbeat_timeout / _BEATS_PER_TIMEOUT)
        return TemporalWorker(
            client,
            task_queue=queue,
            workflows=workflows,
            activities=[self._advance],
            max_concurrent_activities=self._options.worker_capacity,
            max_heartbeat_throttle_interval=beat,
            # Each poll that a frozen worker has open swallows a retry, for a whole timeout.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(days=1),
        )

    async def _drain(self, pollers: list[TemporalWorker], hurry: asyncio.Event) -> None:
        async def finish() -> None:
            await asyncio.gather(*(poller.shutdown() for poller in pollers))
            await asyncio.gather(*self._executions, return_exceptions=True)

        self._stopping = True
        waits: list[asyncio.Task[Any]] = [
            asyncio.create_task(finish()),
            asyncio.create_task(hurry.wait()),
        ]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        await self.local.interrupt()
        await asyncio.wait(waits[:1], timeout=_LAST_REPORTS_SECONDS)
        for wait in waits:
            wait.cancel()

    async def _sweep(self) -> None:
        """Wake the lines that Temporal never heard of, as a caller died between its two writes."""
        seconds, queue = self._options.heartbeat_timeout, self._options.task_queue
        while True:
            with suppress(StoreError):
                for line, batch in await self._store.handovers.stragglers(
                    queue, time.time() - seconds
                ):
                    await self._temporal.wake(line, batch=batch)
            await asyncio.sleep(seconds)

    @activity.defn(name=ACTIVITY)
    async def _advance(self, line: RunLine) -> Next:
        beating = asyncio.create_task(_beat(line.heartbeat_timeout / _BEATS_PER_TIMEOUT))
        try:
            return await self._move_on(
                line.name, (line.starts << _ATTEMPT_BITS) + activity.info().attempt
            )
        except (Fenced, Interrupted) as stop:
            log.info("run %s is left to another worker", stop.run_id)
            return _AT_ONCE
        except Exception as exc:
            log.warning("line %s will be tried again: %s", line.name, exc)
            # Its text stays here, since it may quote a customer.
            quiet = ApplicationErrorCategory.BENIGN
            raise ApplicationError(type(exc).__name__, category=quiet) from None
        finally:
            beating.cancel()

    async def _move_on(self, line: str, token: int) -> Next:
        ticket = await self._store.handovers.head(line)
        if ticket is None or not ticket.is_ready:
            return _next_for(ticket)
        if await self._owner_answers(ticket):
            # Temporal lost sight of a healthy worker. Taking over would cut its steps off.
            while not self._stopping and ticket is not None and await self._owner_answers(ticket):
                await asyncio.sleep(_WATCH_SECONDS)
                ticket = await self._store.handovers.head(line)
            return _AT_ONCE
        if ticket.token >= token:
            return Next(0, starts=ticket.token >> _ATTEMPT_BITS)
        job = await job_for(self._jobs, ticket.run.spec)
        if self._stopping:
            return _AT_ONCE
        # If Temporal gives this attempt up, the run goes on for as long as it is not fenced.
        task = asyncio.create_task(execute(self._store, self.local, job, ticket, token))
        self._executions.add(task)
        task.add_done_callback(self._forget)
        await asyncio.shield(task)
        return _next_for(await self._store.handovers.head(line))

    async def _owner_answers(self, ticket: Ticket) -> bool:
        owner = notifications.to_owner(ticket.run.spec.id, ticket.token)
        return ticket.run.status == "running" and await notifications.answers(
            self._store.notices, owner
        )

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._executions.discard(task)
        if not task.cancelled():
            task.exception()  # marks it as retrieved, for an attempt that was given up


def _next_for(ticket: Ticket | None) -> Next:
    if ticket is None:
        return Next()
    if ticket.is_ready:
        return _AT_ONCE
    return Next(None if (due := ticket.run.due) is None else max(0.05, due - time.time()))


async def _beat(seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()
