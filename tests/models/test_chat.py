"""Chat Completions, and the ways in which its endpoints differ."""

import json
from dataclasses import replace

import pytest
from aiohttp import web
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import BaseModel, HttpUrl

from fanfold.engine.errors import StepError
from fanfold.models import Message, OutputSchema, ToolCall
from fanfold.stores.memory import MemoryStore
from fanfold.testing.sdk_types import require
from tests.models.support import (
    HELLO,
    WITH_TOOLS,
    call,
    delta,
    events,
    model_at,
    refuse,
    said,
    serving,
)

OK = said({"content": "ok"})
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}


class Line(BaseModel):
    sku: str


class Order(BaseModel):
    lines: list[Line]
    note: str | None = None


class Linked(BaseModel):
    page: HttpUrl


class Loose(BaseModel):
    counts: dict[str, int]


class Defaulted(BaseModel):
    size: int = 1


def calling(arguments, id="", name="track", **more):
    return {"id": id, "function": {"name": name, "arguments": arguments}, **more}


async def sent(prompt, name="openai/small", on_text=None):
    async with serving(OK) as server:
        await model_at(server.url, name).complete(prompt, on_text)
    return server.bodies[0]


async def streamed(*chunks):
    async with serving(events(*chunks, delta({}, "stop"))) as server:
        return await model_at(server.url).complete(WITH_TOOLS, lambda text: None)


async def test_a_full_request_fits_the_types_of_the_openai_sdk():
    history = (Message("user", "Hi"), Message("assistant", "", (ToolCall("a", "track", {}),)))
    output = OutputSchema("an order!", Order.model_json_schema())
    prompt = replace(WITH_TOOLS, system="s", messages=history, output=output, tool_choice="track")
    body = await sent(replace(prompt, temperature=0, max_tokens=5), "gpt-4o", lambda text: None)
    require(body, CompletionCreateParamsStreaming)
    assert (body["temperature"], body["response_format"]["json_schema"]["name"]) == (0, "an_order_")


@pytest.mark.parametrize(
    ("shape", "strict"), [(Order, True), (Loose, False), (Defaulted, False), (Linked, False)]
)
async def test_output_is_strict_only_where_the_schema_allows(shape, strict):
    body = await sent(replace(HELLO, output=OutputSchema("x", shape.model_json_schema())))
    form = body["response_format"]["json_schema"]
    assert form["strict"] == strict
    assert (form["schema"] == shape.model_json_schema()) != strict


async def test_a_schema_that_is_no_object_is_asked_for_in_words():
    body = await sent(replace(HELLO, output=OutputSchema("x", {"type": "array"})))
    assert "response_format" not in body
    assert '{"type": "array"}' in body["messages"][0]["content"]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("gpt-4o-mini", {"temperature", "max_completion_tokens"}),
        ("gpt-5-mini", {"max_completion_tokens"}),
        ("o3", {"max_completion_tokens"}),
        ("azure/mine", {"temperature", "max_completion_tokens"}),
        ("ollama/llama3", {"temperature", "max_tokens"}),
        ("mistral/small", {"temperature", "max_tokens"}),
    ],
)
async def test_each_model_gets_the_fields_that_it_takes(name, fields):
    body = await sent(replace(HELLO, temperature=0.7, max_tokens=5), name)
    assert set(body) - {"model", "messages"} == fields


@pytest.mark.parametrize(
    ("message", "gone", "new"),
    [
        ("Unsupported value: 'temperature' does not support 0.7", {"temperature"}, set()),
        (
            "'max_tokens' is not supported. Use 'max_completion_tokens'",
            {"max_tokens"},
            {"max_completion_tokens"},
        ),
        ("This response_format type is unavailable now", {"response_format"}, set()),
        ("Unrecognized request argument supplied: stream_options", {"stream_options"}, set()),
    ],
)
async def test_a_refused_field_is_learned_and_traced(message, gone, new):
    output = OutputSchema("x", Line.model_json_schema())
    prompt, trace = replace(HELLO, temperature=0.7, max_tokens=5, output=output), []
    async with serving(refuse(message), OK, OK) as server:
        model = model_at(server.url)
        await model.complete(prompt, lambda text: None)
        await call(model, prompt, on_text=lambda text: None, events=trace)
    refused, second, third = server.bodies
    assert (set(refused) - set(second), set(second) - set(refused), third) == (gone, new, second)
    assert [len(event.data["adjusted"]) for event in trace if event.type == "step_end"] == [1]


async def test_a_wrong_value_is_not_worked_around():
    async with serving(refuse("Invalid 'temperature': decimal above maximum value")) as server:
        with pytest.raises(StepError, match="above maximum"):
            await model_at(server.url).complete(replace(HELLO, temperature=7))


@pytest.mark.parametrize("labels", [{"index": 0}, {}, {"index": 0, "id": "same"}])
async def test_streamed_calls_with_one_index_or_no_ids_stay_apart(labels):
    chunks = [delta({"tool_calls": [calling(json.dumps({"order": n}), **labels)]}) for n in "112"]
    reply, again = await streamed(*chunks), await streamed(*chunks)
    assert [each.arguments["order"] for each in reply.tool_calls] == ["1", "1", "2"]
    assert len({each.id for each in reply.tool_calls} - {""}) == 3
    assert reply == again


@pytest.mark.parametrize("repeated", [{"name": ""}, {"name": "track", "id": "a"}])
async def test_pieces_of_interleaved_calls_are_joined(repeated):
    reply = await streamed(
        delta({"tool_calls": [calling('{"order"', "a", index=0)]}),
        delta({"tool_calls": [calling("", "b", index=1)]}),
        delta({"tool_calls": [calling(': "1"}', index=0, **repeated)]}),
        delta({"tool_calls": [calling("", index=0, **repeated)]}),
    )
    assert reply.tool_calls == (ToolCall("a", "track", {"order": "1"}), ToolCall("b", "track", {}))


@pytest.mark.parametrize("arguments", ['{"order": ', "[1]", "null", "order=1", "[" * 5000])
async def test_arguments_that_do_not_parse_are_an_error_not_an_empty_call(arguments):
    [parsed] = (await streamed(delta({"tool_calls": [calling(arguments, "a")]}))).tool_calls
    assert parsed.arguments is None
    assert "not a valid JSON object" in parsed.error


async def test_a_signature_stays_on_its_own_call_after_a_resume_and_goes_to_no_other_model():
    batch, store = [calling("{}", "a", **SIGNED), calling("{}", "b")], MemoryStore()
    async with serving(said({"tool_calls": batch}), OK) as server:
        model = model_at(server.url, "gemini/pro")
        await call(model, WITH_TOOLS, store=store)
        replayed = await call(model, WITH_TOOLS, store=store)
        later = replace(WITH_TOOLS, messages=(*WITH_TOOLS.messages, replayed.to_message()))
        await model.complete(later)
    calls = server.bodies[1]["messages"][1]["tool_calls"]
    assert [each.get("extra_content") for each in calls] == [SIGNED["extra_content"], None]
    assert "c2ln" not in str(await sent(later))


async def test_mistral_gets_its_own_ids_and_order():
    history = (Message("assistant", "", (ToolCall("toolu_1", "track", {}),)), Message("user", "?"))
    body = await sent(replace(WITH_TOOLS, messages=history), "mistral/small", lambda text: None)
    _, asked, result, *_ = body["messages"]
    roles = ["user", "assistant", "tool", "assistant", "user"]
    assert [each["role"] for each in body["messages"]] == roles
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (len(result["tool_call_id"]), "stream_options" in body) == (9, False)


@pytest.mark.parametrize(
    ("name", "base", "path", "header"),
    [
        ("azure/mine", "/", "/openai/v1/chat/completions", "api-key"),
        (
            "azure/mine",
            "/openai/deployments/d?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
            "api-key",
        ),
        ("ollama/llama3", "", "/v1/chat/completions", "authorization"),
        ("openai/x", "/v1/chat/completions/", "/v1/chat/completions", "authorization"),
    ],
)
async def test_addresses_as_people_write_them(name, base, path, header, monkeypatch):
    monkeypatch.setenv("KEY", "k")
    async with serving(OK) as server:
        await model_at(server.url + base, name, api_key_env="KEY").complete(HELLO)
    assert (server.requests[0].path_qs, header in server.requests[0].headers) == (path, True)


@pytest.mark.parametrize("wrap", [dict, lambda error: events(delta({"content": "a"}), error)])
@pytest.mark.parametrize(
    ("status", "code"), [(429, "rate_limit"), (402, "quota"), (None, "server_error")]
)
async def test_an_error_inside_a_200_is_sorted_like_any_other(wrap, status, code):
    async with serving(wrap({"error": {"code": status, "message": "upstream"}})) as server:
        with pytest.raises(StepError, match="upstream") as error:
            await model_at(server.url).complete(HELLO, lambda text: None)
    assert error.value.code == code


async def test_a_stream_that_ends_early_but_cleanly_is_no_answer():
    async with serving(events(delta({"content": "The refund is"}))) as server:
        with pytest.raises(StepError, match="broke off"):
            await model_at(server.url).complete(HELLO, lambda text: None)


async def test_streams_with_comments_crlf_and_very_long_lines_are_read():
    long = "é" * 300_000
    chunk = json.dumps(delta({"content": long}), ensure_ascii=False)
    text = f': ping\r\n\r\ndata: {{"choices": []}}\r\n\r\ndata:{chunk}\r\n\r\ndata: [DONE]\r\n'
    async with serving(web.Response(text=text, content_type="text/event-stream")) as server:
        assert (await model_at(server.url).complete(HELLO, lambda text: None)).text == long


async def test_a_refusal_is_marked():
    async with serving(said({"content": None, "refusal": "No."})) as server:
        reply = await model_at(server.url).complete(HELLO)
    assert (reply.text, reply.finish) == ("No.", "refused")


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "7"}, {}, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, {}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, {}, 0),
        ({"Retry-After": "soon"}, {}, None),
        ({"Retry-After": "nan"}, {}, None),
        ({}, [{"error": {"details": [{"retryDelay": "12s"}]}}], 12),
        ({}, {"error": {"message": "Please try again in 1m2.5s. Visit"}}, 62.5),
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "250ms"}, {}, 0.25),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m0s"}, {}, 60),
        ({"x-ratelimit-remaining-requests": "9", "x-ratelimit-reset-requests": "9s"}, {}, None),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "4102444800000"}, {}, 60),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "soon"}, {}, None),
    ],
)
async def test_retry_after_in_each_of_its_forms(headers, body, seconds):
    async with serving(web.json_response(body, status=429, headers=headers)) as server:
        with pytest.raises(StepError) as error:
            await model_at(server.url).complete(HELLO)
    assert error.value.retry_after == seconds
