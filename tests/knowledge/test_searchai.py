"""A `searchai` tool is served by a folder of articles, or by a function."""

import pytest

from fanfold import Project
from fanfold.project.check import check_paths
from fanfold.testing import ScriptedModel, tool_call

ADVISER = """\
AGENT: Adviser
GOAL: "Answer questions"
TOOLS:
  find(query: string) -> {results: object[]}
    description: "Search the help pages."
    type: searchai
    index_id: "shop-help-v2"
    kb_name: "Shop Help"
    search_instructions: "Ask in English."
"""
FLOW = """\
FLOW:
  look:
    REASONING: false
    PARALLEL:
      - CALL: find(input) AS found
    RESPOND: "Found [{{#each found.results}}{{title}}{{/each}}]"
    THEN: COMPLETE
"""
QUESTION = "Do you sell gift cards?"


@pytest.fixture
def adviser(tmp_path):
    def adviser(source, table=None, tools=""):
        folder = tmp_path / "adviser"
        for name, text in {
            "agents/adviser.agent.abl": source,
            "help/gifts.md": "# Gift cards\n\nWe sell digital gift cards from $10 to $200.\n",
            "fanfold.toml": f'[knowledge."{table}"]\nfolder = "help"\n' if table else "",
            "tools.py": tools,
        }.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return adviser


async def replies(folder, *messages, **settings):
    assert not check_paths([folder]).diagnostics
    async with Project.load(folder, **settings) as project:
        assert not project.warnings
        return [(await project.conversation().send(each)).reply for each in messages]


@pytest.mark.parametrize("table", ["find", "shop-help-v2", "Shop Help"])
async def test_a_table_of_the_tools_name_index_or_knowledge_base_serves_it(adviser, table):
    said = await replies(adviser(ADVISER + FLOW, table), QUESTION, "Who won the match?")
    assert said == ["Found [Gift cards]", "Found []"]


async def test_a_function_serves_it(adviser):
    tools = "def find(query: str):\n    return {'results': [{'title': query}]}\n"
    assert await replies(adviser(ADVISER + FLOW, tools=tools), "Locks") == ["Found [Locks]"]


async def test_a_model_is_given_the_instructions_and_its_sources_are_named(adviser):
    model = ScriptedModel([[tool_call("find", query=QUESTION)], "We do."])
    said = await replies(adviser(ADVISER, "shop-help-v2"), QUESTION, model=model)
    assert said == ["We do.\n\nSources: Gift cards"]
    assert "Ask in English." in model.prompts[0].tools[0].description


def test_check_says_how_to_serve_one_that_nothing_serves(adviser):
    (found,) = check_paths([adviser(ADVISER)]).diagnostics
    assert (found.code, "[knowledge.find]" in found.help) == ("FF_UNSUPPORTED", True)
