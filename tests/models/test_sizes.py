"""However much an endpoint sends, only so much is read."""

import gzip
import itertools
import json

import pytest
from aiohttp import web

from fanfold.engine.limits import Limits
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.retry import ONCE
from fanfold.models.calls import call_model
from fanfold.testing import ScriptedEndpoint, ScriptedModel, tool_call
from tests.models.support import WITH_TOOLS, in_run, model_at, said, serving

LIMIT = 20_000
STREAM = "text/event-stream"
every_adapter = pytest.mark.parametrize(
    "name",
    [
        "openai/small",
        "anthropic/small",
        pytest.param("hosted_vllm/small", marks=pytest.mark.litellm),
        pytest.param("deepinfra/small", marks=pytest.mark.litellm),
    ],
)


async def ask(model, on_text=None):
    return await in_run(
        lambda scope: call_model(scope.next("m"), model, WITH_TOOLS, on_text=on_text, retry=ONCE),
        limits=Limits(model_reply_bytes=LIMIT),
    )


async def failure_of(model, on_text=None):
    with pytest.raises(StepFailed) as failed:
        await ask(model, on_text)
    return failed.value.failure


def endless(piece, content_type, status=200):
    async def body():
        for _ in itertools.count():
            yield piece * 1000

    return web.Response(body=body(), content_type=content_type, status=status)


@every_adapter
@pytest.mark.parametrize(
    ("piece", "content_type", "streamed"),
    [
        (b"x", "application/json", False),
        (b"x", STREAM, True),
        (b"data: x\n", STREAM, True),
        (b": still here\n\n", STREAM, True),
    ],
)
async def test_an_endless_answer_ends_at_the_limit(name, piece, content_type, streamed):
    async with serving(endless(piece, content_type)) as served:
        failure = await failure_of(
            model_at(served.url, name, api_key="k"), print if streamed else None
        )
    assert (failure.code, "`model_reply_bytes`" in failure.message) == ("limit", True)


@every_adapter
async def test_a_compressed_answer_counts_as_what_it_holds(name):
    body = gzip.compress(json.dumps(said({"content": "a"}, padding="x" * 5 * LIMIT)).encode())
    headers = {"content-encoding": "gzip", "content-type": "application/json"}
    async with serving(web.Response(body=body, headers=headers)) as served:
        assert (await failure_of(model_at(served.url, name, api_key="k"))).code == "limit"


@every_adapter
@pytest.mark.parametrize("on_text", [None, print])
async def test_an_endless_error_is_known_by_its_status(name, on_text):
    async with serving(endless(b"x", "text/plain", 401)) as served:
        failure = await failure_of(model_at(served.url, name, api_key="k"), on_text)
    assert (failure.code, len(failure.message) < 1000) == ("auth_failure", True)


@every_adapter
async def test_a_stream_is_measured_by_its_text_and_calls_not_its_framing(name):
    fits, heard = "one two " * 200, []
    script = [fits, ("x" * 999 + " ") * 30, tool_call("track", order=("x" * 999 + " ") * 30)]
    with ScriptedEndpoint(script) as endpoint:
        model = model_at(endpoint.url, name, api_key="k")
        assert (await ask(model, lambda _: None)).text == fits
        assert (await failure_of(model, heard.append)).code == "limit"
        assert (await failure_of(model, heard.append)).code == "limit"
    assert len("".join(heard)) <= LIMIT


async def test_a_model_of_ones_own_has_the_same_limit():
    assert (await failure_of(ScriptedModel("x" * (LIMIT + 1)))).code == "limit"
