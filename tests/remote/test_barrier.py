"""Local and remote branches of a served fan-out."""

from functools import partial

import httpx
import pytest
from a2a.server.tasks import BasePushNotificationSender

from fanfold import Project
from fanfold.testing import ScriptedModel
from tests.remote.peers import desk_agents, free_port, routing, sdk_server, write
from tests.routing.hotel import specialist
from tests.server.customers import customer_of, history, say
from tests.server.serving import until, up_to
from tests.store_bytes import readable

BOTH = {"text": "A massage and a cab", "message_id": "m"}
MERGED = "2 of 2 tasks succeeded"


@pytest.fixture
def open_desk(serve, tmp_path):
    """Opening it again is a restart, at the same address."""
    port = free_port()

    async def start(url, *keys, settings="", **options):
        top = f'model = "openai/scripted"\npublic_url = "http://127.0.0.1:{port}"\n'
        folder = write(tmp_path / "desk", desk_agents(url, *keys), top + settings)
        return await serve(folder, "--port", str(port), **options)

    return start


async def ended(desk, run):
    async def turn():
        found = await desk.get(f"/v1/runs/{run}")
        return found["status"] == "completed" and found

    return await until(turn)


def fates(turn):
    return [request["status"] for request in turn["requests"]]


def done(task="t", text="A cab is coming."):
    artifacts = [{"parts": [{"text": text}]}]
    return {
        "task": {"id": task, "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": artifacts}
    }


@pytest.mark.parametrize("asynchronous", [True, False])
async def test_two_servers_meet_once_across_a_kill(serve, open_desk, tmp_path, asynchronous):
    allowed = '[server]\ncallback_hosts = ["127.0.0.1"]\n'
    folder = write(tmp_path / "firm", specialist("Cabs"), 'store = "memory://"\n' + allowed)
    cabs = await serve(folder, key="the-firms-own-key")
    keyed = '[remotes.Cabs]\nheaders = { Authorization = "Bearer {{config.CABS_KEY}}" }\n'
    options = {"settings": keyed, "env": {"CABS_KEY": cabs.key}, "key": "the-desks-own-key"}
    start = partial(open_desk, cabs.url, *["ASYNC: true"] * asynchronous, **options)
    desk = await start()
    path = await desk.conversation()
    if asynchronous:
        pending = await desk.post(f"{path}/messages", BOTH)
        assert (pending["status"], fates(pending)) == ("pending", ["answered", "waiting"])
        assert (await desk.call("POST", f"{path}/messages", {"text": "Hello"})).status == 409
        assert (await desk.post(f"{path}/messages", BOTH))["events"][:-1] == pending["events"][:-1]
    else:
        async with desk.stream(f"{path}/messages", BOTH) as events:
            await up_to(events, "fan_out_task_complete")
            while (await up_to(events, "step_start"))[-1].data["data"]["kind"] != "wait":
                pass
    desk.kill()
    desk = await start()
    async with desk.stream(f"{path}/events") as events:
        (folder / "go").touch()
        heard = await up_to(events, "fan_out_complete")
        turn = (await up_to(events, "run_end"))[-1].data["data"]["turn"]

    assert (MERGED in turn["reply"], "A cab is coming." in turn["reply"]) == (True, True)
    assert [event.type for event in heard].count("fan_out_task_complete") == 2
    assert (tmp_path / "desk" / "calls").read_text() == "spa\n"
    assert (len(serve.endpoint.prompts), len((await cabs.get("/v1/runs"))["runs"])) == (2, 1)
    assert [message["role"] for message in (await desk.get(path))["messages"]] == [
        "user",
        "assistant",
    ]
    stored = readable((tmp_path / ".fanfold").glob("store.db*"))
    assert cabs.key.encode() not in stored


async def test_the_sdks_own_notifications_wake_the_turn(open_desk, firm):
    async with (
        httpx.AsyncClient() as http,
        sdk_server(firm, sender=partial(BasePushNotificationSender, http)) as url,
    ):
        desk = await open_desk(url, "ASYNC: true")
        pending = await desk.post(f"{await desk.conversation()}/messages", BOTH)
        firm.go.set()
        assert "A cab is coming." in (await ended(desk, pending["run"]))["turn"]["reply"]


async def test_only_the_first_callback_with_the_runs_own_token_counts(open_desk, firm, tmp_path):
    async with sdk_server(firm) as url:
        desk = await open_desk(url, "ASYNC: true")
        one, _ = [await desk.post(f"{await desk.conversation()}/messages", BOTH) for _ in "12"]
        own, other = (config.token for config in firm.pushes)

        async def call_back(token, body):
            headers = {"X-A2A-Notification-Token": token}
            return (await desk.call("POST", f"/a2a/callbacks/{one['run']}", body, headers)).status

        assert [await call_back(token, done()) for token in ("", "guess", other)] == [401] * 3
        assert [await call_back(own, body) for body in ([1], {"task": 1})] == [400] * 2
        assert await call_back(own, {"task": {"id": "t", "status": {"state": "working"}}}) == 204
        assert [await call_back(own, done(text=text)) for text in ("First", "Second")] == [204] * 2
        run = await ended(desk, one["run"])
        assert await call_back(own, done(text="Third")) == 204

    assert "succeeded: First" in run["turn"]["reply"]
    assert await desk.get(f"/v1/runs/{one['run']}") == run
    assert own not in str(run)
    assert own.encode() not in readable((tmp_path / ".fanfold").glob("store.db*"))


@pytest.mark.parametrize(("answers", "fate"), [(False, "timed_out"), (True, "answered")])
async def test_at_the_deadline_the_agent_is_asked_once_more(open_desk, firm, answers, fate):
    async with sdk_server(firm) as url:
        desk = await open_desk(url, "ASYNC: true", "TIMEOUT: 1")
        pending = await desk.post(f"{await desk.conversation()}/messages", BOTH)
        if answers:
            firm.go.set()
        assert fates((await ended(desk, pending["run"]))["turn"]) == ["answered", fate]
        assert len(firm.cancelled) == (0 if answers else 1)


async def test_async_does_not_turn_synchronous(open_desk, firm):
    async with sdk_server(firm, pushes=False) as url:
        desk = await open_desk(url, "ASYNC: true")
        turn = await desk.post(f"{await desk.conversation()}/messages", BOTH)
    assert (fates(turn), firm.messages) == (["answered", "failed"], [])


async def test_a_waiting_turn_can_be_cancelled(open_desk, firm):
    async with sdk_server(firm) as url:
        desk = await open_desk(url, "ASYNC: true")
        path = await desk.conversation()
        pending = await desk.post(f"{path}/messages", BOTH)
        assert (await desk.post(f"/v1/runs/{pending['run']}/cancel"))["status"] == "cancelled"
        assert (await desk.post(f"{path}/messages", {"text": "Hi"}))["reply"] == "Hello."
        assert firm.cancelled == [firm.messages[0]["taskId"]]
        assert [doubt["tool"] for doubt in (await desk.get("/v1/doubts"))["doubts"]] == ["Cabs"]


async def test_a_branch_that_runs_out_of_time_has_its_task_cancelled(open_desk, firm):
    async with sdk_server(firm) as url:
        desk = await open_desk(url, "TIMEOUT: 600", settings="[runtime]\ntimeout = 3\n")
        turn = await desk.post(f"{await desk.conversation()}/messages", BOTH)
        assert (fates(turn), len(firm.cancelled)) == (["answered", "timed_out"], 1)


async def test_a_server_that_stops_leaves_the_task_for_the_next_to_wait_for(open_desk, firm):
    async with sdk_server(firm) as url:
        desk = await open_desk(url, settings="[server]\ndrain_timeout = 0.1\n")
        path = await desk.conversation()
        async with desk.stream(f"{path}/messages", BOTH) as events:
            while (await up_to(events, "step_start"))[-1].data["data"]["kind"] != "wait":
                pass
            desk.process.terminate()
            await until(lambda: desk.process.poll() is not None)
        firm.go.set()
        turn = await (await open_desk(url)).post(f"{path}/messages", BOTH)
    assert (fates(turn), firm.cancelled) == (["answered", "answered"], [])


async def test_with_no_server_left_a_message_ends_the_overdue_turn_first(
    open_desk, firm, tmp_path, monkeypatch
):
    async with sdk_server(firm) as url:
        desk = await open_desk(url, "ASYNC: true", "TIMEOUT: 600")
        pending = await desk.post(f"{await desk.conversation(id='c')}/messages", BOTH)
        desk.kill()
        monkeypatch.setattr("fanfold.engine.journal.RunInfo.is_due", lambda run, now: True)
        async with Project.load(tmp_path / "desk", model=ScriptedModel(routing)) as project:
            reply = (await project.conversation("c").send("Hi")).reply
            assert "Spa is done." in reply and reply.endswith("\n\nHello.")
            first = await project.resume(pending["run"])
    assert [request.status for request in first.requests] == ["answered", "failed"]


async def test_a_late_reply_that_a_customer_has_not_read_opens_their_next(
    serve, open_desk, tmp_path
):
    allowed = '[server]\ncallback_hosts = ["127.0.0.1"]\n'
    folder = write(tmp_path / "firm", specialist("Cabs"), 'store = "memory://"\n' + allowed)
    desk = await open_desk((await serve(folder)).url, "ASYNC: true")
    away, reading = await customer_of(desk), await customer_of(desk)
    for customer in (away, reading):
        assert (await say(customer, **BOTH))["status"] == "pending"
    (folder / "go").touch()
    for run in (await desk.get("/v1/runs"))["runs"]:
        await ended(desk, run["run"])

    late = (await history(reading))[-1][1]
    assert MERGED in late
    for customer, times in ((reading, 0), (away, 1)):
        stale = await say(customer, "Thanks", reply_to="gone")
        assert stale["reply"].count(late) == times
