"""Tools of MCP servers, over stdio or streamable HTTP, through the official SDK."""

import asyncio
import json
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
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
from mcp.types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from fanfold.engine.errors import StepError
from fanfold.engine.limits import MB
from fanfold.engine.redaction import scrub
from fanfold.tools.bindings import McpServer
from fanfold.tools.errors import misconfigured, refusal
from fanfold.tools.shared_connection import SharedConnection
from fanfold.tools.tool import Arguments

_LOG_TAIL_BYTES = 4096
# A greeting that is never answered must end, so that a later call can connect afresh.
_CONNECT_SECONDS = 120
_PROBE_SECONDS = 3
# Well above the limit on a tool's result, which may come twice over and escaped.
_LARGEST_EVENT = 64 * MB
# The protocol asks for a 404, but many servers answer an unknown session with a 400.
_NO_SESSION = re.compile(b"session.?id|not initialized", re.I)


@dataclass(slots=True)
class _Heard:
    """What HTTP said of one request. The SDK's errors leave that out."""

    refusal: StepError | None = None
    no_session: bool = False
    status: int | None = None


# The SDK sends each request in the context of the task that made it.
_heard: ContextVar[_Heard] = ContextVar("heard")


class _SessionLost(StepError):
    """The server no longer knows the session, and has not run the call."""


class McpSession:
    """One server's connection, which all its tools share. `server` has no placeholders left."""

    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self._who = f"MCP server {name}"
        self._server = server
        self._folder = folder
        self._client = SharedConnection(self._connect)
        self._log: IO[str] | None = None

    async def call(
        self, tool: str, arguments: Arguments, idempotency_key: str, *, returns_list: bool
    ) -> Any:
        try:
            result = await self._call(tool, arguments, idempotency_key)
        except _SessionLost:
            result = await self._call(tool, arguments, idempotency_key)
        return _data(tool, result, returns_list)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _call(self, tool: str, arguments: Arguments, key: str) -> CallToolResult:
        meta: Any = {"fanfold/idempotencyKey": key}
        _heard.set(heard := _Heard())
        async with self._client.borrow() as client:
            if (log := self._log) and not log.closed and os.fstat(log.fileno()).st_size > MB:
                log.truncate(0)
            try:
                return await client.call_tool(tool, dict(arguments), meta=meta)
            except ConnectionClosedError as exc:
                self._client.discard(client)
                lost = self._lost(exc)
                lost.may_have_acted = True
                raise lost from None
            except MCPError as exc:
                if heard.no_session or isinstance(exc, SessionNotFoundError):
                    self._client.discard(client)
                    why = f"{self._who} does not keep its session"
                    raise _SessionLost(why, code="network_error") from None
                raise heard.refusal or StepError(f"{self._who}: {exc}", permanent=True) from None

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        _heard.set(heard := _Heard())
        async with AsyncExitStack() as stack:
            try:
                # To validate a result, the SDK would list the tools after the call has run. It
                # reads one page of them, and a failure there would look like the call's.
                client = Client(await self._transport(stack), validate_tool_results=False)
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await stack.enter_async_context(client)
            except Exception as exc:
                unsent = heard.refusal or await self._wrong_address(heard) or self._lost(exc)
                unsent.may_have_acted = False
                raise unsent from None
            yield client

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.url is not None:
            http = httpx2.AsyncClient(
                headers=server.headers, timeout=None, event_hooks={"response": [self._hear]}
            )
            await stack.enter_async_context(http)
            return streamable_http_client(
                server.url,
                http_client=http,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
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

    async def _hear(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" and (heard := _heard.get(None)):
            status, wait = response.status_code, response.headers.get("Retry-After")
            heard.status = status
            telling = status in (401, 403, 429) or status >= 500
            heard.refusal = refusal(self._who, status, "", wait) if telling else None
            if status == 400 and "mcp-session-id" in response.request.headers:
                heard.no_session = bool(_NO_SESSION.search(await response.aread()))

    async def _wrong_address(self, heard: _Heard) -> StepError | None:
        """The protocol names the statuses by which a server of the older transport is known."""
        if heard.status not in (400, 404, 405):
            return None
        if await _speaks_sse(self._server):
            return misconfigured(
                f"{self._who} speaks the deprecated HTTP+SSE transport; set `url` to its "
                "streamable HTTP address, which usually ends in /mcp, or start it as a `command`"
            )
        return misconfigured(
            f"{self._who} answered HTTP {heard.status} to MCP's greeting; check its `url`"
        )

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


async def _speaks_sse(server: McpServer) -> bool:
    """Such a server opens a stream whose first event is `endpoint`."""
    headers = {**server.headers, "Accept": "text/event-stream"}
    with suppress(httpx2.HTTPError, TimeoutError):
        async with (
            asyncio.timeout(_PROBE_SECONDS),
            httpx2.AsyncClient() as http,
            http.stream("GET", server.url or "", headers=headers) as response,
        ):
            if response.headers.get("Content-Type", "").startswith("text/event-stream"):
                async for line in response.aiter_lines():
                    if line.startswith("event:"):
                        return line.removeprefix("event:").strip() == "endpoint"
    return False


def _data(tool: str, result: CallToolResult, returns_list: bool) -> Any:
    texts, structured = [_text(part) for part in result.content], result.structured_content
    if result.is_error:
        said = " ".join(texts) or (json.dumps(structured) if structured else f"{tool} failed")
        raise StepError(said[:2000], permanent=True)
    parts = [_parsed(text) for text in texts]
    if structured is None:
        # A server may send a list as one part for each item, so that one item looks like no list.
        whole = len(parts) == 1 and (not returns_list or isinstance(parts[0], list))
        return parts[0] if whole else parts
    # Servers wrap a value that is no object as {"result": value}, and leave its text bare.
    wrapped = isinstance(structured, Mapping) and list(structured) == ["result"]
    return (
        structured["result"] if wrapped and (returns_list or parts != [structured]) else structured
    )


def _text(part: ContentBlock) -> str:
    match part:
        case TextContent(text=text) | EmbeddedResource(resource=TextResourceContents(text=text)):
            return text
        case ResourceLink(uri=uri):
            return str(uri)
    return f"[{part.type} content]"


def _parsed(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=lambda _: None)
    return text
