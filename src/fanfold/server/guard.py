"""Middleware that checks each request's credentials, origin and size."""

import hashlib
import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fanfold.engine.errors import LimitExceeded, StoreError
from fanfold.server.callers import HttpCaller
from fanfold.server.customers.errors import for_customer
from fanfold.server.customers.tokens import token_for
from fanfold.server.customers.visitors import visitor_of
from fanfold.server.problems import Problem, problem_of
from fanfold.server.service import Service

KEY_VARIABLE = "FANFOLD_API_KEY"


class Paths:
    """A set of paths, in which one that ends in `*` stands for all that start so."""

    def __init__(self, *paths: str) -> None:
        self._whole = frozenset(paths)
        self._prefixes = tuple(path[:-1] for path in paths if path.endswith("*"))

    def __contains__(self, path: str) -> bool:
        return path in self._whole or path.startswith(self._prefixes)


_OPENING = "/v1/sessions"
TOKEN_OR_KEY = "/v1/ag-ui"
_TOKEN_ONLY = ("/v1/session", "/v1/session/*")
FOR_TOKENS = Paths(*_TOKEN_ONLY)
CUSTOMER_PATHS = (_OPENING, TOKEN_OR_KEY, *_TOKEN_ONLY)
_FOR_CUSTOMERS = Paths(*CUSTOMER_PATHS)


class Guard:
    """Authenticates requests.

    `keyless` paths are open to all. With no key, all who get this far are operators.
    """

    def __init__(self, app: ASGIApp, service: Service, key: str | None, keyless: Paths) -> None:
        self._app = app
        self._service = service
        self._key = None if key is None else _fingerprint(os.fsencode(key))
        self._keyless = keyless

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, limit = Headers(scope=scope), self._service.settings.limits.request_bytes
        keyless = scope["path"] in self._keyless
        try:
            if self._key is None:
                self._check_place(headers, keyless)
            scope["fanfold.caller"] = (
                HttpCaller() if keyless else await self._identify(scope, headers)
            )
            if int(headers.get("content-length", 0)) > limit:
                raise _too_large(limit)
        except (Problem, StoreError) as error:
            told = for_customer if scope["path"] in _FOR_CUSTOMERS else problem_of
            return await told(error).response()(scope, receive, send)
        return await self._app(scope, _limited(receive, limit), send)

    async def _identify(self, scope: Scope, headers: Headers) -> HttpCaller:
        path, bearer = scope["path"], _bearer(headers)
        is_key = self._key is not None and _is_key(bearer, self._key)
        if path in FOR_TOKENS or (path == TOKEN_OR_KEY and bearer and not is_key):
            token = await token_for(self._service, bearer)
            return HttpCaller(token=token, visitor=self._visitor(scope) if token.anonymous else "")
        if is_key or self._key is None:
            return HttpCaller(operator=True)
        # A wrong key is a back end's mistake, which an anonymous session would hide.
        unnamed = path == _OPENING and "authorization" not in headers
        if unnamed and self._service.settings.server.anonymous:
            return HttpCaller(visitor=self._visitor(scope))
        detail = f"send the server's {KEY_VARIABLE} as `Authorization: Bearer KEY`"
        if unnamed:
            detail += ", or let visitors in with `anonymous = true` under [server]"
        raise Problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})

    def _visitor(self, scope: Scope) -> str:
        return visitor_of(scope, self._service.settings.server.trusted_proxies, self._key or b"")

    def _check_place(self, headers: Headers, keyless: bool) -> None:
        """With no key, a web page must not reach this server through a visitor's browser."""
        host, origin = headers.get("host", ""), headers.get("origin")
        name, public_url = _hostname(f"//{host}"), self._service.settings.public_url
        # A proxy at `public_url` must not open more than a key would leave open.
        public = keyless and public_url is not None and name == _hostname(public_url)
        advice = f"set {KEY_VARIABLE} to serve other hosts and origins"
        if not (is_loopback(name) or public):
            raise Problem(403, "foreign_host", f"the Host {host!r:.100} is not this one; {advice}")
        if origin is not None and not is_same_host(origin, host):
            detail = f"the Origin {origin!r:.100} is not this server's; {advice}"
            raise Problem(403, "foreign_origin", detail)


def is_same_host(origin: str, host: str) -> bool:
    """Whether an Origin header names the host and port of a Host header."""
    return origin.lower().partition("://")[2] == host.lower()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _hostname(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def _bearer(headers: Headers) -> bytes:
    """As bytes: read as text, the last byte of a letter such as `à` would be stripped as space."""
    scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
    return given.strip() if scheme.lower() == b"bearer" else b""


def _is_key(given: bytes, expected: bytes) -> bool:
    """curl sends letters beyond ASCII as UTF-8, and Python's `http.client` as Latin-1."""
    spellings = (given, given.decode("latin-1").encode())
    return any(hmac.compare_digest(_fingerprint(each), expected) for each in spellings)


def _fingerprint(key: bytes) -> bytes:
    """Of one length whatever the key's, so that the time to compare tells nothing of either."""
    return hashlib.sha256(key).digest()


def _limited(receive: Receive, limit: int) -> Receive:
    """A chunked body states no length, so it is counted as it comes."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return counted


def _too_large(limit: int) -> Problem:
    return problem_of(LimitExceeded("the request's body, in bytes,", "request_bytes", limit))
