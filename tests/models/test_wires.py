"""What holds for each of the three APIs, over real sockets."""

import asyncio
import gc
import json
import os
import socket
import ssl
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import trustme
from aiohttp import web

from fanfold.engine.errors import StepError
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.usage import Usage
from fanfold.models import Message, OutputSchema, Prompt, Reply, ToolCall, ToolSpec
from fanfold.models.registry import Models
from fanfold.testing import ScriptedEndpoint, cut_off, http_error, tool_call
from tests.models.support import HELLO, WITH_TOOLS, call, model_at, refuse, said, serving

pytestmark = pytest.mark.parametrize(
    "name", ["openai/gpt-4.1", "openai/gpt-4.1-pro", "anthropic/small"]
)
streamed_or_not = pytest.mark.parametrize(
    "on_text", [None, lambda text: None], ids=["whole", "stream"]
)


@pytest.fixture
def no_proxy(monkeypatch):
    for variable in list(os.environ):
        if variable.lower().endswith("_proxy"):
            monkeypatch.delenv(variable)


@streamed_or_not
async def test_text_and_usage_come_back_under_the_name_used(name, on_text):
    usage = Usage.of_call(name, 100, 7, cached_input_tokens=60)
    with ScriptedEndpoint([Reply("Grüße, 世界", usage=usage)]) as endpoint:
        reply = await model_at(endpoint.url, name).complete(replace(HELLO, max_tokens=90), on_text)
    assert reply.text == "Grüße, 世界"
    assert reply.usage.by_model[name] | {"cost_usd": None} == usage.by_model[name]
    assert endpoint.prompts == [replace(HELLO, max_tokens=90)]
    assert endpoint.requests[0].get("stream", False) == (on_text is not None)


async def test_text_arrives_piece_by_piece(name):
    heard = []
    with ScriptedEndpoint("one two three") as endpoint:
        await model_at(endpoint.url, name).complete(HELLO, heard.append)
    assert heard == ["one", " two", " three"]


@streamed_or_not
async def test_a_batch_of_calls_and_its_results_go_round(name, on_text):
    batch = ["Looking.", tool_call("track", order="10 42"), tool_call("track")]
    with ScriptedEndpoint([batch, "Found."]) as endpoint:
        model = model_at(endpoint.url, name)
        first = await model.complete(WITH_TOOLS, on_text)
        results = [Message("tool", "depot", tool_call_id=each.id) for each in first.tool_calls]
        history = (*WITH_TOOLS.messages, first.to_message(), *results)
        second = await model.complete(replace(WITH_TOOLS, messages=history), on_text)
    assert (first.text, first.finish) == ("Looking.", "tool_calls")
    assert [each.arguments for each in first.tool_calls] == [{"order": "10 42"}, {}]
    assert second.text == "Found."
    assert endpoint.prompts[1].messages == tuple(replace(each, extras={}) for each in history)


async def test_a_damaged_history_is_repaired(name):
    calls = tuple(ToolCall(id, "track", {}) for id in "abc")
    history = (
        Message("tool", "its call left the window", tool_call_id="z"),
        Message("assistant", "", calls),
        Message("tool", "third", tool_call_id="c"),
        Message("user", "Hurry"),
        Message("tool", "first", tool_call_id="a"),
    )
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, name).complete(replace(WITH_TOOLS, messages=history))
    orphan, _, a, b, c, hurry = endpoint.prompts[0].messages
    assert (orphan.role, a.text, c.text, hurry.text) == ("user", "first", "third", "Hurry")
    assert b.tool_call_id == "b"
    assert "interrupted" in b.text


@streamed_or_not
async def test_a_reply_that_ran_out_of_tokens_says_so_and_its_call_is_not_usable(name, on_text):
    with ScriptedEndpoint([Reply("", (tool_call("track"),), "truncated")]) as endpoint:
        reply = await model_at(endpoint.url, name).complete(WITH_TOOLS, on_text)
    assert (reply.finish, reply.tool_calls[0].arguments) == ("truncated", None)


async def test_an_output_schema_and_a_forced_tool_reach_the_endpoint(name):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    prompt = replace(WITH_TOOLS, output=OutputSchema("count", schema), tool_choice="track")
    with ScriptedEndpoint([{"n": 3}]) as endpoint:
        reply = await model_at(endpoint.url, name).complete(prompt)
    assert json.loads(reply.text) == {"n": 3}
    assert endpoint.prompts[0].output.schema == schema | {"additionalProperties": False}
    assert endpoint.prompts[0].tool_choice == "track"


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (http_error(400), "invalid_request"),
        (http_error(400, "prompt is too long"), "context_length"),
        (http_error(401), "auth_failure"),
        (http_error(404, "The model does not exist"), "not_found"),
        (http_error(429, code="insufficient_quota"), "quota"),
    ],
)
async def test_a_permanent_error_is_sent_once(name, error, code):
    with ScriptedEndpoint(lambda _: error) as endpoint, pytest.raises(StepFailed) as failed:
        await call(model_at(endpoint.url, name))
    assert (failed.value.failure.code, len(endpoint.requests)) == (code, 1)


async def test_only_the_step_retries_a_server_error(name):
    with ScriptedEndpoint([http_error(529), "fine"]) as endpoint:
        with pytest.raises(StepError) as error:
            await model_at(endpoint.url, name).complete(HELLO)
        assert (error.value.permanent, len(endpoint.requests)) == (False, 1)


async def test_a_cut_stream_is_asked_for_again_and_no_text_is_heard_twice(name):
    heard = []
    with ScriptedEndpoint([cut_off("one two"), "one two three"]) as endpoint:
        reply = await call(model_at(endpoint.url, name), on_text=heard.append)
    assert "".join(heard) == reply.text == "one two three"


async def test_an_unreachable_endpoint_gives_one_clear_message(name):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        with pytest.raises(StepError) as error:
            await model_at(url, name).complete(HELLO)
    assert str(error.value) == (
        f"cannot reach {name} at {url}: Connection refused. "
        "Check the address, and that the server is up."
    )


@streamed_or_not
@pytest.mark.parametrize("kind", ["text/html", "application/json"])
async def test_a_page_in_place_of_a_reply_points_at_the_base_url(name, on_text, kind):
    async with serving(web.Response(text="<html>Sign in</html>", content_type=kind)) as server:
        with pytest.raises(StepError, match="check its base URL"):
            await model_at(server.url, name).complete(HELLO, on_text)


async def test_keys_and_headers_are_sent_but_never_traced(name, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", " sk-very-secret-1\r\n")
    events = []
    async with serving(refuse("bad key sk-very-secret-1 for team-secret-2", 401)) as server:
        model = model_at(
            server.url, name, api_key_env="GATEWAY_KEY", headers={"x-team": "team-secret-2"}
        )
        with pytest.raises(StepFailed, match="check GATEWAY_KEY") as failed:
            await call(model, events=events)
    headers = server.requests[0].headers
    assert headers["x-team"] == "team-secret-2"
    assert (headers.get("x-api-key") or headers["authorization"]).endswith("sk-very-secret-1")
    assert "secret" not in str(failed.value) + str(events)


@streamed_or_not
async def test_calls_in_a_row_share_a_connection(name, on_text, monkeypatch):
    connect, opened = socket.socket.connect, []
    monkeypatch.setattr(socket.socket, "connect", lambda s, to: opened.append(to) or connect(s, to))
    with ScriptedEndpoint("one two") as endpoint:
        model = model_at(endpoint.url, name)
        for _ in range(3):
            await model.complete(HELLO, on_text)
    assert len(opened) == 1


async def test_any_python_string_can_be_sent(name):
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, name).complete(Prompt("", [Message("user", "a\ud800\0b")]))
    assert endpoint.prompts[0].messages[0].text == "a?\0b"


async def test_calls_are_not_held_back_by_a_connection_pool(name):
    all_arrived = asyncio.Barrier(130)

    async def answer(_):
        await all_arrived.wait()
        return "ok"

    with ScriptedEndpoint(answer) as endpoint:
        model = model_at(endpoint.url, name)
        await asyncio.wait_for(asyncio.gather(*(model.complete(HELLO) for _ in range(130))), 60)
    assert endpoint.peak_concurrency == 130


def test_loops_share_a_model_and_leave_no_connection_open(name, monkeypatch):
    models = Models()
    with ScriptedEndpoint("ok") as endpoint, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ResourceWarning)
        for variable, value in endpoint.env.items():
            monkeypatch.setenv(variable, value)
        with ThreadPoolExecutor(3) as threads:
            replies = list(
                threads.map(lambda _: asyncio.run(models.get(name).complete(HELLO)), range(6))
            )
        models = None
        gc.collect()
    assert [reply.text for reply in replies] == ["ok"] * 6
    assert [each for each in warned if "unclosed" in str(each.message).lower()] == []


async def test_a_model_dropped_while_its_loop_runs_on_raises_no_alarm(name, caplog):
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, name).complete(HELLO)
        gc.collect()
    assert "Unclosed" not in caplog.text


async def test_the_proxy_variables_hold(name, monkeypatch, no_proxy):
    async with serving(refuse("proxy")) as proxy, serving(refuse("direct")) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        with pytest.raises(StepError, match="400: proxy"):
            await model_at(server.url, name).complete(HELLO)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(StepError, match="400: direct"):
            await model_at(server.url, name).complete(HELLO)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_a_private_authority_is_trusted_once_named(name, variable, monkeypatch, no_proxy):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    async with serving(refuse("reached"), tls=tls) as server:
        with pytest.raises(StepError, match="set SSL_CERT_FILE") as error:
            await model_at(server.url, name).complete(HELLO)
        assert error.value.permanent
        monkeypatch.setenv(variable, "ca.pem")
        with pytest.raises(StepError, match="reached"):
            await model_at(server.url, name).complete(HELLO)


@pytest.mark.parametrize("tool", ["météo", "deep research", "<lambda>", "天気", "x" * 70, "1st"])
async def test_a_tool_of_any_name_is_called_by_its_own(name, tool):
    tools = [
        ToolSpec(each, "", {"properties": {"größe": {"type": "integer"}}})
        for each in (tool, tool + "?")
    ]

    def call_first(prompt):
        [parameter] = prompt.tools[0].parameters["properties"]
        return [tool_call(prompt.tools[0].name, **{parameter: 1}), tool_call("multi.parallel")]

    with ScriptedEndpoint([call_first, "ok"]) as endpoint:
        model, prompt = model_at(endpoint.url, name), replace(HELLO, tools=tools, tool_choice=tool)
        reply = await model.complete(prompt)
        await model.complete(replace(prompt, messages=(*HELLO.messages, reply.to_message())))
    calls = [(each.name, each.arguments) for each in reply.tool_calls]
    assert calls == [(tool, {"größe": 1}), ("multi.parallel", {})]


async def test_a_limit_that_an_answer_has_used_up_is_waited_for(name):
    answers = {
        "chat": said({"content": "ok"}),
        "responses": {"status": "completed", "output": []},
        "messages": {"content": [], "stop_reason": "end_turn"},
    }
    headers = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1m"}
    body = {key: value for each in answers.values() for key, value in each.items()}
    async with serving(web.json_response(body, headers=headers)) as server:
        model = model_at(server.url, name)
        await call(model)
        assert model.pacer.try_enter(0) is None


async def test_a_cap_on_the_answer_leaves_room_for_reasoning_once_that_is_seen(name):
    prompt = replace(HELLO, max_tokens=50, reasoning_is_extra=True)
    with ScriptedEndpoint([Reply("", finish="truncated"), "ok", "ok", "ok"]) as endpoint:
        model = model_at(endpoint.url, name)
        reply = await model.complete(prompt)
        await model.complete(prompt)
        await model.complete(replace(HELLO, max_tokens=50))
    assert (reply.text, reply.usage.model_calls) == ("ok", 2)
    assert [each.max_tokens for each in endpoint.prompts] == [50, 8242, 8242, 50]
