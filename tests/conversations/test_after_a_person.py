"""A yes to a person approves nothing that was asked before they took the conversation."""

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.conversations.test_side_effects import DESKS, PAY, PAY_FLOW, shop  # noqa: F401

ESCALATE = """ESCALATE:
  triggers:
    - WHEN: input contains "person"
      REASON: "They asked"
  routing:
    connection: helpdesk
    post_agent: return
"""
CONFIRMED = PAY_FLOW.replace("confirm: never", "confirm: always")
BY_INPUT = """FLOW:
  ask:
    REASONING: false
    RESPOND: "Charge it?"
    THEN: hear
  hear:
    REASONING: false
    RESPOND: "Say so."
    ON_INPUT:
      - IF: input contains "yes"
        THEN: pay
"""
BY_FIELD = """FLOW:
  ask:
    REASONING: false
    GATHER:
      - agreed:
          prompt: "Say so."
          type: boolean
    THEN: pay
"""


def charging(prompt):
    return tool_call("charge", amount=40) if prompt.messages[-1].text == "Pay the bill" else "Bye."


async def meet_a_person(shop):  # noqa: F811
    await shop.pay()
    assert (await shop.chat.send("Can I talk to a person?")).status == "escalated"
    await shop.chat.human("I have taken the payment by hand. Is that all?", resolve=True)


@pytest.mark.parametrize(
    ("source", "script"),
    [
        (CONFIRMED, None),
        (DESKS["handoff"] + CONFIRMED, None),
        (PAY.replace("confirm: never", "confirm: always"), charging),
    ],
    ids=["flow", "handoff", "model"],
)
async def test_an_open_approval_is_left_to_the_person(shop, source, script):  # noqa: F811
    told, model = [], {"model": ScriptedModel(script)} if script else {}
    shop = shop(source + ESCALATE, connections={"helpdesk": told.append}, **model)
    await meet_a_person(shop)
    await shop.chat.send("yes")
    assert (told[0]["remaining"], shop.keys) == (["Charge the card"], [])


@pytest.mark.parametrize("asking", [BY_INPUT, BY_FIELD], ids=["input", "field"])
@pytest.mark.parametrize("text", ["yes", "yes thanks, that's all", "That is all yes"])
async def test_an_authors_own_question_is_asked_again_first(shop, asking, text):  # noqa: F811
    source = PAY_FLOW.replace("FLOW:\n", asking) + ESCALATE
    shop = shop(source, connections={"helpdesk": lambda _: None})
    await meet_a_person(shop)
    turn = await shop.chat.send(text)
    assert (turn.reply, turn.requests[0].status, shop.keys) == ("Say so.", "refused", [])
    assert (await shop.chat.send("yes")).reply == "Paid: R-1."
