import asyncio
import json
import shutil

import pytest
from temporalio.client import Client

from fanfold.engine.handover import line_key
from tests.pipelines.approvals import APPROVALS, published
from tests.services import address

pytestmark = pytest.mark.services

WIDE = """
@step(retry=1)
def half(n: int) -> int:
    assert n != 5, "it is five"
    return n // 2


halves = half.map(distribute=True)
"""


@pytest.fixture
async def jobs(fleet):
    """A worker and a server of a folder that has only pipelines."""
    shutil.rmtree(fleet.desk.folder / "agents")
    fleet.desk.write("pipelines.py", APPROVALS + WIDE)
    (worker,), server = await asyncio.gather(fleet.workers(), fleet.server())
    return worker, server


async def test_a_run_waits_with_no_worker_and_is_answered_through_the_server(fleet, jobs):
    worker, server = jobs
    assert "job, each" in worker.log
    body = {"run_id": "n", "inputs": {"topic": list("abc")}}
    asked = await server.call("POST", "/v1/pipelines/each/runs", body)
    ids = [question["id"] for question in asked.body["questions"]]
    assert (asked.status, len(ids)) == (202, 3)

    temporal, queue = await Client.connect(address("TEST_TEMPORAL")), fleet.task_queue
    await temporal.get_workflow_handle(f"{queue}/{line_key('run/n', queue)}").result()
    worker.kill()
    assert await fleet.statuses() == ["waiting"]
    await fleet.workers()

    def answer(id, ok, run="n"):
        return server.call("POST", f"/v1/runs/{run}/answers", {"answers": {id: {"ok": ok}}})

    assert (await answer(ids[0], "perhaps")).body["code"] == "answer_refused"
    both = await asyncio.gather(answer(ids[0], True), answer(ids[1], False))
    assert [each.status for each in both] == [202, 202]
    assert (await answer(ids[2], True)).body["output"] == ["published", "dropped", "published"]
    assert published(fleet.desk.folder) == ["-"] * 3

    other = await server.post("/v1/pipelines/job/runs", {"run_id": "c", "inputs": {"topic": "a"}})
    await server.post("/v1/runs/c/cancel")
    await fleet.reaches("completed", "cancelled")
    assert (await answer(other["questions"][0]["id"], True, run="c")).status == 409


async def test_the_items_of_a_batch_that_failed_are_exported(fleet, jobs):
    body = {"run_id": "w", "inputs": {"n": list(range(34))}}
    assert (await jobs[1].call("POST", "/v1/pipelines/halves/runs", body)).status == 500

    _, out, err = await fleet.command("export", "w")

    rows = [(row["output"], row["error"]) for row in map(json.loads, out.splitlines())]
    assert rows == [(None, "half: it is five") if n == 5 else (n // 2, None) for n in range(34)], (
        err
    )
