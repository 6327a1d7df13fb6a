"""A reference page opens with an example that runs as it is shown."""

import asyncio
import re
from pathlib import Path

import pytest

from fanfold.settings import load_settings
from fanfold.testing import ScriptedEndpoint, tool_call
from tests.manual.reader import follow, page, shell, terminal
from tests.server.serving import until
from tests.window.site import free_port

SHOWN = "agents cli detection knowledge learning python routing testing tools"


def opening(name):
    return page(name).partition("\n## ")[0]


def blocks(language, text):
    return re.findall(f"```{language}\n(.*?)```", text, re.S)


@pytest.mark.parametrize("name", SHOWN.split())
def test_the_opening_prints_what_is_shown(name):
    assert follow(opening(f"{name}.md"))


async def test_the_server_answers_as_is_shown():
    port, log = free_port(), Path("serve.log")
    text = opening("server.md").replace("localhost:8000", f"127.0.0.1:{port}")
    with terminal(f"{blocks('sh', text)[0].strip()} --port {port}", log):
        await until(lambda: "Serving" in log.read_text())
        assert len(await asyncio.to_thread(follow, text)) == 2


@pytest.mark.parametrize("example", blocks("toml", page("models.md")))
def test_a_models_settings_load(example, tmp_path):
    (tmp_path / "fanfold.toml").write_text(example, encoding="utf-8")
    assert load_settings(tmp_path).warnings == ()


def test_the_agent_with_a_model_books_after_a_yes():
    follow(opening("agents.md"))
    source = blocks("text", page("agents.md").partition("## An agent with a model")[2])[0]
    Path("rental/agents/bike-rental.agent.abl").write_text(source, encoding="utf-8")
    with ScriptedEndpoint([tool_call("book", bike="city", days=2), "Booked."]) as endpoint:
        chat = 'fanfold chat rental --model openai/gpt-6-luna -m "A city bike for 2 days" -m yes'
        printed = shell(chat, endpoint.env).communicate(timeout=120)[0]
    assert printed.splitlines() == [
        "Shall I go ahead with this: Reserve a bike (bike: city, days: 2)?",
        "[Yes]  [No]",
        "Booked.",
    ]
