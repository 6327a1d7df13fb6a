"""Calling a model from inside a run."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from fanfold.engine.codec import Codec, describe
from fanfold.engine.errors import SettingsError, StepError
from fanfold.engine.file_refs import require_within
from fanfold.engine.issued_tokens import sparing
from fanfold.engine.outcomes import Failure
from fanfold.engine.redaction import ISSUED, scrub
from fanfold.engine.retry import Retry, RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.models.budgeting import estimate, require_tariff
from fanfold.models.earlier_replies import earlier_reply
from fanfold.models.errors import ModelError, require_whole
from fanfold.models.file_tokens import file_tokens
from fanfold.models.pacing import Pacer, Permit
from fanfold.models.protocol import Model, OnText, Prompt, Reply
from fanfold.models.sizes import Meter

RETRY = RetryPolicy(max_attempts=3, base_delay=0.25, max_delay=4.0)
# For the call that is refused again and again while others are answered.
MAX_REFUSALS = 30
_REPLY = Codec(Reply.to_dict, Reply.from_dict)
_Fallback: TypeAlias = Callable[[Scope, Failure], Awaitable[Reply]]


async def call_model(
    scope: Scope,
    model: Model,
    prompt: Prompt,
    *,
    on_text: OnText | None = None,
    timeout: float | None = 60,
    retry: Retry = RETRY,
    fallback_model: Model | None = None,
    allow_partial: bool = False,
) -> Reply:
    """Call a model as one journaled step at `scope`, or return the recorded reply.

    `timeout` is in seconds per attempt. `fallback_model` gets attempts of its own, as the step
    `fallback` under this one. A replay sends no text. Raises `StepFailed`, for a cut or refused
    reply too unless `allow_partial`.
    """
    if scope.run.earlier_prompts and (earlier := earlier_reply(scope, prompt)):
        return earlier
    stream, sent = TextOnce(on_text), prompt.to_dict()

    async def call(scope: Scope, model: Model, fallback: _Fallback | None = None) -> Reply:
        async def attempt(scope: Scope) -> Reply:
            scope.note(model=model.name, prompt=sent)
            reply = await ask(scope, model, prompt, stream.attempt())
            calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
            scope.note(reply={"text": reply.text, "tool_calls": calls, "finish": reply.finish})
            return reply if allow_partial else require_whole(model.name, reply)

        step = Step("model", _REPLY, retry, timeout, fallback=fallback)
        return await step.run(scope, attempt, {"model": model.name, "prompt": sent})

    if fallback_model is None:
        return await call(scope, model)
    return await call(scope, model, lambda at, _: call(at.child("fallback"), fallback_model))


async def ask(scope: Scope, model: Model, prompt: Prompt, on_text: OnText | None = None) -> Reply:
    """Make one attempt at a call, inside a step, and charge the step with what it used.

    Waiting for a rate limit or a slot stops the step's timeout, and a 429 is waited out here.
    A model with no `pacer` has its errors passed on as they are. Raises `StepError`, or
    `OverBudget` if the run has a budget that is spent.
    """
    if files := prompt.files:
        require_within(files, scope.run.rules.limits)
        with scope.waiting():
            for file in files:
                await file.load()
    if (budget := scope.run.budget) is None:
        return await _ask(scope, model, prompt, on_text)
    try:
        tariff = require_tariff(model)
    except SettingsError as error:
        raise StepError(str(error), code="settings", permanent=True) from None
    cost = estimate(tariff, _input_tokens(prompt), prompt.max_tokens)
    async with budget.reserve(scope.name, (model.name, prompt.system), cost, scope.waiting) as kind:
        reply = await _ask(scope, model, prompt, on_text)
        kind.paid(reply.usage.cost_usd)
        return reply


async def _ask(scope: Scope, model: Model, prompt: Prompt, on_text: OnText | None) -> Reply:
    # A tool's answer may repeat the credential that it was called with.
    messages = [
        replace(each, text=sparing(ISSUED, scrub, each.text)) if each.role == "tool" else each
        for each in prompt.messages
    ]
    limit = scope.run.rules.limits.model_reply_bytes
    prompt = replace(prompt, messages=messages, max_reply_bytes=limit)
    if (prepare := getattr(model, "prepare", None)) and (loading := prepare()):
        with scope.waiting():
            await loading
    if served_by := getattr(model, "served_by", None):  # what a short name stands for
        scope.note(servedBy=served_by)
    pacer: Pacer | None = getattr(model, "pacer", None)
    if pacer is None:
        async with scope.model_slot():
            return _charged(scope, model, await model.complete(prompt, on_text))
    tokens = _input_tokens(prompt) + (prompt.max_tokens or 0) if pacer.counts_tokens else 0
    stream, refusals = TextOnce(on_text), 0
    while True:
        permit = pacer.try_enter(tokens) or await _queue(scope, pacer, tokens)
        async with scope.model_slot():
            if not pacer.holds(permit):
                pacer.give_back(permit)
                continue
            try:
                reply = await model.complete(prompt, stream.attempt())
            except ModelError as error:
                if error.code != "rate_limit" or error.permanent:
                    raise
                pacer.refused(permit, error)
                refusals += 1
                scope.note(rateLimited=refusals)
                if refusals == MAX_REFUSALS:
                    error.permanent = True
                    raise
            else:
                used = reply.usage.input_tokens + reply.usage.output_tokens
                pacer.answered(permit, used, reply.pause)
                return _charged(scope, model, reply)


class TextOnce:
    """Keeps a reader from getting text twice when a stream that broke off is asked for again.

    A later attempt is heard from the point where the reader stands, if it has said the same up
    to there. If it says something else, the reader gets no more, and the reply is what counts.
    """

    __slots__ = ("_on_text", "_sent")

    def __init__(self, on_text: OnText | None) -> None:
        self._on_text = on_text
        self._sent: list[str] = []

    def attempt(self) -> OnText | None:
        """Return the `on_text` for the next attempt."""
        if (on_text := self._on_text) is None:
            return None
        owed: str | None = "".join(self._sent)

        def forward(text: str) -> None:
            nonlocal owed
            if owed is None or not (text.startswith(owed) or owed.startswith(text)):
                owed = None
                return
            fresh, owed = text[len(owed) :], owed[len(text) :]
            if fresh:
                self._sent.append(fresh)
                on_text(fresh)

        return forward


async def _queue(scope: Scope, pacer: Pacer, tokens: int) -> Permit:
    with scope.waiting():
        return await pacer.enter(scope.run.id, tokens)


def _charged(scope: Scope, model: Model, reply: Reply) -> Reply:
    scope.charge(reply.usage)
    Meter(model.name, scope.run.rules.limits.model_reply_bytes).check_reply(reply)
    if reply.adjusted:
        scope.note(adjusted=reply.adjusted)
    return reply


def _input_tokens(prompt: Prompt) -> int:
    """Estimate tokens as providers do for their limits: four characters each, and the files."""
    return len(describe(prompt.to_dict())) // 4 + sum(map(file_tokens, prompt.files))
