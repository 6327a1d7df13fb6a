import asyncio
import json
import uuid

import pytest
from pydantic import BaseModel, field_validator

from fanfold import (
    AgentOutputError,
    AgentTrace,
    PipelineFailure,
    RetryPolicy,
    agent,
    arun,
    configure,
    pipeline,
    run,
)
from fanfold.providers import LiteLLMProvider
from fanfold.testing import ScriptedEndpoint, ScriptedModel, http_error
from tests.pipelines.helpers import Provider, asked, broken, make


class Verdict(BaseModel):
    score: int


async def hang(prompt):
    await asyncio.Event().wait()


def test_an_agent_sends_its_docstring_and_its_one_input():
    provider = Provider(" an answer\n")

    @agent("any", provider=provider, max_tokens=9)
    def research(topic: str, ignored=1) -> str:
        """Research it.

        Briefly."""
        raise AssertionError("the body never runs")

    result = run(research, topic=["a"], other="never sent", tags=["t"])

    options = {"temperature": 0.7, "max_tokens": 9}
    assert provider.calls == [("['a']", "Research it.\n\nBriefly.", options)]
    assert (result.output, result.total_tokens, result.tags) == (" an answer\n", 15, ["t"])
    assert result.agent_traces == [AgentTrace("research", "ok", 7, 10, 5, 1, None)]
    assert result.usage["by_model"]["m"]["model_calls"] == 1
    assert uuid.UUID(result.run_id)
    assert research(topic="x") == " an answer\n"


def test_several_inputs_are_sent_as_json_in_parameter_order():
    both = make("both", "b", "a")
    run(both, a=1, b=uuid.UUID(int=0))
    assert asked(both) == [json.dumps({"b": str(uuid.UUID(int=0)), "a": 1})]


@pytest.mark.parametrize(
    "reply", ['{"score": "3"}', '```json\n{"score": 3}\n```', ' ```\r\n{"score":3}\r\n```\n']
)
def test_a_typed_reply_is_parsed_fenced_or_not(reply):
    judge = make("judge", "x", script=reply, returns=Verdict)
    assert judge(x="?") == Verdict(score=3)
    assert json.dumps(Verdict.model_json_schema()) in judge.model.prompts[0].system


def test_a_validator_is_applied_to_the_output_once():
    class Percent(BaseModel):
        value: float
        scale = field_validator("value")(lambda value: value * 100)

    assert make("share", script='{"value": 0.5}', returns=Percent)().value == 50


def test_an_unparsable_reply_is_retried_and_its_tokens_count():
    judge = make("judge", returns=Verdict, provider=Provider("no", '{"score": 1}'))
    result = run(judge)
    assert (result.total_tokens, result.agent_traces[0].attempts) == (30, 2)


def test_a_failure_names_the_run_the_agent_and_the_cause():
    with pytest.raises(PipelineFailure) as caught:
        run(make("judge", script="no", returns=Verdict), run_id="r1")
    failure = caught.value
    assert (failure.run_id, failure.node_name) == ("r1", "judge")
    assert isinstance(failure.cause, AgentOutputError)
    assert failure.cause.raw_output == "no"
    assert failure.__cause__ is failure.cause
    assert str(failure) == f"pipeline r1 failed at node 'judge': {failure.cause}"


@pytest.mark.parametrize(("own", "outer", "calls"), [(None, 2, 2), (4, 2, 4), (1, 5, 1)])
def test_the_nearest_retry_setting_wins(own, outer, calls):
    node = make("a", script=broken, retry=own)
    with pytest.raises(PipelineFailure):
        run(pipeline(node, retry=outer))
    assert len(asked(node)) == calls


def test_an_error_that_is_not_retryable_ends_the_attempts():
    node = make("a", script=broken, retry=RetryPolicy(retryable_exceptions=(KeyError,)))
    with pytest.raises(PipelineFailure):
        run(node)
    assert len(asked(node)) == 1


def test_a_timeout_is_per_attempt_and_names_the_agent_and_seconds():
    node = make("slow", script=hang, retry=2)
    with pytest.raises(PipelineFailure, match=r"slow timed out after 0\.02s") as caught:
        run(node, timeout=0.02)
    assert isinstance(caught.value.cause, TimeoutError)
    assert len(asked(node)) == 2


def test_a_fallback_runs_as_any_agent_does_under_the_primary_name():
    last = make("last", "x", returns=Verdict, provider=Provider(KeyError(), '{"score": 2}'))
    spare = make("spare", "x", script=hang, timeout=0.01, retry=1, fallback=last)
    first = make("first", "x", script=broken, retry=2, fallback=spare)
    after = make("after", "first", "x")

    result = run(first >> after, x="in")

    assert result.output == 'after({"first": "score=2", "x": "in"})'
    trace = AgentTrace("first", "ok", 7, 10, 5, 2, "primary failed, fell back: boom")
    assert result.agent_traces[:-1] == [trace]


def test_a_failed_fallback_fails_under_the_primary_name():
    first = make("first", script=broken, fallback=make("spare", provider=Provider(KeyError("k"))))
    with pytest.raises(PipelineFailure) as caught:
        run(first)
    assert (caught.value.node_name, type(caught.value.cause)) == ("first", KeyError)


def test_an_agent_with_a_run_id_parameter_receives_it():
    assert run(make("a", "run_id"), run_id="n7").output == "a(n7)"


def test_an_agent_with_no_model_takes_the_configured_one():
    @agent
    def greet(name: str) -> str: ...

    with pytest.raises(PipelineFailure, match="greet has no model"):
        greet(name="x")
    configure(model=ScriptedModel("hello"))
    assert greet(name="x") == "hello"


async def test_run_inside_a_loop_says_to_use_arun():
    with pytest.raises(RuntimeError, match="arun"):
        run(make("a"))
    assert (await arun(make("a", "x"), x=1)).output == "a(1)"


def test_a_refused_key_is_not_retried(monkeypatch):
    @agent("gpt-4o")
    def greet(name: str) -> str: ...

    with ScriptedEndpoint(lambda prompt: http_error(401)) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        with pytest.raises(PipelineFailure, match="401"):
            greet(name="x")
    assert len(endpoint.requests) == 1


def test_a_litellm_provider_adds_its_options_to_each_request():
    with ScriptedEndpoint("hi") as endpoint:
        provider = LiteLLMProvider("gpt-4o", api_base=endpoint.url, api_key="k", top_p=0.5)
        assert make("a", "x", provider=provider)(x="?") == "hi"
    (request,) = endpoint.requests
    assert (request["model"], request["top_p"], request["temperature"]) == ("gpt-4o", 0.5, 0.7)
    assert not {"api_base", "api_key"} & set(request)
