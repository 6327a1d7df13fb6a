"""MCP over HTTP, against a server that keeps sessions and says what a test tells it to."""

import asyncio
import json

import pytest
from aiohttp import web

from fanfold.engine.limits import MB
from fanfold.tools.bindings import McpBinding, McpServer
from fanfold.tools.remote import Remotes
from tests.tools.running import call


def text(said):
    return {"type": "text", "text": said}


class Server:
    def __init__(self):
        self.tools, self.ran, self.methods = {}, [], []
        self.session, self.stale = 1, (404, "")
        self.remotes = None

    async def call(self, name):
        return await call(self.remotes.tool(name, McpBinding(server="s", timeout=10), []))

    def answering(self, name, **result):
        async def answer(request):
            return {"content": [], **result}

        self.tools[name] = answer

    async def handle(self, request):
        if request.method != "POST":
            return web.Response(status=405)
        message = await request.json()
        self.methods.append(method := message["method"])
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            result = {"protocolVersion": "2025-06-18", **about}
        elif request.headers.get("Mcp-Session-Id") != str(self.session):
            await asyncio.sleep(0.02 * (len(self.methods) % 4))  # so that no two hear it together
            return web.Response(status=self.stale[0], text=self.stale[1])
        elif "id" not in message:
            return web.Response(status=202)
        elif method == "tools/list":
            result = {"tools": [], "nextCursor": "more"}
        else:
            self.ran.append(name := message["params"]["name"])
            result = await self.tools[name](request)
        if isinstance(result, web.StreamResponse):
            return result
        reply = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        headers = {"Mcp-Session-Id": str(self.session), "Content-Type": "text/event-stream"}
        return web.Response(body=f"data: {reply}\n\n".encode(), headers=headers)


@pytest.fixture
async def server():
    server = Server()
    runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    server.remotes = Remotes({}, {"s": McpServer(url=url)})
    server.answering("ping", content=[text("pong")])
    yield server
    await server.remotes.aclose()
    await runner.cleanup()


async def test_a_tool_is_called_whichever_page_of_the_list_it_is_on(server, caplog):
    assert [(await server.call("ping")).result for _ in range(2)] == ["pong", "pong"]
    assert ("tools/list" in server.methods, caplog.text) == (False, "")


async def test_a_call_that_ran_is_not_repeated_when_its_session_then_ends(server):
    async def pay(request):
        server.session += 1
        return {"content": [text("paid")]}

    server.tools["pay"] = pay
    assert ((await server.call("pay")).result, server.ran) == ("paid", ["pay"])


@pytest.mark.parametrize(
    "stale", [(404, ""), (400, "No valid session ID provided"), (400, "Server not initialized")]
)
async def test_calls_that_find_their_session_expired_share_a_new_one(server, stale):
    await server.call("ping")
    server.session, server.stale = 2, stale
    called = await asyncio.gather(*(server.call("ping") for _ in range(4)))
    assert [each.result for each in called] == ["pong"] * 4
    assert (len(server.ran), server.methods.count("initialize")) == (5, 2)


async def test_a_cut_stream_fails_its_own_call_alone(server):
    begun, release = asyncio.Event(), asyncio.Event()

    async def slow(request):
        begun.set()
        await release.wait()
        return {"content": [text("done")]}

    async def cut(request):
        return web.Response(content_type="text/event-stream")

    server.tools |= {"slow": slow, "cut": cut}
    other = asyncio.create_task(server.call("slow"))
    await begun.wait()
    assert (await server.call("cut")).failure.code == "network_error"
    release.set()
    assert (await other).result == "done"


async def test_calls_refused_together_each_keep_their_own_status(server):
    codes = {401: "auth_failure", 429: "rate_limit", 503: "server_error"}
    together = asyncio.Barrier(len(codes))

    async def refuse(request):
        await together.wait()
        return web.Response(status=int((await request.json())["params"]["name"]))

    server.tools |= dict.fromkeys(map(str, codes), refuse)
    called = await asyncio.gather(*(server.call(str(status)) for status in codes))
    assert [each.failure.code for each in called] == list(codes.values())


@pytest.mark.parametrize(
    ("part", "result"),
    [
        ({"type": "resource", "resource": {"uri": "file:///a", "text": '{"a": 1}'}}, {"a": 1}),
        (
            {"type": "resource", "resource": {"uri": "file:///a", "blob": "YQ=="}},
            "[resource content]",
        ),
        ({"type": "resource_link", "uri": "file:///a", "name": "a"}, "file:///a"),
    ],
)
async def test_a_resource_gives_its_text_or_its_address(server, part, result):
    server.answering("read", content=[part])
    assert (await server.call("read")).result == result


async def test_an_error_that_is_only_structured_is_quoted(server):
    server.answering("buy", isError=True, structuredContent={"reason": "sold out"})
    assert "sold out" in (await server.call("buy")).failure.message


async def test_a_result_within_the_limit_may_come_as_both_text_and_structure(server):
    page = {"page": "a" * (MB - 100)}
    server.answering("read", content=[text(json.dumps(page))], structuredContent=page)
    assert (await server.call("read")).result == page
