"""The answer to a question for a code is that code, though it would suit an earlier field too."""

import pytest

from tests.agents.support import replies

PAY = """
AGENT: Pay
GOAL: "Pay a bill"
FLOW:
  first:
    REASONING: false
    GATHER:
      - amount:
          prompt: "How much?"
          type: number
%s      - %s:
          prompt: "%s"
    RESPOND: "{{amount}} to {{%s}}."
    THEN: COMPLETE
"""
NEXT_STEP = "    THEN: second\n  second:\n    REASONING: false\n    GATHER:\n"


@pytest.mark.parametrize("between", ["", NEXT_STEP], ids=["one step", "two steps"])
@pytest.mark.parametrize(
    ("name", "prompt"),
    [("account", "Account number?"), ("pin", "PIN?"), ("reference", "And the reference?")],
)
@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["7731"], "40 to 7731."),
        (["It's 7731"], "40 to 7731."),
        (["Sorry, I meant 45", "7731"], "45 to 7731."),
        (["The amount is 45", "7731"], "45 to 7731."),
    ],
)
async def test_a_number_is_the_code_unless_it_is_worded_as_a_correction(
    chat_with, between, name, prompt, answers, expected
):
    chat = await chat_with(PAY % (between, name, prompt, name))
    assert (await replies(chat, "Pay a bill", "40", *answers))[-1] == expected


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("email", "ann84@gmial.example", "ann84@gmail.example"),
        ("date", "2031-03-03", "2031-03-05"),
        ("number", "40", "45.5"),
    ],
)
async def test_a_value_with_the_shape_of_the_earlier_field_corrects_that(
    chat_with, kind, first, second
):
    source = PAY % (NEXT_STEP, "order_id", "Which order?", "order_id")
    chat = await chat_with(source.replace("type: number", f"type: {kind}"))
    said = await replies(chat, "Pay a bill", first, second, "A-1042")
    assert said[-1] == f"{second} to A-1042."
