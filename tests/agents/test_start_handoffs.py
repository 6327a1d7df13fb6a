"""A handoff that ON_START makes."""

import pytest

from tests.agents.support import events, replies, talker, turns_of

SHOP = """
AGENT: Shop
GOAL: "Sell bikes"
ON_START:
  RESPOND: "Never said."
FLOW:
  ask:
    REASONING: false
    RESPOND: "You wrote [{{input}}]. [{{_handoff_summary}}]"
    THEN: COMPLETE
"""
TOP = "  HANDOFF: Shop"
BRANCH = "  BRANCHES:\n    - IF: true\n      DO:\n        - HANDOFF: Shop"


def door(start, *route):
    keys = "".join(f"    {line}\n" for line in route)
    return (
        f'AGENT: Door\nGOAL: "Greet"\nHANDOFF:\n  - TO: Shop\n{keys}'
        f'ON_START:\n  RESPOND: "Hello."\n{start}\n'
    )


def traced(turn):
    (data,) = events(turn, "dsl_on_start_handoff")
    (completed,) = events(turn, "handoff_completed")
    return data["outcome"], data.get("reason") or data["startMode"], completed["outcome"]


@pytest.mark.parametrize("start", [TOP, BRANCH])
@pytest.mark.parametrize("returns", ["true", "false"])
async def test_the_target_waits_for_the_first_message_through_a_restart(load, disk, start, returns):
    files = door(start, f"RETURN: {returns}", 'SUMMARY: "From {{page}}"'), SHOP
    project = await load(*files, store=disk, entry="Door")
    welcome = await project.conversation("c", context={"page": "bikes"}).start()
    assert (welcome.reply, welcome.requests, welcome.status) == ("Hello.", [], "active")
    assert traced(welcome) == ("executed", "eager", "success")

    first = await (await load(store=disk, entry="Door")).conversation("c").send("a tandem")
    assert first.reply == "You wrote [a tandem]. [From bikes]"
    assert [(each.text, each.status) for each in first.requests] == [("a tandem", "answered")]
    assert events(first, "handoff") == events(first, "handoff_completed") == []


async def test_a_message_that_opens_the_conversation_reaches_the_target_at_once(chat_with):
    chat = await chat_with(door(TOP, 'WHEN: input contains "bike"'), SHOP, entry="Door")
    turn = await chat.send("a bike")
    assert (turn.reply, traced(turn)) == ("You wrote [a bike]. []", ("executed", "lazy", "success"))


async def test_the_target_sees_the_welcome(chat_with):
    model = talker("Which size?")
    chat = await chat_with(door(TOP), 'AGENT: Shop\nGOAL: "Sell"', entry="Door", model=model)
    await chat.start()
    assert await replies(chat, "a bike") == ["Which size?"]
    assert turns_of(model)[0].messages[0].text == "Hello."


@pytest.mark.parametrize(
    ("start", "when", "passes"),
    [
        (TOP, 'page == "bikes"', True),
        (TOP, 'page == "home"', False),
        (BRANCH, 'page == "home"', False),
        (TOP, '"the visitor wants a bike"', False),
        (BRANCH, '"the visitor wants a bike"', True),
        (TOP, 'intent.category != "other"', False),
        (BRANCH, 'intent.category == "bike"', True),
        (BRANCH, 'intent.category == "bike" AND page == "home"', False),
        (BRANCH, 'page == "home" AND "the visitor wants a bike"', False),
    ],
)
async def test_its_when_decides_and_a_false_one_is_silent(chat_with, start, when, passes):
    files = door(start, f"WHEN: {when}", 'ON_FAILURE: RESPOND "Closed."'), SHOP
    turn = await (await chat_with(*files, entry="Door", context={"page": "bikes"})).start()
    blocked = "blocked", "condition_false", "blocked"
    assert (turn.reply, traced(turn)) == (
        "Hello.",
        ("executed", "eager", "success") if passes else blocked,
    )


@pytest.mark.parametrize(("open", "reply"), [(None, "Hello."), (False, "Hello.\n\nClosed.")])
async def test_a_route_that_is_off_runs_its_on_failure(chat_with, open, reply):
    files = door(TOP, "ENABLED_WHEN: open != false", 'ON_FAILURE: RESPOND "Closed."'), SHOP
    turn = await (await chat_with(*files, entry="Door", context={"open": open})).start()
    assert (turn.reply, traced(turn)[1]) == (reply, "eager" if open is None else "target_disabled")


async def test_the_trace_names_the_branch_that_matched(chat_with):
    start = '  BRANCHES:\n    - IF: page == "bikes"\n      RESPOND: "Bikes!"'
    for page, expected in [
        ("bikes", {"matched": True, "index": 0, "condition": 'page == "bikes"'}),
        ("home", {"matched": False}),
    ]:
        chat = await chat_with(door(start), SHOP, entry="Door", context={"page": page})
        turn = await chat.start()
        assert events(turn, "dsl_on_start") == [{"agent": "Door"}]
        assert events(turn, "dsl_on_start_branch") == [{"agent": "Door"} | expected]
