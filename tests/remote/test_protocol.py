"""A2A as other agents and callers speak it."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from fanfold.engine.errors import StepError
from fanfold.tools.a2a_client import connect
from fanfold.tools.a2a_wire import read_task

DONE = {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_COMPLETED"}}


@asynccontextmanager
async def agent(answer, card_status=200):
    """The address of an agent that gives every call this result, or this response."""

    async def handle(request):
        if request.method == "GET":
            way = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
            status = card_status if request.path.startswith("/cabs/") else 404
            return web.json_response({"name": "a", "supportedInterfaces": [way]}, status=status)
        if isinstance(answer, web.Response):
            return answer
        call = await request.json()
        return web.json_response({"jsonrpc": "2.0", "id": call["id"], "result": answer})

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield (url := f"http://127.0.0.1:{runner.addresses[0][1]}/cabs")
    finally:
        await runner.cleanup()


async def failure(answer, **options):
    async with agent(answer, **options) as url:
        with pytest.raises(StepError) as error:
            async with connect(url, {}, 1_000_000) as peer:
                await peer.get("t")
    return error.value


@pytest.mark.parametrize(
    ("status", "code", "permanent"),
    [(503, "server_error", False), (429, "rate_limit", False), (401, "auth_failure", True)],
)
async def test_a_refusal_says_whether_and_when_to_ask_again(status, code, permanent):
    error = await failure(web.Response(status=status, headers={"Retry-After": "2"}))
    assert (error.code, error.permanent, error.retry_after) == (code, permanent, 2)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_card_that_is_away_for_a_moment_may_be_asked_for_again(status):
    assert not (await failure(DONE, card_status=status)).permanent


@pytest.mark.parametrize("result", [{"id": 5, "status": "done"}, [1], "done", None, {}])
async def test_an_answer_that_is_no_task_is_an_error_of_the_step(result):
    assert (await failure(result)).permanent


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ([{"data": {"fare": 12.0, "to": "Zürich"}}], '{"fare": 12, "to": "Zürich"}'),
        ([{"text": "12"}, {"data": {"fare": 12}}], "12"),
        ([{"data": {"returnValues": {"fare": 12}}}], ""),
        ([{"text": "Here"}, {"url": "https://f.example/a"}], "Here\n\nhttps://f.example/a"),
        ([{"kind": "file", "file": {"uri": "https://f.example/a"}}], "https://f.example/a"),
        ([{"raw": "YQ==", "filename": "a.pdf"}], "[file a.pdf]"),
        ([{"kind": "file", "file": {"bytes": "YQ==", "name": "a.pdf"}}], "[file a.pdf]"),
    ],
)
def test_an_answer_of_data_or_files_is_not_taken_for_silence(parts, text):
    assert read_task(DONE | {"artifacts": [{"parts": parts}]}).text == text


@pytest.mark.parametrize(
    ("roles", "text"), [(["ROLE_USER", "ROLE_AGENT"], "1"), (["agent", "user"], "")]
)
def test_an_answer_may_be_only_the_last_message_of_the_history(roles, text):
    history = [{"role": role, "parts": [{"text": str(at)}]} for at, role in enumerate(roles)]
    assert read_task(DONE | {"history": history}).text == text
