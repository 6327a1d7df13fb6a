import asyncio

from tests.server.serving import ASYNC

RUNS = "/v1/pipelines/sums/runs"
WIDE = """
from fanfold import step

@step
async def square(n: int) -> int:
    return n * n

squares = square.map()
"""


async def test_a_run_id_makes_a_pipeline_repeatable(serve, desk):
    server = await serve()
    asked = {"inputs": {"n": "6"}, "run_id": "nightly 7"}
    desk.hold("ratio")
    accepted = await server.call("POST", RUNS, asked, ASYNC)
    assert (accepted.status, accepted.body["run"]) == (202, "nightly 7")
    again = asyncio.create_task(server.post(RUNS, asked))
    other = await server.call("POST", RUNS, asked | {"inputs": {"n": 7}})
    assert (other.status, other.body["code"]) == (409, "changed_run")
    desk.let_go("ratio")

    result = await again
    assert (result["run_id"], result["output"]) == ("nightly 7", 3)
    assert await server.post(RUNS, asked) == result
    assert (await server.get(accepted.headers["Location"]))["result"] == result
    assert (await server.events(RUNS, asked))[-1].data["data"]["result"] == result
    assert desk.calls == ["double", "ratio"]
    assert (await server.post(RUNS, {"inputs": {"n": 0}}))["output"] is None  # NaN is not JSON


async def test_a_failed_or_cancelled_run_says_so_and_goes_on_when_asked_again(serve, desk):
    server = await serve()
    asked = {"inputs": {"n": 2}, "run_id": "r"}
    await server.post(RUNS, {"inputs": {"n": 1}, "run_id": "fine"})
    desk.damage("ratio")
    failed = await server.call("POST", RUNS, asked)
    assert (failed.status, failed.body["code"], failed.body["run"]) == (500, "pipeline_failed", "r")
    assert "ratio is broken" in failed.body["detail"]
    assert [run["run"] for run in (await server.get("/v1/runs?failed=true"))["runs"]] == ["r"]

    (desk.folder / "break-ratio").unlink()
    desk.hold("ratio")
    await server.post(RUNS, asked, ASYNC)
    assert (await server.post("/v1/runs/r/cancel"))["status"] == "cancelled"
    desk.let_go("ratio")
    assert (await server.post(RUNS, asked))["output"] == 1
    assert desk.calls.count("double") == 2


async def test_runs_are_listed_by_page_and_a_long_one_streams_whole(serve, desk):
    desk.write("pipelines.py", WIDE)
    server = await serve()
    for name in "abc":
        asked = {"inputs": {"n": list(range(150))}, "run_id": name}
        events = await server.events("/v1/pipelines/squares/runs", asked)
    assert [event.data for event in events] == (await server.get("/v1/runs/c"))["events"]
    assert len(events) > 300

    page = await server.get("/v1/runs?limit=2&status=completed&status=failed")
    rest = await server.get(f"/v1/runs?limit=2&before={page['next']}")
    assert ([run["run"] for run in page["runs"] + rest["runs"]], rest["next"]) == (
        list("cba"),
        None,
    )
    assert (await server.get("/v1/runs?status=running"))["runs"] == []
