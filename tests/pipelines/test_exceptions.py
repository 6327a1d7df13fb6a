"""Whatever a step or a tool raises fails its own call, and nothing else."""

import asyncio
import concurrent.futures
from pathlib import Path

import pytest

from fanfold import Project, parallel, run, step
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
