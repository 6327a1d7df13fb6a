"""Any other provider, through the `litellm` extra."""

import os
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fanfold.engine.errors import SettingsError
from fanfold.engine.redaction import keep_secret
from fanfold.models.adapter import BaseAdapter, Body
from fanfold.models.chat_replies import ChatReply
from fanfold.models.chat_requests import (
    CONCESSIONS,
    NO_REASONING,
    chat_request,
    known_concessions,
    with_cache_marker,
)
from fanfold.models.errors import ModelError, broken_off, refusal, unreachable
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.sizes import is_metering, metered_bytes

_CREDENTIALS = ("_API_KEY", "_SECRET_ACCESS_KEY", "_TOKEN")


class Adapter(BaseAdapter):
    concessions = (NO_REASONING, *CONCESSIONS)

    def __init__(self, target: Target) -> None:
        name = f"{target.provider}/{target.model}".removeprefix("/")
        super().__init__(replace(target, model=name), known_concessions(target))
        self._litellm = _import_quietly()
        for client in filter(find_spec, ("httpx", "httpx2")):
            _limit_bodies(import_module(client).Response)
        try:
            self._litellm.get_llm_provider(name)
        except self._litellm.BadRequestError as exc:
            raise SettingsError(
                f"neither fanfold nor LiteLLM knows a provider for model {name!r}; "
                "write it as provider/name"
            ) from exc
        for variable, value in os.environ.items():  # only LiteLLM knows which one it will send
            if variable.endswith(_CREDENTIALS):
                keep_secret(value)

    def request(self, prompt: Prompt, stream: bool) -> Body:
        return chat_request(self.target, prompt, stream)

    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply:
        target, reply = self.target, ChatReply(self.name)
        body = with_cache_marker(target, body)
        access = {"api_base": target.url, "api_key": target.key, "extra_headers": target.headers}
        given = {name: value for name, value in access.items() if value}
        try:
            answer = await self._litellm.acompletion(**{"max_retries": 0, **given, **body})
            if on_text is None:
                reply.add(answer.model_dump(), whole=True)
                return reply.reply(prompt)
            async for chunk in answer:
                if text := reply.add(chunk.model_dump()):
                    on_text(text)
        except import_module("openai").OpenAIError as exc:  # the base of LiteLLM's errors
            raise self._error(exc) from exc
        if reply.reason is None:
            raise broken_off(self.name)
        return reply.reply(prompt)

    async def aclose(self) -> None:
        """Do nothing, as LiteLLM keeps its own connections for the whole process."""

    def _error(self, exc: Any) -> ModelError:
        if isinstance(exc, self._litellm.APIConnectionError):
            return unreachable(self.name, self.target.place, exc, None)
        headers = getattr(exc, "litellm_response_headers", None)
        return refusal(self.name, getattr(exc, "status_code", None) or 500, str(exc), headers)


@cache
def _limit_bodies(response_class: Any) -> None:
    """Limit the size of responses.

    LiteLLM makes a client for each provider, with no hook that they share.

    So the limit is put on the class of their responses. It acts only during a call made here.
    """
    unlimited = response_class.aiter_bytes

    def aiter_bytes(response: Any, *args: Any, **kwargs: Any) -> Any:
        chunks = unlimited(response, *args, **kwargs)
        return metered_bytes(response, chunks) if is_metering() else chunks

    response_class.aiter_bytes = aiter_bytes


def _import_quietly() -> Any:
    """Import LiteLLM without letting it fetch a price list, read .env or print advice."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    litellm: Any = import_module("litellm")
    litellm.telemetry = False
    litellm.suppress_debug_info = True
    return litellm
