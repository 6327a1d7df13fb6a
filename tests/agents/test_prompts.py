"""What a model is told, and where."""

from datetime import UTC, datetime

import pytest

from fanfold.engine.scope import Scope
from fanfold.models import Reply
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, offered, results, talker, turns_of

SHOP = """
AGENT: Bike_Shop
GOAL: "Rent out bikes"
TOOLS:
  stock() -> object
    on_result:
      SET: tier = "gold"
"""
DESK = """
SUPERVISOR: Desk
GOAL: "Route"
DELEGATE:
  - TO: Refunds
    PURPOSE: "Refunds"
    WHEN: {when}
  - TO: Parcels
    PURPOSE: "Parcels"

AGENT: Refunds
GOAL: "Refund"
FLOW:
  say:
    REASONING: false
    RESPOND: "You get 12.50 EUR."
    THEN: COMPLETE

AGENT: Parcels
GOAL: "Track"
FLOW:
  say:
    REASONING: false
    RESPOND: "It comes on 5 May."
    THEN: COMPLETE
"""
BOTH = [
    tool_call("delegate_to_Refunds", request="Refund me"),
    tool_call("delegate_to_Parcels", request="where is it"),
]


def stock():
    return {"note": "third-party text"}


async def test_the_system_prompt_never_holds_a_value_and_each_round_extends_the_last(chat_with):
    model = ScriptedModel([tool_call("stock"), "We have some.", "Yes."])
    chat = await chat_with(SHOP, model=model, tools=[stock], variables={"city": "Oslo"})
    await chat.send("Any bikes?")
    await chat.send("Really?")
    first, second, later = model.prompts
    assert first.system == second.system == later.system
    assert first.system.startswith("You are Bike Shop.")
    assert list(second.messages[: len(first.messages)]) == list(first.messages)
    assert results(second)[0].endswith('Values that have changed:\n- tier: "gold"')
    assert all(text in context(later) for text in ("third-party text", "Oslo", "gold"))
    assert [each.text for each in later.messages[:2]] == ["Any bikes?", "We have some."]


async def test_a_profile_that_a_tool_brings_about_holds_in_the_same_turn(chat_with):
    profile = (
        'BEHAVIOR_PROFILE: vip\nPRIORITY: 1\nWHEN: tier == "gold"\nINSTRUCTIONS: "Be lavish."\n'
    )
    model = ScriptedModel([tool_call("stock"), "We have some."])
    source = SHOP + "USE BEHAVIOR_PROFILE: vip\n"
    await (await chat_with(source, profile, model=model, tools=[stock])).send("Any bikes?")
    first, second = model.prompts
    assert (first.system, "Be lavish." in second.messages[-1].text) == (second.system, True)


@pytest.mark.parametrize(("channel", "holds"), [("sms", True), ("web", False)])
async def test_a_profile_adds_rules_and_hides_tools_while_it_holds(chat_with, channel, holds):
    profile = (
        'BEHAVIOR_PROFILE: brief\nPRIORITY: 1\nWHEN: medium == "sms"\n'
        'CONSTRAINTS:\n  - "No lists"\nTOOLS:\n  HIDE: [stock]\n'
    )
    model = ScriptedModel([tool_call("stock"), "Hello."])
    source = SHOP + "USE BEHAVIOR_PROFILE: brief\n"
    chat = await chat_with(source, profile, model=model, tools=[stock], context={"medium": channel})
    turn = await chat.send("Any bikes?")
    assert ("No lists" in model.prompts[0].system) == holds
    assert ("stock" in offered(model.prompts[0])) != holds
    assert ("step_end" in [each.type for each in turn.events if "stock" in each.path]) != holds


async def test_a_profile_hides_its_tools_while_its_condition_cannot_be_judged(chat_with):
    profile = (
        "BEHAVIOR_PROFILE: guest\nPRIORITY: 1\nWHEN: known == false\nTOOLS:\n  HIDE: [stock]\n"
    )
    model = ScriptedModel("Hello.")
    source = SHOP + "USE BEHAVIOR_PROFILE: guest\n"
    await (await chat_with(source, profile, model=model, tools=[stock])).send("Any bikes?")
    assert "stock" not in offered(model.prompts[0])


async def test_today_is_the_customers_day(chat_with, monkeypatch):
    monkeypatch.setattr(Scope, "now", lambda _: datetime(2027, 1, 5, 23, tzinfo=UTC))
    model = ScriptedModel("Hello.")
    await (
        await chat_with(SHOP, model=model, tools=[stock], context={"timezone": "Asia/Tokyo"})
    ).send("Hi")
    assert model.prompts[0].system.endswith("Today is Wednesday, 2027-01-06 (Asia/Tokyo).")


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("order_id IS SET AND total >= 5", "order_id is known and total is at least 5"),
        (
            'NOT banned AND (a == "é" OR b IN [1, 2])',
            'banned is not true and (a is "é" or b is one of 1, 2)',
        ),
        ("a IS NOT SET AND LENGTH(b) > 1", "a is not known"),
        ("a IS SET OR LENGTH(b) > 1", None),
        ("NOT (a IS SET AND LENGTH(b) > 1)", None),
        ('"the customer wants money back"', "the customer wants money back"),
    ],
)
async def test_a_routes_condition_is_told_in_words(chat_with, when, words):
    model = talker("Which order?")
    await (await chat_with(DESK.format(when=when), model=model)).send("Refund me")
    [prompt] = turns_of(model)
    assert prompt.tools[0].description == "Refunds" + (f"\nUse it when {words}" if words else "")
    assert "handoff_to_" not in prompt.system


async def test_each_result_is_told_once_and_how_to_merge_them_in_the_system_prompt(chat_with):
    model = talker(BOTH, "Both.")
    source = DESK.format(when="true").replace(
        "DELEGATE:", "MULTI_INTENT:\n  strategy: parallel\nDELEGATE:"
    )
    await (await chat_with(source, model=model)).send("Refund me, and where is it")
    routing, merging = turns_of(model)
    assert results(merging) == [
        '2 of 2 tasks succeeded\n- Refunds (for "Refund me") succeeded: You get 12.50 EUR.\n'
        '- Parcels (for "where is it") succeeded: It comes on 5 May.',
        "(Its result is in the summary above.)",
    ]
    assert routing.system == merging.system
    assert all(rule in merging.system for rule in ("exactly as a result has it", "language"))


@pytest.mark.parametrize("finish", ["truncated", "refused"])
async def test_a_merge_that_is_cut_or_refused_gives_way_to_the_answers(chat_with, finish):
    model = talker(BOTH, *[Reply("You get", finish=finish)] * 3)
    source = DESK.format(when="true").replace(
        "DELEGATE:", "MULTI_INTENT:\n  strategy: parallel\nDELEGATE:"
    )
    turn = await (await chat_with(source, model=model)).send("Refund me, and where is it")
    assert turn.reply == "You get 12.50 EUR.\n\nIt comes on 5 May."


async def test_a_refused_route_tells_the_model_what_it_lacked(chat_with):
    model = talker(BOTH[0], "Which order?")
    await (await chat_with(DESK.format(when="order_id IS SET"), model=model)).send("Refund me")
    [told] = results(turns_of(model)[1])
    assert ("order_id is known" in told, "IS SET" in told) == (True, False)
