"""What other servers than OpenAI's make of Chat Completions."""

from dataclasses import replace
from datetime import date
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field

from fanfold.engine.errors import StepError
from fanfold.models import Message, OutputSchema, ToolCall, ToolSpec
from fanfold.testing import ScriptedEndpoint
from tests.models.support import HELLO, WITH_TOOLS, delta, events, model_at, refuse, said, serving

OK = said({"content": "ok"})
OUTPUT = OutputSchema("x", {"type": "object", "properties": {}})
UNEVEN = (
    Message("assistant", "Welcome"),
    Message("assistant", "Anything?"),
    Message("user", "Context"),
    Message("user", "Hi"),
    Message("assistant", "", (ToolCall("a", "track", {}),)),
    Message("tool", "Oslo", tool_call_id="a"),
    Message("user", "And?"),
)


class Part(BaseModel):
    parts: list["Part"] = []
    size: Literal[1, 2]


class Order(BaseModel):
    speed: Literal["slow", "fast"] | None = None
    kind: Literal["box"]
    due: date = Field(description="When")
    count: int = Field(gt=0)
    pair: tuple[int, str]
    extra: Any
    tags: dict[str, int]
    part: Part
    anything: list


async def test_a_template_that_is_known_to_alternate_gets_all_that_was_said():
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, "openai/gemma-3").complete(replace(HELLO, messages=UNEVEN))
    texts = [each.text for each in endpoint.prompts[0].messages]
    assert (len(endpoint.requests), texts[1:3]) == (1, ["Welcome\n\nAnything?", "Context\n\nHi"])


@pytest.mark.parametrize("status", [400, 500])
async def test_any_other_is_known_by_its_refusal(status):
    refusals = [
        refuse("Conversation roles must alternate user/assistant", status),
        refuse("System role not supported", status),
    ]
    async with serving(*refusals, OK, OK) as server:
        model = model_at(server.url)
        for _ in range(2):
            await model.complete(replace(HELLO, messages=UNEVEN[:4]))
    assert [each["role"] for each in server.bodies[3]["messages"]] == ["user", "assistant", "user"]
    assert server.bodies[3]["messages"][0]["content"].startswith("Be brief.")


async def test_a_500_for_a_schema_is_worked_around_and_any_other_is_not():
    why = "1 validation error: response_format.type: Input should be 'text' or 'json_object'"
    answers = refuse(why, 500), OK, refuse("grammar crashed", 500), refuse(why, 500), OK
    async with serving(*answers) as server:
        model, prompt = model_at(server.url), replace(HELLO, output=OUTPUT)
        await model.complete(prompt)
        with pytest.raises(StepError, match="crashed"):
            await model.complete(prompt)
        await model.complete(prompt)
    kinds = [body.get("response_format", {}).get("type") for body in server.bodies]
    assert kinds == ["json_schema", "json_object", "json_object", "json_object", None]
    assert server.bodies[-1]["messages"][0]["content"].count("JSON Schema") == 1


async def test_a_schema_does_not_keep_a_local_model_from_its_tools():
    async with serving(OK, OK) as server:
        for choice in ("auto", "none"):
            prompt = replace(WITH_TOOLS, output=OUTPUT, tool_choice=choice)
            await model_at(server.url).complete(prompt)
    assert ["response_format" in body for body in server.bodies] == [False, True]


async def test_gemini_takes_any_tool_and_keeps_its_own_temperature():
    tools = [ToolSpec("order", "", Order.model_json_schema()), ToolSpec("ping")]
    with ScriptedEndpoint("ok") as endpoint:
        model = model_at(endpoint.url, "gemini/gemini-3-flash")
        await model.complete(replace(HELLO, tools=tools, temperature=0))
    [prompt] = endpoint.prompts
    fields = prompt.tools[0].parameters["properties"]
    assert fields.keys() == Order.model_fields.keys()
    assert (fields["speed"]["enum"], fields["speed"]["nullable"]) == (["slow", "fast"], True)
    assert fields["due"]["description"] == 'When (format: "date")'
    assert "[1, 2]" in fields["part"]["properties"]["size"]["description"]
    assert prompt.temperature is None


async def test_an_option_beats_what_is_known_of_a_model():
    async with serving(OK) as server:
        model = model_at(server.url, "gemini/gemini-3-flash", options={"temperature": 0.2})
        await model.complete(replace(HELLO, temperature=0))
    assert server.bodies[0]["temperature"] == 0.2


async def test_claude_is_asked_to_cache_through_openrouter():
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, "openrouter/anthropic/claude-haiku-4.5").complete(HELLO)
    assert "cache_control" in endpoint.requests[0]["messages"][0]["content"][0]


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (429, "Rate limit reached on tokens per day (TPD). Please try again in 7m2s", "quota"),
        (429, "Rate limit reached on tokens per minute (TPM)", "rate_limit"),
        (400, "input length and `max_tokens` exceed context limit", "context_length"),
    ],
)
async def test_a_refusal_is_sorted_by_what_it_says(status, message, code):
    async with serving(refuse(message, status)) as server:
        with pytest.raises(StepError) as error:
            await model_at(server.url).complete(HELLO)
    assert error.value.code == code


async def test_deepseek_is_given_reasoning_for_each_earlier_reply():
    with ScriptedEndpoint("ok") as endpoint:
        model = model_at(endpoint.url, "openai/deepseek-v4-flash")
        for _ in range(2):
            await model.complete(replace(WITH_TOOLS, messages=UNEVEN))
    assert (len(endpoint.requests), len(endpoint.prompts)) == (3, 2)


async def test_streamed_thinking_goes_back_whole_through_a_gateway_unless_it_is_refused():
    pieces = [{"thinking": "one "}, {"thinking": "two"}, {"thinking": "", "signature": "sig"}]
    asked = {"id": "a", "function": {"name": "track", "arguments": "{}"}}
    stream = events(
        *(delta({"thinking_blocks": [{"type": "thinking", **piece}]}) for piece in pieces),
        delta({"tool_calls": [asked]}, "tool_calls"),
    )
    async with serving(stream, refuse("Invalid `signature` in `thinking` block"), OK) as server:
        model = model_at(server.url, "openai/claude")
        reply = await model.complete(WITH_TOOLS, lambda text: None)
        await model.complete(replace(WITH_TOOLS, messages=(*HELLO.messages, reply.to_message())))
    whole = {"type": "thinking", "thinking": "one two", "signature": "sig"}
    assert [body["messages"][1].get("thinking_blocks") for body in server.bodies[1:]] == [
        [whole],
        None,
    ]


async def test_what_bedrock_refuses_is_worked_around():
    refusals = "A conversation must start with a user message", "doesn't support tool_choice=none"
    async with serving(*map(refuse, refusals), OK) as server:
        await model_at(server.url).complete(
            replace(WITH_TOOLS, messages=UNEVEN, tool_choice="none")
        )
    assert (server.bodies[2]["messages"][0]["role"], "tools" in server.bodies[2]) == ("user", False)


async def test_a_generation_that_failed_is_no_answer_though_a_gateway_says_that_it_stopped():
    answer = said({"content": "Order 1042 is"})
    answer["choices"][0]["provider_specific_fields"] = {"native_finish_reason": "ERROR"}
    async with serving(answer) as server:
        with pytest.raises(StepError):
            await model_at(server.url).complete(HELLO)
