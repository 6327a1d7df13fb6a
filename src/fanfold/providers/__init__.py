"""Providers: your own way to a model, for `@agent(provider=...)`."""

from fanfold.pipelines.compat.providers import BaseProvider, LiteLLMProvider, LLMResponse

__all__ = ["BaseProvider", "LLMResponse", "LiteLLMProvider"]
