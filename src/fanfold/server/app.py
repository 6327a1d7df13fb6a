"""The application: the routes, behind the guard."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fanfold.engine.errors import FanfoldError
from fanfold.server.a2a import routes as a2a
from fanfold.server.guard import Guard
from fanfold.server.problems import answer_error
from fanfold.server.routes import conversations, doubts, pages, project, runs
from fanfold.server.service import Service

ROUTERS = (
    conversations.router,
    runs.router,
    doubts.router,
    project.router,
    a2a.router,
    pages.router,
)
KEYLESS = ("/healthz", *pages.KEYLESS, *a2a.KEYLESS)


def create_app(service: Service, key: str | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = _Api(title="fanfold", version=version("fanfold"), docs_url=None, redoc_url=None)
    app.state.service, app.state.keyed = service, key is not None
    for router in ROUTERS:
        app.include_router(router)
    for kind in (HTTPException, RequestValidationError, FanfoldError, Exception):
        app.add_exception_handler(kind, answer_error)
    app.add_middleware(Guard, service=service, key=key, keyless=KEYLESS)
    return app


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"key": []}]}
