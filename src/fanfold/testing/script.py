"""The script of a scripted model."""

import asyncio
import inspect
import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from fanfold.engine.codec import describe
from fanfold.engine.usage import Usage
from fanfold.models.errors import ModelError
from fanfold.models.history import finished
from fanfold.models.protocol import Prompt, Reply, ToolCall

Script: TypeAlias = str | Iterable[Any] | Callable[[Prompt], Any]


@dataclass(frozen=True, slots=True)
class HttpError:
    status: int
    body: Any
    headers: dict[str, str]


@dataclass(frozen=True, slots=True)
class CutOff:
    text: str


@dataclass(frozen=True, slots=True)
class _Delayed:
    seconds: float
    answer: Any


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    """An answer that calls a tool. A list of these is one answer that calls them all."""
    return ToolCall("", name, arguments)


def http_error(
    status: int,
    message: str = "scripted error",
    *,
    code: str | None = None,
    retry_after: float | str | None = None,
) -> HttpError:
    """A refusal. `code` is the provider's own, such as `insufficient_quota`."""
    body = {"type": "error", "error": {"message": message, "type": code or "error", "code": code}}
    return HttpError(status, body, {} if retry_after is None else {"Retry-After": str(retry_after)})


def cut_off(text: str) -> CutOff:
    """An answer whose connection breaks after `text`."""
    return CutOff(text)


def delayed(seconds: float, answer: Any) -> _Delayed:
    """An answer that comes after `seconds`."""
    return _Delayed(seconds, answer)


class Player:
    """Gives a script's answers, and keeps the prompts that they were for."""

    def __init__(self, script: Script) -> None:
        self.prompts: list[Prompt] = []
        self._always = script if isinstance(script, str) or callable(script) else None
        self._answers = deque(() if isinstance(script, str) or callable(script) else script)

    async def answer(self, model: str, prompt: Prompt) -> Reply | HttpError | CutOff:
        self.prompts.append(prompt)
        answer = self._next() if self._always is None else self._always
        if callable(answer):
            answer = answer(prompt)
        if inspect.isawaitable(answer):
            answer = await answer
        while isinstance(answer, _Delayed):
            await asyncio.sleep(answer.seconds)
            answer = answer.answer
        if isinstance(answer, BaseException):
            raise answer
        if isinstance(answer, HttpError | CutOff):
            return answer
        return _completed(_reply(answer), model, prompt)

    def _next(self) -> Any:
        if not self._answers:
            raise ModelError(
                f"the script has no answer left for call {len(self.prompts)}", permanent=True
            )
        return self._answers.popleft()


def pieces(text: str) -> list[str]:
    """A text as it is streamed and counted: a word is a token."""
    first, *rest = text.split(" ")
    return [piece for piece in (first, *(f" {word}" for word in rest)) if piece]


def _reply(answer: Any) -> Reply:
    match answer:
        case Reply():
            return answer
        case str():
            return Reply(answer)
        case ToolCall():
            return Reply(tool_calls=(answer,))
        case [*parts] if calls := [part for part in parts if isinstance(part, ToolCall)]:
            return Reply("".join(part for part in parts if isinstance(part, str)), calls)
    return Reply(describe(answer))


def _completed(reply: Reply, model: str, prompt: Prompt) -> Reply:
    """A reply with the ids, finish and usage that the script left out."""
    usage = reply.usage
    if not usage.model_calls:
        read = [prompt.system, *(message.text for message in prompt.messages)]
        written = [reply.text, *(json.dumps(call.arguments) for call in reply.tool_calls)]
        counts = (sum(len(text.split()) for text in texts) for texts in (read, written))
        usage = Usage.of_call(model, *counts)
    return finished(replace(reply, usage=usage), prompt)
