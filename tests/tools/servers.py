"""Loopback HTTP servers with scripted answers."""

from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer


def status(code, text="", **headers):
    return web.Response(status=code, text=text, headers=headers)


@pytest.fixture
async def serve():
    """Starts loopback servers that give their answers in turn, then `{"ok": true}`."""
    servers = []

    async def start(*answers):
        answers, seen = list(answers), []

        async def handle(request):
            body = await request.text()
            seen.append(
                SimpleNamespace(
                    method=request.method,
                    path=request.raw_path,
                    query=request.query,
                    headers=request.headers,
                    body=body,
                )
            )
            answer = answers.pop(0) if answers else web.json_response({"ok": True})
            return await answer(request) if callable(answer) else answer

        server = RawTestServer(handle, host="127.0.0.1")
        await server.start_server()
        servers.append(server)
        return SimpleNamespace(url=f"http://127.0.0.1:{server.port}", seen=seen, stop=server.close)

    yield start
    for server in servers:
        await server.close()
