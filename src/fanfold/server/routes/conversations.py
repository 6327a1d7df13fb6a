"""Conversations: opening, writing to, reading, following and erasing them."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Query, Request, Response

from fanfold.conversation.delivery import (
    mark_delivered,
    mark_fetched,
    mark_followed,
)
from fanfold.conversation.handle import WELCOME
from fanfold.conversation.intake import OpenedOtherwise
from fanfold.conversation.result import Turn
from fanfold.conversation.state.records import TurnInput
from fanfold.engine.journal import ConversationInfo, RunSpec
from fanfold.engine.listing import ConversationQuery, Order
from fanfold.server import listings, schemas, views
from fanfold.server.following import EventCursor, follow_conversation, present
from fanfold.server.problems import Json, Problem, not_found
from fanfold.server.routers import api_router, service_of
from fanfold.server.routes.responses import (
    STREAM,
    WAYS,
    answer,
    event_number,
    last_event_id,
    marking_fetched,
    prefers_async,
)
from fanfold.server.service import Service
from fanfold.server.streams import EventStream
from fanfold.server.transcripts import instance_of

router = api_router("conversations")


@router.post("/conversations", status_code=201, response_model=schemas.Opened)
async def open_conversation(request: Request, body: schemas.NewConversation | None = None) -> Json:
    """Open a conversation. With `start`, `turn` is its welcome. It is safe to repeat."""
    service, new = service_of(request), body or schemas.NewConversation()
    if new.start and new.id is None:  # or a refusal would leave one whose id nobody knows
        service.admit()
    intake = service.release.project.intake(**new.model_dump(exclude={"start"}))
    try:
        stored = await intake.reopen()
    except OpenedOtherwise:
        detail = (
            f"conversation {intake.id} exists, and was opened with other details; use another id"
        )
        raise Problem(409, "conversation_exists", detail) from None
    turn = None
    if new.start:
        spec = await intake.accept(TurnInput(type="start", receipt=True), WELCOME, stored)
        turn = await _as_data(await service.take_turn(spec).result())
        if not await request.is_disconnected():
            await mark_delivered(service.store, spec)
    location = {"Location": f"/v1/conversations/{quote(intake.id)}"}
    return Json({"id": intake.id, "turn": turn}, 201, location)


@router.post("/conversations/{id}/messages", response_model=Turn, responses=WAYS)
async def send_message(request: Request, id: str, body: schemas.Message) -> Response:
    """Answer a customer's message. A repeated `message_id` runs once."""
    service = service_of(request)
    stored = await _find(service, id, body.instance)
    intake = service.release.project.intake(id)
    given = intake.check_message(body.text, body.reply_to, body.attachments)
    given.receipt, given.fetches = True, prefers_async(request)
    given.shown = body.shown
    spec = await intake.accept(given, body.message_id, stored, body.context)
    if body.message_id is not None and given.fetches:
        await mark_followed(service.store, spec)
    return await _take(request, spec)


@router.post("/conversations/{id}/human", response_model=Turn, responses=WAYS)
async def answer_as_person(request: Request, id: str, body: schemas.FromPerson) -> Response:
    """Write to an escalated conversation as the person who took it, or `resolve` it.

    It waits for a turn that is running. A repeated `message_id` runs once.
    """
    service = service_of(request)
    stored = await _find(service, id, body.instance)
    intake = service.release.project.intake(id)
    given = intake.check_human_message(body.text, body.resolve, body.author)
    # If it was written for an earlier escalation, that has ended, whatever has begun since.
    current = body.since in (None, listings.escalated_since(stored))
    meant = stored if current else replace(stored, status="active")
    await intake.require_escalated(given, body.message_id, meant)
    return await _take(request, await intake.accept(given, body.message_id, stored))


@router.get("/conversations", response_model=schemas.Conversations)
async def list_conversations(
    request: Request,
    status: Literal["active", "escalated", "completed"] | None = None,
    order: Order = "recent",
    q: schemas.Phrase = "",
    before: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Json:
    """The most recently updated first. `urgent` lists the escalated ones, by priority and then the
    longest waiting first. `q` is looked for in ids, users and messages. Pass `next` as `before`.
    """
    after = None if before is None else listings.read_cursor(before, order)
    query = ConversationQuery(status, order, q, after, limit)
    return Json(await listings.conversation_page(service_of(request).store, query))


@router.get("/conversations/{id}", response_model=schemas.Transcript)
async def read_conversation(request: Request, id: str, peek: schemas.Peek = False) -> Json:
    """Its transcript and status, with sensitive values hidden."""
    service = service_of(request)
    stored = await _find(service, id)
    while True:
        transcript = await views.transcript(service.release.services, stored)
        # A turn that ends between the reads would put its reply beside the buttons before it.
        if (latest := await _find(service, id)) == stored:
            break
        stored = latest
    if not peek:
        await mark_fetched(service.store, stored)
    return Json(transcript)


@router.get("/conversations/{id}/events", response_class=Response, responses=STREAM)
async def follow(
    request: Request, id: str, after: str | None = None, peek: schemas.Peek = False
) -> Response:
    """The events of all its turns, past `Last-Event-ID` or `after`; `now` skips the ended turns."""
    service, last = service_of(request), last_event_id(request, after)
    await _find(service, id)
    cursor = EventCursor()
    if last == "now":
        cursor = await present(service.store, id)
    elif last is not None:
        run, _, number = last.rpartition(":")
        if not run:
            raise Problem(400, "bad_event_id", f"an id here is RUN:NUMBER, got {last!r:.100}")
        cursor = EventCursor(run, event_number(number))
    held = ExitStack()
    subscription = held.enter_context(service.feed.subscribe(("conversation", id)))
    batches = follow_conversation(service.store, service.feed, id, cursor, subscription)
    return EventStream(
        batches if peek else marking_fetched(service, id, batches), held, name_runs=True
    )


@router.delete("/conversations/{id}", status_code=204)
async def erase_conversation(request: Request, id: str) -> None:
    """Erase it with its messages, runs and memory. A turn under way is cancelled."""
    service = service_of(request)
    await service.erase_conversation((await _find(service, id)).id)


@router.delete("/users/{id:path}", status_code=204)
async def erase_user(request: Request, id: schemas.Id) -> None:
    """Erase a customer's conversations, runs and memory, if there are any."""
    await service_of(request).erase_user(id)


async def _find(service: Service, id: str, instance: str | None = None) -> ConversationInfo:
    stored = await service.store.conversation(id) if id.isprintable() else None
    if stored is None:
        raise not_found("conversation", id, "open one with POST /v1/conversations")
    if instance not in (None, instance_of(stored)):
        raise not_found("conversation", id, "that `instance` was erased, and another has its id")
    return stored


async def _take(request: Request, spec: RunSpec) -> Response:
    service = service_of(request)
    delivering = partial(mark_delivered, service.store, spec)
    return await answer(request, spec.id, partial(service.take_turn, spec), _as_data, delivering)


async def _as_data(turn: Turn) -> dict[str, Any]:
    return turn.to_dict()
