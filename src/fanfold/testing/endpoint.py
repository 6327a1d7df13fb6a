"""A model that answers from a script, over a real socket."""

import asyncio
import json
import math
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable
from concurrent.futures import Future
from types import ModuleType
from typing import Any, Self

from aiohttp import web

from fanfold.engine.errors import StepError
from fanfold.engine.usage import Usage
from fanfold.models.adapter import MALFORMED
from fanfold.models.protocol import Reply
from fanfold.testing import chat_wire, responses_wire
from fanfold.testing.script import CutOff, HttpError, Player, Script, http_error


class ScriptedEndpoint:
    """Serves a `ScriptedModel`'s kind of script as Chat Completions, Responses and Messages.

    Use it in a `with` block. It listens on loopback, in a thread and event loop of its own, so
    the script's functions run there. A request that its provider's SDK has no type for, or that
    the provider is known to refuse, gets a 400. `extra_fields` are let through all the same.

    `latency` is the seconds until the first token. Calls past `requests_per_second` get a 429,
    which says when to come back if `retry_after` is true.

    `prompts` holds what the script was asked, `requests` every body received, `usage` what was
    served in full, and `peak_concurrency` the most calls that were under way at once.
    """

    def __init__(
        self,
        script: Script,
        *,
        latency: float = 0.0,
        tokens_per_second: float = math.inf,
        requests_per_second: float = math.inf,
        retry_after: bool = True,
        extra_fields: Collection[str] = (),
    ) -> None:
        self._extra_fields = extra_fields
        self._player = Player(script)
        self._latency = latency
        self._token_seconds = 1 / tokens_per_second
        self._rate = requests_per_second
        self._retry_after = retry_after
        self._admitted: deque[float] = deque()
        self._under_way = 0
        self._started: Future[tuple[int, asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        self._thread = threading.Thread(target=self._run, name="scripted-endpoint", daemon=True)
        self.prompts = self._player.prompts
        self.requests: list[dict[str, Any]] = []
        self.usage = Usage()
        self.peak_concurrency = 0

    @property
    def url(self) -> str:
        """The endpoint's base URL."""
        if not self._started.done():
            raise RuntimeError("a ScriptedEndpoint listens only inside its `with` block")
        return f"http://127.0.0.1:{self._started.result()[0]}/v1"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that send `openai/…` and `anthropic/…` models here."""
        return {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.url.removesuffix("/v1")}

    def __enter__(self) -> Self:
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        _port, loop, stop = self._started.result()
        loop.call_soon_threadsafe(stop.set)
        self._thread.join()

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except OSError as exc:
            self._started.set_exception(exc)

    async def _serve(self) -> None:
        app = web.Application(client_max_size=64 * 1024 * 1024)
        app.router.add_post("/{base:.*}chat/completions", self._chat)
        app.router.add_post("/{base:.*}responses", self._responses)
        app.router.add_post("/{base:.*}messages", self._messages)
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
            stop = asyncio.Event()
            self._started.set_result((runner.addresses[0][1], asyncio.get_running_loop(), stop))
            await stop.wait()
        finally:
            await runner.cleanup()

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        return await self._handle(request, chat_wire)

    async def _messages(self, request: web.Request) -> web.StreamResponse:
        from fanfold.testing import anthropic_wire  # its SDK takes seconds to import

        return await self._handle(request, anthropic_wire)

    async def _responses(self, request: web.Request) -> web.StreamResponse:
        return await self._handle(request, responses_wire)

    async def _handle(self, request: web.Request, wire: ModuleType) -> web.StreamResponse:
        try:
            self.requests.append(body := json.loads(await request.read()))
            known = {name: value for name, value in body.items() if name not in self._extra_fields}
            prompt, model = wire.read(known), body["model"]
        except MALFORMED as exc:
            why = str(exc) if isinstance(exc, ValueError) else f"bad request: {exc!r}"
            return _refuse(http_error(400, why, code="invalid_request_error"))
        if too_soon := self._over_the_limit():
            return _refuse(too_soon)
        self._under_way += 1
        self.peak_concurrency = max(self.peak_concurrency, self._under_way)
        try:
            answer = await self._player.answer(model, prompt)
        except Exception as exc:
            status = 400 if isinstance(exc, StepError) and exc.permanent else 500
            return _refuse(http_error(status, f"the script raised {exc!r}"))
        else:
            return await self._respond(request, wire, body, answer)
        finally:
            self._under_way -= 1

    async def _respond(
        self,
        request: web.Request,
        wire: ModuleType,
        body: dict[str, Any],
        answer: Reply | HttpError | CutOff,
    ) -> web.StreamResponse:
        if isinstance(answer, HttpError):
            return _refuse(answer)
        await asyncio.sleep(self._latency)
        if isinstance(answer, CutOff):
            events = list(wire.stream(body, Reply(answer.text)))
            tokens = [at for at, (_, is_token) in enumerate(events) if is_token]
            response = await self._stream(request, events[: max(tokens, default=0) + 1])
            assert request.transport is not None
            request.transport.close()
            return response
        if body.get("stream"):
            response = await self._stream(request, wire.stream(body, answer))
        else:
            if self._token_seconds:  # a whole answer takes as long as its stream would
                count = sum(is_token for _, is_token in wire.stream(body, answer))
                await asyncio.sleep(self._token_seconds * count)
            response = web.json_response(wire.whole(body, answer))
        self.usage.add(answer.usage)
        return response

    async def _stream(
        self, request: web.Request, events: Iterable[tuple[str, bool]]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event, is_token in events:
            await response.write(event.encode())
            if is_token and self._token_seconds:
                await asyncio.sleep(self._token_seconds)
        return response

    def _over_the_limit(self) -> HttpError | None:
        if self._rate == math.inf:
            return None
        now, window = time.monotonic(), max(1, 1 / self._rate)
        while self._admitted and self._admitted[0] <= now - window:
            self._admitted.popleft()
        if len(self._admitted) < max(1, self._rate):
            self._admitted.append(now)
            return None
        wait = round(self._admitted[0] + window - now, 3) if self._retry_after else None
        return http_error(429, "Rate limit reached", code="rate_limit_exceeded", retry_after=wait)


def _refuse(error: HttpError) -> web.Response:
    return web.json_response(error.body, status=error.status, headers=error.headers)
