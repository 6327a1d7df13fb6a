"""`ScriptedEndpoint` refuses what a provider would, and says why."""

import httpx
import pytest

from fanfold.testing import ScriptedEndpoint

HI = [{"role": "user", "content": "Hi"}]
GOOD = {
    "chat/completions": {"model": "small", "messages": HI},
    "responses": {"model": "gpt-6-luna", "input": HI},
    "messages": {"model": "claude-sonnet-5", "max_tokens": 2000, "messages": HI},
}
OPEN = {"type": "object", "properties": {"a": {"type": "string"}}}
NULLABLE = {f"f{n}": {"type": ["string", "null"]} for n in range(17)}
UNIONS = {"type": "object", "properties": NULLABLE, "additionalProperties": False}
MARKED = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}


def tools(name="find", **properties):
    parameters = {"type": "object", "properties": properties}
    return [{"type": "function", "function": {"name": name, "parameters": parameters}}]


def schema(**form):
    return {"type": "json_schema", "json_schema": {"name": "x", **form}}


CHAT = [
    ({"top_k": 3}, "top_k is an unknown parameter"),
    ({"temperature": "hot"}, "temperature must be"),
    ({"messages": [{"role": "user", "content": "a", "tone": 1}]}, "messages[0].tone is an unknown"),
    ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0].tool_call_id is required"),
    ({"stream_options": {"include_usage": True}}, "only allowed when stream"),
    ({"tools": tools("météo")}, "does not match"),
    ({"tools": tools("x" * 65)}, "does not match"),
    ({"response_format": schema(schema=OPEN, strict=True)}, "additionalProperties"),
    ({"response_format": schema(schema={"type": "array"})}, "of type object"),
    ({"model": "gpt-6-astra", "tools": tools()}, "Use /v1/responses"),
    ({"model": "gpt-6-astra", "reasoning_effort": "none"}, "does not support 'none'"),
    ({"model": "gpt-6-luna", "temperature": 0}, "temperature"),
    ({"model": "gemini-3", "tools": tools(a={"enum": ["b"]})}, "a type must be specified"),
    ({"model": "gemma-3", "messages": HI * 2}, "must alternate"),
]
RESPONSES = [
    ({"messages": HI}, "messages is an unknown parameter"),
    ({"tools": tools()}, "tools[0].function is an unknown"),
    ({"max_output_tokens": 5}, "at least 16"),
    ({"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}, "encrypted content"),
]
MESSAGES = [
    ({"response_format": {}}, "response_format is an unknown parameter"),
    ({"temperature": 0}, "temperature"),
    ({"output_config": {"format": {"type": "json_schema", "schema": UNIONS}}}, "union types (17)"),
    ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "must be greater"),
    ({"system": [MARKED] * 5}, "maximum of 4"),
    (
        {"tools": [{"name": "a", "input_schema": {"type": "object", "properties": {"é": {}}}}]},
        "key",
    ),
]


@pytest.fixture(scope="module")
def post():
    with (
        ScriptedEndpoint("ok", extra_fields=["min_p"]) as endpoint,
        httpx.Client(trust_env=False, timeout=120) as client,
    ):
        yield lambda path, change: client.post(f"{endpoint.url}/{path}", json=GOOD[path] | change)


@pytest.mark.parametrize("path", GOOD)
def test_a_sound_request_is_answered_with_the_extra_fields_that_were_named(post, path):
    assert post(path, {"min_p": 0.1}).status_code == 200


@pytest.mark.parametrize(
    ("path", "change", "why"),
    [
        (path, *case)
        for path, cases in zip(GOOD, (CHAT, RESPONSES, MESSAGES), strict=True)
        for case in cases
    ],
)
def test_a_faulty_request_gets_a_400_that_names_the_fault(post, path, change, why):
    answer = post(path, change)
    assert answer.status_code == 400
    assert why in answer.json()["error"]["message"]
