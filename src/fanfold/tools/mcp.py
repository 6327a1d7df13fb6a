"""Tools of MCP servers, over stdio or streamable HTTP, through the official SDK."""

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

import httpx2
from mcp import (
    Client,
    ConnectionClosedError,
    MCPError,
    SessionNotFoundError,
    StdioServerParameters,
    stdio_client,
)
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent

from fanfold.engine.errors import StepError
from fanfold.engine.limits import MB
from fanfold.engine.redaction import scrub
from fanfold.tools.bindings import McpServer
from fanfold.tools.errors import refusal
from fanfold.tools.held import Held
from fanfold.tools.tool import Arguments

_LOG_TAIL_BYTES = 4096
# A greeting that is never answered must end, so that a later call can connect afresh.
_CONNECT_SECONDS = 120


class Session:
    """One server's connection, which all its tools share. `server` has no placeholders left."""

    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self._who = f"MCP server {name}"
        self._server = server
        self._folder = folder
        self._client = Held(self._connect)
        self._log: IO[str] | None = None
        self._refusal: StepError | None = None

    async def call(self, tool: str, arguments: Arguments, idempotency_key: str) -> Any:
        try:
            return await self._call(tool, arguments, idempotency_key)
        except SessionNotFoundError:  # the server restarted, and has not run the call
            return await self._call(tool, arguments, idempotency_key)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _call(self, tool: str, arguments: Arguments, key: str) -> Any:
        client = await self._client.get()
        if self._log is not None and os.fstat(self._log.fileno()).st_size > MB:
            self._log.truncate(0)
        meta: Any = {"fanfold/idempotencyKey": key}
        try:
            return _data(tool, await client.call_tool(tool, dict(arguments), meta=meta))
        except SessionNotFoundError:
            await self._client.discard(client)
            raise
        except ConnectionClosedError as exc:
            error = self._lost(exc)
            await self._client.discard(client)
            raise error from None
        except MCPError as exc:
            raise self._refusal or StepError(f"{self._who}: {exc}", permanent=True) from None

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            try:
                transport = await self._transport(stack)
                async with asyncio.timeout(_CONNECT_SECONDS):
                    client = await stack.enter_async_context(Client(transport))
            except Exception as exc:
                raise self._refusal or self._lost(exc) from None
            try:
                yield client
            finally:
                self._log = None

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        self._refusal = self._log = None
        if server.url is not None:
            http = httpx2.AsyncClient(
                headers=server.headers, timeout=None, event_hooks={"response": [self._heard]}
            )
            await stack.enter_async_context(http)
            return streamable_http_client(
                server.url, http_client=http, keep_open_on_network_error=True
            )
        # Its standard error would run into the chat and may hold its secrets, so it is set aside.
        log = self._log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
        parameters = StdioServerParameters(
            command=server.command or "",
            args=list(server.args),
            env=dict(server.env),
            cwd=self._folder,
        )
        return stdio_client(parameters, errlog=log)

    async def _heard(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the HTTP status, which says whether to try again."""
        if response.request.method == "POST":
            status, wait = response.status_code, response.headers.get("Retry-After")
            telling = status in (401, 403, 429) or status >= 500
            self._refusal = refusal(self._who, status, "", wait) if telling else None

    def _lost(self, exc: BaseException) -> StepError:
        while isinstance(exc, BaseExceptionGroup):
            exc = exc.exceptions[0]
        if isinstance(exc, FileNotFoundError | PermissionError):
            why = f"cannot start `{self._server.command}`: {exc.strerror}"
            return StepError(f"{self._who}: {why}", code="misconfigured", permanent=True)
        why = f"{str(exc) or type(exc).__name__}{self._last_words()}"
        return StepError(f"{self._who} cannot be reached: {why}", code="network_error")

    def _last_words(self) -> str:
        if self._log is None or self._log.closed:
            return ""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES))
        last = scrub(self._log.read()).strip().rpartition("\n")[2]
        return f"; it last wrote: {last[:300]}" if last else ""


def _data(tool: str, result: CallToolResult) -> Any:
    texts = [
        part.text if isinstance(part, TextContent) else f"[{part.type} content]"
        for part in result.content
    ]
    if result.is_error:
        raise StepError(" ".join(texts)[:2000] or f"{tool} failed", permanent=True)
    parts = [_parsed(text) for text in texts]
    structured = result.structured_content
    if structured is None:
        return parts[0] if len(parts) == 1 else parts
    # Servers wrap a value that is no object as {"result": value}, and leave its text bare.
    wrapped = isinstance(structured, Mapping) and list(structured) == ["result"]
    return structured["result"] if wrapped and parts != [structured] else structured


def _parsed(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=lambda _: None)
    return text
