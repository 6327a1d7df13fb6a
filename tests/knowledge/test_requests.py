"""Which requests a message holds, what is recorded of them, and how a wrong answer is mended."""

import time

import pytest

from fanfold.engine.customers import Feedback
from fanfold.project.review import make_review
from fanfold.testing import tool_call
from tests.routing.hotel import Concierge, fates

FORGOT, PAYPAL = "I forgot my password", "Can I pay with PayPal"
RESET = "How do I reset my password"


async def recorded(project):
    batches = project._turns.services.store.requests()
    return [(row.text, row.missed) async for batch in batches for row in batch]


@pytest.mark.parametrize(
    ("text", "answered", "dropped"),
    [
        (f"{FORGOT}. {PAYPAL}?", [FORGOT, PAYPAL], []),
        (f"{PAYPAL}? {FORGOT}.", [PAYPAL, FORGOT], []),
        (f"{FORGOT}. Also please delete my account.", [FORGOT], ["please delete my account"]),
        (f"{FORGOT}, and I was charged twice", [FORGOT], ["I was charged twice"]),
        (f"I was charged twice and {FORGOT}", [FORGOT], ["I was charged twice"]),
        (f"{PAYPAL}? I cut my finger on the lid.", [PAYPAL], ["I cut my finger on the lid"]),
        (f"I smell burning. {RESET}?", [RESET], ["I smell burning"]),
        (f"{RESET}? The app keeps crashing.", [RESET], ["The app keeps crashing"]),
        (f"{RESET} and download my invoices?", [RESET], ["download my invoices"]),
        (
            f"{PAYPAL}? Is it possible to get a VAT form?",
            [PAYPAL],
            ["Is it possible to get a VAT form"],
        ),
    ],
)
async def test_each_clause_with_a_subject_of_its_own_has_a_fate(load, text, answered, dropped):
    turn = await load().conversation().send(text)
    assert [each.text for each in turn.requests if each.status == "answered"] == answered
    assert [each.text for each in turn.requests if each.status == "dropped"] == dropped
    assert all(f'"{words}"' in turn.reply for words in dropped)


@pytest.mark.parametrize(
    "text",
    [
        f"I can't log in. {RESET}?",
        f"{FORGOT}. How do I reset it?",
        f"{FORGOT}. {RESET}?",
        f"{FORGOT}, so I can't sign in",
        f"Hi! I'm a new customer. {PAYPAL}? Thanks",
        "Can I pay with Visa and PayPal?",
    ],
)
async def test_background_is_no_request(load, text):
    turn = await load().conversation().send(text)
    assert fates(turn) == [("help", "answered")]
    assert "can't help" not in turn.reply


@pytest.mark.parametrize(
    ("before", "also"), [(FORGOT, [("help", "answered")]), ("I paid with PayPal", [])]
)
async def test_a_statement_beside_a_specialists_request_may_be_one_too(load, before, also):
    turn = await load().conversation().send(f"{before}. Where is order 1001?")
    assert fates(turn) == [("Order_Tracker", "answered"), *also]


@pytest.mark.parametrize(
    ("text", "query", "rows"),
    [
        ("Do you sell running shoes?", "shoes", [("Do you sell running shoes?", True)]),
        ("Do you sell running shoes?", "footwear", [("Do you sell running shoes?", True)]),
        ("Got any vouchers?", "gift cards", [("Got any vouchers?", False)]),
        (f"Do you sell shoes? {PAYPAL}?", "shoes", [("Do you sell shoes", True), (PAYPAL, False)]),
        (f"{RESET}? {PAYPAL}?", f"{RESET}? {PAYPAL}?", [(RESET, False), (PAYPAL, False)]),
    ],
)
async def test_the_record_has_the_customers_words_and_not_a_models(load, text, query, rows):
    project = load(model=Concierge(tool_call("help", query=query)))
    await project.conversation().send(text)
    assert sorted(await recorded(project)) == sorted(rows)


@pytest.mark.parametrize("opened", [False, True])
async def test_an_unhelpful_answer_is_reviewed_and_a_section_mends_it(
    load, folder, monkeypatch, opened
):
    monkeypatch.setattr("fanfold.knowledge.library._PATIENCE", 120)
    monkeypatch.setattr("fanfold.knowledge.library._REST", 0)
    project, asked = load(), "Can I sell my gift card?"
    chat, services = project.conversation(), project._turns.services
    if opened:
        await chat.send("where is my order")
    turn = await chat.send(asked)
    assert "We sell digital gift cards" in turn.reply

    async def listed():
        groups = (await make_review(services, [])).groups
        return [(each.text.strip("?"), each.reasons) for g in groups for each in g.wordings]

    assert await listed() == []
    await services.store.add_feedback(Feedback(chat.id, turn.run, False, "null", time.time()))
    assert (asked.strip("?"), ["unhelpful"]) in await listed()

    with (folder / "help/gift-cards.md").open("a") as file:
        file.write(f"\n## {asked}\n\nWe do not buy them back.\n")
        file.write("\n## Do you sell gift cards?\n\nYes, from $10.\n")
    assert (await project.conversation().send(asked)).reply.endswith("We do not buy them back.")
    assert "from $10" in (await project.conversation().send("Do you sell gift cards?")).reply
