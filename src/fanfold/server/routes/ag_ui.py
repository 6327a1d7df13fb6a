"""The AG-UI endpoint. Of all that a client sends, only its last user message is acted on."""

from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from dataclasses import replace

from ag_ui.core import RunAgentInput
from fastapi import Request, Response
from pydantic import TypeAdapter, ValidationError

from fanfold.conversation.delivery import mark_read
from fanfold.conversation.runner import message_of
from fanfold.conversation.state.records import TurnInput
from fanfold.engine.errors import ChangedRun
from fanfold.engine.journal import ConversationInfo, RunSpec
from fanfold.server.callers import caller_of
from fanfold.server.customers import ag_ui, turns
from fanfold.server.customers.routing import CustomerStream, customer_router
from fanfold.server.customers.schemas import CustomerMessage
from fanfold.server.customers.views import View, conversation_of, read_view, view_of
from fanfold.server.problems import Problem
from fanfold.server.routers import service_of
from fanfold.server.routes.responses import STREAM
from fanfold.server.schemas import PathId

router = customer_router("customers")

_THREAD_ID = TypeAdapter[str](PathId)


@router.post("/ag-ui", response_class=Response, responses=STREAM)
async def run_agent(request: Request, given: RunAgentInput) -> Response:
    """Answer the last user message, in AG-UI's events. `threadId` is the conversation's id."""
    _check_thread(request, given.thread_id)
    message, answered = ag_ui.last_message(given)
    stored = await _conversation(request, given.thread_id, None if answered else message)
    view = await _view(request, stored.id)
    spec, ended = None, None
    if message is None:
        spec = await turns.accept_start(request, stored, view)
    elif known := [each for each in view.said if ag_ui.line_id(each) == message.message_id]:
        spec = await _earlier_turn(request, message, known[0]["run"], known[0]["text"])
        if not known[0]["pending"]:
            spec, ended = None, known[0]["run"]
    elif not answered:
        if ag_ui.lacks_latest_reply(given, view):
            message = message.model_copy(update={"seen": 0})
        spec = await turns.accept_message(request, stored, message)
    with ExitStack() as held:
        answering = None if spec is None else await turns.take(request, spec, held)
        events = _events(request, given, answering, ended)
        return CustomerStream(events, held.pop_all(), ag_ui.run_error)


async def _events(
    request: Request, given: RunAgentInput, answering: turns.PendingReply | None, ended: str | None
) -> AsyncGenerator[bytes, None]:
    """With no turn to wait for, the reply of the one that has `ended` is told again."""
    run = ag_ui.RunEncoder(given)
    yield run.start()
    turn = None
    if answering is not None:
        async with aclosing(answering.previews()) as previews:
            async for text in previews:
                yield run.piece(answering.spec.id, text)
        turn = await answering.turn()
    view = await _view(request, given.thread_id)
    await mark_read(service_of(request).store, given.thread_id, view.replies.values())
    if turn is not None:
        yield run.rest(turn.run, turn.reply) + run.finish(replace(view, status=turn.status))
        return
    again = (each for each in view.said if each["run"] == ended and each["role"] == "assistant")
    yield b"".join(run.rest(each["run"], each["text"]) for each in again) + run.finish(view)


def _check_thread(request: Request, thread: str) -> None:
    if (token := caller_of(request).token) is not None and thread != token.conversation:
        detail = "this token is for another `threadId`; use the `conversation` that came with it"
        raise Problem(403, "forbidden", detail)
    try:
        _THREAD_ID.validate_python(thread)
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise Problem(422, "invalid_request", f"`threadId`: {why}") from None


async def _conversation(
    request: Request, thread: str, message: CustomerMessage | None
) -> ConversationInfo:
    """The operator's key opens one that is new, unless its first message would be refused."""
    service = service_of(request)
    if (token := caller_of(request).token) is not None:
        return await conversation_of(service, token)
    if (stored := await service.store.conversation(thread)) is not None:
        return stored
    intake = service.release.project.intake(thread)
    if message is not None:
        intake.check_message(message.text, message.reply_to)
    return await intake.open()


async def _view(request: Request, thread: str) -> View:
    service = service_of(request)
    if (token := caller_of(request).token) is not None:
        return await view_of(service, token)
    if (view := await read_view(service, thread)) is None:
        raise Problem(409, "cancelled", "the conversation was erased")
    return view


async def _earlier_turn(
    request: Request, message: CustomerMessage, run: str, shown: str
) -> RunSpec | None:
    """The turn of a message that is sent again: as it was written, or as a snapshot has `shown` it.

    None if it has been pruned. Raises `ChangedRun` for any other text.
    """
    if (earlier := await service_of(request).store.run(run)) is None:
        return None
    if message.text != shown:
        given = TurnInput(text=message.text, reply_to=message.reply_to)
        if given.fingerprint != message_of(earlier.spec):
            raise ChangedRun("this id is another message's")
    return earlier.spec
