"""What is particular to Anthropic Messages."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fanfold.engine.errors import StepError
from fanfold.models import Message, OutputSchema, ToolCall
from fanfold.testing import ScriptedEndpoint
from tests.models.support import HELLO, WITH_TOOLS, events, model_at, refuse, serving

NAME = "claude-sonnet-5"
OK = {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}


async def sent(prompt, name=NAME):
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, name).complete(prompt)
    return endpoint.requests[0]


async def test_results_travel_together_ahead_of_any_text():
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


@pytest.mark.parametrize(
    ("name", "kept"), [("claude-haiku-4-5", True), ("claude-opus-4-7", False), (NAME, False)]
)
async def test_temperature_goes_only_to_models_that_take_it(name, kept):
    assert ("temperature" in await sent(replace(HELLO, temperature=0.7), name)) == kept


async def test_a_schema_with_free_keys_is_asked_for_in_words():
    body = await sent(replace(HELLO, output=OutputSchema("x", {"type": "object"})))
    assert "output_config" not in body
    assert '{"type": "object"}' in body["system"][0]["text"]


async def test_a_model_that_cannot_be_forced_is_asked_to_call_a_tool():
    refusal = refuse('tool_choice: type "tool" and "any" are not supported for this model.')
    async with serving(refusal, OK) as server:
        await model_at(server.url, NAME).complete(replace(WITH_TOOLS, tool_choice="track"))
    assert "tool_choice" not in server.bodies[1]
    assert server.bodies[1]["system"][0]["text"] == "Answer by calling track."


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


def marked(body):
    blocks = [*body["system"], *(block for turn in body["messages"] for block in turn["content"])]
    return [block.get("text") or block["content"] for block in blocks if "cache_control" in block]


async def test_only_what_will_be_sent_again_is_marked_for_caching():
    earlier = (Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "Where?"))
    call = (
        Message("assistant", "", (ToolCall("a", "track", {}),)),
        Message("tool", "Oslo", (), "a"),
    )
    assert marked(await sent(HELLO)) == ["Be brief."]
    assert marked(await sent(replace(HELLO, messages=earlier))) == ["Be brief.", "Hello"]
    with_tools = replace(WITH_TOOLS, system="s", messages=earlier + call)
    assert marked(await sent(with_tools)) == ["s", "Hello", "Oslo"]


async def test_a_gateway_that_refuses_cache_markers_gets_none():
    async with serving(refuse("system.0.cache_control: Extra inputs are not permitted"), OK) as s:
        await model_at(s.url, NAME).complete(HELLO)
    assert "cache_control" not in str(s.bodies[1])


@pytest.mark.parametrize(("count", "enforced"), [(16, True), (17, False)])
async def test_a_schema_with_too_many_unions_is_asked_for_in_words(count, enforced):
    fields = {f"f{n}": {"type": ["string", "null"]} for n in range(count)}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    body = await sent(replace(HELLO, output=OutputSchema("x", schema)))
    assert ("output_config" in body, "f15" in str(body["system"])) == (enforced, not enforced)


async def test_a_thinking_budget_gets_room_and_no_temperature():
    options = {"thinking": {"type": "enabled", "budget_tokens": 20_000}}
    with ScriptedEndpoint("ok") as endpoint:
        model = model_at(endpoint.url, "claude-haiku-4-5", options=options)
        for cap in (None, 50):
            await model.complete(replace(HELLO, temperature=0.7, max_tokens=cap))
    assert [body["max_tokens"] for body in endpoint.requests] == [28_192, 20_050]


async def test_an_effort_is_merged_with_the_output_schema():
    schema = {"type": "object", "properties": {}}
    with ScriptedEndpoint("{}") as endpoint:
        model = model_at(endpoint.url, NAME, options={"reasoning_effort": "low"})
        await model.complete(replace(HELLO, output=OutputSchema("x", schema)))
    assert set(endpoint.requests[0]["output_config"]) == {"effort", "format"}


async def test_thinking_that_was_refused_once_is_sent_the_next_time():
    thinking = {"type": "thinking", "thinking": "hm", "signature": "sig"}
    asked = Message(
        "assistant", "", (ToolCall("a", "track", {}),), extras={NAME: {"thinking": [thinking]}}
    )
    prompt = replace(WITH_TOOLS, messages=(*HELLO.messages, asked))
    async with serving(refuse("Invalid `signature` in `thinking` block"), OK, OK) as server:
        model = model_at(server.url, NAME)
        await model.complete(prompt)
        await model.complete(prompt)
    assert ["sig" in str(body) for body in server.bodies] == [True, False, True]


async def test_thinking_between_calls_goes_back_between_them():
    blocks = [
        block
        for id in "ab"
        for block in (
            {"type": "thinking", "thinking": id, "signature": id},
            {"type": "tool_use", "id": id, "name": "track", "input": {}},
        )
    ]
    async with serving({"content": blocks, "stop_reason": "tool_use"}, OK) as server:
        model = model_at(server.url, NAME)
        reply = await model.complete(WITH_TOOLS)
        await model.complete(replace(WITH_TOOLS, messages=(*HELLO.messages, reply.to_message())))
    assert server.bodies[1]["messages"][1]["content"] == blocks
