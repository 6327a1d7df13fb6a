"""The `litellm` extra, for real. With it installed: pytest -m litellm"""

from dataclasses import replace

import pytest

from fanfold.engine.outcomes import StepFailed
from fanfold.engine.retry import ONCE
from fanfold.models import Message
from fanfold.testing import ScriptedEndpoint, cut_off, http_error, tool_call
from tests.models.support import WITH_TOOLS, call, model_at

pytestmark = pytest.mark.litellm
NAME = "hosted_vllm/small"


@pytest.mark.parametrize("stream", [False, True])
async def test_calls_text_and_usage_go_round(stream):
    heard = []
    on_text = heard.append if stream else None
    batch = [tool_call("track", order="1 2"), tool_call("track", order="3")]
    with ScriptedEndpoint([batch, "Both found"]) as endpoint:
        model = model_at(endpoint.url, NAME)
        first = await call(model, WITH_TOOLS, on_text=on_text)
        results = [Message("tool", "depot", tool_call_id=each.id) for each in first.tool_calls]
        later = replace(WITH_TOOLS, messages=(*WITH_TOOLS.messages, first.to_message(), *results))
        second = await call(model, later, on_text=on_text)
    assert [each.arguments for each in first.tool_calls] == [{"order": "1 2"}, {"order": "3"}]
    assert (second.text, "".join(heard)) == ("Both found", "Both found" * stream)
    first.usage.add(second.usage)
    assert first.usage.by_model[NAME] == endpoint.usage.by_model["small"]


async def test_a_429_is_waited_out_and_a_401_is_final():
    with ScriptedEndpoint([http_error(429, retry_after=0.1), "ok", http_error(401)]) as endpoint:
        model = model_at(endpoint.url, NAME)
        assert (await call(model, retry=ONCE)).text == "ok"
        with pytest.raises(StepFailed) as failed:
            await call(model)
    assert (failed.value.failure.code, len(endpoint.requests)) == ("auth_failure", 3)


async def test_a_cut_stream_is_asked_for_again():
    heard = []
    with ScriptedEndpoint([cut_off("one two"), "one two three"]) as endpoint:
        reply = await call(model_at(endpoint.url, NAME), on_text=heard.append)
    assert "".join(heard) == reply.text == "one two three"


async def test_a_provider_that_nobody_knows_is_a_matter_of_settings():
    with ScriptedEndpoint([]) as endpoint, pytest.raises(StepFailed, match="neither fanfold nor"):
        await call(model_at(endpoint.url, "nonesuch/model"))
