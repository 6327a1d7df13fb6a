"""Followed events as server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, aclosing

from sse_starlette import EventSourceResponse, ServerSentEvent
from sse_starlette.sse import SendTimeoutError
from starlette.types import Receive, Scope, Send

from fanfold.engine.errors import FanfoldError
from fanfold.engine.events import Event
from fanfold.server.following import EventBatch
from fanfold.server.problems import Problem, json_text, problem_of

_STALLED_SECONDS = 60


class Stream(EventSourceResponse):
    """Sends events that are `encoded` already. Releases what is `held` however it ends."""

    def __init__(self, chunks: AsyncIterator[bytes], held: ExitStack) -> None:
        super().__init__(chunks, sep="\n", send_timeout=_STALLED_SECONDS)
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            try:
                await super().__call__(scope, receive, send)
            except* SendTimeoutError:
                pass  # a reader that has stopped reading is dropped, and can reconnect


class EventStream(Stream):
    """A response of server-sent events.

    With `name_runs`, an event's id is `RUN:ID`.

    A fault after the stream has begun is its last event, `error`, which holds the problem.
    """

    def __init__(
        self, batches: AsyncGenerator[EventBatch, None], held: ExitStack, *, name_runs: bool = False
    ) -> None:
        super().__init__(_chunks(batches, name_runs), held)


def encoded(type: str, data: object, id: str | None = None) -> bytes:
    return ServerSentEvent(json_text(data), event=type, id=id, sep="\n").encode()


async def _chunks(
    batches: AsyncGenerator[EventBatch, None], name_runs: bool
) -> AsyncIterator[bytes]:
    try:
        async with aclosing(batches):
            async for run, events in batches:
                yield b"".join(_encoded(run, event, name_runs) for event in events)
    except (FanfoldError, Problem) as error:
        yield encoded("error", problem_of(error).to_dict())


def _encoded(run: str, event: Event, name_runs: bool) -> bytes:
    data = event.to_dict() | {"run": run} if name_runs else event.to_dict()
    id = None if event.id is None else f"{run}:{event.id}" if name_runs else str(event.id)
    return encoded(event.type, data, id)
