"""The base of the customers' routes: errors that reveal nothing, and uncached responses."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, aclosing
from typing import Any

from fastapi import APIRouter, Request, Response

from fanfold.engine.errors import FanfoldError
from fanfold.server.customers.errors import for_customer
from fanfold.server.problems import Problem
from fanfold.server.routers import JsonRoute, api_router
from fanfold.server.streams import Stream, encoded


def customer_router(tag: str) -> APIRouter:
    return api_router(tag, _CustomerRoute)


class _CustomerRoute(JsonRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            try:
                response = await handle(request)
            except (FanfoldError, Problem) as error:
                response = for_customer(error).response()
            response.headers["Cache-Control"] = "no-store"
            return response

        return handler


def _error_event(problem: Problem) -> bytes:
    return encoded("error", problem.to_dict())


class CustomerStream(Stream):
    """A fault after the stream has begun is its last event, as `encode_error` words it."""

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        held: ExitStack,
        encode_error: Callable[[Problem], bytes] = _error_event,
    ) -> None:
        async def guarded() -> AsyncIterator[bytes]:
            try:
                async with aclosing(chunks):
                    async for chunk in chunks:
                        yield chunk
            except (FanfoldError, Problem) as error:
                yield encode_error(for_customer(error))

        super().__init__(guarded(), held)
