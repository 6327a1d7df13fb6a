"""The header by which an HTTP tool proves who is calling."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import urlencode

from fanfold.engine.errors import StepError
from fanfold.engine.redaction import keep_secret
from fanfold.tools.bindings import HttpBinding
from fanfold.tools.errors import misconfigured
from fanfold.tools.placeholders import PlaceholderValues
from fanfold.tools.request import HttpRequest, build_url

_HEADERS = {"api_key": "X-API-Key"}
# A token is given up a little early, so that it does not expire on its way.
_LIFETIME_USED = 0.9
_DEFAULT_LIFETIME = 300.0


def auth_templates(tool: str, binding: HttpBinding) -> Mapping[str, str]:
    """The binding's headers, with the one that its `auth` calls for unless that is written out."""
    config, kind = binding.auth_config, binding.auth
    name = config.header_name or _HEADERS.get(kind, "Authorization")
    written = name.lower() in map(str.lower, binding.headers)
    if written or kind in ("none", "oauth2_client") or (kind == "custom" and not config.token):
        return binding.headers
    default = {
        "oauth2_user": "{{caller.access_token}}",
        "api_key": f"{{{{config.{tool.upper()}_API_KEY}}}}",
    }.get(kind, f"{{{{config.{tool.upper()}_TOKEN}}}}")
    token = config.token or default
    if "{" not in token:
        keep_secret(token)
    return {**binding.headers, name: token if kind in ("api_key", "custom") else f"Bearer {token}"}


def token_request(tool: str, binding: HttpBinding, values: PlaceholderValues) -> HttpRequest:
    config = binding.auth_config
    if not (config.token_url and config.client_id and config.client_secret):
        needs = "token_url, client_id and client_secret in its auth_config"
        raise misconfigured(f"{tool} uses oauth2_client, which needs {needs}")
    form = {
        "grant_type": "client_credentials",
        "client_id": values.fill(config.client_id),
        "client_secret": keep_secret(values.fill(config.client_secret)),
    }
    if config.scopes:
        form["scope"] = " ".join(config.scopes)
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    url = build_url(tool, config.token_url, values)
    return HttpRequest("POST", url, headers, urlencode(form).encode())


class ClientToken:
    """An OAuth 2 token got with client credentials, which calls share until it expires."""

    def __init__(self, tool: str) -> None:
        self._tool = tool
        self._token = ""
        self._expires = 0.0
        self._lock: tuple[asyncio.AbstractEventLoop, asyncio.Lock] | None = None

    async def get(self, fetch: Callable[[], Awaitable[Any]], refused: str | None = None) -> str:
        """The token, fetched anew if it has expired or is the one that was `refused`."""
        loop = asyncio.get_running_loop()
        if self._lock is None or self._lock[0] is not loop:
            self._lock = loop, asyncio.Lock()
        async with self._lock[1]:
            if self._token == refused or time.monotonic() >= self._expires:
                self._keep(await fetch())
            return self._token

    def _keep(self, answer: Any) -> None:
        token = answer.get("access_token") if isinstance(answer, dict) else None
        if not isinstance(token, str) or not token.isprintable() or not token:
            message = f"the token_url of {self._tool} answered with no access_token"
            raise StepError(message, code="auth_failure", permanent=True)
        seconds = str(answer.get("expires_in"))
        lifetime = float(seconds) if seconds.isdecimal() else _DEFAULT_LIFETIME
        self._token = keep_secret(token)
        self._expires = time.monotonic() + lifetime * _LIFETIME_USED
