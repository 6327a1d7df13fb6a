"""The execution of one run on a worker, which the rest of the cluster can follow and cancel."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from fanfold.cluster import notifications
from fanfold.engine.dispatch import Job, LocalDispatcher, failed_with, refuse_if_fruitless
from fanfold.engine.errors import ChangedRun, FanfoldError, StoreError
from fanfold.engine.events import Listener
from fanfold.engine.handover import SharedStore, Ticket
from fanfold.engine.journal import ENDED, Ending, RunSpec
from fanfold.engine.scope import Scope

log = logging.getLogger("fanfold")

Jobs: TypeAlias = Callable[[RunSpec], Awaitable[Job]]
"""Finds the code of a stored run."""

_CANCEL_POLL_SECONDS = 5.0


async def execute(
    store: SharedStore, local: LocalDispatcher, job: Job, ticket: Ticket, token: int
) -> None:
    """Raises only if the run is left unfinished."""
    spec = job.spec
    reporter = Listener(
        notifications.ProgressReporter(store.notices, spec).on_event, text=ticket.streamed
    )
    helpers = [
        asyncio.create_task(
            notifications.answer(store.notices, notifications.to_owner(spec.id, token))
        ),
        asyncio.create_task(_cancel_when_asked(store, local, spec.id)),
    ]
    try:
        await local.dispatch(_guarded(job, ticket), [reporter], token=token)
    except Exception as exc:
        if isinstance(exc, StoreError) or await store.handovers.status(spec.id) not in ENDED:
            raise
        unexpected = not isinstance(exc, FanfoldError)
        log.warning("run %s failed: %s", spec.id, exc, exc_info=unexpected)
    finally:
        for helper in helpers:
            helper.cancel()
        await asyncio.wait(helpers)


async def job_for(jobs: Jobs, spec: RunSpec) -> Job:
    """A run whose code cannot be had fails with the reason, since a retry would not mend it."""
    try:
        return await jobs(spec)
    except Exception as exc:
        error = exc

    async def fail(_: Scope) -> Ending:
        raise error

    return Job(spec, fail)


def _guarded(job: Job, ticket: Ticket) -> Job:
    """Temporal tries a run again for as long as it is unfinished, so every dead end must end it."""

    async def body(scope: Scope) -> Ending:
        if ticket.cancelling:
            return job.on_cancel(scope)
        refuse_if_fruitless(scope.run.claim)
        try:
            return await job.body(scope)
        except ChangedRun as changed:
            return failed_with(changed)

    # One that ended while it was being picked up has had its attempt.
    return replace(job, body=body, reopen=())


async def _cancel_when_asked(store: SharedStore, local: LocalDispatcher, run_id: str) -> None:
    with store.notices.subscribe(notifications.to_cancel(run_id)) as inbox:
        while True:
            with suppress(StoreError):
                if await store.handovers.is_cancelling(run_id):
                    await local.cancel(run_id)
            await notifications.received(inbox, _CANCEL_POLL_SECONDS)
