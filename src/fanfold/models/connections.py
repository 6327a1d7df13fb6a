"""Connections: a pool for each event loop, and the route that the environment asks for."""

import asyncio
import os
import ssl
from collections.abc import AsyncGenerator, Callable
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from fanfold.engine.errors import SettingsError
from fanfold.engine.redaction import keep_secret

CONNECT_SECONDS = 15.0


class _Closable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=_Closable)


# Held here, not by their owners, so that the garbage collector never finds one still open.
_open: dict[tuple[object, asyncio.AbstractEventLoop], tuple[Any, AsyncGenerator[None, None]]] = {}


class PerLoop(Generic[Client]):
    """One client for each event loop, closed when that loop shuts down if not before."""

    def __init__(self, make: Callable[[], Client]) -> None:
        self._make = make

    async def get(self) -> Client:
        key = self, asyncio.get_running_loop()
        if key not in _open:
            made = self._make()
            _open[key] = made, self._keeper(key[1], made)
            await anext(_open[key][1])
        client: Client = _open[key][0]
        return client

    async def aclose(self) -> None:
        if held := _open.get((self, asyncio.get_running_loop())):
            await held[1].aclose()

    async def _keeper(
        self, loop: asyncio.AbstractEventLoop, client: Client
    ) -> AsyncGenerator[None, None]:
        """Close the client when its loop ends.

        A loop has no hook for its end, but it does close every generator left suspended.
        """
        try:
            yield
        finally:
            del _open[self, loop]
            await client.close()


def proxy_for(url: str) -> str | None:
    """Return the proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` choose."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise SettingsError(
            f"the proxy for {parts.hostname} is not an HTTP proxy; "
            "set HTTPS_PROXY to one, or list that host in NO_PROXY"
        )
    keep_secret(unquote(keep_secret(urlsplit(proxy).password or "")))
    return proxy


def tls_for(url: str) -> ssl.SSLContext | None:
    """Return a TLS context with the system's certificates and those that the usual variables name.

    None for plain HTTP.
    """
    if not url.startswith("https:"):
        return None
    context = ssl.create_default_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                context.load_verify_locations(bundle)
            except OSError as exc:
                raise SettingsError(f"{variable} names no file of certificates: {exc}") from exc
    return context
