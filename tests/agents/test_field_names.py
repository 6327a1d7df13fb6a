"""A field may have a name under which the runtime also offers a value."""

import pytest

from tests.abl.compiling import codes
from tests.agents.support import replies


@pytest.mark.parametrize("name", ["channel", "system", "env"])
async def test_it_is_asked_for(chat_with, name):
    chat = await chat_with(
        f"""
        AGENT: Desk
        GOAL: "Ask"
        GATHER:
          {name}:
            prompt: "Which?"
            options: [email, sms]
        COMPLETE:
          - WHEN: {name} IS SET
            RESPOND: "By {{{{{name}}}}}."
        """
    )
    assert await replies(chat, "hi", "sms") == ["Which?", "By sms."]


@pytest.mark.parametrize("name", ["session", "caller", "input", "turn_input"])
def test_one_that_the_runtime_always_fills_is_refused(name):
    assert "IMMUTABLE_SYSTEM_IDENTIFIER" in codes(f'GATHER:\n  {name}:\n    prompt: "Which?"')
