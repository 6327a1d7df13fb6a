"""OpenAI's two APIs, which most providers and local servers speak, and the choice between them."""

import re
from dataclasses import replace

from fanfold.models import chat_requests, families, responses_requests
from fanfold.models.adapter import BaseAdapter, Body
from fanfold.models.chat_replies import ChatReply
from fanfold.models.endpoint import CHAT, RESPONSES, Endpoint
from fanfold.models.errors import ModelError
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.responses_replies import ResponsesReply

_WANTS_RESPONSES = re.compile(
    "/responses|responses api|tools with reasoning|not a chat model|chatCompletion operation|"
    "operation is unsupported",
    re.IGNORECASE,
)
_NOT_SERVED = (404, 405, 501)
_OF_THE_MODEL = re.compile("HTTP 404: .*(model|deployment)", re.IGNORECASE)
_CHAT_OPTIONS = frozenset(
    ("frequency_penalty", "logit_bias", "presence_penalty", "response_format", "seed", "stop")
)
_RESPONSES_OPTIONS = frozenset(("include", "max_output_tokens", "reasoning", "text", "truncation"))


class Adapter:
    """Chooses the API: by `api` if set, else by the model's name and what the server refuses.

    A gateway may have only Chat Completions, so at an address of the user's that is tried first.
    """

    def __init__(self, target: Target) -> None:
        self.name = target.name
        self._target = target
        self._endpoint = endpoint = Endpoint(target)
        self._chat = _Chat(target, endpoint, only=False)
        self._responses = _Responses(target, endpoint)
        self._only_chat = _Chat(target, endpoint, only=True)
        forced = {"chat": self._only_chat, "responses": self._responses, None: None}
        self._chosen: BaseAdapter | None = forced[target.api]

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        api = first = self._chosen or self._first(prompt)
        while True:
            try:
                reply = await api.complete(prompt, on_text)
            except ModelError as error:
                if (other := self._instead_of(api, error)) is None:
                    raise
                api = other
            else:
                if api is first:
                    return reply
                self._chosen = api
                used = "the Responses API" if api is self._responses else "Chat Completions"
                return replace(reply, adjusted=(f"used {used}", *reply.adjusted))

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _first(self, prompt: Prompt) -> BaseAdapter:
        target, options = self._target, {*self._target.options, *prompt.options}
        if target.provider not in ("openai", "azure"):
            return self._chat
        needed = families.ONLY_RESPONSES.match(target.model) or (
            target.is_openai and options & _RESPONSES_OPTIONS
        )
        better = families.TOOLS_NEED_RESPONSES.match(target.model) and not (
            target.own_server or options & _CHAT_OPTIONS
        )
        return self._responses if needed or better else self._chat

    def _instead_of(self, api: BaseAdapter, error: ModelError) -> BaseAdapter | None:
        if api is self._chat and error.status in (400, 404):
            return self._responses if _WANTS_RESPONSES.search(str(error)) else None
        is_missing = error.status in _NOT_SERVED and not _OF_THE_MODEL.search(str(error))
        may_fall_back = api is self._responses and self._target.api is None
        return self._only_chat if is_missing and may_fall_back else None


class _Chat(BaseAdapter):
    """Chat Completions.

    Where it is the `only` API, a model's reasoning is given up so that it can have tools.
    """

    def __init__(self, target: Target, endpoint: Endpoint, *, only: bool) -> None:
        super().__init__(target, chat_requests.known_concessions(target))
        last_resort = [chat_requests.NO_REASONING] if only else []
        self.concessions = (*last_resort, *chat_requests.CONCESSIONS)
        self._endpoint = endpoint

    def request(self, prompt: Prompt, stream: bool) -> Body:
        return chat_requests.chat_request(self.target, prompt, stream)

    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply:
        data = self.encode(chat_requests.with_cache_marker(self.target, body))
        return await self._endpoint.post(CHAT, data, ChatReply(self.name), prompt, on_text)


class _Responses(BaseAdapter):
    concessions = responses_requests.CONCESSIONS

    def __init__(self, target: Target, endpoint: Endpoint) -> None:
        super().__init__(target, responses_requests.known_concessions(target))
        self.options = responses_requests.translated(target.options)
        self._endpoint = endpoint

    def request(self, prompt: Prompt, stream: bool) -> Body:
        return responses_requests.responses_request(self.target, prompt, stream)

    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply:
        reader = ResponsesReply(self.name)
        return await self._endpoint.post(RESPONSES, self.encode(body), reader, prompt, on_text)
