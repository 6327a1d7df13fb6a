"""An agent's own work, where it meets a parent or a child."""

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import lines, replies

PRICER = """
AGENT: Pricer
GOAL: "Price a bike"
FLOW:
  only:
    REASONING: false
    SET: price = days * 7
    RESPOND: "Hidden."
    THEN: COMPLETE
"""
CALLER = """
AGENT: Shop
GOAL: "Rent out bikes"
DELEGATE:
  - TO: Pricer
    INPUT:
      days: days
    RETURNS:
      price: total
FLOW:
  only:
    REASONING: false
    SET: days = 3
    DO:
      - DELEGATE: Pricer
        RETURN: {returns}
    RESPOND: "Step: {{{{total}}}}."
    THEN: COMPLETE
COMPLETE:
  - WHEN: total IS SET
    STORE: order
    RESPOND: "Rule: {{{{order.total}}}}."
"""


@pytest.mark.parametrize(
    ("returns", "said"), [("true", ["Step: 21.", "Rule: 21."]), ("false", ["Rule: 21."])]
)
async def test_a_step_goes_on_after_a_delegate_only_with_return(chat_with, returns, said):
    chat = await chat_with(CALLER.format(returns=returns), PRICER)
    assert lines(await chat.send("hi")) == said


DESK = """
SUPERVISOR: Desk
GOAL: "Route"
HANDOFF:
  - TO: Booker
    WHEN: "wants a bike"
    RETURN: true
"""
BOOKER = """
AGENT: Booker
GOAL: "Book a bike"
MEMORY:
  session:
    - tries
      INITIAL: 0
      RESET: per_activation
HOOKS:
  before_turn:
    SET: tries = tries + 1
FLOW:
  ask:
    REASONING: false
    RESPOND: "City or tandem?"
    ON_INPUT:
      - IF: input contains "city"
        RESPOND: "City, at try {{tries}}."
        THEN: COMPLETE
"""


@pytest.mark.parametrize(
    ("on_return", "asked_again", "tries"),
    [("", "\n\nCity or tandem?", 2), ("    ON_RETURN:\n      ACTION: continue\n", "", 1)],
    ids=["kept waiting", "activated again"],
)
async def test_a_waiting_flow_gives_back_another_topic_and_is_resumed_later(
    chat_with, on_return, asked_again, tries
):
    def script(prompt):
        if prompt.output:
            return {"intent": "__elsewhere__"}
        text = prompt.messages[-1].text
        return "At five." if "close" in text else tool_call("handoff_to_Booker", request=text)

    chat = await chat_with(DESK + on_return, BOOKER, model=ScriptedModel(script))
    assert await replies(chat, "a bike", "when do you close", "the city bike") == [
        "City or tandem?",
        f"At five.{asked_again}",
        f"City, at try {tries}.",
    ]


async def test_on_start_hands_off_after_its_welcome(chat_with):
    start = 'ON_START:\n  RESPOND: "Welcome."\n  HANDOFF: Booker\n'
    desk = DESK.replace('    WHEN: "wants a bike"\n', "") + start
    chat = await chat_with(desk, BOOKER + '      - ELSE:\n        RESPOND: "Pardon?"\n')
    assert lines(await chat.start()) == ["Welcome."]
    assert lines(await chat.send("city")) == ["City or tandem?", "City, at try 1."]


@pytest.mark.parametrize("calling", ["CALL: book", "DO:\n      - CALL: book"])
async def test_a_call_is_not_repeated_when_its_follow_up_has_to_wait(chat_with, calling):
    calls = []

    def book():
        calls.append("book")

    source = f"""{DESK}
TOOLS:
  book() -> object
    on_result:
      do:
        - HANDOFF: Booker
FLOW:
  only:
    REASONING: false
    {calling}
    RESPOND: "Booked."
    THEN: COMPLETE
"""
    chat = await chat_with(source, BOOKER, tools=[book])
    assert (await replies(chat, "hi", "city"))[-1].endswith("Booked.")
    assert calls == ["book"]
