"""What every request passes first: the key, or else its host and origin; and its size."""

import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fanfold.engine.errors import LimitExceeded
from fanfold.server.problems import Problem, problem_of
from fanfold.server.service import Service

KEY_VARIABLE = "FANFOLD_API_KEY"


class Guard:
    """`keyless` paths need no key. One that ends in `*` stands for all that start so."""

    def __init__(
        self, app: ASGIApp, service: Service, key: str | None, keyless: Collection[str]
    ) -> None:
        self._app = app
        self._service = service
        self._key = None if key is None else _fingerprint(key.encode())
        self._paths = frozenset(keyless)
        self._prefixes = tuple(path[:-1] for path in keyless if path.endswith("*"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, limit = Headers(scope=scope), self._service.settings.limits.request_bytes
        keyless = scope["path"] in self._paths or scope["path"].startswith(self._prefixes)
        try:
            if self._key is None:
                self._check_place(headers, keyless)
            elif not keyless:
                _check_key(headers, self._key)
            if int(headers.get("content-length", 0)) > limit:
                raise _too_large(limit)
        except Problem as problem:
            return await problem.response()(scope, receive, send)
        return await self._app(scope, _limited(receive, limit), send)

    def _check_place(self, headers: Headers, keyless: bool) -> None:
        """With no key, a web page must not reach this server through a visitor's browser."""
        host, origin = headers.get("host", ""), headers.get("origin")
        name, public_url = _hostname(f"//{host}"), self._service.settings.public_url
        # A proxy at `public_url` must not open more than a key would leave open.
        public = keyless and public_url is not None and name == _hostname(public_url)
        advice = f"set {KEY_VARIABLE} to serve other hosts and origins"
        if not (is_loopback(name) or public):
            raise Problem(403, "foreign_host", f"the Host {host!r:.100} is not this one; {advice}")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            detail = f"the Origin {origin!r:.100} is not this server's; {advice}"
            raise Problem(403, "foreign_origin", detail)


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


def _check_key(headers: Headers, expected: bytes) -> None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = _fingerprint(token.strip().encode("latin-1"))
    if not hmac.compare_digest(given, expected) or scheme.lower() != "bearer":
        detail = f"send the server's {KEY_VARIABLE} as `Authorization: Bearer KEY`"
        raise Problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})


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
