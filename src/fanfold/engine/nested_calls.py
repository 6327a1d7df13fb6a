"""A function with side effects that is called where it cannot be a step of the run.

That is in a tool, or on the run's own loop. Such a call has no record of its own,
 so the one that it is made from has to stand for it.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import Any

from fanfold.engine.errors import StepError


@dataclass(slots=True)
class Body:
    """The body of a step or a tool, which is running inside its `with` block.

    It has `acted` once such a call in it has returned.
    """

    name: str
    side_effects: bool
    acted: bool = False
    _outer: "Token[Body | None]" = field(init=False, repr=False)

    def __enter__(self) -> None:
        self._outer = _running.set(self)

    def __exit__(self, *_: object) -> None:
        _running.reset(self._outer)


_running: ContextVar[Body | None] = ContextVar("running_body", default=None)


def call_nested(name: str, call: Callable[[], Any]) -> Any:
    """Make the call, unless a retry or a resume of what it is made from would repeat it."""
    if (body := _running.get()) is None:
        return call()
    if not body.side_effects:
        raise StepError(
            f"{name} has side effects, which another try of {body.name} would repeat; "
            f"mark {body.name} with side_effects too, or in an async step write "
            f"`await arun({name}, ...)`",
            permanent=True,
        )
    if inspect.iscoroutine(result := call()):
        return _once_awaited(body, result)
    body.acted = True
    return result


async def _once_awaited(body: Body, call: Awaitable[Any]) -> Any:
    result = await call
    body.acted = True
    return result
