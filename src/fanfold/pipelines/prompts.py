"""What an agent says to its model, and how the reply is read."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from fanfold.engine.codec import Codec, codec_for
from fanfold.pipelines.errors import AgentOutputError
from fanfold.pipelines.results import plain

_OPENING_FENCE = re.compile("`+(?:json)?", re.IGNORECASE)


def user_prompt(inputs: Mapping[str, Any]) -> str:
    if len(inputs) == 1:
        return str(next(iter(inputs.values())))
    return json.dumps(inputs, default=str)


class Output:
    """An agent's return type."""

    def __init__(self, agent: str, annotation: Any) -> None:
        self._agent = agent
        self._annotation = annotation
        self._adapter: TypeAdapter[Any] | None = None
        if annotation is not str:
            self._adapter = TypeAdapter(annotation)

    @cached_property
    def demand(self) -> str:
        """What is added to the system prompt."""
        if self._adapter is None:
            return ""
        schema = json.dumps(self._adapter.json_schema())
        return (
            "\n\nReply with ONLY valid JSON, with no prose and no code fence around it. "
            f"It must match this JSON Schema:\n{schema}"
        )

    @cached_property
    def codec(self) -> Codec[Any]:
        """A test double may return None, and anything at all for `str`."""
        if self._adapter is None:
            return Codec(plain, lambda data: data)
        typed = codec_for(self._annotation)
        return Codec(typed.dump, lambda data: None if data is None else typed.load(data))

    def parse(self, reply: str) -> Any:
        if self._adapter is None:
            return reply
        text = reply.strip()
        if text.startswith("```"):
            text = _OPENING_FENCE.sub("", text, count=1).rstrip("`")
        try:
            return self._adapter.validate_python(json.loads(text))
        except Exception as exc:  # a validator may raise anything
            raise AgentOutputError(self._agent, reply, exc) from exc

    def convert(self, value: Any) -> Any:
        if self._adapter is None or value is None:
            return value
        try:
            return self._adapter.validate_python(value)
        except Exception as exc:
            raise AgentOutputError(self._agent, repr(value), exc) from exc
