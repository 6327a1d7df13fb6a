"""A flow that failed or was cancelled in the middle of its work acts again only when asked to."""

import asyncio
from pathlib import Path

import pytest

from fanfold import Project
from tests.agents.support import replies
from tests.conversations.test_side_effects import (  # noqa: F401
    ASKS,
    DESKS,
    FLOW,
    IN_DOUBT,
    ONLY_ONCE,
    PAY,
    PAY_FLOW,
    QUOTE,
    QUOTED,
    break_down,
    calling_flow,
    command,
    hang,
    lose_the_connection,
    no_signal_handlers,
    shop,
)

# ruff: noqa: F811

QUESTION = "I haven't finished your earlier request. Shall I try it again?"
LEFT = "All right, I'll leave that."
STOPS = ["No, stop", "no", "Never mind", "Don't pay it", "cancel", "forget it, thanks"]
OTHER_WORDS = [
    "What happened?",
    "ok thanks",
    "hello",
    "Did you try again?",
    "I paid the bill",
]
LOOKS_FIRST = PAY_FLOW.replace("FLOW:\n", QUOTE.format(""))
ASKS_AMOUNT = (
    PAY_FLOW.replace("FLOW:\n", "GATHER:\n  amount:\n    type: number\nFLOW:\n")
    .replace("    CALL: charge", "    GATHER: [amount]\n    CALL: charge")
    .replace(": 40", ": amount")
)
IN_A_LIST = f"""{PAY}FLOW:
  pay:
    REASONING: false
    DO:
      - CALL: charge
        WITH:
          amount: 40
        AS: paid
    RESPOND: "Paid: {{{{paid.receipt}}}}."
    THEN: COMPLETE
"""
ASKS_ITSELF = PAY_FLOW.replace(
    "      AS: paid\n",
    '      AS: paid\n    ON_FAIL:\n      - ELSE:\n        RESPOND: "Declined. Once more?"\n',
).replace("    THEN: check\n", "    ON_SUCCESS:\n      THEN: check\n")
FLOWS = {
    "call": PAY_FLOW,
    "list": IN_A_LIST,
    "ON_FAIL": ASKS_ITSELF,
    "handed over": DESKS["handoff"] + PAY_FLOW,
}


async def say(shop, text):
    return (await shop.chat.send(text)).reply


async def cancel_at(shop, tool_behaviours):
    called = asyncio.Event()
    tool_behaviours.append(lambda: called.set() or hang())
    turn = asyncio.create_task(shop.pay())
    await called.wait()
    turn.cancel()
    await asyncio.wait([turn])


def look():
    return {}


def arguments(turn):
    return next(each.data["arguments"] for each in turn.events if each.data.get("arguments"))


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("words", STOPS)
async def test_a_failed_call_that_is_called_off_is_not_made_at_any_later_message(shop, flow, words):
    shop = shop(FLOWS[flow])
    shop.charges.append(break_down)
    await shop.pay()
    for text in (words, "Yes, thanks", words, "Was I charged?", "Was I charged?"):
        assert "Paid" not in await say(shop, text)
    assert len(shop.keys) == 1


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("words", OTHER_WORDS)
async def test_other_words_get_a_question_before_a_failed_call_is_made_again(shop, flow, words):
    shop = shop(FLOWS[flow])
    shop.charges.append(break_down)
    await shop.pay()
    if (flow, words) != ("ON_FAIL", "ok thanks"):  # there it answers the author's own question
        assert (await say(shop, words), len(shop.keys)) == (QUESTION, 1)
    assert await say(shop, "ok") == "Paid: R-2."


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize(
    "words", ["please pay the bill again", "Try again", "Could you retry, please?", "again"]
)
async def test_a_failed_call_is_made_again_when_that_is_asked_for(shop, flow, words):
    shop = shop(FLOWS[flow])
    shop.charges += [break_down] * 2
    await shop.pay()
    await say(shop, "try again")
    assert await say(shop, words) == "Paid: R-3."


@pytest.mark.parametrize("mishap", ["failed", "cancelled"])
async def test_a_call_after_a_lookup_that_did_not_finish_waits_to_be_asked_for(shop, mishap):
    shop = shop(LOOKS_FIRST)
    if mishap == "failed":
        shop.looks.append(break_down)
        await shop.pay()
    else:
        await cancel_at(shop, shop.looks)
    assert [await say(shop, "What time is it?"), await say(shop, "no")] == [QUESTION, LEFT]
    assert shop.keys == []
    await shop.pay()
    assert await say(shop, "yes") == "Paid: R-1."


async def test_a_child_after_a_lookup_that_failed_waits_to_be_asked_for(shop):
    caller = calling_flow("DELEGATE").replace("FLOW:\n", "TOOLS:\n  look() -> object\n" + QUOTE)
    shop = shop(caller.format("") + PAY_FLOW, entry="Desk")
    shop.looks.append(break_down)
    await shop.pay()
    assert (await say(shop, "What happened?"), shop.keys) == (QUESTION, [])
    assert await say(shop, "yes") == "Posted."


async def test_a_flow_that_cannot_act_unasked_tries_again_at_any_message(shop):
    flow = 'FLOW:\n  see:\n    REASONING: false\n    CALL: look\n    RESPOND: "Seen."\n'
    shop = shop(PAY.replace("confirm: never", "confirm: always") + flow)
    shop.looks.append(break_down)
    await say(shop, "Look")
    assert await say(shop, "What happened?") == "Seen."


@pytest.mark.parametrize("source", [QUOTED.replace("FLOW:\n", QUOTE.format("")), None])
async def test_a_call_in_doubt_that_is_called_off_is_not_made_once_it_is_settled(
    shop, command, source
):
    async def quote():
        return {"id": "Q-1"}

    shop = shop(source) if source else shop(calling_flow("DELEGATE") + PAY_FLOW, entry="Desk")
    shop.looks.append(quote)
    shop.charges.append(lose_the_connection)
    assert [await shop.pay(), await say(shop, "No, stop"), await shop.pay()] == [IN_DOUBT] * 3
    await say(shop, "No, stop")
    await command("settle", shop.keys[0], "not-done")
    assert (await say(shop, "Any news?"), len(shop.keys)) == (QUESTION, 1)


async def test_an_idempotent_call_in_doubt_is_not_repeated_at_a_stop(shop):
    shop = shop(PAY_FLOW, idempotent=True)
    shop.charges += [lose_the_connection] * 3
    await shop.pay()
    tries = len(shop.keys)
    assert [await say(shop, text) for text in ("No, stop", "hello")] == [IN_DOUBT] * 2
    assert len(shop.keys) == tries


LOOKS_AFTER_A_CHILD = calling_flow("DELEGATE").replace(
    '    RESPOND: "Posted."', '    CALL: look\n    RESPOND: "Posted."'
).replace("FLOW:", "TOOLS:\n  look() -> object\nFLOW:") + PAY_FLOW.replace("    CALL: look\n", "")


@pytest.mark.parametrize("source", [PAY_FLOW, FLOWS["handed over"], LOOKS_AFTER_A_CHILD])
@pytest.mark.parametrize("before", [[], ["What happened?"]])
@pytest.mark.parametrize("after", [["Pay the bill", "yes"], ["try again", "ok"]])
async def test_a_stop_tells_of_what_was_done_and_a_new_start_does_not_repeat_it(
    shop, source, before, after
):
    shop = shop(source, entry="Pay" if source == PAY_FLOW else "Desk")
    shop.looks.append(break_down)
    said = [await say(shop, text) for text in ("Pay the bill", *before, "No, stop", *after)]
    assert said[len(before) + 1] == f"Done: Charge the card.\n\n{LEFT}"
    assert (said[-1].endswith(ONLY_ONCE), len(shop.keys)) == (True, 1)


async def test_a_flow_that_leads_nowhere_does_not_say_that_a_later_request_is_done(shop):
    shop = shop(
        calling_flow("DELEGATE").replace("        RETURN: true\n", "") + PAY_FLOW, entry="Desk"
    )
    await shop.pay()
    turn = await shop.chat.send("Now close my account")
    assert (turn.reply, turn.requests[0].status) == ("I can't help with that.", "refused")


FILLS_ITSELF = ASKS_AMOUNT.replace(
    "FLOW:\n", "FLOW:\n  due:\n    REASONING: false\n    SET: amount = 40\n    THEN: pay\n"
)
TAKES_ANY_OPENING = PAY_FLOW.replace(
    "FLOW:\n",
    "FLOW:\n  ask:\n    REASONING: false\n    ON_INPUT:\n      - ELSE:\n        THEN: pay\n",
)


@pytest.mark.parametrize("source", [FILLS_ITSELF, TAKES_ANY_OPENING])
@pytest.mark.parametrize("words", ["yes, thanks", "I will pay at the counter instead"])
async def test_a_stop_holds_though_the_flow_would_skip_its_question(shop, source, words):
    shop = shop(source)
    shop.charges.append(break_down)
    for text in ("Pay the bill", "Never mind", words):
        await say(shop, text)
    assert len(shop.keys) == 1


@pytest.mark.parametrize("before", [[], ["What happened?"]])
@pytest.mark.parametrize("words", ["No, it is 45", "Pay 45"])
async def test_a_new_value_is_tried_in_place_of_the_one_that_failed(shop, before, words):
    shop = shop(ASKS_AMOUNT)
    shop.charges.append(break_down)
    for text in ("Pay 40", *before):
        await say(shop, text)
    assert arguments(await shop.chat.send(words))["amount"] == 45


@pytest.mark.parametrize("before", [[], ["What happened?"]])
@pytest.mark.parametrize(
    "words", ["Stop, I never owed 45", "Was it 45?", "Don't pay 45", "Wait, I only have 30"]
)
async def test_a_value_in_a_stop_or_a_question_is_not_acted_on(shop, before, words):
    shop = shop(ASKS_AMOUNT)
    shop.charges.append(break_down)
    for text in ("Pay 40", *before, words):
        await say(shop, text)
    assert len(shop.keys) == 1


@pytest.mark.parametrize("action", ["DELEGATE", "HANDOFF"])
async def test_try_again_takes_a_flow_back_to_a_child_that_failed(shop, action):
    shop = shop(calling_flow(action) + PAY_FLOW, entry="Desk")
    shop.looks.append(break_down)
    await shop.pay()
    assert ("Posted." in await say(shop, "Please try again"), len(shop.keys)) == (True, 1)


TICKET = QUOTED.replace("quote.id", "input")


@pytest.mark.parametrize("words", [["try again"], ["What happened?", "yes"]])
async def test_a_call_that_is_tried_again_has_the_words_that_first_asked_for_it(shop, words):
    shop = shop(TICKET)
    shop.charges.append(break_down)
    turns = [await shop.chat.send(text) for text in ("My tap leaks", *words)]
    assert arguments(turns[-1])["ref"] == "My tap leaks"


async def test_a_new_request_after_a_stop_is_served_in_its_own_words_once_it_is_approved(shop):
    shop = shop(TICKET)
    shop.charges.append(break_down)
    said = [await say(shop, text) for text in ("My tap leaks", "Never mind", "My roof leaks")]
    assert said[1:] == [LEFT, 'Shall I go ahead with this: Pay the bill ("My roof leaks")?']
    assert arguments(await shop.chat.send("yes"))["ref"] == "My roof leaks"


async def test_a_flow_that_acts_before_it_asks_is_not_set_off_again_by_a_thank_you(shop):
    shop = shop(PAY + FLOW.format(gather=ASKS))
    for text in ("Pay the bill", "Never mind", "Thanks"):
        await say(shop, text)
    assert len(shop.keys) == 1


async def test_a_stop_holds_for_a_child_that_left_a_call_in_doubt_after_its_question(shop, command):
    child = PAY_FLOW.replace("    CALL: charge", ASKS + "    CALL: charge")
    shop = shop(calling_flow("HANDOFF") + child, entry="Desk")
    shop.charges.append(lose_the_connection)
    for text in ("Pay the bill", "7"):
        await say(shop, text)
    await command("settle", shop.keys[0], "not-done")
    assert (await say(shop, "No, stop"), len(shop.keys)) == (LEFT, 1)


async def test_cancel_it_is_no_stop_where_the_call_was_to_cancel_something():
    tries = []

    def cancel_plan(amount):
        tries.append(amount)
        return {"receipt": 1 // (len(tries) - 1)}

    Path("all.agent.abl").write_text(PAY_FLOW.replace("charge", "cancel_plan"))
    async with Project.load(".", tools={"cancel_plan": cancel_plan, "look": look}) as project:
        said = await replies(project.conversation(), "1042", "Please cancel it", "Yes, cancel it")
    assert said[1:] == [QUESTION, "Paid: 1."]


@pytest.mark.parametrize("words", ["Yes, cancel it", "Yes, I changed my mind", "Yeah, leave it"])
async def test_a_stop_is_no_yes_for_sharing_a_word_with_the_goal(shop, words):
    shop = shop(PAY_FLOW.replace("Pay the bill", "Book leave. Cannot change or cancel a plan"))
    shop.charges.append(break_down)
    await say(shop, "Book my annual leave")
    await say(shop, "What happened?")
    assert (await say(shop, words), len(shop.keys)) == (LEFT, 1)


@pytest.mark.parametrize("words", ["yes", "Yes, try again", "Please try it now"])
async def test_a_yes_after_a_stop_is_for_the_request_that_was_quoted(shop, words):
    shop = shop(ASKS_AMOUNT)
    shop.charges.append(break_down)
    said = [await say(shop, text) for text in ("Pay 400", "No, stop", "Pay 40")]
    assert said[1:] == [LEFT, 'Shall I go ahead with this: Pay the bill ("Pay 40")?']
    assert arguments(await shop.chat.send(words))["amount"] == 40


async def test_a_trigger_is_heard_after_a_stop(shop):
    trigger = 'ESCALATE:\n  triggers:\n    - WHEN: input contains "fraud"\n      REASON: "Fraud"\n'
    shop = shop(PAY_FLOW + trigger)
    shop.charges.append(break_down)
    turns = [await shop.chat.send(text) for text in ("Pay the bill", "No, stop", "This is fraud")]
    assert turns[-1].requests[0].status == "escalated"


ASKS_A_SECRET = ASKS_AMOUNT.replace("[amount]", "[amount, pin]").replace(
    "FLOW:", "  pin:\n    type: integer\n    sensitive: true\nFLOW:"
)


@pytest.mark.parametrize("words", [["try again"], ["ok", "yes"], ["Pay, my pin is rose", "yes"]])
async def test_no_answer_from_before_a_stop_is_used_or_quoted_after_it(shop, words):
    shop = shop(ASKS_A_SECRET)
    shop.charges.append(break_down)
    for text in ("Pay the bill", "40", "7731", "No, stop"):
        await say(shop, text)
    assert len(shop.keys) == 1
    said = " ".join([await say(shop, text) for text in (*words, "7731")])
    assert (len(shop.keys), "7731" in said, "rose" in said) == (1, False, False)
