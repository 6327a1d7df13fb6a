import re
from pathlib import Path

from fanfold.conversation.lines import LINES
from tests.agents.support import replies

DOCS = Path(__file__).parents[2] / "docs"


async def test_the_first_example_has_the_conversation_that_is_shown(chat_with):
    def book(bike, days):
        return {"code": "B7"}

    page = (DOCS / "agents.md").read_text(encoding="utf-8")
    source = re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
    table = page.partition("| customer | agent |\n|---|---|\n")[2].partition("\n\n")[0]
    said, answered = zip(*re.findall(r"\| (.*) \| (.*) \|", table), strict=True)
    assert await replies(await chat_with(source, tools=[book]), *said) == list(answered)


def test_every_built_in_line_is_listed_and_no_other():
    page = (DOCS / "abl-support.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`(\w+)`", page.partition("| about | keys |")[2])) == set(LINES)
