"""Whatever a step or a tool raises fails its own call, and nothing else."""

import asyncio
import concurrent.futures
import re
from pathlib import Path

import pytest

from fanfold import PipelineFailure, Project, astream, parallel, run, step
from fanfold.testing import tool_call
from tests.pipelines.helpers import make, python, write

AGENT = """\
    AGENT: Clerk
    GOAL: "Look"
    TOOLS:
      look() -> object
        description: "Look"
    FLOW:
      look:
        REASONING: false
        CALL: look
        RESPOND: "Seen."
        THEN: COMPLETE
"""


class Odd(BaseException):
    pass


def raising(errors, is_async):
    def look() -> dict:
        if errors:
            raise errors.pop()
        return {}

    async def later() -> dict:
        return look()

    later.__name__ = "look"
    return later if is_async else look


def two_turns(tool):
    async def talk():
        Path("agents").mkdir()
        write("agents/clerk.agent.abl", AGENT)
        async with Project.load(".", tools={"look": tool}) as project:
            chat = project.conversation()
            return [await chat.send("Look"), await chat.send("Look")]

    return asyncio.run(talk())


both_kinds = pytest.mark.parametrize("is_async", [False, True])
any_error = pytest.mark.parametrize(
    "error",
    [
        Odd(),
        KeyboardInterrupt(),
        SystemExit(1),
        GeneratorExit(),
        StopIteration(),
        asyncio.CancelledError(),
        concurrent.futures.CancelledError(),
        BaseExceptionGroup("several", [Odd()]),
    ],
    ids=repr,
)


@both_kinds
@any_error
def test_a_step_fails_and_its_neighbour_finishes(error, is_async):
    look = step(retry=1)(raising([error], is_async))
    output = run(parallel(look, make("other", script="done"), on_error="collect")).output
    assert (output["look"].code, output["other"]) == ("error", "done")


@both_kinds
@any_error
def test_a_tool_fails_and_the_conversation_goes_on(error, is_async):
    first, second = two_turns(raising([error], is_async))
    assert ([each.status for each in first.requests], second.reply) == (["failed"], "Seen.")


@pytest.mark.parametrize(
    "start",
    ["fanfold.run(block)", "asyncio.new_event_loop().run_until_complete(fanfold.arun(block))"],
)
def test_ctrl_c_inside_a_step_still_stops_the_program(start):
    source = f"""
        import asyncio, signal, fanfold

        @fanfold.step
        async def block() -> None:
            print("began")
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)

        {start}
    """
    done = python(write("job.py", source))
    assert (done.stdout, done.returncode) == ("began\n", -2)


async def test_a_long_text_is_cut_in_events_failures_and_what_a_model_is_told():
    look = raising([ValueError("no such row: " + "data " * 1_000_000)] * 2, False)
    asker = make("asker", tools=[look], script=[tool_call("look"), "Done."])
    flow = parallel(step(retry=1)(look), asker, on_error="collect")
    events = [event.to_dict() async for event in astream(flow)]
    told = asker.model.prompts[-1].messages[-1].text
    assert told == events[-1]["data"]["result"]["output"]["look"]["message"]
    assert re.fullmatch(r"no such row: [dat ]{3900,3980}… \[4,99\d,\d+ more characters]", told)
    assert len(str(events)) < 30_000


@pytest.mark.parametrize("inside", [2, 7, 12])
def test_a_cut_leaves_no_part_of_a_number(inside):
    text = "x" * (3949 - inside) + " 4111 1111 1111 1111 " + "y" * 5000
    with pytest.raises(PipelineFailure) as failed:
        run(step(retry=1)(raising([ValueError(text)], False)))
    assert "x … [" in str(failed.value)


def test_a_long_text_with_no_spaces_keeps_its_start():
    with pytest.raises(PipelineFailure, match=r'\{"row":"data",'):
        run(step(retry=1)(raising([ValueError('{"row":"data",' * 1000)], False)))


def test_an_exception_that_has_no_text_is_known_by_its_class():
    class Mute(Exception):
        def __str__(self):
            raise TypeError

    with pytest.raises(PipelineFailure, match="Mute"):
        run(step(retry=1)(raising([Mute()], False)))
