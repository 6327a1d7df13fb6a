"""Chat Completions over aiohttp, which most providers and local servers speak."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from fanfold.engine.errors import LimitExceeded
from fanfold.models.adapter import MALFORMED, BaseAdapter, Body
from fanfold.models.chat_replies import ChatReply
from fanfold.models.chat_requests import CONCESSIONS, chat_request, known_concessions
from fanfold.models.connections import CONNECT_SECONDS, PerLoop, proxy_for, tls_for
from fanfold.models.errors import broken_off, refusal, unreachable, unreadable
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.sizes import Meter

_PATH_AT_A_BARE_HOST = {"ollama": "/v1", "azure": "/openai/v1", "groq": "/openai/v1"}


class Adapter(BaseAdapter):
    concessions = CONCESSIONS

    def __init__(self, target: Target) -> None:
        super().__init__(target, known_concessions(target))
        self._url = _url(target)
        # Read once: aiohttp's own `trust_env` goes to a thread, and to .netrc, at every request.
        self._proxy = proxy_for(str(self._url))
        self._tls = tls_for(str(self._url))
        self._headers = _headers(target)
        self._sessions = PerLoop(self._session)

    def request(self, prompt: Prompt, stream: bool) -> Body:
        return chat_request(self.target, prompt, stream)

    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply:
        session = await self._sessions.get()
        try:
            async with session.post(
                self._url,
                data=self.encode(body),
                headers=self._headers,  # a session's own headers would be sent to the proxy too
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                meter, kind = Meter(self.name, prompt.max_reply_bytes), response.content_type
                chunks = meter.body(response.content.iter_any(), response.status, kind)
                if response.status == 200 and kind == "text/event-stream":
                    return await self._streamed(chunks, prompt, on_text)
                raw = b"".join([chunk async for chunk in chunks])
        except (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError) as exc:
            raise broken_off(self.name) from exc
        except aiohttp.ClientError as exc:
            raise unreachable(self.name, self.target.place, exc, self._proxy) from exc
        if response.status != 200:
            hint = self.target.key_variable
            raise refusal(self.name, response.status, _parsed(raw), response.headers, hint)
        reply = ChatReply(self.name)
        try:
            reply.add(json.loads(raw), whole=True)
            whole = reply.reply(prompt)
        except MALFORMED as exc:
            raise unreadable(self.name, self.target.place, _parsed(raw)) from exc
        if on_text and whole.text:  # the endpoint was asked to stream, and did not
            on_text(whole.text)
        return whole

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _streamed(
        self, chunks: AsyncIterator[bytes], prompt: Prompt, on_text: OnText | None
    ) -> Reply:
        reply, ended = ChatReply(self.name), False
        async for data in _event_data(chunks):
            if ended := data == b"[DONE]":
                await _drain(chunks)
                break
            try:
                text = reply.add(json.loads(data))
            except MALFORMED as exc:
                raise unreadable(self.name, self.target.place, _parsed(data)) from exc
            if text and on_text:
                on_text(text)
        if reply.reason is None and not (ended and reply.begun):
            raise broken_off(self.name)
        return reply.reply(prompt)

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # Model slots already cap the calls under way, and each step has its own timeout.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )


def _url(target: Target) -> URL:
    base = URL(target.url or "")
    path = base.path.rstrip("/").removesuffix("/chat/completions")
    if not path:
        path = _PATH_AT_A_BARE_HOST.get(target.provider, "")
    return base.with_path(f"{path}/chat/completions").with_query(base.query)


def _headers(target: Target) -> CIMultiDict[str]:
    headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "fanfold"})
    if target.key and target.provider == "azure" and target.key_variable != "AZURE_OPENAI_AD_TOKEN":
        headers["api-key"] = target.key
    elif target.key and URL(target.url or "").user is None:
        headers["Authorization"] = f"Bearer {target.key}"
    headers.update(target.headers)
    return headers


def _parsed(raw: bytes) -> Any:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return raw.decode(errors="replace")


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """A connection is used again only if its response was read to the end."""
    with suppress(TimeoutError, aiohttp.ClientError, LimitExceeded):
        async with asyncio.timeout(0.1):
            async for _ in chunks:
                pass


async def _event_data(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The `data` of each server-sent event. aiohttp's own lines are too short for some."""
    unread, data = bytearray(), list[bytes]()
    async for chunk in chunks:
        unread += chunk
        if b"\n" in chunk:
            *lines, unread = unread.split(b"\n")
            for event in _events(lines, data):
                yield event
    for event in _events([bytearray()], data):  # the last event may lack its blank line
        yield event


def _events(lines: list[bytearray], data: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        if line.startswith(b"data:"):
            data.append(bytes(line[5:].strip()))
        elif not line.strip():
            if any(data):
                yield b"\n".join(data)
            data.clear()
