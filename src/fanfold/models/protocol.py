"""Prompts and replies, in no vendor's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self, TypeAlias, runtime_checkable

from fanfold.engine.file import File, reference
from fanfold.engine.limits import Limits
from fanfold.engine.usage import Usage

OnText: TypeAlias = Callable[[str], None]
Finish: TypeAlias = Literal["stop", "tool_calls", "truncated", "refused"]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return _given(name=self.name, description=self.description, parameters=self.parameters)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to call a tool.

    If its arguments did not parse, `arguments` is None and `error` is what to tell the model in
    place of a result. `extras` is opaque, and goes back to the same model unchanged.
    """

    id: str
    name: str
    arguments: dict[str, Any] | None
    error: str | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        call = {"id": self.id, "name": self.name, "arguments": self.arguments}
        return call | _given(error=self.error, extras=self.extras)


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a history. A `tool` message is the result of the call `tool_call_id`.

    A `user` message may have `files`, which the model is shown ahead of its text. As data they
    are only named, so `from_dict` leaves them out.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    extras: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[File] = ()

    def to_dict(self) -> dict[str, Any]:
        return {"role": self.role, "text": self.text} | _given(
            tool_calls=[call.to_dict() for call in self.tool_calls],
            tool_call_id=self.tool_call_id,
            is_error=self.is_error,
            extras=self.extras,
            files=[reference(file) for file in self.files],
        )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "tool_calls": _calls(data), "files": ()})


@dataclass(frozen=True, slots=True)
class OutputSchema:
    """The JSON Schema that a reply's text is to follow. The caller still validates the reply."""

    name: str
    schema: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Prompt:
    """Everything that one call sends.

    `tool_choice` is `auto`, `required`, `none` or a tool's name. `options` are further fields
    for the request's body, in the vendor's own terms. `max_reply_bytes` is not sent: it is how much
    of the answer may be read. If `reasoning_is_extra`, `max_tokens` is meant for the answer alone,
    and a model that reasons is given more.
    """

    system: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[ToolSpec] = ()
    tool_choice: str = "auto"
    output: OutputSchema | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    max_reply_bytes: int = field(default=Limits().model_reply_bytes, compare=False, repr=False)
    reasoning_is_extra: bool = field(default=False, compare=False, repr=False)

    @property
    def files(self) -> list[File]:
        """The files of all its messages, in order."""
        return [file for message in self.messages for file in message.files]

    def to_dict(self) -> dict[str, Any]:
        data = _given(
            system=self.system,
            messages=[message.to_dict() for message in self.messages],
            tools=[tool.to_dict() for tool in self.tools],
            tool_choice=self.tool_choice != "auto" and self.tool_choice,
            output=self.output and {"name": self.output.name, "schema": self.output.schema},
            max_tokens=self.max_tokens,
            options=self.options,
        )
        if self.temperature is not None:
            data["temperature"] = self.temperature
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "messages": tuple(Message.from_dict(each) for each in data.get("messages", ())),
            "tools": tuple(ToolSpec(**each) for each in data.get("tools", ())),
            "output": OutputSchema(**data["output"]) if "output" in data else None,
        }
        return cls(**{**data, **parts})


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer. It is `truncated` if it ran out of tokens, and may then be empty.

    `adjusted` says how the request had to be changed for the model to accept it. `pause` is
    the seconds that the next call should wait, as this one has used up a rate limit.
    """

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    finish: Finish = "stop"
    usage: Usage = field(default_factory=Usage)
    extras: Mapping[str, Any] = field(default_factory=dict)
    adjusted: Sequence[str] = field(default=(), compare=False)
    pause: float = field(default=0.0, compare=False, repr=False)

    def to_message(self) -> Message:
        """Return this reply as the next entry of the history."""
        return Message("assistant", self.text, self.tool_calls, extras=self.extras)

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "finish": self.finish, "usage": self.usage.to_dict()} | _given(
            tool_calls=[call.to_dict() for call in self.tool_calls],
            extras=self.extras,
            adjusted=self.adjusted,
        )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "tool_calls": _calls(data), "usage": Usage.from_dict(data["usage"])})


@runtime_checkable
class Model(Protocol):
    """Anything that answers prompts."""

    @property
    def name(self) -> str: ...

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        """Make one call, streamed if `on_text` is given. Raises `StepError`."""

    async def aclose(self) -> None:
        """Close the connections of the running event loop. A later call opens new ones."""


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _calls(data: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(**call) for call in data.get("tool_calls", ()))
