"""A supervisor with no model, whose routes are chosen by the answer to its own question."""

import pytest

from tests.agents.support import replies

ASK = "Billing or technical support?"
DESK = f"""
SUPERVISOR: Desk
GOAL: "Find the right team"
GATHER:
  topic:
    prompt: "{ASK}"
HANDOFF:
  - TO: Invoices
    WHEN: topic == "billing"
  - TO: Repairs
    WHEN: topic == "technical support"
"""
TEAMS = [
    f'AGENT: {name}\nGOAL: "Help"\nFLOW:\n  a:\n    REASONING: false\n'
    f'    RESPOND: "{name} here."\n    THEN: COMPLETE\n'
    for name in ("Invoices", "Repairs")
]


@pytest.mark.parametrize("opening", ["hi", "I need help", "Something is odd with my account"])
@pytest.mark.parametrize(
    ("answer", "team"), [("billing", "Invoices"), ("technical support", "Repairs")]
)
async def test_the_field_is_asked_for_at_once_and_only_once(chat_with, opening, answer, team):
    chat = await chat_with(DESK, *TEAMS, entry="Desk")
    assert await replies(chat, opening, answer) == [ASK, f"{team} here."]


async def test_a_field_that_guards_one_route_is_not_asked_of_a_greeting(chat_with):
    desk = DESK.replace('topic == "technical support"', '"something is broken"')
    (reply,) = await replies(await chat_with(desk, *TEAMS, entry="Desk"), "hi")
    assert reply.startswith("Hello! How can I help?")
