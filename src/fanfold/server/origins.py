"""CORS: the web pages that may call the customers' routes and load the chat window."""

import os

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from fanfold.engine.errors import SettingsError
from fanfold.server.guard import KEY_VARIABLE, Paths, is_same_host
from fanfold.server.problems import Problem
from fanfold.server.service import Service
from fanfold.settings import Settings
from fanfold.settings.origins import origin_of

CONVERSATION_HEADER = "Fanfold-Conversation"
"""The same for all tokens of one conversation, so that a page can tell whose a new token is."""


class Origins:
    """On `paths`, listed origins get CORS, and others but the server's own are refused."""

    def __init__(self, app: ASGIApp, service: Service, paths: Paths) -> None:
        self._app = app
        self._service = service
        self._paths = paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] not in self._paths:
            return await self._app(scope, receive, send)
        headers, settings = Headers(scope=scope), self._service.settings
        origin, listed = headers.get("origin"), settings.server.origins
        if origin is not None and origin not in listed and not _is_own(origin, headers, settings):
            detail = f"the Origin {origin!r:.100} is not among `origins` under [server]"
            refusal = Problem(403, "foreign_origin", detail, {"Vary": "Origin"})
            return await refusal.response()(scope, receive, send)
        # Made for each request, since a reload may change the list. No cookie opens anything
        # here, so any header may be sent, such as those of a page's own tracing.
        cors = CORSMiddleware(
            self._app,
            allow_origins=listed,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=("Retry-After", CONVERSATION_HEADER),
        )
        return await cors(scope, receive, send)


def refuse_origins_without_key(settings: Settings) -> None:
    if settings.server.origins and not os.environ.get(KEY_VARIABLE, "").strip():
        raise SettingsError(
            "`origins` under [server] lets web pages call this server, so it needs a key: "
            f"set {KEY_VARIABLE}, or remove `origins`"
        )


def _is_own(origin: str, headers: Headers, settings: Settings) -> bool:
    """Behind a proxy, only `public_url` can tell the scheme, or a Host that was rewritten."""
    same_host = is_same_host(origin, headers.get("host", ""))
    return same_host or origin == origin_of(settings.public_url or "")
