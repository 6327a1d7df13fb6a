"""Refusals and replies in the forms that particular providers give them."""

import json
from dataclasses import replace

import pytest
from aiohttp import web

from fanfold.engine.errors import StepError
from fanfold.engine.outcomes import StepFailed
from fanfold.models import Message, OutputSchema
from tests.models.support import HELLO, WITH_TOOLS, call, delta, events, model_at, said, serving

OK = said({"content": "ok"})
CLAUDE = "claude-sonnet-5"
CLAUDE_OK = {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}
TRACKING = {"id": "a", "function": {"name": "track", "arguments": "{}"}}


def refusing(status, message="No.", headers=None, **more):
    return web.json_response(
        {"error": {"message": message, **more}}, status=status, headers=headers
    )


def quota(name):
    return {"details": [{"violations": [{"quotaId": name}]}, {"retryDelay": "9s"}]}


async def failure(answer, name="openai/small", on_text=None):
    async with serving(answer) as server:
        with pytest.raises(StepError) as error:
            await model_at(server.url, name).complete(WITH_TOOLS, on_text)
    return error.value


@pytest.mark.parametrize(
    ("status", "fields", "code", "permanent"),
    [
        (400, {"message": "API key not valid. Please pass a valid API key."}, "auth_failure", True),
        (400, {"message": "API key expired. Please renew the API key."}, "auth_failure", True),
        (400, {"message": "Your credit balance is too low to access the API."}, "quota", True),
        (400, {"code": "blocked_api_access"}, "quota", True),
        (429, quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "quota", True),
        (429, quota("GenerateRequestsPerMinutePerProjectPerModel"), "rate_limit", False),
        (
            400,
            {"message": "9 exceeds the maximum number of tokens allowed"},
            "context_length",
            True,
        ),
        (400, {"code": "tool_use_failed"}, "invalid_response", False),
        (400, {"code": "json_validate_failed"}, "invalid_response", False),
        (498, {}, "server_error", False),
        (500, {"headers": {"X-Should-Retry": "false"}}, "server_error", True),
        (400, {"headers": {"X-Should-Retry": "true"}}, "invalid_request", False),
    ],
)
async def test_a_refusal_is_sorted_by_its_meaning(status, fields, code, permanent):
    error = await failure(refusing(status, **fields))
    assert (error.code, error.permanent) == (code, permanent)


async def test_a_rate_limit_that_is_said_to_be_final_is_not_waited_out():
    async with serving(refusing(429, headers={"x-should-retry": "false"}), OK) as server:
        with pytest.raises(StepFailed):
            await call(model_at(server.url))
    assert len(server.bodies) == 1


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"error": {"message": text}})])
async def test_the_reason_that_a_router_passes_on_is_shown_and_acted_on(wrap):
    def passed_on(text):
        return refusing(400, "Provider returned error", metadata={"raw": wrap(text)})

    assert "No such voice" in str(await failure(passed_on("No such voice")))
    async with serving(passed_on("temperature is not supported"), OK) as server:
        reply = await model_at(server.url).complete(replace(HELLO, temperature=1))
    assert reply.adjusted == ("left out temperature",)


MALFORMED_CALL = "function_call_filter: MALFORMED_FUNCTION_CALL"
UNENFORCED = [{"type": "tool_use", "id": "a", "name": "track", "input": {}}]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("gemini/pro", lambda: said({"role": "assistant"}, MALFORMED_CALL)),
        ("gemini/pro", lambda: events(delta({"role": "assistant"}, MALFORMED_CALL))),
        ("groq/x", lambda: refusing(400, code="tool_use_failed")),
        (
            "groq/x",
            lambda: events({"error": {"type": "invalid_request_error", "code": "tool_use_failed"}}),
        ),
        (
            "openai/x",
            lambda: web.Response(text="data: [DONE]\n\n", content_type="text/event-stream"),
        ),
        (CLAUDE, lambda: {"content": UNENFORCED, "stop_reason": "schema_enforcement_failed"}),
    ],
)
async def test_an_answer_that_the_provider_threw_away_is_asked_for_again(name, make):
    async with serving(make(), CLAUDE_OK if name == CLAUDE else OK) as server:
        reply = await call(model_at(server.url, name), WITH_TOOLS)
    assert (reply.text, reply.tool_calls) == ("ok", ())


@pytest.mark.parametrize("wrap", [dict, events])
async def test_a_filtered_reply_is_a_refusal_whatever_detail_follows(wrap):
    blocked = {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}
    async with serving(wrap(blocked)) as server:
        assert (await model_at(server.url, "gemini/pro").complete(HELLO)).finish == "refused"


async def test_streamed_reasoning_goes_back_in_whole_blocks_with_their_signatures():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "c2Vh", "index": 0}
    pieces = [
        text | {"text": "Look ", "format": "f", "signature": ""},
        text | {"text": "it up."},
        text | {"text": None, "signature": "one"},
        text | {"text": "Now.", "signature": "two"},
        sealed,
        sealed,
    ]
    chunks = [delta({"reasoning_details": [piece]}) for piece in pieces]
    async with serving(events(*chunks, delta({"tool_calls": [TRACKING]}, "stop")), OK) as server:
        model = model_at(server.url, "openrouter/x")
        reply = await model.complete(WITH_TOOLS, lambda text: None)
        await model.complete(replace(WITH_TOOLS, messages=(reply.to_message(),)))
    first = text | {"text": "Look it up.", "format": "f", "signature": "one"}
    assert server.bodies[1]["messages"][0]["reasoning_details"] == [first, *pieces[3:]]


async def test_ollama_is_offered_no_tools_when_it_may_call_none():
    async with serving(OK) as server:
        await model_at(server.url, "ollama/x").complete(replace(WITH_TOOLS, tool_choice="none"))
    assert set(server.bodies[0]) == {"model", "messages"}


@pytest.mark.parametrize(
    ("said_before", "roles"), [("Hi!", ["user", "assistant", "user"]), ("", ["user"])]
)
async def test_mistral_gets_no_blank_reply_and_no_history_that_ends_in_one(said_before, roles):
    history = (Message("user", "Hi"), Message("assistant", said_before))
    async with serving(OK) as server:
        await model_at(server.url, "mistral/x").complete(replace(WITH_TOOLS, messages=history))
    assert [message["role"] for message in server.bodies[0]["messages"]] == roles


@pytest.mark.parametrize("field", [{"enum": [[1, 2], [3, 4]]}, {"const": {"a": 1}}])
async def test_a_schema_that_anthropic_cannot_express_is_asked_for_in_words(field):
    output = OutputSchema("x", {"type": "object", "properties": {"size": field}})
    async with serving(CLAUDE_OK) as server:
        await model_at(server.url, CLAUDE).complete(replace(HELLO, output=output))
    assert json.dumps(field) in server.bodies[0]["system"][0]["text"]
