"""What a customer's token opens, and when it ends."""

import asyncio
import re
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from datetime import datetime
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.server.customers import KEY, customer_of, history, holding, say
from tests.server.desk import BOTH, Desk
from tests.server.serving import until, up_to
from tests.services import sql
from tests.store_bytes import readable

HI = [("user", "Hi"), ("assistant", "You said: Hi")]


async def status(client):
    return (await client.call("GET", "/v1/session")).status


async def test_a_token_opens_its_own_routes_and_no_other(serve):
    server = await serve(key=KEY)
    ann, bob = await customer_of(server, conversation="x"), await customer_of(server)
    await say(ann, "Hi")
    assert await history(bob) == []
    own, others = [], [("get", "/openapi.json"), ("get", "/v1/session/../runs")]
    for path, operations in (await server.get("/openapi.json"))["paths"].items():
        for method, operation in operations.items():
            if path.startswith(("/v1/", "/metrics")):
                routes = own if {"token": []} in operation.get("security", ()) else others
                routes.append((method, re.sub("{.*?}", "x", path)))
    assert len(own) == 6
    for method, path in others:
        assert (await ann.call(method, path)).status in (401, 404), path

    altered = ann.key[:-1] + ("A" if ann.key[-1] != "A" else "B")
    for wrong in (None, altered, ann.key[:-1], f"{ann.key}A", "é"):
        for method, path in own:
            refused = await holding(server, wrong).call(method, path, {"text": "Hello"})
            assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    assert await status(server) == 401
    assert await history(ann) == HI


async def test_a_token_works_at_each_process_of_its_project_and_is_kept_nowhere(
    serve, store, tmp_path
):
    first = await serve(key=KEY, env=store)
    ann = await customer_of(first, conversation="1")
    await say(ann, "Hi")
    first.kill()
    second, foreign = await asyncio.gather(
        serve(key="a-later-key", env=store),
        serve(key=KEY, env=store, folder=Desk(tmp_path / "other").folder),
    )
    await foreign.conversation(id="1")
    assert await status(holding(foreign, ann.key)) == 401
    assert (await foreign.call("DELETE", "/v1/conversations/1")).status == 204
    assert await history(holding(second, ann.key)) == HI

    kept = [readable(tmp_path.rglob("*"))]
    if (url := store["FANFOLD_STORE"]).startswith("postgres"):
        kept.append(str(await sql(url, "SELECT * FROM tokens")).encode())
    assert not any(ann.key[4:].encode() in each for each in kept)


async def test_a_token_that_its_holder_pastes_into_the_chat_is_not_stored(serve, tmp_path):
    ann = await customer_of(await serve(key=KEY))
    await say(ann, f"It says {ann.key} here")
    await ann.post("/v1/session/feedback", {"helpful": False, "comment": ann.key})
    assert (await history(ann))[0] == ("user", "It says [redacted] here")
    kept = [readable(tmp_path.rglob("*"))]
    assert not any(ann.key[4:].encode() in each for each in kept)


async def test_a_token_expires_and_its_stream_ends_with_it(serve, desk):
    desk.settings("[server]\ntoken_ttl = 600")
    server = await serve(key=KEY)
    before, opened = time.time(), await server.call("POST", "/v1/sessions")
    assert (opened.status, set(opened.body)) == (201, {"token", "conversation", "expires"})
    issued = datetime.fromisoformat(opened.body["expires"]).timestamp() - 600
    assert before - 0.01 <= issued <= time.time()

    ann = await customer_of(server, ttl=3)
    async with ann.stream("/v1/session/events") as events:
        assert (await up_to(events, "error"))[-1].data["status"] == 401
        assert [event async for event in events] == []
    assert (await ann.call("POST", "/v1/session/messages", {"text": "Hi"})).status == 401
    assert await history(await customer_of(server, conversation=ann.id)) == []


async def test_erasure_ends_a_token_and_its_stream_for_good(serve, store):
    server = await serve(key=KEY, env=store)

    async def prune(*flags):
        command = [sys.executable, "-m", "fanfold", "prune", "--store", store["FANFOLD_STORE"]]
        await asyncio.to_thread(subprocess.run, [*command, *flags], check=True)

    bob = await customer_of(server, user_id="bob")
    for erase in (
        lambda: server.call("DELETE", "/v1/conversations/c"),
        lambda: server.call("DELETE", "/v1/users/ann"),
        lambda: prune("--conversation", "c"),
        lambda: prune("--user", "ann"),
    ):
        ann = await customer_of(server, conversation="c", user_id="ann")
        await say(ann, "Hi")
        async with ann.stream("/v1/session/events") as events:
            await up_to(events, "state")
            await erase()
            await say(await customer_of(server, conversation="c", user_id="ann"), "A secret")
            last = await up_to(events, "error")
            assert (last[-1].data["status"], "secret" in str(last)) == (401, False)
        assert await status(ann) == 401
    assert await status(bob) == 200


async def test_a_reply_under_way_is_not_told_once_its_conversation_is_erased(serve, desk):
    server = await serve(key=KEY)
    ann = await customer_of(server)
    desk.hold("taxi")
    async with ann.stream("/v1/session/messages", {"text": BOTH}) as events:
        await desk.reached("taxi")
        await server.call("DELETE", ann.path)
        ending = [event async for event in events if event.type != "text"]
    assert [(event.type, event.data["status"]) for event in ending] == [("error", 401)]


async def test_one_conversation_cannot_hold_streams_without_end(serve):
    ann = await customer_of(await serve(key=KEY))
    async with AsyncExitStack() as streams:
        for _ in range(20):
            await streams.enter_async_context(ann.stream("/v1/session/events"))
        refused = await ann.call("GET", "/v1/session/events")
        assert (refused.status, refused.headers["Retry-After"]) == (429, "5")

    async def has_room():
        async with ann._request("GET", "/v1/session/events", None, None) as got:
            return got.status == 200

    await until(has_room)


@pytest.mark.parametrize("key", ["clé-voilà", "ключ-鍵-🔑"])
async def test_a_key_may_hold_any_letters(serve, key):
    server = await serve(key=key)
    assert await history(await customer_of(server)) == []
    assert (await holding(server, key[:-1]).call("GET", "/v1/runs")).status == 401
    if key.startswith("c"):  # Python's own client sends Latin-1
        request = Request(f"{server.url}/v1/runs", headers={"Authorization": f"Bearer {key}"})
        with build_opener(ProxyHandler({})).open(request) as answer:
            assert answer.status == 200
