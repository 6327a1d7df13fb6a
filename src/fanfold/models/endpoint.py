"""A server that speaks OpenAI's APIs, over aiohttp."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from fanfold.engine.errors import LimitExceeded
from fanfold.models.adapter import MALFORMED, Body
from fanfold.models.connections import CONNECT_SECONDS, PerLoop, proxy_for, tls_for
from fanfold.models.errors import broken_off, refusal, unreachable, unreadable
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.rate_headers import pause_after
from fanfold.models.sizes import Meter

CHAT, RESPONSES = "/chat/completions", "/responses"
_PATH_AT_A_BARE_HOST = {"ollama": "/v1", "azure": "/openai/v1", "groq": "/openai/v1"}


class ReplyReader(Protocol):
    """Puts a reply together from one response, or from the events of a stream."""

    def add(self, data: Body, *, whole: bool = False) -> str:
        """Take in a response or an event, and return its text."""

    def is_complete(self, *, said_done: bool) -> bool: ...

    def reply(self, prompt: Prompt) -> Reply: ...


class Endpoint:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._urls = {path: _url(target, path) for path in (CHAT, RESPONSES)}
        # Read once: aiohttp's own `trust_env` goes to a thread, and to .netrc, at every request.
        self._proxy = proxy_for(str(self._urls[CHAT]))
        self._tls = tls_for(str(self._urls[CHAT]))
        self._headers = _headers(target)
        self._sessions = PerLoop(self._session)

    async def post(
        self, path: str, data: bytes, reader: ReplyReader, prompt: Prompt, on_text: OnText | None
    ) -> Reply:
        target, session = self._target, await self._sessions.get()
        try:
            async with session.post(
                self._urls[path],
                data=data,
                headers=self._headers,  # a session's own headers would be sent to the proxy too
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                meter, kind = Meter(target.name, prompt.max_reply_bytes), response.content_type
                chunks = meter.body(response.content.iter_any(), response.status, kind)
                if streamed := response.status == 200 and kind == "text/event-stream":
                    await self._read_stream(chunks, reader, on_text)
                raw = b"" if streamed else b"".join([chunk async for chunk in chunks])
        except (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError) as exc:
            raise broken_off(target.name) from exc
        except aiohttp.ClientError as exc:
            raise unreachable(target.name, target.place, exc, self._proxy) from exc
        if response.status != 200:
            hint = target.key_variable
            raise refusal(target.name, response.status, _parsed(raw), response.headers, hint)
        try:
            if not streamed:
                reader.add(json.loads(raw), whole=True)
            reply = reader.reply(prompt)
        except MALFORMED as exc:
            raise unreadable(target.name, target.place, _parsed(raw)) from exc
        return replace(reply, pause=pause) if (pause := pause_after(response.headers)) else reply

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _read_stream(
        self, chunks: AsyncIterator[bytes], reader: ReplyReader, on_text: OnText | None
    ) -> None:
        target, said_done = self._target, False
        async for data in _event_data(chunks):
            if said_done := data == b"[DONE]":
                await _drain(chunks)
                break
            try:
                text = reader.add(json.loads(data))
            except MALFORMED as exc:
                raise unreadable(target.name, target.place, _parsed(data)) from exc
            if text and on_text:
                on_text(text)
        if not reader.is_complete(said_done=said_done):
            raise broken_off(target.name)

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # Model slots already cap the calls under way, and each step has its own timeout.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )


def _url(target: Target, ending: str) -> URL:
    base = URL(target.url or "")
    path = base.path.rstrip("/").removesuffix(CHAT).removesuffix(RESPONSES)
    if ending == RESPONSES and "/openai/deployments/" in path:  # Azure has none for a deployment
        return base.with_path(f"{path.partition('/deployments/')[0]}/v1{ending}")
    path = path or _PATH_AT_A_BARE_HOST.get(target.provider, "")
    return base.with_path(path + ending).with_query(base.query)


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
    """Read a response to its end, without which its connection is not reused."""
    with suppress(TimeoutError, aiohttp.ClientError, LimitExceeded):
        async with asyncio.timeout(0.1):
            async for _ in chunks:
                pass


async def _event_data(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the `data` of each server-sent event. aiohttp's own lines are too short for some."""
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
