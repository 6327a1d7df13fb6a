import json
import re
from datetime import date
from pathlib import Path

from fanfold.conversation.messages import LINES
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


def example(page):
    return re.search(r"```text\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)[1]


def flow(*keys):
    step = "".join(f"    {key}\n" for key in ("REASONING: false", *keys, "THEN: COMPLETE"))
    return f'AGENT: Shop\nGOAL: "Serve"\nFLOW:\n  only:\n{step}'


async def test_the_example_of_gathering_fills_both_fields_from_one_message(chat_with):
    steps = flow("GATHER: [order_id, pickup]", 'RESPOND: "{{order_id}} {{pickup}}"')
    chat = await chat_with(steps + example("gather.md"))
    order, day = (await chat.send("Collect order 1042 on Friday")).reply.split()
    assert (order, date.fromisoformat(day).strftime("%A")) == ("1042", "Friday")


async def test_the_example_of_rules_asks_again_and_redacts(chat_with):
    paid = []

    def issue_refund(amount):
        paid.append(amount)
        return {}

    steps = flow("GATHER: [amount]", "CALL: issue_refund(amount)", 'RESPOND: "Ask al@example.com"')
    declared = (
        "TOOLS:\n  issue_refund(amount: number) -> object\n"
        'GATHER:\n  amount:\n    prompt: "How much?"\n    type: number\n'
    )
    chat = await chat_with(steps + declared + example("rules.md"), tools=[issue_refund])
    assert (await chat.send("500")).reply == "Refunds go up to 200. How much should it be?"
    assert ((await chat.send("150")).reply, paid) == ("Ask [REDACTED_EMAIL]", [150])


async def test_the_example_of_memory_knows_a_customer_again(load):
    project = await load(example("memory.md"))
    first = await replies(project.conversation(user_id="ada"), "Hello", "tandem")
    later = await replies(project.conversation(user_id="ada"), "Hello")
    assert first + later == ["Which bike?", "A tandem it is.", "Which bike? You have had a tandem."]


async def test_the_example_of_calls_at_once_answers_from_all_three(chat_with):
    def forecast(town):
        return {"wind": "west"}

    def free_bikes(depot):
        return {"count": len(depot)}

    def suggest_route(wind):
        return {"name": f"{wind} path"}

    chat = await chat_with(example("steps.md"), tools=[forecast, free_bikes, suggest_route])
    assert (await chat.send("Plan one")).reply == "Take the west path. The Harbour has 7 bikes."


async def test_the_example_of_a_file_takes_its_id(chat_with):
    page = (DOCS / "steps.md").read_text(encoding="utf-8")
    chat = await chat_with(re.findall(r"```text\n(.*?)```", page, re.S)[1])
    await chat.send("My bike is bent")
    turn = await chat.send(attachments=json.loads(re.search(r"attachments=(.*)\)", page)[1]))
    assert turn.reply == "I have added f_81 to your claim."


async def test_the_example_of_rich_content_gives_the_data_that_is_shown(chat_with):
    page = (DOCS / "rich-content.md").read_text(encoding="utf-8")
    turn = await (await chat_with(example("rich-content.md"))).send("Any bikes?")
    assert turn.rich_content == json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])
