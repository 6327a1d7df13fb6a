"""The routes of a customer, who holds a token for one conversation."""

import json
import time
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing

from fastapi import Request, Response

from fanfold.conversation.credentials import scrub_for
from fanfold.conversation.delivery import mark_read
from fanfold.conversation.intake import OpenedOtherwise
from fanfold.engine.codec import dumps
from fanfold.engine.customers import Feedback, Token
from fanfold.engine.journal import RunSpec
from fanfold.server.callers import caller_of
from fanfold.server.customers import limits, schemas, tokens, turns
from fanfold.server.customers.following import follow
from fanfold.server.customers.routing import CustomerStream, customer_router
from fanfold.server.customers.views import conversation_of, reply_of, view_of
from fanfold.server.origins import CONVERSATION_HEADER
from fanfold.server.problems import Json, Problem, not_found
from fanfold.server.routers import service_of
from fanfold.server.routes.responses import STREAM, event_number, last_event_id, wants_stream
from fanfold.server.service import Service
from fanfold.server.streams import encoded
from fanfold.server.transcripts import instance_of, iso_time

router = customer_router("customers")

_MOST_STREAMS = 20


@router.post("/sessions", status_code=201, response_model=schemas.OpenedSession)
async def open_session(request: Request, body: schemas.NewSession | None = None) -> Json:
    """A token for one conversation, which is opened unless it exists."""
    service, caller, new = service_of(request), caller_of(request), body or schemas.NewSession()
    settings = service.settings.server
    if not caller.operator:
        if named := new.model_dump(exclude_none=True):
            detail = f"only the operator's key may set `{next(iter(named))}`; send an empty body"
            raise Problem(403, "forbidden", detail)
        await limits.count_session(service, caller.visitor)
    if new.ttl is not None and new.ttl > settings.max_token_ttl:
        detail = f"`ttl`: the most is {settings.max_token_ttl:,}, as `max_token_ttl` under [server]"
        raise Problem(422, "invalid_request", detail)
    id = await _open(service, new)
    ttl = new.ttl or min(settings.token_ttl, settings.max_token_ttl)
    secret, token = await tokens.issue(service, id, ttl, anonymous=not caller.operator)
    return Json({"token": secret, "conversation": id, "expires": iso_time(token.expires)}, 201)


@router.get("/session", response_model=schemas.Session)
async def read_session(request: Request) -> Json:
    """The conversation so far, and what is open."""
    service, token = service_of(request), _token(request)
    view = await view_of(service, token)
    if not await request.is_disconnected():
        await mark_read(service.store, token.conversation, view.replies.values())
    return Json({"messages": view.messages} | view.state)


@router.post("/session/messages", response_model=schemas.Reply, responses=STREAM)
async def send_session_message(request: Request, body: schemas.CustomerMessage) -> Response:
    """Answer the customer's message. A repeated `message_id` runs once."""
    stored = await conversation_of(service_of(request), _token(request))
    spec = await turns.accept_message(request, stored, body)
    return await _answer(request, spec)


@router.post("/session/start", response_model=schemas.Reply, responses=STREAM)
async def start_session(request: Request, body: schemas.Nothing | None = None) -> Response:
    """The welcome. Once the conversation has gone further, `reply` is empty."""
    service, token = service_of(request), _token(request)
    stored, view = await conversation_of(service, token), await view_of(service, token)
    if (spec := await turns.accept_start(request, stored, view)) is not None:
        return await _answer(request, spec)
    reply = {"reply": ""} | view.state
    if wants_stream(request):
        return Response(encoded("reply", reply), media_type="text/event-stream")
    return Json(reply)


@router.get("/session/events", response_class=Response, responses=STREAM)
async def follow_session(request: Request, after: str | None = None) -> Response:
    """The messages past `Last-Event-ID` or `after`, or else from now on, and what is open."""
    service, token, last = service_of(request), _token(request), last_event_id(request, after)
    had = event_number(last) if last else None
    stored, view = await conversation_of(service, token), await view_of(service, token)
    if had is None:
        had = sum(not each["pending"] for each in view.said)
    else:  # a client that names a message has had all before it
        read = [run for id, run in view.replies.items() if int(id) <= had]
        await mark_read(service.store, token.conversation, read)
    if service.feed.followers(("messages", token.conversation)) >= _MOST_STREAMS:
        detail = f"this conversation has {_MOST_STREAMS} streams open; close one"
        raise Problem(429, "too_many_streams", detail, {"Retry-After": "5"})
    held = ExitStack()
    subscription = held.enter_context(service.feed.subscribe(("messages", token.conversation)))
    stream = CustomerStream(follow(service, token, subscription, had), held)
    stream.headers[CONVERSATION_HEADER] = instance_of(stored)
    return stream


@router.post("/session/feedback", status_code=204)
async def give_feedback(request: Request, body: schemas.NewFeedback) -> Response:
    """Say whether a reply helped, by default the latest. A repeat replaces it."""
    service, token = service_of(request), _token(request)
    replies = (await view_of(service, token)).replies
    if not replies and body.message is None:
        raise Problem(409, "no_reply", "this conversation has no reply to give feedback on")
    if (id := body.message or list(replies)[-1]) not in replies:
        raise not_found("reply", id, "`message` is an id from GET /v1/session")
    stored = await conversation_of(service, token)
    comment = dumps(scrub_for(stored, body.comment or "").strip() or None)
    given = Feedback(token.conversation, replies[id], body.helpful, comment, time.time())
    if not await service.store.add_feedback(given):
        raise tokens.unauthorized()
    return Response(status_code=204)


def _token(request: Request) -> Token:
    if (token := caller_of(request).token) is None:
        raise tokens.unauthorized()
    return token


async def _open(service: Service, new: schemas.NewSession) -> str:
    """The context of one that exists is brought up to date, as it is by a message."""
    intake = service.release.project.intake(
        new.conversation, user_id=new.user_id, channel=new.channel, context=new.context
    )
    try:
        stored = await intake.open()
    except OpenedOtherwise as error:
        raise Problem(409, "conversation_exists", str(error)) from None
    if new.channel and new.channel != json.loads(stored.profile).get("channel"):
        detail = f"conversation {intake.id} was not opened on that channel; use another id"
        raise Problem(409, "conversation_exists", detail)
    await intake.update_context(stored, new.context or {})
    return intake.id


async def _answer(request: Request, spec: RunSpec) -> Response:
    if not wants_stream(request):
        answering = await turns.take(request, spec)
        reply = reply_of(await answering.turn())
        if not await request.is_disconnected():
            await answering.mark_read()
        return Json(reply)
    with ExitStack() as held:
        answering = await turns.take(request, spec, held)
        return CustomerStream(_previews_then_reply(answering), held.pop_all())


async def _previews_then_reply(answering: turns.PendingReply) -> AsyncGenerator[bytes, None]:
    async with aclosing(answering.previews()) as previews:
        async for text in previews:
            yield encoded("text", {"text": text})
    reply = reply_of(await answering.turn())
    await answering.mark_read()
    yield encoded("reply", reply)
