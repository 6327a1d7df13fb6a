"""A handoff's target that runs elsewhere: send it the message, then wait for its answer.

Under ASYNC the run does not wait in a process. It is suspended, and the callback wakes it; its
replay comes back here, with all else already journaled.
"""

import asyncio
import json
import secrets
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fanfold.abl.expressions.paths import below, without
from fanfold.abl.expressions.values import get_path, set_path
from fanfold.abl.program import Remote
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.language import language_of, plain
from fanfold.conversation.routing.remote_tasks import SENT, Sent, connect
from fanfold.conversation.state.outcomes import Completed, Failed, Outcome, Waiting
from fanfold.conversation.state.thread import HistoryEntry, RemoteIds
from fanfold.conversation.visibility import visible
from fanfold.engine.codec import codec_for, digest
from fanfold.engine.errors import StepError, StepTimeout, Suspended
from fanfold.engine.event_fields import redact_record
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.retry import RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.engine.side_effects import Action
from fanfold.engine.step import Step
from fanfold.tools.a2a_wire import RemoteTask

if TYPE_CHECKING:
    from fanfold.tools.a2a_client import Peer

ASYNC_TIMEOUT = 300.0
CALLBACKS = "/a2a/callbacks"

_FIRST_POLL, _SLOWEST_POLL = 0.02, 1.0
_LAST_LOOK_SECONDS = 5.0
_RETRY = RetryPolicy(base_delay=0.25)


@dataclass(frozen=True, slots=True)
class RemoteAgent:
    """An agent on another server.

    `patience` is how long the answer may take, in seconds. `passed` names what was authored.
    """

    remote: Remote
    patience: float
    passed: frozenset[str]

    async def run_turn(self, ctx: AgentContext) -> Outcome:
        thread, message = ctx.thread, self._message(ctx)
        ctx.emit(events.a2a_invocation_envelope, contextKeys=sorted(message["metadata"]))
        try:
            task = await self._exchange(ctx, message)
        except StepFailed as error:
            return Failed(error.failure.message, error.failure.code)
        thread.elsewhere = RemoteIds(context=task.context)
        thread.variables |= {k: v for k, v in task.values.items() if not k.startswith("_")}
        thread.questions, thread.history = [], [HistoryEntry(role="user", text=ctx.message or "")]
        if task.state == "input_required":
            thread.elsewhere.task = task.id
            ctx.ask(task.text, "input")
            return Waiting()
        if task.state != "completed":
            return Failed(f"the remote task ended as {task.state}: {task.text}".rstrip(": "))
        ctx.say(task.text)
        return Completed()

    def _message(self, ctx: AgentContext) -> dict[str, Any]:
        """Only the first message of a task has the context.

        A sensitive or hidden value goes only if the route passes it by name.
        """
        thread, redact = ctx.thread, ctx.scope.run.writer.redact
        place = thread.elsewhere or RemoteIds()
        shown = visible(ctx, thread.variables)
        for path in self.passed:
            if (value := get_path(thread.variables, path)) is not None:
                set_path(shown, path, without(value, below(ctx.model_access.hidden, path)))
        context = {
            name: value if name in self.passed else redact(value)
            for name, value in shown.items()
            if name not in thread.unseen and not name.startswith("_")
        }
        history = [said.model_dump() for said in thread.history]
        summary = "\n".join(filter(None, (thread.briefing, thread.earlier_results)))
        extras = {"history": history, "summary": summary, "intent": ctx.intent}
        context |= redact_record({name: value for name, value in extras.items() if value}, redact)
        return {
            "role": "ROLE_USER",
            "contextId": place.context,
            "taskId": place.task,
            "parts": [{"text": ctx.message or ""}],
            "metadata": {} if place.task else context,
        }

    def _action(self, ctx: AgentContext) -> Action:
        """The same words, in answer to the same question and with the same values, are one call."""
        thread = ctx.thread
        arguments = {"message": ctx.message or ""}
        if thread.elsewhere is not None and thread.elsewhere.task:
            arguments["question"] = "\n".join(each.text for each in thread.questions)
        passed = {name: get_path(thread.variables, name) for name in sorted(self.passed)}
        filler = language_of(thread.progress.language or "").cues("openers.filler")
        words = {"message": filler.sub("", plain(arguments["message"])).split()}
        shown = passed | arguments
        return Action(thread.agent, shown, thread.agent, received=shown | words, in_words=True)

    async def _exchange(self, ctx: AgentContext, message: dict[str, Any]) -> RemoteTask:
        """A task whose end is not seen is in doubt, and the same request waits for it again."""
        at, timeout = ctx.scope.next("send"), ctx.settings.runtime.tool_timeout
        # Not every agent knows a message's id again, so one that is in doubt is not sent twice.
        sending = Step("remote", SENT, timeout=timeout, side_effects=True, action=self._action(ctx))
        sent = await sending.run(at, lambda at: self._send(ctx, at, message), message)
        known = at.side_effects
        try:
            task = sent.task if sent.task.settled else await self._answer(ctx, at, sent)
        except (StepFailed, asyncio.CancelledError):
            if (call := known.made_at(at)) and call.status == "done":
                known.mark(call, "in_doubt", call.result)
            raise
        if call := known.made_at(at):
            if task.state in ("completed", "input_required"):
                # It is in doubt if an earlier execution was cut off as it waited.
                status = "done" if call.status == "in_doubt" else call.status
                known.mark(call, status, replace(sent, wait="ended").stored())
            elif task.state == "canceled" or sent.wait == "abandoned":
                # It was stopped at an unknown point, which some agents report as a failure.
                known.mark(call, "in_doubt")
            else:
                known.forget(call)  # as with a tool, its own error is its answer
        return task

    async def _answer(self, ctx: AgentContext, at: Scope, sent: Sent) -> RemoteTask:
        # As with any deadline, that of a wait in this process starts afresh in a replay.
        until = asyncio.get_running_loop().time() + self.patience
        waiting = Step("wait", codec_for(RemoteTask), _RETRY)
        task: RemoteTask = await waiting.run(
            ctx.scope.next("answer"),
            lambda here: self._wait(ctx, here, at.path, sent, until),
            at.path,
        )
        return task

    async def _send(self, ctx: AgentContext, scope: Scope, message: Mapping[str, Any]) -> Sent:
        scope.note(target=ctx.thread.agent)
        async with self._peer(ctx, scope) as peer:
            push = None
            if self.remote.asynchronous:
                if not peer.pushes:
                    raise StepError(
                        "the remote agent sends no push notifications, which ASYNC needs"
                    )
                run, token = scope.run.id, secrets.token_urlsafe(32)
                await ctx.services.store.expect(run, scope.path, digest(token))
                home = (ctx.settings.public_url or "").rstrip("/")
                push = {"url": f"{home}{CALLBACKS}/{run}", "token": token}
            task = await peer.send({**message, "messageId": scope.idempotency_key}, push)
        return Sent(task, time.time(), self.remote.endpoint or "")

    async def _wait(
        self, ctx: AgentContext, scope: Scope, key: str, sent: Sent, until: float
    ) -> RemoteTask:
        due = sent.at + self.patience
        if not self.remote.asynchronous:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(until):
                    return await self._poll(ctx, scope, sent.task.id)
        else:
            delivered = await ctx.services.store.received(scope.run.id, key)
            if delivered is None and time.time() < due:
                raise Suspended(due)
            task = RemoteTask(**json.loads(delivered or "{}"))
            if not (task.settled and task.whole):  # a callback may be lost, or hold only a state
                with suppress(StepError, TimeoutError):
                    async with asyncio.timeout(_LAST_LOOK_SECONDS), self._peer(ctx, scope) as peer:
                        fetched = await peer.get(sent.task.id)
                        task = fetched if fetched.settled else task
            if task.settled:
                return task
        why = f"{ctx.thread.agent} did not answer within {self.patience:g}s"
        raise StepTimeout(why, permanent=True)

    async def _poll(self, ctx: AgentContext, scope: Scope, id: str) -> RemoteTask:
        pause = _FIRST_POLL
        async with self._peer(ctx, scope) as peer:
            while not (task := await peer.get(id)).settled:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _SLOWEST_POLL)
        return task

    def _peer(self, ctx: AgentContext, scope: Scope) -> AbstractAsyncContextManager["Peer"]:
        return connect(scope, ctx.settings, ctx.thread.agent, self.remote.endpoint or "")
