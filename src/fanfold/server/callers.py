"""The sender of an HTTP request, as the guard has identified them."""

from dataclasses import dataclass

from starlette.requests import Request

from fanfold.engine.customers import Token


@dataclass(frozen=True)
class HttpCaller:
    """The sender of a request. An anonymous one has a `visitor`, which stands for their address."""

    operator: bool = False
    token: Token | None = None
    visitor: str = ""


def caller_of(request: Request) -> HttpCaller:
    caller: HttpCaller = request.scope["fanfold.caller"]
    return caller
