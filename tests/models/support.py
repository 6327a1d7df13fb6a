"""A run to call models in, and a server that says exactly what a test tells it to."""

import json
from contextlib import asynccontextmanager

from aiohttp import web

from fanfold.engine.dispatch import Job, LocalDispatcher
from fanfold.engine.events import Listener
from fanfold.engine.fanout import fan_out
from fanfold.engine.journal import Ending, RunSpec
from fanfold.engine.run import Rules
from fanfold.models import Message, Prompt, ToolSpec
from fanfold.models.calls import call_model
from fanfold.models.registry import ModelConfig, Models
from fanfold.stores.memory import MemoryStore

HELLO = Prompt("Be brief.", (Message("user", "Hello there"),))
TRACK = ToolSpec("track", "Find a parcel", {"properties": {"order": {"type": "string"}}})
WITH_TOOLS = Prompt(messages=(Message("user", "Where are they?"),), tools=(TRACK,))


def model_at(url, name="openai/small", **config):
    return Models({name: ModelConfig(name, base_url=url, **config)}).get(name)


async def in_run(body, *, store=None, events=None, **rules):
    """What `body(scope)` returns. With the same `store`, a second call replays the first."""
    journal, results = store or MemoryStore(), []

    async def execute(scope):
        results.append(await body(scope))
        return Ending("completed", "null")

    job = Job(
        RunSpec("r1", "pipeline", "test", "null"),
        execute,
        rules=Rules(**rules),
        reopen=["completed"],
    )
    try:
        listeners = [] if events is None else [Listener(events.append)]
        await LocalDispatcher(journal).dispatch(job, listeners)
    finally:
        await journal.aclose()
    return results[0]


async def call(model, prompt=HELLO, *, store=None, events=None, **options):
    return await in_run(
        lambda scope: call_model(scope.next("model"), model, prompt, **options),
        store=store,
        events=events,
    )


async def call_many(scope, model, count, **options):
    places = [scope.next("model") for _ in range(count)]
    return await fan_out(places, lambda place: call_model(place, model, HELLO, **options))


def said(message, reason="stop", **more):
    return {"choices": [{"message": message, "finish_reason": reason}], **more}


def delta(change, reason=None):
    return {"choices": [{"delta": change, "finish_reason": reason}]}


def refuse(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


def events(*chunks):
    """A stream of these chunks. One with a `type` is named after it, as Anthropic's are."""
    names = [f"event: {chunk['type']}\n" if "type" in chunk else "" for chunk in chunks]
    lines = (f"{name}data: {json.dumps(c)}\n\n" for name, c in zip(names, chunks, strict=True))
    return web.Response(text="".join(lines), content_type="text/event-stream")


class Served:
    def __init__(self):
        self.url, self.requests, self.bodies = "", [], []


@asynccontextmanager
async def serving(*answers, tls=None):
    served, left = Served(), list(answers)

    async def handle(request):
        served.requests.append(request)
        served.bodies.append(await request.json())
        answer = left.pop(0)
        return web.json_response(answer) if isinstance(answer, dict | list) else answer

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    served.url = f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield served
    finally:
        await runner.cleanup()
