"""A served project, through the SDK's own client."""

import asyncio
import uuid

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.compat.v0_3.types import AgentCard as OlderCard
from a2a.utils import errors
from aiohttp import web
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.remote.peers import write
from tests.routing.hotel import handoffs, specialist
from tests.server.serving import until

ASKS = specialist("Cabs", asks="street", says="To {{street}}.")
# No task returns this variable.
ASKS += "MEMORY:\n  session:\n    - margin\n      INITIAL: 3\n      MODEL_VISIBLE: false\n"
KEY = "an-operators-key"


@pytest.fixture
async def cabs(serve, tmp_path):
    folder = write(tmp_path / "firm", ASKS, '[server]\ncallback_hosts = ["localhost"]\n')
    server = await serve(folder, key=KEY)
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=60) as http:

        async def client(streaming=False):
            return await create_client(server.url, ClientConfig(streaming, httpx_client=http))

        server.client, server.folder = client, folder
        yield server


async def send(client, text, configuration=None, **more):
    message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}]} | more
    request = ParseDict(
        {"message": message, "configuration": configuration}, types.SendMessageRequest()
    )
    return [MessageToDict(answer) async for answer in client.send_message(request)]


async def test_a_task_asks_is_answered_and_returns_its_values(cabs):
    (cabs.folder / "go").touch()
    client = await cabs.client()
    (first,) = await send(client, "A cab")
    task = first["task"]
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert task["status"]["message"]["parts"] == [{"text": "Which street?"}]

    (second,) = await send(client, "Elm Street", taskId=task["id"])
    assert second["task"]["artifacts"][0]["parts"] == [
        {"text": "To Elm Street."},
        {"data": {"returnValues": {"street": "Elm Street"}}},
    ]
    assert (
        MessageToDict(await client.get_task(types.GetTaskRequest(id=task["id"]))) == second["task"]
    )
    assert len((await cabs.get(f"/v1/conversations/{task['contextId']}"))["messages"]) == 4


async def test_a_task_can_be_streamed_or_cancelled(cabs):
    client, filled = await cabs.client(), {"metadata": {"street": "Elm"}}
    (started,) = await send(client, "A cab", {"returnImmediately": True}, **filled)
    await until((cabs.folder / "started").exists)
    cancelled = await client.cancel_task(types.CancelTaskRequest(id=started["task"]["id"]))
    assert cancelled.status.state == types.TaskState.TASK_STATE_CANCELED

    (cabs.folder / "go").touch()
    assert "To Elm." in str(await send(await cabs.client(streaming=True), "A cab", **filled))


DESK = f'SUPERVISOR: Desk\nGOAL: "Route"\n{handoffs("Cabs")}'


@pytest.mark.parametrize("under_a_desk", [False, True])
@pytest.mark.parametrize("being_answered", [False, True])
async def test_a_cancelled_task_leaves_no_question_open(
    serve, tmp_path, under_a_desk, being_answered
):
    agents, settings = (DESK + ASKS, 'model = "openai/scripted"\n') if under_a_desk else (ASKS, "")
    folder = write(tmp_path / "firm", agents, settings)
    server = await serve(folder)
    async with httpx.AsyncClient(timeout=60) as http:
        client = await create_client(server.url, ClientConfig(False, httpx_client=http))
        task = (await send(client, "A cab"))[0]["task"]
        assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
        if being_answered:
            await send(client, "Elm Street", {"returnImmediately": True}, taskId=task["id"])
            await until((folder / "started").exists)

        cancelled = await client.cancel_task(types.CancelTaskRequest(id=task["id"]))
        assert cancelled.status.state == types.TaskState.TASK_STATE_CANCELED
        assert await client.get_task(types.GetTaskRequest(id=task["id"])) == cancelled
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=task["id"]))
        with pytest.raises(errors.UnsupportedOperationError):
            await send(client, "Elm Street", taskId=task["id"])

        (folder / "go").touch()
        again = (await send(client, "A cab", contextId=task["contextId"]))[0]["task"]
        assert again["status"]["message"]["parts"] == [{"text": "Which street?"}]


async def test_bad_calls_get_errors_of_the_protocol_and_only_the_card_needs_no_key(cabs):
    client = await cabs.client()
    with pytest.raises(errors.TaskNotFoundError):
        await client.get_task(types.GetTaskRequest(id="nothing"))
    with pytest.raises(errors.InvalidParamsError, match="message_chars"):
        await send(client, "x" * 40_000)
    with pytest.raises(errors.InvalidParamsError, match="callback_hosts"):
        await send(client, "A cab", {"taskPushNotificationConfig": {"url": f"{cabs.url}/hook"}})
    assert (await cabs.get("/v1/runs"))["runs"] == []

    cabs.key = None
    assert (await cabs.get("/.well-known/agent-card.json"))["name"] == "Cabs"
    assert (await cabs.call("POST", "/a2a", {})).status == 401


async def test_a_client_of_the_older_version_is_served(cabs):
    card = OlderCard.model_validate(await cabs.get("/.well-known/agent-card.json"))
    assert (card.url, card.security) == (f"{cabs.url}/a2a", [{"key": []}])
    assert card.security_schemes["key"].root.type == "http"
    message = {"kind": "message", "messageId": "1", "role": "user"}
    message["parts"] = [{"kind": "text", "text": "A cab"}]
    call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    task = (await cabs.post("/a2a", call))["result"]
    assert task["status"]["state"] == "input-required"
    call |= {"method": "tasks/cancel", "params": {"id": task["id"]}}
    assert (await cabs.post("/a2a", call))["result"]["status"]["state"] == "canceled"


async def test_a_client_of_the_older_version_is_notified_in_that_version(cabs):
    heard = asyncio.Queue()

    async def hear(request):
        heard.put_nowait(await request.json())
        return web.Response()

    runner = web.ServerRunner(web.Server(hear))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    push = {"pushNotificationConfig": {"url": f"http://localhost:{runner.addresses[0][1]}/"}}
    message = {"messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "A cab"}]}
    params = {"message": message, "configuration": push}
    await cabs.post("/a2a", {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": params})
    task = await asyncio.wait_for(heard.get(), 30)
    await runner.cleanup()
    assert (task["kind"], task["status"]["state"]) == ("task", "input-required")


async def test_a_task_keeps_to_its_context_and_has_no_updates_once_ended(cabs):
    (cabs.folder / "go").touch()
    client = await cabs.client()
    id = (await send(client, "A cab"))[0]["task"]["id"]
    with pytest.raises(errors.InvalidParamsError, match="another context"):
        await send(client, "Elm Street", taskId=id, contextId="elsewhere")
    await send(client, "Elm Street", taskId=id)
    updates = (await cabs.client(streaming=True)).subscribe(types.SubscribeToTaskRequest(id=id))
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(updates)
