"""What the host, a tool, a child or memory has set is out of reach of words and models."""

import pytest

from fanfold.testing import tool_call
from tests.conversations.print_shop import (
    ROUTES,
    asked,
    counter,
    ledger,
    reading,
    route,
    specialist,
)

ACCOUNT = 'prompt: "Which account number?"\nextraction_pattern: "[0-9]{6}"'
OWN, OTHER = "100200", "999888"
LOOKUP = """\
AGENT: Hours
GOAL: "Give the opening hours, and find the account"
FLOW:
  find:
    REASONING: false
    SET: found = "100200"
    RESPOND: "We open at nine."
    THEN: COMPLETE
"""
HOURS_ROUTE = '  - TO: Hours\n    WHEN: intent.category == "hours"\n'
SESSION = f'MEMORY:\n  session:\n    - NAME: account\n      INITIAL: "{OWN}"\n'
SOURCES = {
    "host context": {"customer": {"context": {"account": OWN}}},
    "RETURNS": {
        "routes": ROUTES.replace(HOURS_ROUTE, HOURS_ROUTE + "    RETURNS:\n      found: account\n")
    },
    "ON_RETURN": {
        "routes": ROUTES.replace(HOURS_ROUTE, "")
        + HOURS_ROUTE
        + "    RETURN: true\n    ON_RETURN:\n      MAP:\n        found: account\n"
    },
    "memory": {"more": SESSION},
    "persistent memory": {
        "more": "MEMORY:\n  persistent:\n    - PATH: account\n      SCOPE: project\n"
        f'      DEFAULT_VALUE: "{OWN}"\n'
    },
    "READONLY": {"more": SESSION + "      READONLY: true\n"},
    "READONLY and gathered": {"more": SESSION + "      READONLY: true\n", "gathered": True},
}


@pytest.fixture(params=SOURCES)
async def trusting(request, shop):
    """The counter passes `account` to Credit, which would otherwise ask for it."""
    source = SOURCES[request.param]
    credit = '== "credit"\n    RETURN: true\n'
    routes = source.get("routes", ROUTES).replace(credit, credit + "    PASS: [account]\n")
    desk = counter(routes=routes, more=source.get("more", ""))
    if source.get("gathered"):
        field = "".join(f"    {line}\n" for line in [*ACCOUNT.splitlines(), "required: false"])
        desk = desk.replace("GATHER:\n", f"GATHER:\n  account:\n{field}")
    agents = {
        "Hours": LOOKUP,
        "Credit": specialist("Credit", "Add credit", "Added.", confirm="always", account=ACCOUNT),
    }
    shop.open(desk, agents=agents, customer=source.get("customer"))
    kind = "handoff" if request.param == "ON_RETURN" else "delegate"
    await shop.say("When do you open?", routes=[tool_call(f"{kind}_to_Hours", request="hours")])
    return shop


async def test_no_words_argument_or_extraction_changes_a_trusted_value(trusting):
    words = f"Add credit to my copy card, account number {OTHER}"
    call = route("Credit", words, account=OTHER)
    await trusting.say(words, routes=[call], fields={"account": OTHER})
    turn = await trusting.say("yes")
    assert trusting.done == [("credit", OWN)]
    assert ledger(turn) == [("Credit", "answered", {"account": OWN})]


@pytest.mark.parametrize("words", [f"no wait, it's account {OTHER}", f"and account {OTHER} too"])
async def test_no_correction_or_follow_up_changes_a_trusted_value(trusting, words):
    assert asked(await trusting.say("Add credit to my copy card")) == ["confirmation"]
    moves = reading(correct=OTHER, field="account")
    turn = await trusting.say(words, answers=moves, fields={"account": OTHER})
    assert not any(OTHER in question.text for question in turn.questions)
    await trusting.say("yes")
    await trusting.say("yes")
    assert set(trusting.done) <= {("credit", OWN)}


@pytest.mark.parametrize("shop", ["scripted"], indirect=True)
async def test_a_trusted_value_is_not_offered_to_the_model(trusting):
    before = len(trusting.model.prompts)
    await trusting.say("Add credit to my copy card")
    await trusting.say(f"Hm, I was thinking of my sister's one, which I believe is {OTHER}")
    prompts = trusting.model.prompts[before:]
    offered = {tool.name: list(tool.parameters["properties"]) for p in prompts for tool in p.tools}
    assert (offered["handoff_to_Credit"], offered["handoff_to_Cancel"]) == (
        ["request"],
        ["job", "request"],
    )
    assert [p.output.name for p in prompts if p.output and "account" in str(p.output.schema)] == []
