"""A project's remote tools, and the connections that they share."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.engine.extras import needs_extra
from fanfold.engine.scope import Scope
from fanfold.engine.threads import in_thread
from fanfold.tools.bindings import Binding, HttpBinding, McpBinding, McpServer, Webhook
from fanfold.tools.errors import misconfigured
from fanfold.tools.http import HttpEndpoint, post_webhook, webhook_request
from fanfold.tools.limits import Backoff
from fanfold.tools.placeholders import PlaceholderValues
from fanfold.tools.request import HttpRequest, build_headers, build_url
from fanfold.tools.shared_connection import SharedConnection
from fanfold.tools.tool import Arguments, Tool

if TYPE_CHECKING:
    from aiohttp import ClientSession

    from fanfold.tools.mcp import McpSession


class Remotes:
    """A project's remote tools.

    Nothing connects, and no client library loads, before the first call.
    """

    def __init__(
        self,
        config: Mapping[str, str] | None = None,
        servers: Mapping[str, McpServer] | None = None,
        folder: Path = Path(),
    ) -> None:
        self._config = config or {}
        self._servers = servers or {}
        self._folder = folder
        self._http = SharedConnection(_open_http)
        self._endpoints: dict[tuple[str, str], HttpEndpoint] = {}
        self._sessions: dict[str, McpSession] = {}

    def tool(
        self,
        name: str,
        binding: Binding,
        parameters: Collection[str],
        *,
        returns_list: bool = False,
    ) -> Tool:
        """Asking for retries says that a call may be repeated under its idempotency key."""
        retry, side_effects = Backoff.of(binding), binding.side_effects
        call: Callable[[Scope, Arguments], Awaitable[Any]]
        if isinstance(binding, HttpBinding):
            call = partial(self._endpoint(name, binding).call, parameters)
            side_effects = binding.method != "GET" if side_effects is None else side_effects
        else:
            call = partial(self._call_mcp, binding.server_tool or name, binding, returns_list)
        schema = {"type": "object", "properties": {each: {} for each in parameters}}
        timeout = binding.timeout or None
        return Tool(name, "", schema, call, bool(side_effects), binding.idempotent, timeout, retry)

    def webhook(self, name: str, webhook: Webhook) -> Callable[[Any], Awaitable[Any]]:
        return partial(post_webhook, name, webhook, self._config, self._send)

    def check(self, name: str, target: Binding | Webhook, parameters: Collection[str] = ()) -> None:
        """Raise the `StepError` that every call would, such as for a secret that is not set."""
        if isinstance(target, HttpBinding):
            self._endpoint(name, target).check(parameters)
        elif isinstance(target, McpBinding):
            self._server(target)
        else:
            webhook_request(name, target, self._config)

    async def aclose(self) -> None:
        sessions = [session.aclose() for session in self._sessions.values()]
        await asyncio.gather(self._http.aclose(), *sessions)

    def _endpoint(self, name: str, binding: HttpBinding) -> HttpEndpoint:
        key = name, repr(binding)
        if key not in self._endpoints:
            self._endpoints[key] = HttpEndpoint(name, binding, self._config, self._send)
        return self._endpoints[key]

    async def _send(self, who: str, request: HttpRequest, limit: int) -> Any:
        from fanfold.tools.web import send

        return await send(await self._http.get(), who, request, limit)

    async def _call_mcp(
        self, tool: str, binding: McpBinding, returns_list: bool, scope: Scope, arguments: Arguments
    ) -> Any:
        server = self._server(binding)
        if not self._sessions:
            with scope.waiting():  # the SDK takes a second to import, which is not the tool's time
                await in_thread(partial(import_module, "fanfold.tools.mcp"))
        from fanfold.tools.mcp import McpSession

        key = repr((binding.server, server))
        if key not in self._sessions:
            self._sessions[key] = McpSession(binding.server, server, self._folder)
        return await self._sessions[key].call(
            tool, arguments, scope.idempotency_key, returns_list=returns_list
        )

    def _server(self, binding: McpBinding) -> McpServer:
        name, values = binding.server, PlaceholderValues(self._config)
        who, server = f"MCP server {name}", self._servers.get(name)
        if server is None:
            raise misconfigured(f"there is no {who}; add [mcp.{name}] to fanfold.toml")
        if "fanfold.tools.mcp" not in sys.modules and find_spec("mcp") is None:
            raise misconfigured(f"an MCP tool {needs_extra('mcp')}")
        if server.url is not None:
            headers = build_headers(who, {**server.headers, **binding.headers}, values)
            return replace(server, url=build_url(who, server.url, values), headers=headers)
        if server.headers or binding.headers:
            raise misconfigured(f"{who} is a command, so it takes `env` and no `headers`")
        return McpServer(
            values.fill(server.command or ""),
            tuple(map(values.fill, server.args)),
            {key: values.fill(text) for key, text in server.env.items()},
        )


def _open_http() -> "ClientSession":
    from fanfold.tools.web import open_session

    return open_session()
