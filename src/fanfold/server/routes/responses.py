"""The three ways to answer a request that starts a run: its result, its stream, or 202."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack, aclosing
from functools import partial
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response

from fanfold.conversation.delivery import mark_fetched
from fanfold.server.feed import Subscription
from fanfold.server.following import EventBatch, EventCursor, follow_run
from fanfold.server.problems import Json, Problem
from fanfold.server.routers import service_of
from fanfold.server.run_tasks import RunTask
from fanfold.server.schemas import Accepted
from fanfold.server.service import Service
from fanfold.server.streams import EventStream

STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
WAYS = STREAM | {202: {"model": Accepted, "description": "With `Prefer: respond-async`: stored"}}


async def answer(
    request: Request,
    run: str,
    start: Callable[[], RunTask],
    render: Callable[[Any], Awaitable[Any]],
    delivering: Callable[[], Awaitable[None]] | None = None,
) -> Response:
    """A refusal is an ordinary error in each way, since nothing is sent until the run is stored.

    `render` gives the data of a 200, or a whole response.
    `delivering` is awaited just before the run's end is written to a client that is still there.
    Any later, and that client's next request could overtake it.
    """
    service = service_of(request)
    if prefers_async(request):
        run_task = start()
        await run_task.stored()
        said = {"Location": f"/v1/runs/{quote(run)}", "Preference-Applied": "respond-async"}
        return Json({"run": run, "conversation": run_task.conversation}, 202, said)
    if not wants_stream(request):
        data = await render(await start().result())
        if delivering is not None and not await request.is_disconnected():
            await delivering()
        return data if isinstance(data, Response) else Json(data)
    cursor = EventCursor(run, event_number(last_event_id(request) or "0"))
    with ExitStack() as held:
        subscription = held.enter_context(service.feed.subscribe(("run", run)))
        run_task = start()
        await run_task.stored()
        return EventStream(
            _until_done(service, run_task, subscription, cursor, delivering), held.pop_all()
        )


def marking_fetched(
    service: Service, conversation: str | None, events: AsyncGenerator[EventBatch, None]
) -> AsyncGenerator[EventBatch, None]:
    """The events, with each turn marked as fetched just before its end is written."""
    return _before_each_end(events, partial(mark_run_fetched, service, conversation))


async def mark_run_fetched(service: Service, conversation: str | None, run: str) -> None:
    if conversation is not None:
        await mark_fetched(service.store, await service.store.conversation(conversation), run)


async def _before_each_end(
    events: AsyncGenerator[EventBatch, None], ending: Callable[[str], Awaitable[None]]
) -> AsyncGenerator[EventBatch, None]:
    async with aclosing(events):
        async for batch in events:
            if any(event.type == "run_end" for event in batch[1]):
                await ending(batch[0])
            yield batch


def wants_stream(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "").lower()


def prefers_async(request: Request) -> bool:
    return "respond-async" in ",".join(request.headers.getlist("prefer")).lower()


def last_event_id(request: Request, after: str | None = None) -> str | None:
    """The header wins, since a browser reconnects to the address that it began with."""
    return request.headers.get("last-event-id") or after


def event_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,15}", text):
        raise Problem(
            400, "bad_event_id", f"{text!r:.100} is not the id of an event of this stream"
        )
    return int(text)


async def _until_done(
    service: Service,
    run_task: RunTask,
    subscription: Subscription,
    cursor: EventCursor,
    delivering: Callable[[], Awaitable[None]] | None,
) -> AsyncGenerator[EventBatch, None]:
    async def over() -> bool:
        return run_task.task.done()

    events = follow_run(service.store, service.feed, subscription, cursor, over)
    if delivering is not None:
        events = _before_each_end(events, lambda _: delivering())
    async with aclosing(events):
        async for batch in events:
            yield batch
    await run_task.result()
