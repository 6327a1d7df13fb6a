import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fanfold import Project
from fanfold.testing import ScriptedModel, tool_call
from fanfold.tools.bindings import McpBinding, McpServer
from fanfold.tools.remote import Remotes
from tests.tools.running import call

HERE = Path(__file__).parent
STDIO = McpServer(sys.executable, ("mcp_server.py",), {"STOCK_KEY": "{{config.STOCK_SECRET}}"})


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("STOCK_SECRET", "stock-secret-1")


@pytest.fixture
def http_server(request):
    path = getattr(request, "param", "mcp")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, HERE / "mcp_server.py", str(listener.fileno()), path]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        process.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
    yield process
    process.kill()
    process.wait()


def tool(remotes, name, **keys):
    return remotes.tool("mine", McpBinding(server="stock", server_tool=name, **keys), [])


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def exercise(remotes):
    """What holds for either transport. Returns what the server says of itself."""
    about = (await call(tool(remotes, "stock"), {"item": "é"})).result
    assert about["item"] == "é"
    assert (await call(tool(remotes, "add"), {"a": 1, "b": 2})).result == 3
    assert "out of stock" in (await call(tool(remotes, "refuse"))).failure.message
    assert "nothing" in (await call(tool(remotes, "nothing"))).failure.message
    assert (await call(tool(remotes, "hang", timeout=0.1))).failure.code == "timeout"
    met = await asyncio.gather(*(call(tool(remotes, "meet", timeout=20)) for _ in range(2)))
    assert [called.result for called in met] == ["met", "met"]
    assert (await call(tool(remotes, "stock"), {"item": "é"})).result == about
    return about


async def test_a_stdio_server_is_started_once_restarted_after_a_crash_and_stopped():
    remotes = Remotes({}, {"stock": STDIO}, HERE)
    first = await exercise(remotes)
    assert first["key"] == "stock-secret-1"
    failure = (await call(tool(remotes, "crash"))).failure
    assert failure.code == "network_error"
    assert "the disk is full" in failure.message
    second = (await call(tool(remotes, "stock"), {"item": "a"})).result
    assert is_running(second["pid"])
    await remotes.aclose()
    assert not is_running(first["pid"])
    assert not is_running(second["pid"])


def test_the_end_of_the_event_loop_stops_a_server_that_was_left_open():
    remotes = Remotes({}, {"stock": STDIO}, HERE)
    called = asyncio.run(call(tool(remotes, "stock"), {"item": "a"}))
    assert not is_running(called.result["pid"])


async def test_an_http_server_gets_its_headers_and_its_loss_is_a_network_error(http_server):
    server = McpServer(url=http_server.url, headers={"X-Key": "{{config.STOCK_SECRET}}"})
    remotes = Remotes({}, {"stock": server})
    await exercise(remotes)
    refused = await call(tool(remotes, "add", headers={"X-Key": "wrong"}))
    assert refused.failure.code == "auth_failure"
    http_server.kill()
    http_server.wait()
    codes = [(await call(tool(remotes, "add"))).failure.code for _ in range(2)]
    assert codes == ["network_error", "network_error"]
    await remotes.aclose()


@pytest.mark.parametrize("http_server", ["sse"], indirect=True)
async def test_an_address_that_is_not_streamable_http_is_named_as_the_cause(http_server):
    for path, cause in [("/sse", "deprecated HTTP+SSE transport"), ("/nothing", "HTTP 404")]:
        url = http_server.url.replace("/sse", path)
        remotes = Remotes({}, {"stock": McpServer(url=url, headers={"X-Key": "stock-secret-1"})})
        failure = (await call(tool(remotes, "add"))).failure
        assert (failure.code, cause in failure.message) == ("misconfigured", True)
        await remotes.aclose()


async def test_a_result_declared_as_an_array_is_a_list_of_any_length(tmp_path):
    names, counts = ("bare", "typed", "dumped"), (0, 1, 2)
    declared = "".join(f"  {name}(count: integer) -> object[]\n" for name in names)
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/a.agent.abl").write_text(f'AGENT: Shop\nGOAL: "List"\nTOOLS:\n{declared}')
    (tmp_path / "fanfold.toml").write_text(
        f"[mcp.stock]\ncommand = '{sys.executable}'\nargs = ['{HERE / 'mcp_server.py'}']\n"
        + "".join(f"[tools.{name}]\nserver = 'stock'\n" for name in names)
    )
    results = []

    def answer(prompt):
        results[:] = [json.loads(each.text) for each in prompt.messages if each.role == "tool"]
        calls = [tool_call(name, count=count) for name in names for count in counts]
        return "Done." if results else calls

    async with Project.load(tmp_path, model=ScriptedModel(answer)) as project:
        await project.conversation().send("List them")
    assert results == [[], [{"id": 0}], [{"id": 0}, {"id": 1}]] * len(names)


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ({}, "add [mcp.stock] to fanfold.toml"),
        ({"stock": McpServer("./no-such-server")}, "cannot start `./no-such-server`"),
        ({"stock": McpServer(sys.executable, ("-c", "import nowhere"))}, "named 'nowhere'"),
    ],
)
async def test_a_server_that_cannot_start_says_why(servers, message):
    remotes = Remotes({}, servers, HERE)
    assert message in (await call(tool(remotes, "add"))).failure.message
    await remotes.aclose()
