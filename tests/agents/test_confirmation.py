import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import lines, results

REASONER = """
AGENT: Till
GOAL: "Pay people back"
TOOLS:
  pay(to: string, amount: number) -> object
    confirm: always
  balance() -> object
"""
FLOW = (
    REASONER
    + """
FLOW:
  paying:
    REASONING: false
    DO:
      - RESPOND: "Paying."
      - CALL: pay("Ada", 5)
      - RESPOND: "Paid."
    THEN: COMPLETE
"""
)
ASKED = "Shall I go ahead with this: Pay people back (to: Ada, amount: 5)?"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    def pay(to, amount):
        paid.append((to, amount))
        return {"paid": to}

    def balance():
        paid.append("balance")
        return {"left": 50}

    return [pay, balance]


async def test_a_flow_resumes_at_its_call_after_a_restart(chat_with, disk, tools, paid):
    turn = await (await chat_with(FLOW, store=disk, tools=tools)).send("yes")
    assert (lines(turn), paid) == (["Paying.", ASKED], [])
    chat = await chat_with(store=disk, tools=tools)
    assert (await chat.send("what for?")).questions == turn.questions
    assert ((await chat.send("Yes please")).reply, paid) == ("Paid.", [("Ada", 5)])


async def test_a_no_is_a_failed_call(chat_with, tools, paid):
    chat = await chat_with(FLOW, tools=tools)
    await chat.send("hi")
    turn = await chat.send("no")
    assert (turn.reply, paid) == ("All right, I won't go ahead with that.", [])
    assert turn.requests[0].status == "refused"


async def test_a_yes_after_five_minutes_is_asked_for_again(chat_with, tools, paid, later):
    chat = await chat_with(FLOW, tools=tools)
    await chat.send("hi")
    later(seconds=301)
    assert (lines(await chat.send("yes"))[-1], paid) == (ASKED, [])
    await chat.send("yes")
    assert paid == [("Ada", 5)]


async def test_a_yes_does_not_carry_over_to_an_edited_call(chat_with, disk, tools, paid):
    await (await chat_with(FLOW, store=disk, tools=tools)).send("hi")
    edited = FLOW.replace('- RESPOND: "Paying."', "").replace("5)", "500)")
    turn = await (await chat_with(edited, store=disk, tools=tools)).send("yes")
    assert ("500" in turn.reply, paid) == (True, [])


def two_payments():
    calls = [
        tool_call("pay", to="Ada", amount="5"),
        tool_call("balance"),
        tool_call("pay", to="Bo", amount=7),
    ]
    return ScriptedModel([calls, "All done."])


async def test_two_calls_are_answered_in_either_order_and_nothing_is_repeated(
    chat_with, disk, tools, paid
):
    model = two_payments()
    chat = await chat_with(REASONER, model=model, store=disk, tools=tools)
    ada, bo = (await chat.send("pay both")).questions
    assert ada.id != bo.id

    assert ((await chat.send("yes")).questions, paid) == ([ada, bo], ["balance"])
    assert (await chat.send("yes", reply_to=bo.id)).questions == [ada]
    assert (paid, len(model.prompts)) == (["balance", ("Bo", 7)], 1)

    chat = await chat_with(model=model, store=disk, tools=tools)
    turn = await chat.send("yes")
    assert (turn.reply, turn.questions) == ("All done.", [])
    assert paid == ["balance", ("Bo", 7), ("Ada", 5)]
    assert results(model.prompts[1]) == ['{"paid": "Ada"}', '{"left": 50}', '{"paid": "Bo"}']


@pytest.mark.parametrize(
    ("answer", "payees"),
    [
        ("1 no, 2 yes", ["Bo"]),
        ("yes to 1 and no to 2", ["Ada"]),
        ("1. yes 2. no", ["Ada"]),
        ("yes to both", ["Ada", "Bo"]),
    ],
)
async def test_one_message_can_answer_both(chat_with, tools, paid, answer, payees):
    chat = await chat_with(REASONER, model=two_payments(), tools=tools)
    await chat.send("pay both")
    assert (await chat.send(answer)).reply == "All done."
    assert sorted(to for to, _ in paid[1:]) == payees


async def test_a_button_answers_its_own_question(chat_with, tools, paid):
    chat = await chat_with(REASONER, model=two_payments(), tools=tools)
    buttons = (await chat.send("pay both")).actions
    await chat.send("", reply_to=buttons[2].id)
    assert paid == ["balance", ("Bo", 7)]


async def test_another_wish_withdraws_the_call_and_its_successor_is_asked_anew(
    chat_with, tools, paid
):
    model = ScriptedModel([tool_call("pay", to="Ada", amount=n) for n in (5, 50)] + ["Done."])
    chat = await chat_with(REASONER, model=model, tools=tools)
    await chat.send("pay Ada")
    assert "amount: 50" in (await chat.send("yes but make it 50")).reply
    await chat.send("yes")
    assert paid == [("Ada", 50)]


async def test_a_request_after_a_no_is_asked_about_with_its_own_value(chat_with, tools):
    field = 'GATHER:\n  amount:\n    type: number\n    prompt: "How much?"\n'
    flow = """FLOW:
  asking:
    REASONING: false
    GATHER:
      - amount
    THEN: paying
  paying:
    REASONING: false
    CALL: pay("Ada", amount)
    THEN: COMPLETE
"""
    chat = await chat_with(REASONER + field + flow, tools=tools)
    await chat.send("Pay 40")
    await chat.send("no")
    assert lines(await chat.send("Pay 5"))[-1] == ASKED
