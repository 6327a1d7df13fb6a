"""The base of the API's routers: JSON bodies, and access to the service."""

import json
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from fanfold.engine.errors import LimitExceeded
from fanfold.engine.tracing.provider import continuing
from fanfold.server.problems import Json, Problem, problem_of
from fanfold.server.schemas import ProblemDetails
from fanfold.server.service import Service

_PROBLEM = {"application/problem+json": {"schema": ProblemDetails.model_json_schema()}}


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def require_agents(request: Request) -> None:
    if not service_of(request).release.has_agents:
        detail = "this server has only pipelines, and no agents to hold a conversation with"
        raise Problem(404, "no_agents", detail)


async def require_agents_to_write(request: Request) -> None:
    """Refuse a POST if there are no agents. Stored conversations can still be read and erased."""
    if request.method == "POST":
        require_agents(request)


def api_router(tag: str, route: type["JsonRoute"] | None = None) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=route or JsonRoute,
        default_response_class=Json,
        responses={"default": {"description": "What went wrong", "content": _PROBLEM}},
    )


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            # A body is JSON whatever it is called, so that a plain `curl -d` works.
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            request = _JsonRequest(request.scope, request.receive)
            with continuing(request.headers):
                return await handle(request)

        return handler


class _JsonRequest(Request):
    async def json(self) -> Any:
        deepest = service_of(self).settings.limits.nesting
        try:
            data = json.loads(await self.body(), parse_constant=_refuse)
        except ValueError as error:
            raise Problem(400, "bad_json", f"the body is not JSON: {error}") from None
        except RecursionError:
            raise _too_deep(deepest) from None
        level = [data]
        for _ in range(deepest + 1):
            nested = [each for each in level if isinstance(each, dict | list)]
            if not nested:
                return data
            level = [x for each in nested for x in (each.values() if type(each) is dict else each)]
        raise _too_deep(deepest)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number that JSON has")


def _too_deep(limit: int) -> Problem:
    return problem_of(LimitExceeded("the nesting of the body", "nesting", limit))
