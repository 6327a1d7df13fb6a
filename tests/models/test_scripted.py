"""The test doubles, held against the providers' own clients."""

import re
import runpy
from pathlib import Path

import anthropic
import openai
import pytest

from fanfold.engine.errors import StepError
from fanfold.testing import ScriptedEndpoint, ScriptedModel, tool_call
from tests.models.support import HELLO

HI = {"role": "user", "content": "Hi"}
ANSWER = ["On it now", tool_call("track", order="10 42")]


def test_the_openai_sdk_reads_a_stream():
    with (
        ScriptedEndpoint([ANSWER]) as endpoint,
        openai.OpenAI(base_url=endpoint.url, api_key="none") as client,
        client.chat.completions.stream(model="x", messages=[HI]) as stream,
    ):
        message = stream.get_final_completion().choices[0].message
    assert message.content == "On it now"
    assert message.tool_calls[0].function.arguments == '{"order": "10 42"}'


def test_the_anthropic_sdk_reads_a_stream():
    with (
        ScriptedEndpoint([ANSWER]) as endpoint,
        anthropic.Anthropic(base_url=endpoint.env["ANTHROPIC_BASE_URL"], api_key="none") as client,
        client.messages.stream(model="x", max_tokens=9, messages=[HI]) as stream,
    ):
        text, use = stream.get_final_message().content
    assert (text.text, use.input) == ("On it now", {"order": "10 42"})


def test_a_chat_history_that_providers_refuse_is_refused():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    asked = {"role": "assistant", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "a", "content": "x"}
    with ScriptedEndpoint("ok") as ep, openai.OpenAI(base_url=ep.url, api_key="none") as client:
        client.chat.completions.create(model="x", messages=[HI, asked, result])
        for messages in [], [HI, asked], [HI, result], [asked, HI, result], [asked, result, result]:
            with pytest.raises(openai.BadRequestError):
                client.chat.completions.create(model="x", messages=messages)


def test_a_messages_history_that_anthropic_refuses_is_refused():
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    result, text = {"type": "tool_result", "tool_use_id": "a"}, {"type": "text", "text": "x"}
    with (
        ScriptedEndpoint("ok") as endpoint,
        anthropic.Anthropic(base_url=endpoint.env["ANTHROPIC_BASE_URL"], api_key="none") as client,
    ):

        def answer(*blocks):
            turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": blocks}]
            client.messages.create(model="x", max_tokens=9, messages=[HI, *turns])

        answer(result, text)
        for blocks in [text], [text, result], [result, text | {"text": " "}]:
            with pytest.raises(anthropic.BadRequestError):
                answer(*blocks)


async def test_a_script_gives_its_answers_in_order_and_says_when_it_has_run_out():
    model = ScriptedModel([{"n": 1}, lambda prompt: prompt.system, KeyError("boom")])
    assert [(await model.complete(HELLO)).text for _ in "12"] == ['{"n":1}', "Be brief."]
    with pytest.raises(KeyError):
        await model.complete(HELLO)
    with pytest.raises(StepError, match="no answer left for call 4"):
        await model.complete(HELLO)
    assert model.prompts == [HELLO] * 4


def test_the_example_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    [example] = re.findall("```python\n(.*?)```", page, re.DOTALL)
    Path("example.py").write_text(example)
    assert runpy.run_path("example.py")["model"].prompts
