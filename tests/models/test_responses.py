"""OpenAI's Responses API, and the choice of it."""

from dataclasses import replace

import openai
import pytest

from fanfold.engine.errors import StepError
from fanfold.models import Message, OutputSchema
from fanfold.models.providers import PROVIDERS
from fanfold.stores.memory import MemoryStore
from fanfold.testing import ScriptedEndpoint, tool_call
from tests.models.support import HELLO, WITH_TOOLS, call, events, model_at, refuse, said, serving

NEWEST = "openai/gpt-6-astra"
USE_RESPONSES = "Function tools with reasoning_effort are not supported. Use /v1/responses"


def message(text, **more):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"m{text}", "role": "assistant", "status": "completed"}
    return {**item, "content": [part], **more}


def response(*output, status="completed", **more):
    return {"status": status, "output": list(output), "error": None, **more}


def after(reply):
    results = [Message("tool", "Oslo", tool_call_id=each.id) for each in reply.tool_calls]
    return replace(WITH_TOOLS, messages=(*WITH_TOOLS.messages, reply.to_message(), *results))


def apis(endpoint):
    return ["responses" if "input" in body else "chat" for body in endpoint.requests]


async def test_a_refusal_of_tools_moves_the_model_to_it_for_good():
    with ScriptedEndpoint("ok") as endpoint:
        model = model_at(endpoint.url, NEWEST)
        replies = [await model.complete(each) for each in (HELLO, WITH_TOOLS, WITH_TOOLS)]
    assert apis(endpoint) == ["chat", "chat", "responses", "responses"]
    assert [tuple(each.adjusted) for each in replies] == [(), ("used the Responses API",), ()]


@pytest.mark.parametrize(
    ("name", "config", "api"),
    [
        ("openai/gpt-5.5-pro", {}, "responses"),
        ("openai/gpt-5.3-codex", {}, "responses"),
        ("openai/gpt-6-luna", {"options": {"reasoning": {"effort": "low"}}}, "responses"),
        ("ollama/llama3", {"api": "responses"}, "responses"),
        ("openai/gpt-6-luna", {"api": "chat"}, "chat"),
    ],
)
async def test_a_name_or_a_setting_chooses_it(name, config, api):
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, name, **config).complete(WITH_TOOLS)
    assert set(apis(endpoint)) == {api}


async def test_at_openai_itself_a_newer_model_goes_straight_to_it(monkeypatch):
    with ScriptedEndpoint("ok") as endpoint:
        monkeypatch.setitem(PROVIDERS, "openai", replace(PROVIDERS["openai"], url=endpoint.url))
        for name in (NEWEST, "openai/gpt-4.1"):
            await model_at(None, name, api_key="k").complete(WITH_TOOLS)
    assert apis(endpoint) == ["responses", "chat"]


async def test_a_gateway_without_it_gets_tools_without_reasoning():
    answers = refuse(USE_RESPONSES), refuse("Not Found", 404), refuse(USE_RESPONSES)
    async with serving(*answers, said({"content": "ok"}), said({"content": "ok"})) as server:
        model = model_at(server.url, "openai/gpt-6-luna")
        await model.complete(WITH_TOOLS)
        await model.complete(WITH_TOOLS)
    assert [body.get("reasoning_effort") for body in server.bodies] == [None] * 3 + ["none"] * 2


async def test_an_effort_goes_where_each_api_wants_it():
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, NEWEST, options={"reasoning_effort": "low"}).complete(
            WITH_TOOLS
        )
    chat, responses = endpoint.requests
    assert (chat["reasoning_effort"], responses["reasoning"]) == ("low", {"effort": "low"})


@pytest.mark.parametrize("on_text", [None, lambda text: None], ids=["whole", "stream"])
async def test_reasoning_goes_back_after_a_resume_and_to_no_other_model(on_text):
    store = MemoryStore()
    with ScriptedEndpoint(
        [["Looking.", tool_call("track"), tool_call("track")], "a", "b"]
    ) as endpoint:
        model = model_at(endpoint.url, NEWEST, api="responses")
        await call(model, WITH_TOOLS, store=store, on_text=on_text)
        later = after(await call(model, WITH_TOOLS, store=store))
        await model.complete(later)
        await model_at(endpoint.url, "openai/other", api="responses").complete(later)
    _, own, other = endpoint.requests
    kinds = [item.get("type") for item in own["input"]]
    assert kinds == [
        "message",
        "reasoning",
        "message",
        *["function_call"] * 2,
        *["function_call_output"] * 2,
    ]
    assert (own["store"], "rs_" in str(other["input"])) == (False, False)


async def test_its_items_are_kept_from_chat_completions():
    with ScriptedEndpoint([tool_call("track"), "ok"]) as endpoint:
        first = await model_at(endpoint.url, "openai/x", api="responses").complete(WITH_TOOLS)
        assert (await model_at(endpoint.url, "openai/x").complete(after(first))).text == "ok"


@pytest.mark.parametrize("content", [{}, {"encrypted_content": "stale"}])
async def test_reasoning_that_cannot_be_used_is_left_out_with_the_ids_that_need_it(content):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], **content}
    asked = {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "c",
        "name": "track",
        "arguments": "",
    }
    async with serving(response(reasoning, message("Hm"), asked)) as server:
        first = await model_at(server.url, NEWEST, api="responses").complete(WITH_TOOLS)
    with ScriptedEndpoint("ok") as endpoint:
        await model_at(endpoint.url, NEWEST, api="responses").complete(after(first))
    assert not any("id" in item for item in endpoint.requests[-1]["input"])
    assert endpoint.prompts[0].messages[1].text == "Hm"


async def test_neither_a_summary_of_reasoning_nor_a_remark_is_part_of_the_answer():
    remark, answer, heard = message("Let me see.", phase="commentary"), message("{}"), []
    stream = events(
        {"type": "response.reasoning_summary_text.delta", "delta": "Secret."},
        {"type": "response.output_item.added", "item": remark},
        {"type": "response.output_text.delta", "item_id": remark["id"], "delta": "Let me see."},
        {"type": "response.output_text.delta", "item_id": answer["id"], "delta": "{}"},
        {"type": "response.completed", "response": response(remark, answer)},
    )
    async with serving(stream) as server:
        reply = await model_at(server.url, NEWEST, api="responses").complete(HELLO, heard.append)
    assert (reply.text, heard) == ("{}", ["{}"])


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (response(status="failed", error={"code": "server_error", "message": "x"}), "server_error"),
        (response(status="failed", error={"code": "invalid_prompt"}), "invalid_request"),
        (response(status="queued"), "invalid_response"),
        ([{"type": "error", "code": "rate_limit_exceeded", "message": "x"}], "rate_limit"),
        ([{"type": "response.output_text.delta", "delta": "The refund is"}], "network_error"),
    ],
)
async def test_a_response_that_did_not_complete_is_an_error(answer, code):
    async with serving(events(*answer) if isinstance(answer, list) else answer) as server:
        with pytest.raises(StepError) as error:
            await model_at(server.url, NEWEST, api="responses").complete(HELLO, lambda text: None)
    assert error.value.code == code


async def test_a_refusal_is_marked_and_not_heard():
    declined, heard = message("") | {"content": [{"type": "refusal", "refusal": "No."}]}, []
    async with serving(response(declined)) as server:
        reply = await model_at(server.url, NEWEST, api="responses").complete(HELLO, heard.append)
    assert (reply.finish, heard) == ("refused", [])


async def test_a_refused_schema_is_asked_for_in_words():
    output = OutputSchema("x", {"type": "object", "properties": {}})
    refusal = refuse("Invalid parameter: 'text.format' of type 'json_schema' is not supported")
    async with serving(refusal, response(message("{}"))) as server:
        await model_at(server.url, NEWEST, api="responses").complete(replace(HELLO, output=output))
    assert ("text" in server.bodies[1], "JSON" in server.bodies[1]["instructions"]) == (False, True)


async def test_azure_has_it_outside_any_deployment():
    async with serving(response(message("ok"))) as server:
        url = f"{server.url}/openai/deployments/d?api-version=1"
        await model_at(url, "azure/d", api="responses").complete(HELLO)
    assert server.requests[0].path_qs == "/openai/v1/responses"


def test_the_official_client_reads_the_scripted_stream():
    with (
        ScriptedEndpoint([["One two", tool_call("track", order="1")]]) as endpoint,
        openai.OpenAI(base_url=endpoint.url, api_key="k") as client,
        client.responses.stream(model="gpt-6-luna", input="Hi") as stream,
    ):
        final = stream.get_final_response()
    assert (final.output_text, final.output[-1].arguments) == ("One two", '{"order": "1"}')


@pytest.mark.parametrize(
    ("second", "output", "text"),
    [("Yes.", None, "Yes."), (" No.", None, "Yes. No."), ("{}", OutputSchema("x", {}), "{}")],
)
async def test_a_message_that_is_repeated_counts_once(second, output, text):
    items, heard = [message("Yes."), message(second) | {"id": "other"}], []
    deltas = [
        {
            "type": "response.output_text.delta",
            "item_id": item["id"],
            "delta": item["content"][0]["text"],
        }
        for item in items
    ]
    stream = events(*deltas, {"type": "response.completed", "response": response(*items)})
    async with serving(stream) as server:
        model = model_at(server.url, NEWEST, api="responses")
        reply = await model.complete(replace(HELLO, output=output), heard.append)
    assert (reply.text, "".join(heard)) == (text, "Yes." if output else text)
