"""What is particular to Anthropic Messages."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

from fanfold.engine.errors import StepError
from fanfold.models import Message, OutputSchema, ToolCall
from fanfold.testing import ScriptedEndpoint
from tests.models.sdk_types import conforms
from tests.models.support import HELLO, WITH_TOOLS, events, model_at, refuse, serving

NAME = "claude-sonnet-5"
OK = {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}


async def sent(prompt, name=NAME):
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, name).complete(prompt)
    return endpoint.requests[0]


async def test_results_travel_together_ahead_of_any_text_in_a_request_that_fits_the_sdk():
    history = (
        Message("assistant", "Welcome!"),
        Message("user", " "),
        Message("assistant", "", tuple(ToolCall(f"fn.{id}", "track", {}) for id in "abc")),
        Message("user", "Hurry"),
        *(Message("tool", "", tool_call_id=f"fn.{id}") for id in "cab"),
    )
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    output = OutputSchema("n", schema)
    body = await sent(replace(WITH_TOOLS, messages=history, output=output, temperature=0.7))
    assert [b["type"] for b in body["messages"][-1]["content"]] == [*["tool_result"] * 3, "text"]
    assert "minimum" not in body["output_config"]["format"]["schema"]["properties"]["n"]
    assert conforms(body, MessageCreateParamsNonStreaming)


@pytest.mark.parametrize(
    ("name", "kept"), [("claude-haiku-4-5", True), ("claude-opus-4-7", False), (NAME, False)]
)
async def test_temperature_goes_only_to_models_that_take_it(name, kept):
    assert ("temperature" in await sent(replace(HELLO, temperature=0.7), name)) == kept


async def test_a_schema_with_free_keys_is_asked_for_in_words():
    body = await sent(replace(HELLO, output=OutputSchema("x", {"type": "object"})))
    assert "output_config" not in body
    assert '{"type": "object"}' in body["system"]


async def test_a_model_that_cannot_be_forced_is_asked_to_call_a_tool():
    refusal = refuse('tool_choice: type "tool" and "any" are not supported for this model.')
    async with serving(refusal, OK) as server:
        await model_at(server.url, NAME).complete(replace(WITH_TOOLS, tool_choice="track"))
    assert "tool_choice" not in server.bodies[1]
    assert server.bodies[1]["system"] == "Answer by calling track."


async def test_streamed_thinking_goes_back_signed_until_it_is_refused():
    thinking = {"type": "thinking", "thinking": "hm", "signature": "sig"}
    use = {"type": "tool_use", "id": "a", "name": "track", "input": {}}
    stream = events(
        {
            "type": "message_start",
            "message": {"usage": {"input_tokens": 3, "cache_creation_input_tokens": 40}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "hm"}},
        {"type": "content_block_delta", "index": 0, "delta": {"signature": "sig"}},
        {"type": "content_block_start", "index": 1, "content_block": use},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 5},
        },
    )
    async with serving(stream, refuse("Invalid `signature` in `thinking` block"), OK) as server:
        model, heard = model_at(server.url, NAME), []
        reply = await model.complete(WITH_TOOLS, heard.append)
        await model.complete(replace(WITH_TOOLS, messages=(*HELLO.messages, reply.to_message())))
    assert [body["messages"][1]["content"] for body in server.bodies[1:]] == [
        [thinking, use],
        [use],
    ]
    assert (heard, reply.usage.input_tokens, reply.usage.output_tokens) == ([], 43, 5)


async def test_an_overload_inside_a_stream_can_be_retried():
    overload = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    async with serving(events(overload)) as server:
        with pytest.raises(StepError, match="529: Overloaded") as error:
            await model_at(server.url, NAME).complete(HELLO, lambda text: None)
    assert not error.value.permanent


def test_loading_the_sdk_neither_blocks_the_loop_nor_uses_up_a_timeout():
    program = """
import asyncio, sys, threading, time
from fanfold.engine.retry import ONCE
from fanfold.testing import ScriptedEndpoint
from tests.models.support import call, model_at

class SlowImport:
    def find_spec(self, name, *_):
        if name == "anthropic":
            assert threading.current_thread() is not threading.main_thread()
            time.sleep(2)

sys.meta_path.insert(0, SlowImport())
with ScriptedEndpoint("ok") as endpoint:
    print(asyncio.run(call(model_at(endpoint.url, "claude-x"), timeout=2, retry=ONCE)).text)
"""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("ok\n", "")
