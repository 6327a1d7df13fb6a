"""The HTTP client: it sends a request, checks each redirect, and reads the response."""

import asyncio
import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import aiohttp
from yarl import URL

from fanfold.engine.errors import LimitExceeded, StepError
from fanfold.engine.redaction import scrub
from fanfold.tools.errors import misconfigured, refusal
from fanfold.tools.request import HttpRequest

_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_ERROR_BYTES = 64 * 1024


def open_session() -> aiohttp.ClientSession:
    """Open an HTTP session. It keeps no cookies, since it serves every customer, and leaves
    timeouts to the step.
    """
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        trust_env=True,
    )


async def send(session: aiohttp.ClientSession, who: str, request: HttpRequest, limit: int) -> Any:
    """The answer as JSON data, of at most `limit` bytes. Raises `StepError` unless it is 2xx."""
    redirects: list[int] = []
    try:
        return await _follow(session, who, request, limit, redirects)
    except StepError as exc:
        # A server that has acted on a request may send its client elsewhere for the result.
        exc.may_have_acted |= any(status in (302, 303) for status in redirects)
        raise


async def _follow(
    session: aiohttp.ClientSession, who: str, request: HttpRequest, limit: int, redirects: list[int]
) -> Any:
    try:
        for _ in range(_MOST_REDIRECTS + 1):
            async with session.request(
                request.method,
                URL(request.url, encoded=True),
                headers=request.headers,
                data=request.body,
                allow_redirects=False,
            ) as response:
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    return await _answer(who, response, limit)
                redirects.append(response.status)
                request = _redirected(who, request, response)
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError, ValueError):
        raise misconfigured(f"{who} has, or was sent to, an address that cannot be used") from None
    except (aiohttp.ClientError, OSError) as exc:
        # The text of some of aiohttp's errors holds the whole request, credentials and all.
        unsent = isinstance(exc, aiohttp.ClientConnectorError)
        why = f"{who} got no answer: {exc if unsent else type(exc).__name__}"
        raise StepError(why, code="network_error", may_have_acted=not unsent) from None
    raise StepError(f"{who} was redirected too often", code="http_error", permanent=True)


def _redirected(who: str, request: HttpRequest, response: aiohttp.ClientResponse) -> HttpRequest:
    """Any authored header or body may hold a credential, so none goes to another origin."""
    old = response.url
    new = old.join(URL(response.headers["Location"], encoded=True)).with_fragment(None)
    method, body, headers = request.method, request.body, dict(request.headers)
    if response.status == 303 or (response.status < 303 and method == "POST"):
        method, body = "GET", None
        headers.pop("content-type", None)
    same = (new.scheme, new.host, new.port) == (old.scheme, old.host, old.port)
    secured = (new.scheme, new.host, new.port, old.port) == ("https", old.host, 443, 80)
    if same or secured:
        return HttpRequest(method, str(new), headers, body)
    address = unquote(new.raw_path_qs)
    if method != "GET" or scrub(address) != address:
        raise StepError(
            f"{who} was redirected to another host, {new.host}:{new.port}, with its data or "
            "credentials, and did not follow; if you trust that host, make it the endpoint",
            code="http_error",
            permanent=True,
        )
    return HttpRequest(method, str(new))


async def _answer(who: str, response: aiohttp.ClientResponse, limit: int) -> Any:
    succeeded = 200 <= response.status < 300
    try:
        body = await response.content.readexactly((limit if succeeded else _ERROR_BYTES) + 1)
    except asyncio.IncompleteReadError as end:
        body = end.partial
    if succeeded and len(body) > limit:
        raise LimitExceeded(f"the result of {who}", "tool_result_bytes", limit)
    try:
        text = body.decode(response.charset or "utf-8", errors="replace").removeprefix("\ufeff")
    except LookupError:
        text = body.decode(errors="replace")
    if not succeeded:
        raise refusal(who, response.status, text, response.headers.get("Retry-After"))
    if not text.strip():
        return {}
    if "json" in response.content_type or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=lambda _: None)
    if "json" in response.content_type:
        why = f"{who} answered with broken JSON"
        raise StepError(why, code="http_error", permanent=True, may_have_acted=True)
    return text
