"""Providers, as users write and use them."""

import time
import warnings
from abc import ABC, abstractmethod
from typing import Any

from pydantic import BaseModel, Field

from fanfold.models.protocol import Finish, Message, Prompt
from fanfold.models.providers import split_name
from fanfold.models.registry import ModelConfig, Models


class LLMResponse(BaseModel):
    content: str
    model: str
    input_tokens: int
    output_tokens: int
    latency_ms: float
    provider: str
    finish: Finish = Field(default="stop", exclude=True, repr=False)


class BaseProvider(ABC):
    @abstractmethod
    async def complete(self, prompt: str, system: str, **kwargs: Any) -> LLMResponse:
        """Make one attempt. `kwargs` holds `temperature` and, if it is set, `max_tokens`."""


# These steer LiteLLM's own client, and an endpoint would refuse them.
_CLIENT_OPTIONS = ("timeout", "num_retries", "max_retries", "drop_params")


class LiteLLMProvider(BaseProvider):
    """A model with options for each request. It needs LiteLLM only where a model's name does.

    `api_base`, `api_key` and `extra_headers` say how the model is reached, and the other
    `defaults` are fields of the request.
    """

    def __init__(self, model: str, **defaults: Any) -> None:
        if refused := [name for name in _CLIENT_OPTIONS if name in defaults]:
            warnings.warn(
                f"LiteLLMProvider ignores {', '.join(refused)}; set timeout and retry on the agent",
                stacklevel=2,
            )
        self.model = model
        self.defaults = defaults
        self._options = {key: each for key, each in defaults.items() if key not in refused}
        take = self._options.pop
        config = ModelConfig(
            model,
            base_url=take("api_base", None) or take("base_url", None),
            api_key=take("api_key", None),
            headers=take("extra_headers", None) or {},
        )
        self._models = Models({model: config})

    async def complete(self, prompt: str, system: str, **kwargs: Any) -> LLMResponse:
        options, began = self._options | kwargs, time.perf_counter()
        asked = Prompt(
            system,
            (Message("user", prompt),),
            temperature=options.pop("temperature", None),
            max_tokens=options.pop("max_tokens", None),
            options=options,
        )
        reply = await self._models.get(self.model).complete(asked)
        return LLMResponse(
            content=reply.text,
            model=self.model,
            input_tokens=reply.usage.input_tokens,
            output_tokens=reply.usage.output_tokens,
            latency_ms=(time.perf_counter() - began) * 1000,
            provider=split_name(self.model)[0] or "unknown",
            finish=reply.finish,
        )
