"""Calling an agent's model, with a context of bounded size."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.faults import HandlerRetry
from fanfold.conversation.outcomes import Failed
from fanfold.models.calls import RETRY, call_model
from fanfold.models.protocol import Message, OnText, Prompt, Reply

HISTORY_CHARS = 60_000
EXCHANGE_CHARS = 100_000
_LEFT_OUT = "[This earlier result has been left out to save room.]"
_HOW_TO_SET_ONE = "Set one with --model, FANFOLD_MODEL, or `model` in fanfold.toml."


async def converse(
    act: Activation, prompt: Prompt, *, name: str = "model", on_text: OnText | None = None
) -> Reply:
    """One journaled call with the agent's EXECUTION settings. Raises `StepFailed`."""
    model, execution = act.model, act.agent.execution
    assert model is not None
    if prompt.temperature is None:
        prompt = replace(prompt, temperature=execution.temperature)
    spare = execution.fallback_model
    return await call_model(
        act.scope.next(name),
        model,
        replace(prompt, max_tokens=prompt.max_tokens or execution.max_tokens),
        on_text=on_text,
        timeout=execution.llm_timeout or act.settings.runtime.model_timeout,
        retry=HandlerRetry(act, "llm_error", RETRY),
        fallback_model=None if spare is None else act.services.models.get(spare),
    )


def no_model(act: Activation) -> Failed:
    advice = f"This needs a model, and none is set. {_HOW_TO_SET_ONE}"
    reason = f"{act.thread.agent} can only answer through a model. {_HOW_TO_SET_ONE}"
    return Failed(reason, "no_model", advice)


def history_messages(act: Activation) -> list[Message]:
    """The latest earlier messages that fit, then the one to answer."""
    messages, room = [], HISTORY_CHARS
    for said in reversed(act.thread.history[-act.window :] if act.window else []):
        if (room := room - len(said.text)) < 0:
            break
        messages.append(Message(said.role, said.text))
    return [*reversed(messages), Message("user", act.message or "(Please go on.)")]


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
