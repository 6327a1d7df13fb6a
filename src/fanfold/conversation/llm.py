"""Calling an agent's model: the call, its JSON answer, and the history that it may see."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from fanfold.conversation.context import AgentContext
from fanfold.conversation.error_handlers import HandlerRetry
from fanfold.conversation.state.outcomes import Failed
from fanfold.conversation.visibility import visible_history
from fanfold.conversation.visible_message import visible_message
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.retry import Retry
from fanfold.models.calls import RETRY, call_model
from fanfold.models.json_replies import json_object
from fanfold.models.protocol import Message, Model, OnText, Prompt, Reply

HISTORY_CHARS = 60_000
EXCHANGE_CHARS = 100_000
_LEFT_OUT = "[This earlier result has been left out to save room.]"
_HOW_TO_SET_ONE = "Set one with --model, FANFOLD_MODEL, or `model` in fanfold.toml."


async def ask_model(
    ctx: AgentContext, prompt: Prompt, *, name: str = "model", on_text: OnText | None = None
) -> Reply:
    """Make one journaled model call with the agent's EXECUTION settings. Raises `StepFailed`."""
    model, execution = ctx.model, ctx.agent.execution
    assert model is not None
    if prompt.temperature is None and execution.temperature is not None:
        prompt = replace(prompt, temperature=execution.temperature)
    if execution.max_tokens and not prompt.max_tokens:
        prompt = replace(prompt, max_tokens=execution.max_tokens)
    spare = execution.fallback_model
    return await call_model(
        ctx.scope.next(name),
        model,
        prompt,
        on_text=on_text,
        timeout=execution.llm_timeout or ctx.settings.runtime.model_timeout,
        retry=HandlerRetry(ctx, "llm_error", RETRY),
        fallback_model=None if spare is None else ctx.services.models.get(spare),
    )


def no_model(ctx: AgentContext) -> Failed:
    advice = f"This needs a model, and none is set. {_HOW_TO_SET_ONE}"
    reason = f"{ctx.thread.agent} can only answer through a model. {_HOW_TO_SET_ONE}"
    return Failed(reason, "no_model", None if ctx.scope.run.caller.direct else advice)


def history_messages(ctx: AgentContext) -> list[Message]:
    """The latest earlier messages that fit, then the one to answer."""
    messages, room = [], HISTORY_CHARS
    for said in reversed(visible_history(ctx)[-ctx.window :] if ctx.window else []):
        if (room := room - len(said.text)) < 0:
            break
        messages.append(Message(said.role, said.text))
    latest = visible_message(ctx, ctx.message) if ctx.message else "(Please go on.)"
    return [*reversed(messages), Message("user", latest)]


def bounded(exchange: Sequence[Message]) -> list[Message]:
    """A turn's calls and results, without the oldest results if they are too long together."""
    kept, room = [], EXCHANGE_CHARS
    for message in reversed(exchange):
        room -= len(message.text)
        too_long = room < 0 and message.role == "tool" and len(message.text) > len(_LEFT_OUT)
        kept.append(replace(message, text=_LEFT_OUT) if too_long else message)
    return kept[::-1]


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"


class NoAnswer(Exception):
    """There is no model, its call failed, or its reply is not a JSON object."""


async def ask_json(
    ctx: AgentContext,
    name: str,
    prompt: Prompt,
    *,
    retry: Retry = RETRY,
    preview: Callable[[dict[str, Any] | None], None] | None = None,
    alone: bool = False,
) -> dict[str, Any]:
    """Make one journaled model call for a JSON object. Raises `NoAnswer`.

    `preview` sees the answer (None if there is none) before any event can tell of it. With
    `alone`, JSON among other words is no answer.
    """
    model, execution = ctx.model, ctx.agent.execution
    if model is None:
        raise NoAnswer("no model is set")

    def watched(model: Model) -> Model:
        return model if preview is None else cast(Model, _Previewed(model, preview))

    spare = execution.fallback_model
    try:
        reply = await call_model(
            ctx.scope.next(name),
            watched(model),
            prompt,
            timeout=execution.llm_timeout or ctx.settings.runtime.model_timeout,
            retry=retry,
            fallback_model=watched(ctx.services.models.get(spare)) if spare else None,
        )
    except StepFailed as error:
        raise NoAnswer(error.failure.message) from error
    if (data := json_object(reply.text, alone=alone)) is None:
        raise NoAnswer("the model's reply is not a JSON object")
    return data


class _Previewed:
    def __init__(self, model: Model, preview: Callable[[dict[str, Any] | None], None]) -> None:
        self._model = model
        self._preview = preview

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        data = None
        try:
            reply = await self._model.complete(prompt, on_text)
            data = json_object(reply.text)
            return reply
        finally:
            self._preview(data)
