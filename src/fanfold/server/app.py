"""The application: the routes, behind the guard."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fanfold.engine.errors import FanfoldError
from fanfold.server.a2a import routes as a2a
from fanfold.server.guard import CUSTOMER_PATHS, FOR_TOKENS, TOKEN_OR_KEY, Guard, Paths
from fanfold.server.origins import Origins
from fanfold.server.problems import answer_error
from fanfold.server.routers import require_agents_to_write
from fanfold.server.routes import (
    ag_ui,
    conversations,
    doubts,
    pages,
    project,
    runs,
    sessions,
    traffic,
)
from fanfold.server.service import Service

CONVERSING = (conversations.router, sessions.router, ag_ui.router)
ROUTERS = (
    runs.router,
    doubts.router,
    traffic.router,
    project.router,
    a2a.router,
    pages.router,
)
KEYLESS = ("/healthz", *pages.KEYLESS, *a2a.KEYLESS)
FOR_OTHER_SITES = Paths(*CUSTOMER_PATHS, "/widget.js", "/web/*")


def create_app(service: Service, key: str | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = _Api(title="fanfold", version=version("fanfold"), docs_url=None, redoc_url=None)
    app.state.service, app.state.keyed = service, key is not None
    for router in CONVERSING:
        app.include_router(router, dependencies=[Depends(require_agents_to_write)])
    for router in ROUTERS:
        app.include_router(router)
    for kind in (HTTPException, RequestValidationError, FanfoldError, Exception):
        app.add_exception_handler(kind, answer_error)
    app.add_middleware(Guard, service=service, key=key, keyless=Paths(*KEYLESS))
    app.add_middleware(Origins, service=service, paths=FOR_OTHER_SITES)
    return app


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        bearer = {"type": "http", "scheme": "bearer"}
        schema["components"]["securitySchemes"] = {"key": bearer, "token": bearer}
        for path, operations in schema["paths"].items():
            for operation in operations.values():
                if path in FOR_TOKENS:
                    operation["security"] = [{"token": []}]
                elif path == TOKEN_OR_KEY:
                    operation["security"] = [{"token": []}, {"key": []}]
        return schema | {"security": [{"key": []}]}
