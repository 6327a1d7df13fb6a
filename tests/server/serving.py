"""A real `fanfold serve` process, and a client for it."""

import asyncio
import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

STREAM = {"Accept": "text/event-stream"}
ASYNC = {"Prefer": "respond-async"}


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any


class Sent(NamedTuple):
    """A server-sent event."""

    id: str | None
    type: str
    data: Any


async def until(check, seconds=60):
    """Wait for `check`, plain or async, to give something true, and return that."""
    async with asyncio.timeout(seconds):
        while True:
            found = check()
            if found := (await found if asyncio.iscoroutine(found) else found):
                return found
            await asyncio.sleep(0.02)


class Server:
    def __init__(self, folder, *flags, env=None, key=None):
        self.key = key
        self.url = None
        self._log = folder.parent / f"serve-{uuid.uuid4().hex[:8]}.log"
        env = os.environ | (env or {}) | ({"FANFOLD_API_KEY": key} if key else {})
        command = [sys.executable, "-c", "from fanfold.cli import main; main()", "serve"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, str(folder), "--port", "0", *flags],
                cwd=folder.parent,
                env=env,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    async def ready(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"Serving .* at (http://\S+)\n", self.log)

        self.url = (await until(address))[1]
        return self

    async def ended(self):
        await until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()

    @asynccontextmanager
    async def _request(self, method, path, body, headers, **options):
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (headers or {})
        async with (
            aiohttp.ClientSession(read_bufsize=2**24) as http,
            http.request(
                method,
                URL(f"{self.url}{path}", encoded=True),
                json=body,
                headers=headers,
                **options,
            ) as got,
        ):
            yield got

    async def call(self, method, path, body=None, headers=None, **options):
        async with self._request(method, path, body, headers, **options) as got:
            text = await got.text()
            is_json = text and "json" in got.content_type
            return Answer(got.status, json.loads(text) if is_json else text, got.headers)

    async def get(self, path):
        return await self._ok("GET", path)

    async def post(self, path, body=None, headers=None):
        return await self._ok("POST", path, body, headers)

    async def _ok(self, *request):
        answer = await self.call(*request)
        assert answer.status < 300, (answer.body, self.log)
        return answer.body

    async def conversation(self, **fields):
        """Open one, and give its path."""
        return f"/v1/conversations/{(await self.post('/v1/conversations', fields))['id']}"

    @asynccontextmanager
    async def stream(self, path, body=None, headers=None):
        """Its events as they come. Leaving the block drops the connection."""
        method = "GET" if body is None else "POST"
        async with self._request(method, path, body, STREAM | (headers or {})) as got:
            assert (got.status, got.content_type) == (200, "text/event-stream"), await got.text()
            yield _events(got.content)

    async def events(self, path, body=None, headers=None):
        """All of a stream that ends."""
        async with self.stream(path, body, headers) as events:
            return [event async for event in events]


async def _events(lines):
    fields = {}
    async for line in lines:
        name, _, value = line.decode().rstrip("\r\n").partition(": ")
        fields[name] = value
        if not line.strip():
            if "data" in fields:
                yield Sent(fields.get("id"), fields["event"], json.loads(fields["data"]))
            fields = {}


async def up_to(events, type):
    """The next events of a stream, to the first of this type."""
    taken = []
    async with asyncio.timeout(60):
        while not taken or taken[-1].type != type:
            taken.append(await anext(events))
    return taken
