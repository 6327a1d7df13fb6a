import asyncio
import shutil
import sqlite3
from contextlib import closing

from fanfold.engine.dispatch import MOST_FRUITLESS_RESUMES
from tests.server.desk import BOTH, DESK, GATE, REPLY
from tests.server.serving import ASYNC, until, up_to

PIPELINE = ("/v1/pipelines/sums/runs", {"inputs": {"n": 2}, "run_id": "p"}, ASYNC)


async def reach(server, run, status):
    async def check():
        found = await server.get(f"/v1/runs/{run}")
        return found["status"] == status and found

    return await until(check)


async def held_turn(server, desk, **more):
    """A turn whose spa branch is stored, and whose taxi branch is held."""
    desk.hold("taxi")
    chat = await server.conversation()
    async with server.stream(f"{chat}/messages", {"text": BOTH} | more) as events:
        seen = await up_to(events, "agent_complete")
        seen += await up_to(events, "step_end")
    await desk.reached("taxi")
    return chat, seen[0].data["data"]["run"], seen


async def test_after_kill_9_a_restart_finishes_what_was_cut_off_and_repeats_nothing(
    serve, desk, endpoint
):
    server = await serve()
    chat, run, before = await held_turn(server, desk)
    desk.hold("ratio")
    await server.post(*PIPELINE)
    await desk.reached("ratio")
    server.kill()

    server = await serve()
    last = {"Last-Event-ID": before[-1].id}
    async with server.stream(f"/v1/runs/{run}/events", headers=last) as events:
        desk.let_go("taxi")
        desk.let_go("ratio")
        after = [event async for event in events]

    whole = await server.get(f"/v1/runs/{run}")
    assert [event.data for event in before + after if event.id] == whole["events"]
    assert [message["text"] for message in (await server.get(chat))["messages"]] == [BOTH, REPLY]
    assert (await reach(server, "p", "completed"))["result"]["output"] == 1
    assert desk.calls == ["double", "ratio", "ratio", "spa", "taxi", "taxi"]
    assert len(endpoint.prompts) == 2


async def test_another_folders_runs_are_left_alone_but_can_be_cancelled(serve, desk):
    server = await serve()
    _, run, _ = await held_turn(server, desk)
    desk.hold("ratio")
    await server.post(*PIPELINE)
    server.kill()

    desk.settings('name = "desk"')
    other = await serve(folder=shutil.copytree(desk.folder, desk.folder.with_name("other")))
    assert (await other.events(f"/v1/runs/{run}/events"))[-1].type != "run_end"
    assert [each["status"] for each in (await other.get("/v1/runs"))["runs"]] == ["interrupted"] * 2
    for each in (run, "p"):
        assert (await other.post(f"/v1/runs/{each}/cancel"))["status"] == "cancelled"


async def stopping(server):
    async def check():
        return (await server.call("GET", "/healthz")).status == 503

    server.process.terminate()
    await until(check)


async def test_sigterm_lets_running_turns_answer_and_refuses_new_ones(serve, desk):
    server = await serve()
    idle = await server.conversation()
    chat, _, _ = await held_turn(server, desk, message_id="m")
    message = (f"{chat}/messages", {"text": BOTH, "message_id": "m"})
    waiting = asyncio.create_task(server.post(*message))

    async with server.stream(*message) as events, server.stream(f"{idle}/events") as nothing:
        await stopping(server)
        refused = await server.call("POST", f"{idle}/messages", {"text": "Hi"})
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        desk.let_go("taxi")
        assert [event.type async for event in events][-1] == "run_end"
        assert [event async for event in nothing] == []

    assert (await waiting)["reply"] == REPLY
    assert await server.ended() == 0
    assert "Traceback" not in server.log


async def test_what_outlasts_the_drain_is_interrupted_and_finished_at_the_next_start(serve, desk):
    desk.settings('[runtime]\non_busy = "wait"')
    server = await serve()
    chat, run, _ = await held_turn(server, desk, message_id="m")
    in_line = asyncio.create_task(server.call("POST", f"{chat}/messages", {"text": "Next"}))

    async def both_taken():
        return "fanfold_runs_under_way 2.0" in await server.get("/metrics")

    await until(both_taken)
    async with server.stream(f"{chat}/messages", {"text": BOTH, "message_id": "m"}) as events:
        await stopping(server)
        await asyncio.sleep(1.1)  # a signal that follows sooner is taken for the same one
        server.process.terminate()
        last = [event async for event in events][-1]
    assert (last.type, last.data["code"], last.data["run"]) == ("error", "interrupted", run)
    assert ((await in_line).status, await server.ended()) == (503, 0)

    desk.let_go("taxi")
    server = await serve()
    assert (await reach(server, run, "completed"))["turn"]["reply"] == REPLY
    assert len((await server.get("/v1/runs"))["runs"]) == 1


async def test_a_store_that_fails_gives_503_and_the_turn_goes_on_when_it_is_back(serve, desk):
    server = await serve()
    idle = await server.conversation()
    _, run, _ = await held_turn(server, desk)

    with closing(sqlite3.connect(desk.folder.parent / ".fanfold/store.db")) as db:
        db.execute("ALTER TABLE events RENAME TO away")
        desk.let_go("taxi")
        await reach_log(server, f"run {run}")
        refused = await server.call("POST", f"{idle}/messages", {"text": "Hi"}, ASYNC)
        assert (refused.status, refused.body["code"]) == (503, "unavailable")
        db.execute("ALTER TABLE away RENAME TO events")

    assert (await reach(server, run, "completed"))["turn"]["reply"] == REPLY


async def reach_log(server, text, times=1):
    await until(lambda: server.log.count(text) >= times)


async def test_reload_follows_edits_and_keeps_the_last_good_project(serve, desk):
    server = await serve("--reload")
    chat, run, _ = await held_turn(server, desk)

    async def welcome():
        return (await server.post("/v1/conversations", {"start": True}))["turn"]["reply"]

    async def edit(name, text, outcome):
        times = server.log.count(outcome)
        desk.write(name, text)
        await reach_log(server, outcome, times + 1)
        return await server.get("/v1/agents")

    await edit("agents/Desk.agent.abl", DESK.replace("Welcome.", "Hello."), "Reloaded")
    assert await welcome() == "Hello."

    broken = await edit("agents/Desk.agent.abl", DESK.replace("TO: Spa", "TO: Spaa"), "Still")
    (error,) = [each for each in broken["diagnostics"] if each["severity"] == "error"]
    assert "Spaa" in error["message"]
    assert error["message"] in broken["error"]
    assert error["message"] in server.log
    assert ([route["to"] for route in broken["routes"]], await welcome()) == (
        ["Spa", "Taxi"],
        "Hello.",
    )
    assert (await edit("agents/Desk.agent.abl", DESK, "Reloaded"))["error"] is None

    desk.let_go("taxi")
    assert (await reach(server, run, "completed"))["turn"]["reply"] == REPLY

    assert "gate.py:1" in (await edit("gate.py", "1 / 0", "Still"))["error"]
    await edit("gate.py", GATE.replace("is done", "is over"), "Reloaded")
    assert "spa is over" in str(await server.post(f"{chat}/messages", {"text": BOTH}))

    for source, target, outcome in (("agents", ".away", "Still"), (".away", "agents", "Reloaded")):
        times = server.log.count(outcome)
        (desk.folder / source).rename(desk.folder / target)
        await reach_log(server, outcome, times + 1)

    assert (await edit("examples.jsonl", "{oops", "Still"))["diagnostics"]
    await edit("examples.jsonl", "", "Reloaded")
    assert "restart" in (await edit("fanfold.toml", 'store = "memory://"', "Still"))["error"]
    await edit("fanfold.toml", "[limits]\nmessage_chars = 3", "Reloaded")
    assert (await server.call("POST", f"{chat}/messages", {"text": "Four"})).status == 413

    server.process.terminate()
    assert await server.ended() == 0
    assert "Traceback" not in server.log


async def test_a_pipeline_that_gets_no_further_is_not_resumed_for_ever(serve, desk):
    """Each kill falls in a step. Those before `double` has ended do not count against `ratio`."""
    desk.hold("double")
    desk.hold("ratio")
    server = await serve()
    await server.post(*PIPELINE)
    await desk.reached("double")
    server.kill()
    desk.let_go("double")
    for times in range(1, MOST_FRUITLESS_RESUMES + 2):
        server = await serve()
        await desk.reached("ratio", times)
        server.kill()

    server = await serve()
    failed = await reach(server, "p", "failed")
    assert "without finishing a step" in failed["result"]["error"]["message"]
    assert desk.calls.count("ratio") == times
    desk.let_go("ratio")
    assert (await server.post(*PIPELINE[:2]))["output"] == 1
