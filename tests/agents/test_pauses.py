"""Stored state: it resumes, it stays small, and no order of messages breaks it."""

import asyncio
import random

import pytest

from fanfold.engine.errors import Interrupted
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import lines, replies

PAYER = """
AGENT: {name}
GOAL: "Pay {name}"
TOOLS:
  pay(to: string) -> object
    confirm: always
FLOW:
  paying:
    REASONING: false
    CALL: pay("{name}")
    RESPOND: "Paid {name}."
    THEN: COMPLETE
"""
DESK = """
SUPERVISOR: Desk
GOAL: "Pay bills"
MULTI_INTENT:
  strategy: parallel
DELEGATE:
  - TO: Gas
    PURPOSE: "Pay for gas"
  - TO: Rent
    PURPOSE: "Pay the rent"
"""


async def test_two_branches_await_approval_and_a_bare_yes_approves_neither(chat_with):
    paid = []

    def pay(to):
        paid.append(to)

    calls = [tool_call(f"delegate_to_{name}", request=name) for name in ("Gas", "Rent")]
    chat = await chat_with(
        DESK,
        *(PAYER.format(name=name) for name in ("Gas", "Rent")),
        model=ScriptedModel([calls]),
        tools=[pay],
        runtime={"branch_questions": "ask", "merge": "join"},
    )
    gas, rent = (await chat.send("gas and rent")).questions
    assert ((await chat.send("yes")).questions, paid) == ([gas, rent], [])
    assert ((await chat.send("yes", reply_to=rent.id)).questions, paid) == ([gas], ["Rent"])
    assert ((await chat.send("yes")).reply, paid) == ("Paid Gas.", ["Rent", "Gas"])


async def test_an_interrupted_round_repeats_only_the_call_that_had_not_finished(load, disk):
    source = 'AGENT: Shop\nGOAL: "Rent"\nTOOLS:\n  stock(bike: string) -> object\n'
    calls, model = [], ScriptedModel([[tool_call("stock", bike=n) for n in "ab"], "Both here."])

    async def stock(bike):
        calls.append(bike)
        if calls == ["a", "b"]:
            await asyncio.Event().wait()

    project = await load(source, model=model, tools=[stock], store=disk)
    with pytest.raises(Interrupted) as stopped:
        async for event in project.conversation().stream("hi"):
            if (event.type, event.path) == ("step_end", "stock#0"):
                await project.aclose()
    project = await load(model=model, tools=[stock], store=disk)
    turn = await project.resume(stopped.value.run_id)
    assert (turn.reply, calls, len(model.prompts)) == ("Both here.", ["a", "b", "b"], 2)


BUSY = """
AGENT: Shop
GOAL: "Rent out bikes"
TOOLS:
  book(bike: string, days: integer) -> object
    confirm: always
CONSTRAINTS:
  - REQUIRE days <= 7 BEFORE calling book
    ON_FAIL:
      RESPOND: "A week at most."
      COLLECT: days
ACTION_HANDLERS:
  top:
    THEN: menu
FLOW:
  global_digressions:
    - INTENT: hours
      DO:
        - RESPOND: "Nine to five."
        - RESUME
    - INTENT: demo
      DO:
        - CALL: book("demo", 1)
        - RESPOND: "Demo booked."
  menu:
    REASONING: false
    CLEAR: [bike, days]
    RESPOND: "Rent or chat?"
      ACTIONS:
        - BUTTON: "Top" -> top
    ON_INPUT:
      - IF: input == "rent"
        THEN: ask
      - IF: input == "chat"
        THEN: talk
  talk:
    REASONING: true
    EXIT_WHEN: input == "no"
    THEN: menu
  ask:
    REASONING: false
    GATHER:
      - bike:
          options: [city, tandem]
      - days:
          type: integer
    CORRECTIONS: true
    CALL: book
    ON_FAIL:
      THEN: menu
    RESPOND: "Booked."
    THEN: menu
"""
WORDS = ["rent", "chat", "city", "tandem", "3", "9", "yes", "no", "hours", "demo", "top", "eh"]


@pytest.mark.parametrize("seed", range(4))
async def test_any_order_of_messages_gets_replies_and_books_only_on_a_yes(chat_with, disk, seed):
    booked, rng = [], random.Random(seed)

    def book(bike, days):
        booked.append(days)

    def script(prompt):
        if prompt.output:
            return {}
        return rng.choice(["Hm?", "Fine.", tool_call("book", bike="city", days=2)])

    model = ScriptedModel(script) if seed % 2 else None
    chat = await chat_with(BUSY, model=model, tools=[book], store=disk)
    asked = False
    for word in rng.choices(WORDS, k=150):
        before, turn = len(booked), await chat.send(word)
        assert (turn.status, bool(turn.reply)) == ("active", True)
        assert len(booked) - before == (asked and word == "yes")
        asked = any(question.kind == "confirmation" for question in turn.questions)
    assert max(booked) <= 7
    store = open_store(disk)
    assert len((await store.conversation("c")).state) < 8000
    await store.aclose()


async def test_a_digression_during_a_confirmation_leaves_the_call_waiting(chat_with):
    def book(bike, days):
        return {}

    chat = await chat_with(BUSY, tools=[book])
    question = (await replies(chat, "rent", "city", "3"))[-1]
    assert lines(await chat.send("hours")) == ["Nine to five.", question]
    assert lines(await chat.send("yes"))[0] == "Booked."
