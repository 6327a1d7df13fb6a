"""What a provider of your own is built from."""

from fanfold.pipelines.compat.providers import BaseProvider, LLMResponse

__all__ = ["BaseProvider", "LLMResponse"]
