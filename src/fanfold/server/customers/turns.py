"""A customer's message, from its acceptance to the reply that reaches them."""

import json
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from fastapi import Request

from fanfold.conversation.delivery import mark_read
from fanfold.conversation.handle import WELCOME
from fanfold.conversation.result import Turn
from fanfold.conversation.state.records import TurnInput
from fanfold.engine.journal import ConversationInfo, RunSpec
from fanfold.server.callers import caller_of
from fanfold.server.customers import errors, limits
from fanfold.server.customers.schemas import CustomerMessage
from fanfold.server.customers.tokens import check_still_valid
from fanfold.server.customers.views import View
from fanfold.server.feed import Subscription
from fanfold.server.problems import Problem
from fanfold.server.routers import service_of
from fanfold.server.run_tasks import RunTask
from fanfold.server.service import Service

_LANGUAGE = re.compile(
    r"\s*([a-z]{2,3}(?:-[a-z0-9]{2,8}){0,3})\s*(?:;\s*q=([01](?:\.[0-9]{0,3})?))?\s*", re.I | re.A
)


@dataclass(frozen=True)
class PendingReply:
    """A turn that is stored, and the request that waits for it."""

    request: Request
    spec: RunSpec
    run_task: RunTask
    subscription: Subscription | None

    async def previews(self) -> AsyncGenerator[str, None]:
        """The reply in pieces, until the turn has ended."""
        while self.subscription is not None:
            done = self.run_task.task.done()
            await self._check_token()
            if text := "".join(
                each.data["text"] for each in self.subscription.take_text(self.spec.id)
            ):
                yield text
            if done:
                return
            await self.subscription.wait()

    async def turn(self) -> Turn:
        """Raises `Problem`."""
        try:
            turn: Turn = await self.run_task.result()
        except Problem as problem:
            await self._check_token()
            raise errors.of_turn(problem) from None
        await self._check_token()
        return turn

    async def mark_read(self) -> None:
        """Await it just before the reply is written, or the next message could overtake it."""
        await mark_read(service_of(self.request).store, self.spec.conversation, [self.spec.id])

    async def _check_token(self) -> None:
        if (token := caller_of(self.request).token) is not None:
            await check_still_valid(service_of(self.request), token)


async def accept_message(
    request: Request, stored: ConversationInfo, message: CustomerMessage
) -> RunSpec:
    """The run that will answer it. Raises `Problem` if it is past a limit."""
    service, caller = service_of(request), caller_of(request)
    given = service.release.project.intake(stored.id).check_message(message.text, message.reply_to)
    if message.seen is not None and not await _is_whole(service, stored, message.seen):
        # It was written before the latest reply, and is read as one that waited in line for it.
        given = given.model_copy(update={"shown": [], "follows": ""})
    spec = await _accept(request, stored, given, message.message_id)
    if caller.token is not None and not await _has_begun(request, spec):
        service.admit()  # first, so that a refusal costs no allowance
        await limits.count_message(service, caller.token, caller.visitor, spec.id)
    return spec


async def accept_start(request: Request, stored: ConversationInfo, view: View) -> RunSpec | None:
    """The run of the welcome, or None if the conversation has gone past that."""
    spec = await _accept(request, stored, TurnInput(type="start"), WELCOME)
    if not {*(each["run"] for each in view.said), view.open_run} <= {spec.id, None}:
        return None
    pruned = stored.state is not None and not await _has_begun(request, spec)
    return None if pruned else spec


async def take(request: Request, spec: RunSpec, previews: ExitStack | None = None) -> PendingReply:
    """Start the turn, or join it. What it takes to hear its text is held in `previews`."""
    service, subscription = service_of(request), None
    # One who joins a turn would get its text from the middle on.
    if previews is not None and not await _has_begun(request, spec):
        subscription = previews.enter_context(service.feed.subscribe(("run", spec.id)))
    try:
        run_task = service.take_turn(spec)
        await run_task.stored()
    except Problem as problem:
        raise errors.of_turn(problem) from None
    return PendingReply(request, spec, run_task, subscription)


async def _accept(
    request: Request, stored: ConversationInfo, given: TurnInput, id: str | None
) -> RunSpec:
    intake = service_of(request).release.project.intake(stored.id)
    given = given.model_copy(update={"receipt": True, "direct": True})
    return await intake.accept(given, id, stored, _language(stored, request.headers))


async def _is_whole(service: Service, stored: ConversationInfo, seen: int) -> bool:
    """Whether the conversation has just that many messages. More may be an erased one's."""
    later = await service.store.messages(stored.id, after=max(seen - 1, 0))
    return len(later) == min(seen, 1)


async def _has_begun(request: Request, spec: RunSpec) -> bool:
    service = service_of(request)
    here = any(run_task.run == spec.id for run_task in service.tasks)
    return here or await service.store.run(spec.id) is not None


def _language(stored: ConversationInfo, headers: Mapping[str, str]) -> dict[str, str]:
    """The browser's language, as context, for a conversation that has none."""
    named = map(_LANGUAGE.fullmatch, headers.get("accept-language", "").split(",")[:20])
    weighed = [(float(each[2] or 1), each[1]) for each in named if each]
    weight, language = max(weighed, key=lambda each: each[0], default=(0, ""))
    context = json.loads(stored.profile).get("context", {})
    known = context.get("language") or context.get("locale")
    return {"language": language} if weight and not known else {}
