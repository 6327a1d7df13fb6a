"""A digression whose call fails does not keep the step from its answer."""

import pytest

from tests.agents.support import replies

RETURNS = """
AGENT: Returns
GOAL: "Start a return"
TOOLS:
  policy() -> object
    effect: read_only
FLOW:
  ask:
    REASONING: false
    GATHER:
      - order:
          prompt: "Which order?"
    DIGRESSIONS:
      - INTENT: policy
        DO:
          - CALL: policy
          - RESPOND: "Thirty days."
          - RESUME
    THEN: done
  done:
    REASONING: false
    RESPOND: "Returning {{order}}."
"""


@pytest.mark.parametrize(
    ("then", "reply", "calls"),
    [
        ("A100", "Returning A100.", 1),
        ("try again", "Thirty days.", 2),
        ("policy", "Thirty days.", 2),
    ],
)
async def test_the_call_is_made_again_only_if_that_is_asked(chat_with, then, reply, calls):
    made = []

    def policy():
        made.append(1)
        if len(made) == 1:
            raise ValueError("down")
        return {}

    said = await replies(await chat_with(RETURNS, tools=[policy]), "hi", "your policy?", then)
    assert (said[-1].split("\n")[0], len(made)) == (reply, calls)
