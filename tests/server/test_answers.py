import asyncio
import time

import pytest

from fanfold.engine.journal import Batch, Ending, RunSpec
from fanfold.stores.urls import open_store
from tests.pipelines.approvals import APPROVALS, published
from tests.server.serving import until

ANSWERS = "/v1/runs/n/answers"
YES = {"ok": True}


@pytest.fixture
def jobs(tmp_path):
    (folder := tmp_path / "jobs").mkdir()
    (folder / "pipelines.py").write_text(APPROVALS)
    return folder


async def start(server, name, topic, run="n"):
    """The ids of its questions."""
    body = {"run_id": run, "inputs": {"topic": topic}}
    asked = await server.call("POST", f"/v1/pipelines/{name}/runs", body)
    assert (asked.status, asked.body["run"]) == (202, run), asked.body
    return [question["id"] for question in asked.body["questions"]]


async def test_a_run_waits_across_a_restart_for_an_answer_that_fits(serve, jobs, store):
    server = await serve(folder=jobs, env=store, key="the-operators-key")
    (id,) = await start(server, "job", "pumps")
    assert await start(server, "job", "pumps") == [id]
    server.kill()
    server = await serve(folder=jobs, env=store, key="the-operators-key")

    stranger = await server.call("POST", ANSWERS, {"answers": {id: YES}}, {"Authorization": "x"})
    assert stranger.status == 401
    for answers, code in [
        ({}, "invalid_request"),
        ([YES], "invalid_request"),
        ({"q_0": YES, id: YES}, "unknown_question"),
        ({id: {"ok": "perhaps"}}, "answer_refused"),
    ]:
        refused = await server.call("POST", ANSWERS, {"answers": answers})
        assert (refused.status, refused.body["code"]) == (422, code)
    run = await server.get("/v1/runs/n")
    (question,) = run["questions"]
    assert (run["status"], question["id"], question["input"]) == ("waiting", id, "About pumps")
    assert "boolean" in question["error"] and question["schema"]["required"] == ["ok"]

    done = await server.call("POST", ANSWERS, {"answers": {id: YES}})
    assert (done.status, done.body["output"]) == (200, "published")
    assert await server.post(ANSWERS, {"answers": {id: {"ok": False}}}) == done.body
    assert (published(jobs), (await server.get("/v1/runs/n"))["questions"]) == (["-"], [])
    assert ANSWERS.replace("/n/", "/{id}/") in (await server.get("/openapi.json"))["paths"]


async def test_answers_that_come_together_are_all_taken(serve, jobs):
    server = await serve(folder=jobs)
    ids = await start(server, "each", list("abcde"))
    (jobs / "hold-0").touch()

    def send(number):
        answers = {ids[number]: YES | {"notes": str(number)}}
        return asyncio.create_task(server.call("POST", ANSWERS, {"answers": answers}))

    sent = [send(0)]
    await until(lambda: published(jobs))
    sent += [send(1), send(2), send(3), send(0)]
    (jobs / "hold-0").unlink()

    assert [each.status for each in await asyncio.gather(*sent)] == [202] * 5
    assert [each["id"] for each in (await send(1)).body["questions"]] == ids[4:]
    assert (await send(4)).body["output"] == ["published"] * 5
    assert sorted(published(jobs)) == list("01234")


async def test_an_answer_revives_no_run_that_has_ended(serve, jobs):
    server = await serve(folder=jobs)
    (id,) = await start(server, "job", "pumps")
    assert (await server.post("/v1/runs/n/cancel"))["status"] == "cancelled"
    late = await server.call("POST", ANSWERS, {"answers": {id: YES}})
    assert (late.status, late.body["code"], published(jobs)) == (409, "cancelled", [])

    (id,) = await start(server, "job", "pumps", run="f")
    for _ in range(2):
        answers = {"answers": {id: YES | {"notes": "break"}}}
        failed = await server.call("POST", "/v1/runs/f/answers", answers)
        assert (failed.body["code"], published(jobs)) == ("pipeline_failed", ["break"])

    first, second = await start(server, "each", ["a", "b"], run="c")
    (jobs / "hold-held").touch()
    sent = []
    for answers in ({first: YES | {"notes": "held"}}, {second: YES}):
        call = server.call("POST", "/v1/runs/c/answers", {"answers": answers})
        sent.append(asyncio.create_task(call))
        await until(lambda: "held" in published(jobs))

    async def both_are_there():
        return "runs_under_way 2.0" in await server.get("/metrics")

    await until(both_are_there)
    await server.post("/v1/runs/c/cancel")
    assert [each.status for each in await asyncio.gather(*sent)] == [409, 409]
    assert (await server.get("/v1/runs/c"))["status"] == "cancelled"


async def test_streams_end_when_the_run_waits(serve, jobs):
    server = await serve(folder=jobs)
    body = {"run_id": "n", "inputs": {"topic": "pumps"}}

    events = await server.events("/v1/pipelines/job/runs", body)

    assert [event.type for event in events[-2:]] == ["question_asked", "run_end"]
    assert await server.events("/v1/runs/n/events") == events
    end = events[-1].data["data"]
    assert end["status"] == "waiting"
    answers = {"answers": {end["result"]["questions"][0]["id"]: YES}}
    rest = await server.events(ANSWERS, answers, {"Last-Event-ID": events[-1].id})
    assert (rest[0].type, rest[-1].data["data"]["result"]["output"]) == ("step_start", "published")


async def test_only_runs_that_are_due_are_read_to_be_woken(store):
    store, now = open_store(store["FANFOLD_STORE"]), time.time()
    for name, kind, due in [
        ("asks", "pipeline", None),
        ("woken", "pipeline", now - 1),
        ("early", "turn", now + 3600),
        ("late", "turn", now - 1),
    ]:
        spec = RunSpec(name, kind, name, "{}", conversation=name if kind == "turn" else None)
        await store.finish(await store.claim(spec), Batch(), Ending("waiting", "{}", due=due))

    async def due(**which):
        return {run.spec.id for run in await store.due_runs(now, **which)}

    assert await due(only_turns=True) == {"late"}
    assert await due(only_turns=False) == {"late", "woken"}
    await store.aclose()
