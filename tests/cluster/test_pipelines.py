import asyncio
import json
from contextlib import suppress

import pytest

import fanfold
from fanfold import Failure, PipelineFailure
from fanfold.engine.doubts import list_doubts, settle
from fanfold.engine.errors import FanfoldError
from fanfold.pipelines import configuration
from fanfold.pipelines.loading import exported
from tests.services import sql

pytestmark = pytest.mark.services

WIDE = '''\
import os

from gate import through
from pydantic import BaseModel

from fanfold import agent, step


class Job(BaseModel):
    n: int
    pid: int = 0


@step
def plan(count: int) -> list[Job]:
    return [Job(n=n) for n in range(count)]


@step(retry=1)
async def work(job: Job, factor: int) -> Job:
    await through(f"item{job.n}")
    await through("work")
    return Job(n=job.n * factor, pid=os.getpid())


@agent(model="openai/scripted")
def greet(name: str) -> str:
    """Greet {name}."""


@step(side_effects=True)
async def charge(amount: int) -> int:
    try:
        await through(f"charge{amount}")
    except RuntimeError:
        raise ConnectionResetError from None
    return amount


@step
async def pick(charged: list) -> int:
    await through("pick")
    return 1


charges = charge.map(distribute=True)
collected = charge.map(distribute=True, on_error="collect")
once_more = collected >> pick >> charge
strict = plan >> work.map(distribute=True)
lenient = plan >> work.map(distribute=True, on_error="collect")
greetings = greet.map(distribute=True)
'''


@pytest.fixture
async def wide(fleet, monkeypatch):
    """The pipelines of a folder that has no agents, as a script in it sees them."""
    (fleet.desk.folder / "agents").rename(fleet.desk.folder.parent / "agents")
    fleet.desk.write("wide.py", WIDE)
    monkeypatch.chdir(fleet.desk.folder)
    monkeypatch.setattr(configuration, "defaults", configuration.Defaults())
    yield exported(fleet.desk.folder / "wide.py")
    for store in configuration.defaults.stores.values():
        await store.aclose()


async def test_a_command_and_the_server_hand_a_pipeline_over(fleet):
    (worker,), server = await asyncio.gather(fleet.workers(), fleet.server())
    fleet.desk.damage("ratio")
    run = ("run", "pipelines.py:sums", "--input", "n=3", "--run-id", "r", "--json")
    status, _, said = await fleet.command(*run)
    assert (status, "failed at node 'ratio': ratio is broken" in said) == (1, True)
    assert "run r failed" in worker.log
    (fleet.desk.folder / "break-ratio").unlink()
    status, out, _ = await fleet.command("resume", "r", "--json")
    assert (status, json.loads(out)["output"], fleet.desk.calls.count("double")) == (0, 1.5, 1)
    answer = await server.post("/v1/pipelines/sums/runs", {"inputs": {"n": 4}})
    assert answer["output"] == 2


async def test_a_distributed_map_is_shared_out_and_survives_its_parents_worker(fleet, wide):
    fleet.configure("worker_capacity = 2")
    await fleet.workers(3)
    fleet.desk.hold("work")
    running = asyncio.create_task(fanfold.arun(wide["strict"], run_id="r", count=40, factor=2))
    await fleet.desk.reached("work", 12)  # two batches of two items on each worker
    assert await sql(fleet.url, "SELECT count(DISTINCT owner) FROM runs WHERE parent = 'r'") == [
        (3,)
    ]
    (await fleet.owner("r")).kill()
    fleet.desk.let_go("work")
    output = (await running).output
    assert [job.n for job in output] == list(range(0, 80, 2))
    assert len({job.pid for job in output}) == 2
    assert fleet.desk.calls.count("work") == 44  # the four that were cut off, again


async def test_a_distributed_maps_failures_are_raised_or_collected_and_retried(fleet, wide):
    await fleet.workers()
    fleet.desk.damage("item2")
    with pytest.raises(PipelineFailure, match="'work': item2 is broken"):
        await fanfold.arun(wide["strict"], run_id="s", count=3, factor=1)
    first = (await fanfold.arun(wide["lenient"], run_id="l", count=4, factor=1)).output
    assert [each.step if isinstance(each, Failure) else each.n for each in first] == [
        0,
        1,
        "work#0/2",
        3,
    ]
    (fleet.desk.folder / "break-item2").unlink()
    again = await fanfold.aresume(wide["lenient"], "l", retry_failed=True)
    assert [job.n for job in again.output] == [0, 1, 2, 3]
    assert [job.n for job in (await fanfold.aresume(wide["strict"], "s")).output] == [0, 1, 2]
    assert [fleet.desk.calls.count(name) for name in ("item1", "item2")] == [2, 4]

    greeted = await fanfold.arun(wide["greetings"], name=["Ann", "Bo", "Cy"])
    assert (len(greeted.output), greeted.usage["model_calls"]) == (3, 3)


@pytest.mark.parametrize("name", ["charges", "collected"])
@pytest.mark.parametrize(("done", "calls", "result"), [(True, 1, 77), (False, 2, 1)])
async def test_an_item_in_doubt_waits_to_be_settled(fleet, wide, name, done, calls, result):
    await fleet.workers()
    fleet.desk.damage("charge1")
    with suppress(PipelineFailure):
        await fanfold.arun(wide[name], run_id="r", amount=[0, 1, 2])
    (fleet.desk.folder / "break-charge1").unlink()
    with suppress(PipelineFailure):
        await fanfold.aresume(wide[name], "r", retry_failed=True)
    assert fleet.desk.calls == ["charge0", "charge1", "charge2"]

    [doubt] = await list_doubts(fleet.store)
    assert (doubt["tool"], doubt["arguments"]) == ("charge", {"amount": 1})
    await settle(fleet.store, doubt["key"], done=done, result=result if done else None)
    assert (await fanfold.aresume(wide[name], "r", retry_failed=True)).output == [0, result, 2]
    assert fleet.desk.calls == ["charge0", *["charge1"] * calls, "charge2"]
    assert await list_doubts(fleet.store) == []


async def test_a_resumed_run_does_not_repeat_a_call_that_a_batch_left_in_doubt(fleet, wide):
    await fleet.workers()
    fleet.desk.damage("charge1")
    fleet.desk.damage("pick")
    with pytest.raises(PipelineFailure, match="pick is broken"):
        await fanfold.arun(wide["once_more"], run_id="r", amount=[0, 1])
    (fleet.desk.folder / "break-pick").unlink()
    with pytest.raises(PipelineFailure, match="in doubt"):
        await fanfold.aresume(wide["once_more"], "r")
    assert fleet.desk.calls.count("charge1") == 1


async def test_cancelling_a_run_cancels_its_batches(fleet, wide):
    await fleet.workers()
    fleet.desk.hold("work")
    running = asyncio.create_task(fanfold.arun(wide["strict"], run_id="r", count=3, factor=1))
    await fleet.desk.reached("work", 3)
    running.cancel()
    await fleet.reaches(*["cancelled"] * 4)
    assert [run.spec.id for run in await fleet.store.runs()] == ["r"]
    assert (await fleet.store.erase_run("r"), await fleet.statuses()) == (True, [])


async def test_code_that_a_worker_lacks_fails_the_run_with_the_reason(fleet, wide):
    await fleet.workers()
    fleet.desk.write("wide.py", WIDE.replace("strict = plan >> ", "strict = "))
    with pytest.raises(FanfoldError, match="another version of strict"):
        await fanfold.arun(wide["strict"], count=1, factor=1)
    (fleet.desk.folder / "wide.py").unlink()
    with pytest.raises(FanfoldError, match=r"has no .*wide\.py"):
        await fanfold.arun(wide["lenient"], count=1, factor=1)
    with pytest.warns(UserWarning, match="executes here"):
        result = await fanfold.arun(
            wide["plan"] >> wide["work"].map(distribute=True), count=2, factor=5
        )
    assert [job.n for job in result.output] == [0, 5]
