"""Putting a closed question to an agent's model."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from fanfold.engine.outcomes import StepFailed
from fanfold.models.calls import call_model
from fanfold.models.protocol import Model, OnText, Prompt, Reply

if TYPE_CHECKING:
    from fanfold.conversation.activation import Activation


class NoAnswer(Exception):
    """There is no model, its call failed, or its reply is not a JSON object."""


async def consult(
    act: Activation,
    name: str,
    prompt: Prompt,
    *,
    preview: Callable[[dict[str, Any] | None], None] | None = None,
) -> dict[str, Any]:
    """One journaled call. Raises `NoAnswer`.

    `preview` sees the answer (None if there is none) before any event can tell of it.
    """
    model, execution = act.model, act.agent.execution
    if model is None:
        raise NoAnswer("no model is set")

    def watched(model: Model) -> Model:
        return model if preview is None else cast(Model, _Previewed(model, preview))

    spare = execution.fallback_model
    try:
        reply = await call_model(
            act.scope.next(name),
            watched(model),
            prompt,
            timeout=execution.llm_timeout or act.settings.runtime.model_timeout,
            fallback_model=watched(act.services.models.get(spare)) if spare else None,
        )
    except StepFailed as error:
        raise NoAnswer(error.failure.message) from error
    if (data := json_object(reply.text)) is None:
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


def json_object(text: str) -> dict[str, Any] | None:
    """Some models put a code fence or a sentence around their JSON."""
    try:
        data = json.loads(text[text.find("{") : text.rfind("}") + 1], parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None
