"""The wire format, against a real server.

LLAMA_SERVER_URL=http://127.0.0.1:8080/v1 pytest -m llama
"""

import json
import os
from dataclasses import replace

import pytest

from fanfold.engine.outcomes import StepFailed
from fanfold.models import Message, OutputSchema, Prompt, ToolCall
from tests.models.support import HELLO, WITH_TOOLS, call, model_at

pytestmark = pytest.mark.llama


@pytest.fixture(params=["openai/local", "anthropic/local"])
def model(request):
    return model_at(os.environ["LLAMA_SERVER_URL"], request.param)


async def test_a_stream_gives_the_same_reply_and_usage_as_a_whole_call(model):
    prompt, heard = replace(HELLO, temperature=0, max_tokens=4), []
    whole, streamed = await model.complete(prompt), await model.complete(prompt, heard.append)
    assert whole.text == streamed.text == "".join(heard) != ""
    assert (streamed.finish, streamed.usage.output_tokens) == ("truncated", 4)
    assert whole.usage.input_tokens == streamed.usage.input_tokens > 0


async def test_a_schema_is_enforced():
    mood = {"type": "string", "enum": ["glad", "sad"]}
    schema = {"type": "object", "properties": {"mood": mood}, "required": ["mood"]}
    prompt = replace(HELLO, output=OutputSchema("mood", schema), temperature=0, max_tokens=40)
    reply = await call(model_at(os.environ["LLAMA_SERVER_URL"]), prompt)
    assert json.loads(reply.text) in ({"mood": "glad"}, {"mood": "sad"})


async def test_tools_and_a_repaired_history_are_accepted(model):
    asked = Message("assistant", "", (ToolCall("a", "track", {"order": "1"}),))
    prompt = replace(WITH_TOOLS, messages=(*HELLO.messages, asked), max_tokens=3)
    assert (await model.complete(prompt)).usage.output_tokens > 0


async def test_a_prompt_past_the_context_is_not_sent_again(model):
    with pytest.raises(StepFailed) as failed:
        await call(model, Prompt(messages=[Message("user", "word " * 20_000)], max_tokens=1))
    assert (failed.value.failure.code, failed.value.failure.attempts) == ("context_length", 1)
