import asyncio
import json
import socket

import pytest

from fanfold import ConversationBusy
from fanfold.engine.errors import StoreError
from fanfold.engine.handover import Terms
from fanfold.engine.journal import RunSpec
from tests.server.desk import BOTH, REPLY
from tests.server.serving import ASYNC, until, up_to

pytestmark = pytest.mark.services


async def test_a_worker_answers(fleet, endpoint):
    await fleet.workers()
    chat = fleet.project().conversation("c1")
    events = [event async for event in chat.stream(BOTH, message_id="m")]
    turn = await chat.send(BOTH, message_id="m")
    assert (turn.reply, fleet.desk.calls, len(endpoint.prompts)) == (REPLY, ["spa", "taxi"], 2)
    assert [event for event in events if event.id] == turn.events
    assert "".join(event.data["text"] for event in events if event.type == "text") == REPLY

    status, out, _ = await fleet.command("chat", ".", "--conversation", "c1", "-m", "Hi", "--json")
    assert (status, json.loads(out)["reply"]) == (0, "You said: Hi")


async def test_turns_keep_their_order_and_a_busy_conversation_refuses_or_waits(fleet):
    await fleet.workers(2)
    fleet.desk.hold("spa")
    patient = [fleet.project(runtime={"on_busy": "wait"}).conversation("c") for _ in range(2)]
    sends = [asyncio.create_task(patient[0].send(BOTH))]
    await fleet.desk.reached("spa")
    with pytest.raises(ConversationBusy):
        await fleet.project().conversation("c").send("Now?")
    for number in range(6):
        sends.append(asyncio.create_task(patient[number % 2].send(f"m{number}")))
        await fleet.reaches("running", *["queued"] * (number + 1))
    fleet.desk.let_go("spa")
    await asyncio.gather(*sends)
    said = [json.loads(message.text) for message in await fleet.store.messages("c")]
    assert said == [BOTH, REPLY, *(text for n in range(6) for text in (f"m{n}", f"You said: m{n}"))]


async def test_any_server_streams_and_cancels_what_another_accepted(fleet):
    _, one, other = await asyncio.gather(fleet.workers(), fleet.server(), fleet.server())
    path = await one.conversation()
    async with other.stream(f"{path}/events") as events:
        await one.post(f"{path}/messages", {"text": BOTH})
        heard = await up_to(events, "run_end")
    assert "".join(each.data["data"]["text"] for each in heard if each.type == "text") == REPLY

    fleet.desk.hold("spa")
    run = (await one.post(f"{path}/messages", {"text": BOTH}, ASYNC))["run"]
    await fleet.desk.reached("spa", 2)
    assert (await other.call("POST", f"{path}/messages", {"text": "Hi"})).status == 409
    assert (await other.post(f"/v1/runs/{run}/cancel"))["status"] == "cancelled"
    assert (await one.post(f"{path}/messages", {"text": "Hi"}))["reply"] == "You said: Hi"


async def test_cancelling_a_send_cancels_its_turn_whether_it_runs_or_is_queued(fleet, endpoint):
    await fleet.workers()
    fleet.desk.hold("spa")
    chat = fleet.project(runtime={"on_busy": "wait"}).conversation()
    running = asyncio.create_task(chat.send(BOTH))
    await fleet.desk.reached("spa")
    queued = asyncio.create_task(chat.send("Never mind"))
    await fleet.reaches("running", "queued")
    queued.cancel()
    (last,) = await fleet.store.runs(limit=1)
    await until(lambda: fleet.store.handovers.is_cancelling(last.spec.id))
    running.cancel()
    await asyncio.wait([running, queued])
    await fleet.reaches("cancelled", "cancelled")
    assert len(endpoint.prompts) == 1


async def test_a_run_that_temporal_never_heard_of_is_found(fleet):
    spec = RunSpec("r", "turn", "Desk", '{"text": "Hi"}', conversation="c")
    await fleet.store.handovers.accept(spec, (), Terms(fleet.task_queue))
    await fleet.workers()
    await fleet.reaches("completed")


async def test_without_temporal_a_message_is_refused_and_nothing_is_kept(fleet):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        fleet.configure(temporal=f"127.0.0.1:{own.getsockname()[1]}")
        server = await fleet.server()
        answer = await server.call(
            "POST", f"{await server.conversation()}/messages", {"text": "Hi"}, ASYNC
        )
        status, _, said = await fleet.command("worker", ".")
    assert (answer.status, await fleet.statuses()) == (503, [])
    assert "Nothing was accepted" in answer.body["detail"]
    assert (status, "cannot be reached" in said, "Traceback" in said) == (1, True, False)


async def test_without_a_worker_the_caller_is_told_and_the_turn_is_kept(fleet, monkeypatch):
    monkeypatch.setattr("fanfold.cluster.following.PATIENCE", 0)
    chat = fleet.project().conversation()
    with pytest.raises(StoreError, match=r"no worker.*is stored"):
        await chat.send("Hi", message_id="m")
    await fleet.workers()
    await fleet.reaches("completed")
    assert (await chat.send("Hi", message_id="m")).reply == "You said: Hi"


async def test_an_unknown_namespace_is_named(fleet):
    with pytest.raises(StoreError, match="check `namespace`"):
        await fleet.project(cluster={"namespace": "absent"}).conversation().send("Hi")
