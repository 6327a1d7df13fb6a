"""A user's provider, as a model."""

from typing import Any, Protocol

from fanfold.engine.errors import StepError
from fanfold.engine.usage import Usage
from fanfold.models.prices import listed_tariff, priced
from fanfold.models.protocol import Finish, OnText, Prompt, Reply
from fanfold.models.providers import PROVIDERS


class Provider(Protocol):
    async def complete(self, prompt: str, system: str, **kwargs: Any) -> Any:
        """Returns an `LLMResponse`."""


class ProviderModel:
    def __init__(self, provider: Provider) -> None:
        self.name = type(provider).__name__
        self._provider = provider

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        if prompt.files:
            raise StepError(
                f"the provider {self.name} takes only text, so it cannot be sent a File; name a "
                "model instead, as in @agent(model=...)",
                code="bad_input",
                permanent=True,
            )
        options: dict[str, Any] = {"temperature": prompt.temperature}
        if prompt.max_tokens is not None:
            options["max_tokens"] = prompt.max_tokens
        *reminder, asked = (message.text for message in prompt.messages)
        system = "\n\n".join([prompt.system, *reminder])
        response = await self._provider.complete(asked, system, **options)
        if on_text is not None:
            on_text(response.content)
        usage = Usage.of_call(response.model, response.input_tokens, response.output_tokens)
        if (provider := getattr(response, "provider", "")) in PROVIDERS:
            name = response.model.removeprefix(f"{provider}/")
            usage = priced(usage, listed_tariff(provider, name))
        finish: Finish = getattr(response, "finish", "stop")
        return Reply(response.content, (), finish, usage, {"latency_ms": response.latency_ms})

    async def aclose(self) -> None:
        """A provider's connections are its own."""
