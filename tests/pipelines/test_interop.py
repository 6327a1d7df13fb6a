from pathlib import Path

import pytest

from fanfold import PipelineFailure, Project, aresume, arun
from fanfold.pipelines.configuration import current_runner
from fanfold.testing import ScriptedModel
from tests.pipelines.helpers import make, text_of, write

TRACKER = """\
    AGENT: Tracker
    GOAL: "Say where a parcel is"

    TOOLS:
      locate(parcel: string) -> {place: string}
        description: "Find a parcel"

    GATHER:
      parcel:
        prompt: "Which parcel?"
        type: string
        required: true

    FLOW:
      entry_point: find

      find:
        REASONING: false
        CALL: locate
          WITH:
            parcel: "{{parcel}}"
          AS: found
        ON_SUCCESS:
          - ELSE:
            RESPOND: "It is in {{found.place}}."
            THEN: COMPLETE
"""
TOOLS = """
    from fanfold import agent, step

    @agent
    def guess(parcel: str) -> str: ...

    @step
    def wrap(place: str) -> dict:
        return {"place": place}

    locate = guess >> wrap
"""


async def test_a_pipeline_calls_an_abl_agent_whose_tool_is_a_pipeline_in_one_run():
    Path("desk/agents").mkdir(parents=True)
    write("desk/agents/tracker.agent.abl", TRACKER)
    write("desk/tools.py", TOOLS)
    model = ScriptedModel(lambda prompt: f"depot {text_of(prompt)}")
    end = make("end", "x", "Tracker", script=[ValueError(), "done"], retry=1)

    async with Project.load("desk", model=model) as project:
        flow = project.agent("Tracker").map() >> end
        with pytest.raises(PipelineFailure):
            await arun(flow, parcel=["A", "B"], x=1, run_id="r")
        result = await aresume(flow, "r")

    assert text_of(end.model.prompts[-1]) == (
        '{"x": 1, "Tracker": ["It is in depot A.", "It is in depot B."]}'
    )
    assert (len(model.prompts), result.usage["model_calls"]) == (2, 3)
    store = current_runner().store
    assert [run.spec.id for run in await store.runs()] == ["r"]
    started = [each.path for each in await store.events("r") if each.type == "step_start"]
    inner = [path for path in started if path.startswith("Tracker#0/1")]
    assert len(inner) == len(set(inner))
    assert inner[-1].endswith("/wrap#0")


NOTES = """\
    AGENT: Notes
    GOAL: "Keep notes"
    MEMORY:
      persistent:
        - PATH: notes.all
          SCOPE: %s
          DEFAULT_VALUE: ""
    FLOW:
      save:
        REASONING: false
        SET: notes.all = notes.all + input
        RESPOND: "Have {{notes.all}}."
        THEN: COMPLETE
"""


def notes(scope):
    Path("agents").mkdir()
    write("agents/notes.agent.abl", NOTES % scope)
    return Project.load(".", store="memory://")


async def test_an_abl_step_saves_the_projects_memory_once_even_if_the_run_is_resumed():
    end = make("end", "x", script=[ValueError(), "done"], retry=1)
    async with notes("project") as project:
        flow = project.agent("Notes") >> end
        with pytest.raises(PipelineFailure):
            await arun(flow, message="a", run_id="r")
        assert (await arun(project.agent("Notes"), message="b")).output == "Have ab."
        await aresume(flow, "r")
        assert (await project.conversation().send("c")).reply == "Have abc."


async def test_an_abl_step_that_writes_a_users_memory_fails():
    async with notes("user") as project:
        with pytest.raises(PipelineFailure, match=r"Notes wrote notes\.all.*has no user"):
            await arun(project.agent("Notes"), message="a")
