"""Anthropic Messages, through the official SDK on its aiohttp transport."""

import json
import ssl
from dataclasses import replace
from typing import Any

import aiohttp
import anthropic
import httpx2

from fanfold.engine.usage import Usage
from fanfold.models.adapter import MALFORMED, BaseAdapter, Body
from fanfold.models.anthropic_requests import (
    CONCESSIONS,
    THINKING,
    known_concessions,
    messages_request,
    translated,
    with_cache_markers,
)
from fanfold.models.connections import CONNECT_SECONDS, PerLoop, proxy_for, tls_for
from fanfold.models.errors import (
    broken_off,
    discarded,
    error_inside,
    refusal,
    unreachable,
    unreadable,
)
from fanfold.models.history import finished, parse_call
from fanfold.models.protocol import Finish, OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.rate_headers import pause_after
from fanfold.models.sizes import metered_bytes

_FINISHES: dict[str, Finish] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}


class Adapter(BaseAdapter):
    concessions = CONCESSIONS

    def __init__(self, target: Target) -> None:
        super().__init__(target, known_concessions(target))
        self.options = translated(target.options)
        self._url = (target.url or "").removesuffix("/messages").removesuffix("/v1")
        self._proxy = proxy_for(self._url)
        self._tls = tls_for(self._url) or ssl.create_default_context()
        self._clients = PerLoop(self._client)
        self._client()  # the first one imports more of the SDK, and this is not the loop's thread

    def request(self, prompt: Prompt, stream: bool) -> Body:
        return messages_request(self.target, prompt, stream)

    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply:
        client = await self._clients.get()
        try:
            # The low-level call skips the SDK's typed conversions, which cost most of its time.
            response = await client.post(
                "/v1/messages",
                content=self.encode(with_cache_markers(body)),
                cast_to=httpx2.Response if on_text is None else object,
                stream=on_text is not None,
                stream_cls=anthropic.AsyncStream[object],
            )
            if on_text and isinstance(response, anthropic.AsyncStream):
                answer, limits = await self._streamed(response, on_text), response.response.headers
            else:
                assert isinstance(response, httpx2.Response)
                answer, limits = json.loads(response.text), response.headers
        except anthropic.APIStatusError as exc:
            if exc.status_code == 200 and isinstance(exc.body, dict):
                raise error_inside(self.name, exc.body) from exc
            headers, hint = exc.response.headers, self.target.key_variable
            raise refusal(self.name, exc.status_code, exc.body, headers, hint) from exc
        except anthropic.APIConnectionError as exc:
            raise unreachable(self.name, self.target.place, exc, self._proxy) from exc
        except (httpx2.HTTPError, aiohttp.ClientError) as exc:
            raise broken_off(self.name) from exc
        except json.JSONDecodeError as exc:
            raise unreadable(self.name, self.target.place, exc.doc) from exc
        try:
            return replace(self._reply(answer, prompt), pause=pause_after(limits))
        except MALFORMED as exc:
            raise unreadable(self.name, self.target.place, answer) from exc

    async def aclose(self) -> None:
        await self._clients.aclose()

    async def _streamed(self, events: anthropic.AsyncStream[Any], on_text: OnText) -> Body:
        """Assemble the message that these events add up to."""
        message: Body = {"content": [], "usage": {}}
        async with events:
            if "text/event-stream" not in events.response.headers.get("content-type", ""):
                raise unreadable(self.name, self.target.place, await events.response.aread())
            async for event in events:
                try:
                    text = _add(message, event)
                except MALFORMED as exc:
                    raise unreadable(self.name, self.target.place, event) from exc
                if text:
                    on_text(text)
        if not message.get("stop_reason"):
            raise broken_off(self.name)
        return message

    def _reply(self, message: Any, prompt: Prompt) -> Reply:
        if message.get("error"):
            raise error_inside(self.name, message)
        if message.get("stop_reason") == "schema_enforcement_failed":
            raise discarded(self.name, message["stop_reason"])
        blocks = message["content"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [
            parse_call(block["id"], block["name"], block.get("partial_json") or block["input"], {})
            for block in blocks
            if block["type"] == "tool_use"
        ]
        # Signed thinking has to come back with the results of the calls that it led to.
        thinking = [block for block in blocks if block["type"] in THINKING]
        order = [block["type"] for block in blocks]
        extras = {self.name: {"thinking": thinking, "order": order}} if thinking and calls else {}
        finish = _FINISHES.get(message.get("stop_reason"), "stop")
        return finished(Reply(text, tuple(calls), finish, self._count(message), extras), prompt)

    def _count(self, message: Body) -> Usage:
        usage = message.get("usage") or {}
        cached = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        return Usage.of_call(
            self.name,
            (usage.get("input_tokens") or 0) + cached + written,
            usage.get("output_tokens") or 0,
            cached_input_tokens=cached,
            cache_write_tokens=written,
        )

    def _client(self) -> anthropic.AsyncAnthropic:
        key, bearer = self.target.key, self.target.key_variable == "ANTHROPIC_AUTH_TOKEN"
        return anthropic.AsyncAnthropic(
            base_url=self._url,
            # Given no key at all, the SDK would look for credentials of its own to send.
            api_key=None if bearer else key or "none",
            auth_token=key if bearer else None,
            default_headers=self.target.headers,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=anthropic.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=0),  # to aiohttp, no limit
                proxy=self._proxy,
                verify=self._tls,
                trust_env=False,
                follow_redirects=False,
                event_hooks={"response": [_limit_body]},
            ),
        )


async def _limit_body(response: Any) -> None:
    """Limit the size of a response.

    The SDK reads whole answers and errors itself, and has no limit to set.
    """
    unlimited = response.aiter_bytes
    response.aiter_bytes = lambda *args, **kw: metered_bytes(response, unlimited(*args, **kw))


def _add(message: Body, event: Body) -> str:
    """Add one event to `message`, and return its text."""
    match event["type"]:
        case "message_start":
            message["usage"] = event["message"].get("usage") or {}
        case "content_block_start":
            message["content"].append(event["content_block"])
            return str(event["content_block"].get("text", ""))
        case "content_block_delta":
            block, delta = message["content"][event["index"]], event["delta"]
            for key in {"text", "partial_json", "thinking", "signature"} & set(delta):
                block[key] = block.get(key, "") + delta[key]
            return str(delta.get("text", ""))
        case "message_delta":
            message["stop_reason"] = event["delta"].get("stop_reason")
            counts = (event.get("usage") or {}).items()
            message["usage"] |= {name: count for name, count in counts if count is not None}
    return ""
