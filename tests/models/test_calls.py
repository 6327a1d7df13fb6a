"""A model call as a step: replay, retry, fallback, slots and rate limits."""

import asyncio
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.engine.outcomes import StepFailed, Success
from fanfold.engine.retry import ONCE, RetryPolicy
from fanfold.models import Message, OutputSchema, Prompt, ToolCall, pacing
from fanfold.models.calls import TextOnce, call_model
from fanfold.models.errors import refusal
from fanfold.models.registry import ModelConfig, Models
from fanfold.stores.memory import MemoryStore
from fanfold.testing import ScriptedEndpoint, ScriptedModel, cut_off, delayed, http_error, tool_call
from tests.models.support import HELLO, TRACK, call, call_many, in_run, model_at

QUICK = RetryPolicy(base_delay=0)


def limited(model, **limits):
    return Models({"m": ModelConfig(model, **limits)}).get("m")


def test_a_prompt_survives_json():
    calls = (ToolCall("a", "track", None, "bad", {"m": {"sig": "s"}}),)
    history = (Message("assistant", "", calls), Message("tool", "x", (), "a", is_error=True))
    prompt = Prompt("s", history, (TRACK,), "none", OutputSchema("o", {}), 0, 5, {"seed": 1})
    assert Prompt.from_dict(json.loads(json.dumps(prompt.to_dict()))) == prompt


async def test_a_reply_is_traced_and_replayed_and_a_changed_prompt_is_asked_afresh():
    model, store, events = ScriptedModel([tool_call("track", n=1), "new"]), MemoryStore(), []
    first = await call(model, store=store, events=events)
    assert await call(model, store=store) == first
    assert (await call(model, Prompt("other"), store=store)).text == "new"
    [end] = [event.data for event in events if event.type == "step_end"]
    assert (end["model"], end["prompt"]) == ("scripted", HELLO.to_dict())
    assert end["reply"]["tool_calls"] == [{"name": "track", "arguments": {"n": 1}}]


async def test_errors_and_timeouts_are_retried():
    model = ScriptedModel([http_error(503), delayed(60, "late"), "ok"])
    assert (await call(model, timeout=0.2, retry=QUICK)).text == "ok"


async def test_a_fallback_model_answers_and_is_charged():
    main, spare = ScriptedModel([http_error(401)]), ScriptedModel("spare", name="spare")

    async def body(scope):
        reply = await call_model(scope.next("model"), main, HELLO, fallback_model=spare)
        return reply.text, list(scope.run.usage.by_model), scope.run.usage.model_calls

    store = MemoryStore()
    assert await in_run(body, store=store) == ("spare", ["spare"], 1)
    assert await in_run(body, store=store) == ("spare", ["spare"], 1)


async def test_a_retry_that_says_something_else_is_not_spliced_on():
    heard, model = [], ScriptedModel([cut_off("It is"), "It was sent"])
    reply = await call(model, on_text=heard.append, retry=QUICK)
    assert (heard, reply.text) == (["It", " is"], "It was sent")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("ab", max_size=12), st.lists(st.tuples(st.integers(0, 12), st.integers(1, 4))))
def test_however_a_stream_is_cut_its_text_is_heard_once(text, attempts):
    heard = []
    once = TextOnce(heard.append)
    for end, size in [*attempts, (len(text), 3)]:
        on_text = once.attempt()
        for at in range(0, end, size):
            on_text(text[:end][at : at + size])
    assert "".join(heard) == text


async def test_branches_share_their_slots_and_usage_equals_what_was_served():
    five_at_once = asyncio.Barrier(5)

    async def answer(_):
        await five_at_once.wait()
        return delayed(0.05, "a few words")

    async def body(scope):
        await call_many(scope, model_at(endpoint.url), 10)
        return scope.run.usage

    with ScriptedEndpoint(answer) as endpoint:
        usage = await in_run(body, model_slots=5)
    assert (endpoint.peak_concurrency, usage.model_calls) == (5, 10)
    assert usage.by_model["openai/small"] == endpoint.usage.by_model["small"]


async def test_a_429_uses_up_neither_attempts_nor_the_timeout():
    model = ScriptedModel([*[http_error(429, retry_after=0.15)] * 4, "ok"])
    assert (await call(model, timeout=0.3, retry=ONCE)).text == "ok"


async def test_a_429_pauses_every_call_to_the_model_even_those_waiting_for_a_slot():
    starts = []

    def answer(_):
        starts.append(time.monotonic())
        return delayed(0.01, http_error(429, retry_after=0.3)) if len(starts) == 1 else "ok"

    await in_run(lambda scope: call_many(scope, ScriptedModel(answer), 4), model_slots=1)
    assert len(starts) == 5
    assert min(starts[1:]) - starts[0] >= 0.3


async def test_a_wait_past_the_bound_fails_every_call_at_once():
    model = ScriptedModel(lambda _: http_error(429, retry_after=3600))
    outcomes = await in_run(lambda scope: call_many(scope, model, 50))
    assert {outcome.code for outcome in outcomes} == {"rate_limit"}
    assert "does not lift within 120s" in outcomes[-1].message
    assert len(model.prompts) == 1


async def test_a_model_that_only_refuses_is_given_up_and_later_tried_again(monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 0.2)
    answers = [http_error(429, retry_after=0.05)]
    model = ScriptedModel(lambda _: answers[0])
    with pytest.raises(StepFailed, match="does not lift"):
        await call(model)
    answers[0] = "back"
    await asyncio.sleep(0.4)
    assert (await call(model)).text == "back"


@pytest.mark.parametrize("retry_after", [True, False])
async def test_a_wide_fan_out_finishes_against_a_rate_limit_without_a_herd(retry_after):
    with ScriptedEndpoint("ok", requests_per_second=100, retry_after=retry_after) as endpoint:
        model = model_at(endpoint.url)
        outcomes = await in_run(lambda s: call_many(s, model, 200, retry=ONCE), model_slots=20)
    assert all(isinstance(outcome, Success) for outcome in outcomes)
    assert 200 < len(endpoint.requests) < 250


async def test_refusals_left_over_from_a_burst_do_not_slow_what_follows():
    pacer, busy = pacing.Pacer(), refusal("m", 429, "", {"Retry-After": "0.01"})
    answered_late = pacer.try_enter(0)
    for pauses in range(20):
        pacer.refused(pacing.Permit(pauses), busy)
        pacer.answered(answered_late, 0)
    # Twenty cuts of the rate would put ten seconds between these two.
    async with asyncio.timeout(5):
        tickets = [await pacer.enter("run", 0) for _ in range(2)]
    assert all(map(pacer.holds, tickets))


async def test_stated_requests_per_minute_are_spread_out():
    starts = []
    scripted = ScriptedModel(lambda _: starts.append(time.monotonic()) or "ok")
    began = time.monotonic()
    await in_run(lambda s: call_many(s, limited(scripted, requests_per_minute=3000), 75))
    assert starts[-1] - began >= (75 - 50) / 50


@pytest.mark.parametrize(
    ("limit", "calls"), [({"requests_per_minute": 3}, 3), ({"tokens_per_minute": 1100}, 2)]
)
async def test_calls_past_a_minutes_allowance_wait(limit, calls):
    scripted = ScriptedModel("word " * 600)
    model = limited(scripted, **limit)
    for _ in range(calls):
        await call(model)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call(model, timeout=0.05, retry=ONCE), 0.3)
    assert len(scripted.prompts) == calls
