"""An MCP server: on standard input, or, given a listening socket's descriptor, over HTTP."""

import asyncio
import json
import os
import socket
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("stock")
both = asyncio.Barrier(2)


@server.tool()
def stock(item: str) -> dict:
    return {"item": item, "pid": os.getpid(), "key": os.environ.get("STOCK_KEY")}


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def bare(count: int):
    return [{"id": id} for id in range(count)]


@server.tool()
def typed(count: int) -> list[dict]:
    return bare(count)


@server.tool(structured_output=False)
def dumped(count: int) -> str:
    return json.dumps(bare(count))


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
async def meet() -> str:
    await both.wait()
    return "met"


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()


@server.tool()
def crash() -> str:
    print("the disk is full", file=sys.stderr, flush=True)
    os._exit(1)


def serve_http(descriptor, transport):
    import uvicorn
    from starlette.responses import Response

    app = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"x-key", b"stock-secret-1") not in scope["headers"]:
            return await Response(status_code=401)(scope, receive, send)
        return await app(scope, receive, send)

    config = uvicorn.Config(guarded, log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    serve_http(int(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else server.run()
