"""A field's options are offered as buttons, and pressing one is typing it."""

from pathlib import Path

import pytest

from fanfold import Project

REFUND = """AGENT: Refund
GOAL: "Refund an order"
FLOW:
  ask:
    REASONING: false
    GATHER:
      - method:
          prompt: "Where should the money go?"
          options: [{options}]
          sensitive: {sensitive}
      - speed:
          prompt: "How fast?"
          options: [slow, card]
    RESPOND: "{{{{method}}}}, {{{{speed}}}}."
    THEN: COMPLETE
"""
DESK = (
    'SUPERVISOR: Desk\nGOAL: "Serve"\nDELEGATE:\n  - TO: Refund\n    PURPOSE: "Refund an order"\n'
)


def load(desk="", options="card, store_credit", sensitive="false"):
    Path("all.agent.abl").write_text(desk + REFUND.format(options=options, sensitive=sensitive))
    return Project.load(".", store="memory://", runtime={"branch_questions": "ask"})


@pytest.mark.parametrize("desk", ["", DESK, DESK.replace("DELEGATE", "HANDOFF")], ids=range(3))
async def test_a_pressed_option_answers_its_own_question_and_no_later_one(desk):
    async with load(desk.replace("PURPOSE", "DESCRIPTION") if "HAND" in desk else desk) as project:
        chat = project.conversation("c")
        card, credit = (await chat.send("Refund an order")).actions
        assert [card.label, credit.label] == ["card", "store credit"]
        slow, _ = (await chat.send(credit.label, reply_to=credit.id)).actions
        stale = await chat.send(card.label, reply_to=card.id)
        assert stale.reply == "That question is no longer open.\n\nHow fast?"
        assert (await chat.send(slow.label, reply_to=slow.id)).reply == "store_credit, slow."


@pytest.mark.parametrize("field", [{"sensitive": "true"}, {"options": ", ".join("abcdefghi")}])
async def test_options_that_are_sensitive_or_many_are_not_offered(field):
    async with load(**field) as project:
        turn = await project.conversation("c").send("Refund an order")
    assert (len(turn.questions), turn.actions) == (1, [])
