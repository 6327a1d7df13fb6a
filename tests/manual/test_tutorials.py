"""The tutorials, followed from their own text."""

import asyncio
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from fanfold.testing import ScriptedEndpoint
from tests.console.browser import chromium
from tests.manual.reader import follow, page, terminal
from tests.server.serving import until
from tests.window.site import Window, free_port


def test_the_batch_job_fails_resumes_and_is_exported_with_no_key():
    keyless, with_model = page("tutorial-batch.md").split("## 5. Use a real model")
    assert "fanfold resume monday" in follow(keyless)

    with ScriptedEndpoint(lambda prompt: {"topic": "product"}) as endpoint:
        follow(with_model, env=endpoint.env)
    assert len(endpoint.prompts) == 4


def test_the_desk_gains_a_specialist_and_passes_its_scenarios():
    assert follow(page("tutorial-desk.md"))[-1] == "fanfold test desk"


@pytest.mark.browser
async def test_the_desk_answers_a_customer_on_the_shops_page():
    site, desk = free_port(), free_port()
    text = re.sub(
        r"\b[38]000\b", lambda m: str(site if m[0] == "3000" else desk), page("tutorial-desk.md")
    ).replace("fanfold serve desk\n", f"fanfold serve desk --port {desk}\n")
    address, question, answer = re.search(
        r'Open <(.*?)>.*? ask "(.*?)".*? answers "(.*?)"', text, re.S
    ).groups()
    await asyncio.to_thread(follow, text)

    with ExitStack() as terminals:
        for number, script in enumerate(re.findall(r"```sh\n(.*?)```", text, re.S)):
            log = Path(f"terminal-{number}.log")
            terminals.enter_context(terminal(script, log))
            await until(lambda log=log: "Serving" in log.read_text())
        async with chromium() as browser:
            tab = await browser.new_page()
            await tab.goto(address)
            window = await Window(tab).open()
            await window.say(question)
            await window.bubbles.get_by_text(answer).wait_for(timeout=60_000)
