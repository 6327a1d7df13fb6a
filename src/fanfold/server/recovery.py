"""Recovery of runs that were interrupted by a restart, or by a fault of the store."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from fanfold.engine.errors import FanfoldError, StoreError
from fanfold.server.service import Service

log = logging.getLogger("fanfold")

_PAUSE_SECONDS = 2.0
_LOOK_SECONDS = 0.5
# Pipelines may wait in their thousands, for an answer that wakes them itself.
_LOOKS_PER_FULL_ONE = 60


async def resume_interrupted(service: Service) -> None:
    """Start this project's interrupted runs again. In a cluster only Temporal resumes."""
    if service.settings.cluster.temporal is not None:
        return
    resumed = 0
    for listed in reversed(await service.store.runs(status=["interrupted"])):
        run = await service.store.run(listed.spec.id)
        if run is None or service.draining:
            continue
        if run_task := service.resume(run.spec, attended=False):
            run_task.task.add_done_callback(partial(_report, run_task.run))
            resumed += 1
    if resumed:
        log.info("Resuming %d interrupted run%s", resumed, "s" * (resumed != 1))


async def resume_after_faults(service: Service) -> None:
    """Runs until it is cancelled."""
    while await service.tasks.lost.wait():
        await asyncio.sleep(_PAUSE_SECONDS)
        service.tasks.lost.clear()
        try:
            await resume_interrupted(service)
        except StoreError:
            service.tasks.lost.set()


async def wake_when_due(service: Service) -> None:
    """Runs until it is cancelled. In a cluster, Temporal keeps the deadlines."""
    looks = count()
    while service.settings.cluster.temporal is None:
        only_turns = next(looks) % _LOOKS_PER_FULL_ONE > 0
        with suppress(StoreError):
            for run in await service.store.due_runs(time.time(), only_turns=only_turns):
                await service.wake(run.spec.id)
        await asyncio.sleep(_LOOK_SECONDS)


def _report(run: str, task: asyncio.Future[Any]) -> None:
    """No client is waiting to hear of it."""
    error = None if task.cancelled() else task.exception()
    if isinstance(error, FanfoldError) and not isinstance(error, StoreError):
        log.warning("run %s was not finished: %s", run, error)
