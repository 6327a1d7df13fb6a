import asyncio
from contextlib import aclosing

import pytest

from fanfold import PipelineFailure, agent, arun, astream, resume, run, step
from fanfold.engine.step import Step
from fanfold.models.registry import ModelConfig, Models
from fanfold.pipelines.configuration import current_runner
from fanfold.pipelines.interop import as_node, with_models
from fanfold.pipelines.tool_loop import MAX_CALLS_AT_ONCE, MAX_ROUNDS
from fanfold.testing import ScriptedModel, tool_call
from fanfold.tools.python import as_tool
from tests.pipelines.helpers import asked, broken, make


def results(prompt):
    return [(each.text, each.is_error) for each in prompt.messages if each.role == "tool"]


def calling(calls):
    """Makes these calls, and then tells of their results."""
    return lambda prompt: " ".join(text for text, _ in results(prompt)) or calls


async def test_a_batch_of_calls_overlaps_under_a_cap():
    full, running, peak = asyncio.Event(), set(), []

    async def square(n: int) -> int:
        running.add(n)
        peak.append(len(running))
        if len(running) == MAX_CALLS_AT_ONCE:
            full.set()
        await full.wait()
        running.remove(n)
        return n * n

    calls = [tool_call("square", n=n) for n in range(100)]
    result = await arun(make("a", script=calling(calls), tools=[square]))
    assert result.output == " ".join(str(n * n) for n in range(100))
    assert max(peak) == MAX_CALLS_AT_ONCE
    trace = result.agent_traces[0]
    assert result.total_tokens == trace.input_tokens + trace.output_tokens > 0


def test_tool_errors_go_to_the_model_and_a_resume_repeats_no_call():
    tried = []

    def look_up(order: int) -> str:
        tried.append(order)
        raise LookupError("no such order")

    calls = [tool_call("look_up", order=1), tool_call("look_up", order="x"), tool_call("other")]
    node = make("a", script=[calls, ValueError(), "sorry"], retry=1, tools=[look_up])
    with pytest.raises(PipelineFailure):
        run(node, run_id="r")

    assert resume(node, "r").output == "sorry"
    _, before, after = node.model.prompts
    assert (tried, after) == ([1], before)
    assert results(after)[0] == ("no such order", True)
    assert [is_error for _, is_error in results(after)] == [True] * 3


def test_an_unparsable_reply_after_tools_retries_only_that_call():
    def one() -> int:
        return 1

    node = make("a", script=[tool_call("one"), "one", "1"], returns=int, tools=[one])
    assert node() == 1
    assert [len(prompt.messages) for prompt in node.model.prompts] == [1, 3, 5]


def test_a_model_that_never_stops_calling_tools_is_stopped():
    def again() -> str:
        return "more"

    node = make("a", script=lambda prompt: tool_call("again"), tools=[again])
    with pytest.raises(PipelineFailure, match="still calling tools"):
        node()
    assert len(asked(node)) == MAX_ROUNDS + 1


def test_a_pipeline_is_a_tool_inside_the_same_run():
    @step
    def split(text: str, times: int = 1) -> list[str]:
        return text.split() * times

    inner = split >> make("shout", "word").map()
    outer = make("outer", script=calling(tool_call("split_shout", text="p q")), tools=[inner])
    result = run(outer)
    assert (result.output, result.usage["model_calls"]) == ('["shout(p)", "shout(q)"]', 4)
    schema = as_tool(inner).parameters
    assert (list(schema["properties"]), schema["required"]) == (["text", "times"], ["text"])


class Checker:
    name = "Checker"
    param_names = ("order",)

    async def invoke(self, scope, inputs):
        async def check(scope):
            return {"checked": inputs["order"]}

        return await Step("tool").run(scope.next("check"), check, inputs)


def test_any_runnable_is_a_step():
    checker = as_node(Checker())
    flow = (checker.map() | make("note", "order")) >> make("end", "Checker")
    assert run(flow, order=[1]).output == "end([{'checked': 1}])"


def test_a_hosted_pipeline_uses_the_models_of_its_host():
    @agent("fast")
    def answer(question: str) -> str: ...

    models = Models({"fast": ModelConfig(ScriptedModel("from the host"))})
    assert run(as_node(with_models(answer, models)), question="?").output == "from the host"


async def test_a_stream_gives_text_and_ends_with_the_result():
    flow = make("a", script="one two three") >> make("b", "x", script="done")
    events = [event async for event in astream(flow, run_id="r")]
    text = "".join(e.data["text"] for e in events if (e.type, e.path) == ("text", "a#0"))
    assert text == "one two three"
    assert [(e.type, e.path) for e in events if e.type != "text"] == [
        ("run_start", ""),
        ("step_start", "a#0"),
        ("step_end", "a#0"),
        ("step_start", "b#0"),
        ("step_end", "b#0"),
        ("run_end", ""),
    ]
    assert events[-1].data["result"]["output"] == "done"
    assert [event async for event in astream(flow, run_id="r")] == events[-1:]


async def test_a_failed_stream_raises_after_its_last_event():
    with pytest.raises(PipelineFailure):
        async for event in astream(make("a", script=broken)):
            last = event
    assert (last.type, last.data["status"]) == ("run_end", "failed")


async def test_closing_a_stream_cancels_its_run():
    @step
    async def forever() -> None:
        await asyncio.Event().wait()

    async with aclosing(astream(forever, run_id="r")) as events:
        await anext(events)
    assert (await current_runner().store.run("r")).status == "cancelled"
