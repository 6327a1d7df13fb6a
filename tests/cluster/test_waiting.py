"""Runs that wait, or get nowhere, on a worker in this process whose jobs the test writes."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from fanfold.cluster.worker import ClusterWorker
from fanfold.engine.dispatch import MOST_FRUITLESS_RESUMES, Job
from fanfold.engine.errors import StoreError
from fanfold.engine.journal import Ending, RunSpec
from fanfold.settings import load_settings
from fanfold.settings.dispatchers import cluster_dispatcher
from tests.server.serving import until
from tests.services import sql

pytestmark = pytest.mark.services

DONE = Ending("completed", "1")


def waiting(seconds):
    return Ending("waiting", "0", due=time.time() + seconds)


@asynccontextmanager
async def working(fleet, body):
    """Gives a function that dispatches a turn. The worker has one place, and never sweeps twice."""
    fleet.configure('worker_capacity = 1\n[runtime]\non_busy = "wait"', heartbeat=600)
    cluster = cluster_dispatcher(load_settings(fleet.desk.folder), fleet.store, fleet.desk.folder)

    async def jobs(spec):
        return Job(spec, body)

    def dispatch(run, conversation="c"):
        return cluster.dispatch(
            Job(RunSpec(run, "turn", "d", "0", conversation=conversation), None)
        )

    stop = asyncio.Event()
    serving = asyncio.create_task(
        ClusterWorker(fleet.store, cluster.temporal, jobs).serve(stop, stop)
    )
    try:
        yield dispatch, cluster
    finally:
        stop.set()
        await serving


async def test_a_waiting_run_holds_no_worker_but_keeps_its_place_until_woken(fleet):
    executed = []

    async def body(scope):
        executed.append(scope.run.id)
        return waiting(3600) if executed == ["first"] else DONE

    async with working(fleet, body) as (dispatch, _):
        assert (await dispatch("first")).status == "waiting"
        behind = asyncio.create_task(dispatch("behind"))
        await fleet.reaches("waiting", "queued")
        assert (await dispatch("elsewhere", "d")).status == "completed"
        assert [(await each).status for each in (dispatch("first"), behind)] == ["completed"] * 2
    assert executed == ["first", "elsewhere", "first", "behind"]


async def test_a_waiting_run_is_woken_by_its_deadline_or_cancelled(fleet):
    endings = [waiting(1), DONE, waiting(3600)]

    async def body(scope):
        return endings.pop(0)

    async with working(fleet, body) as (dispatch, cluster):
        await dispatch("due")
        await fleet.reaches("completed")
        await dispatch("cancelled")
        assert await cluster.cancel("cancelled")
        await fleet.reaches("completed", "cancelled")
        assert not await cluster.cancel("cancelled")


async def test_a_wake_that_comes_just_before_the_wait_is_not_lost(fleet):
    joined = []

    async def body(scope):
        if joined:
            return DONE
        joined.append(asyncio.create_task(dispatch("r")))
        await until(lambda: sql(fleet.url, "SELECT 1 FROM runs WHERE woken = 1"))
        return waiting(3600)

    async with working(fleet, body) as (dispatch, _):
        await dispatch("r")
        await fleet.reaches("completed")
        await joined[0]


async def test_a_run_that_never_gets_anywhere_fails_in_the_end(fleet):
    tokens = []

    async def body(scope):
        tokens.append(scope.run.claim.token)
        raise StoreError("the disk is full")

    async with working(fleet, body) as (dispatch, _):
        run = await dispatch("r")
    assert (run.status, "without finishing a step" in run.result) == ("failed", True)
    assert tokens == [2**32 + attempt + 1 for attempt in range(MOST_FRUITLESS_RESUMES + 1)]
