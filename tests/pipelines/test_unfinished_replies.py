"""A reply that was cut short or refused is never passed off as an answer."""

import pytest

from fanfold import PipelineFailure, Project, agent, arun, run
from fanfold.models import Reply
from fanfold.providers import LiteLLMProvider
from fanfold.testing import ScriptedEndpoint, ScriptedModel, tool_call
from tests.pipelines.helpers import make, write

unfinished = pytest.mark.parametrize("finish", ["truncated", "refused"])


def look() -> str:
    return "seen"


@unfinished
@pytest.mark.parametrize("tools", [[], [look]])
@pytest.mark.parametrize(("returns", "text"), [(str, "First,"), (int, "12"), (list[int], "[1]")])
def test_it_fails_even_if_what_came_fits_the_type(finish, tools, returns, text):
    writer = make(
        "writer", script=lambda _: Reply(text, finish=finish), returns=returns, tools=tools
    )
    with pytest.raises(PipelineFailure) as failed:
        run(writer)
    assert failed.value.cause.code == f"reply_{finish}"


def test_a_cut_reply_is_asked_for_again_and_both_are_counted():
    result = run(make("writer", script=[Reply("First,", finish="truncated"), "All of it."]))
    assert (result.output, result.usage["model_calls"]) == ("All of it.", 2)


def test_a_refusal_goes_to_the_fallback_and_its_calls_are_not_made():
    refusal = Reply(tool_calls=[tool_call("look")], finish="refused")
    writer = make("writer", script=[refusal], tools=[look], fallback=make("spare", script="Spare."))
    assert (run(writer).output, len(writer.model.prompts)) == ("Spare.", 1)


@unfinished
def test_it_fails_through_a_provider_too(finish):
    with ScriptedEndpoint([Reply("First,", finish=finish)]) as endpoint:

        @agent(provider=LiteLLMProvider("openai/small", api_base=endpoint.url), retry=1)
        def writer(topic: str) -> str: ...

        with pytest.raises(PipelineFailure) as failed:
            run(writer, topic="x")
    assert failed.value.cause.code == f"reply_{finish}"


@unfinished
async def test_an_abl_agent_does_not_say_it_as_a_step_or_in_a_conversation(finish, tmp_path):
    (tmp_path / "agents").mkdir()
    write("agents/helper.agent.abl", 'AGENT: Helper\nGOAL: "Help"\n')
    model = ScriptedModel(lambda _: Reply("First,", finish=finish))
    async with Project.load(".", model=model) as project:
        turn = await project.conversation().send("How?")
        with pytest.raises(PipelineFailure):
            await arun(project.agent("Helper"), message="How?")
    assert (turn.status, "First" in turn.reply) == ("failed", False)
