"""A user's provider, as a model."""

from typing import Any, Protocol

from fanfold.engine.usage import Usage
from fanfold.models.protocol import Finish, OnText, Prompt, Reply


class Provider(Protocol):
    async def complete(self, prompt: str, system: str, **kwargs: Any) -> Any:
        """Returns an `LLMResponse`."""


class ProviderModel:
    def __init__(self, provider: Provider) -> None:
        self.name = type(provider).__name__
        self._provider = provider

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        options: dict[str, Any] = {"temperature": prompt.temperature}
        if prompt.max_tokens is not None:
            options["max_tokens"] = prompt.max_tokens
        response = await self._provider.complete(prompt.messages[0].text, prompt.system, **options)
        if on_text is not None:
            on_text(response.content)
        usage = Usage.of_call(response.model, response.input_tokens, response.output_tokens)
        finish: Finish = getattr(response, "finish", "stop")
        return Reply(response.content, (), finish, usage, {"latency_ms": response.latency_ms})

    async def aclose(self) -> None:
        """A provider's connections are its own."""
