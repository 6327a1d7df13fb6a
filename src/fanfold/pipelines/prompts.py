"""An agent's prompt, and the parser of its model's reply."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fanfold.engine.codec import Codec, codec_for, text_of
from fanfold.engine.file import File
from fanfold.models.json_replies import json_text
from fanfold.models.protocol import Message, OutputSchema, Prompt
from fanfold.pipelines.attachments import with_labels
from fanfold.pipelines.errors import AgentOutputError
from fanfold.pipelines.results import plain

_WRAPPER = "value"
_MOST_FAULTS = 10
_SHOWN_CHARS = 8000


def user_prompt(inputs: Mapping[str, Any], *, escaped: bool = False) -> str:
    if len(inputs) == 1:
        return text_of(next(iter(inputs.values())))
    return json.dumps(inputs, default=text_of, ensure_ascii=escaped)


def user_message(
    inputs: Mapping[str, Any], files: Sequence[File], *, escaped: bool = False
) -> Message:
    return Message("user", with_labels(user_prompt(inputs, escaped=escaped), files), files=files)


def corrected(prompt: Prompt, error: AgentOutputError | None) -> Prompt:
    """The prompt for another attempt, with the reply that did not fit and what was wrong."""
    if error is None:
        return prompt
    faults = [str(error.cause)]
    if isinstance(error.cause, ValidationError):
        faults = [
            f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}"
            for each in error.cause.errors()[:_MOST_FAULTS]
        ]
    why = "".join(f"\n- {fault}" for fault in faults)[:_SHOWN_CHARS]
    said = Message("assistant", error.raw_output[:_SHOWN_CHARS].strip() or "(nothing)")
    told = Message("user", f"That reply cannot be used:{why}\nGive the whole JSON again, mended.")
    return replace(prompt, messages=(*prompt.messages, said, told))


class Output:
    """An agent's return type."""

    def __init__(self, agent: str, annotation: Any) -> None:
        self._agent = agent
        self._annotation = annotation
        self._adapter: TypeAdapter[Any] | None = None
        if annotation is not str:
            self._adapter = TypeAdapter(annotation)

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        return None if self._adapter is None else self._adapter.json_schema()

    @cached_property
    def enforced(self) -> OutputSchema | None:
        """Providers enforce only an object, so any other type is asked for as one's field."""
        if not self.schema:
            return None
        named = {"$defs": self.schema["$defs"]} if "$defs" in self.schema else {}
        wrapper = {"type": "object", "properties": {_WRAPPER: self._root}, "required": [_WRAPPER]}
        return OutputSchema(self._agent, named | (wrapper if self._is_wrapped else self._root))

    @cached_property
    def _root(self) -> dict[str, Any]:
        schema = self.schema or {}
        if "$ref" in schema:  # a type that holds itself
            return dict(schema["$defs"][schema["$ref"].rpartition("/")[2]])
        return {key: value for key, value in schema.items() if key != "$defs"}

    @property
    def _is_wrapped(self) -> bool:
        return bool(self.schema) and self._root.get("type") != "object"

    @cached_property
    def stored_as(self) -> str:
        """Stands for the type in a step's digest. Stored runs depend on every character."""
        if self.schema is None:
            return ""
        return (
            "\n\nReply with ONLY valid JSON, with no prose and no code fence around it. "
            f"It must match this JSON Schema:\n{json.dumps(self.schema)}"
        )

    @cached_property
    def codec(self) -> Codec[Any]:
        """A test double may return None, and anything at all for `str`."""
        if self._adapter is None:
            return Codec(plain, lambda data: data)
        typed = codec_for(self._annotation)
        return Codec(typed.dump, lambda data: None if data is None else typed.load(data))

    def parse(self, reply: str, *, enforced: bool) -> Any:
        """A reply to a prompt that had the schema `enforced` may still give the bare value."""
        if self._adapter is None:
            return reply
        try:
            text = json_text(reply, lists=self._is_wrapped or not self.schema)
            return self._adapter.validate_json(
                _unwrapped(text) if enforced and self._is_wrapped else text
            )
        except Exception as exc:  # a validator may raise anything
            raise AgentOutputError(self._agent, reply, exc) from exc

    def convert(self, value: Any) -> Any:
        if self._adapter is None or value is None:
            return value
        try:
            return self._adapter.validate_python(value)
        except Exception as exc:
            raise AgentOutputError(self._agent, repr(value), exc) from exc


def _unwrapped(text: str) -> str:
    data = json.loads(text)
    is_wrapper = isinstance(data, dict) and data.keys() == {_WRAPPER}
    return json.dumps(data[_WRAPPER]) if is_wrapper else text
