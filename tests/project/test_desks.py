"""The starter and the example desk do what the README and the manual show."""

import re
import shutil
from pathlib import Path

import pytest

from fanfold import Project
from fanfold.cli.app import invoke
from fanfold.project.starter import write_starter

ROOT = Path(__file__).parents[2]


@pytest.fixture
def starter(tmp_path):
    write_starter(tmp_path / "desk")
    return tmp_path / "desk"


@pytest.fixture
def example(tmp_path):
    source, unused = ROOT / "examples" / "support-desk", shutil.ignore_patterns(".*")
    return shutil.copytree(source, tmp_path / "support-desk", ignore=unused)


def test_check_finds_no_fault_in_either(starter, example, capfd):
    assert invoke(["check", str(starter), str(example), "--json"]) == 0
    assert capfd.readouterr().out == ""


async def test_the_starter_has_the_conversation_in_the_manual(starter):
    page = (ROOT / "docs" / "conversations.md").read_text(encoding="utf-8")
    table = page.partition("| customer | desk |\n|---|---|\n")[2].partition("\n\n")[0]
    said, answered = zip(*re.findall(r"\| (.*) \| (.*) \|", table), strict=True)
    async with Project.load(starter) as project:
        chat = project.conversation()
        replies = [" ".join((await chat.send(text)).reply.split()) for text in said]
    assert replies == list(answered)


async def test_the_readmes_first_message_is_answered_for_two_orders(example):
    message = re.search(r'-m "(.*)"', (ROOT / "README.md").read_text(encoding="utf-8"))[1]
    async with Project.load(example) as project:
        turn = await project.conversation().send(message)
    assert [(each.target, each.status, each.values) for each in turn.requests] == [
        ("Shipping", "answered", {"order_id": "1042"}),
        ("Refunds", "answered", {"order_id": "1038"}),
    ]


async def test_the_example_remembers_a_cancellation_and_a_new_day(example):
    async with Project.load(example) as project:
        chat = project.conversation()
        for text in ("Cancel order 1043", "Yes", "Reschedule the delivery of order 1042"):
            await chat.send(text)
        day = re.search(r"will now come on (.*)\.", (await chat.send("In ten days")).reply)[1]
        reply = (await chat.send("Where are orders 1042 and 1043?")).reply
    assert f"should reach you on {day}." in reply
    assert "Order 1043 was cancelled" in reply
