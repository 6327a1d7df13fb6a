import asyncio

import pytest

from fanfold.testing import ScriptedModel, tool_call

REFUND = """
AGENT: Refunds
GOAL: "Refund"
TOOLS:
  pay(amount: number) -> object
CONSTRAINTS:
{rules}
FLOW:
  ask:
    REASONING: false
    GATHER:
      - amount:
          type: number
          prompt: "How much?"
    CALL: pay
    RESPOND: "Paid {{{{amount}}}}."
    THEN: COMPLETE
"""


@pytest.fixture
def refunds(chat_with):
    paid = []

    def pay(amount):
        paid.append(amount)
        return {}

    async def refunds(*rules):
        source = REFUND.format(rules="\n".join(f"  {line}" for line in rules))
        return await chat_with(source, tools=[pay]), paid

    return refunds


@pytest.mark.parametrize(
    "rule",
    [
        "REQUIRE amount <= 100",
        "LIMIT: amount <= 100",
        "RESTRICT amount > 100",
        "REQUIRE amount <= 100 BEFORE calling pay",
    ],
)
async def test_a_broken_rule_stops_the_call_and_is_skipped_while_its_value_is_unset(refunds, rule):
    chat, paid = await refunds(f"- {rule}", '  ON_FAIL: "Too much."')
    assert (await chat.send("Hello")).reply == "How much?"
    assert ((await chat.send("500")).reply, paid) == ("Too much.", [])


@pytest.mark.parametrize("rule", ["WARN amount <= 100", "REQUIRE amount <= 100 WHEN vip == true"])
async def test_a_warning_or_a_rule_that_does_not_apply_stops_nothing(refunds, rule):
    chat, paid = await refunds(f"- {rule}", '  ON_FAIL: "Too much."')
    assert ((await chat.send("500")).reply, paid) == ("Paid 500.", [500])


async def test_a_rule_before_a_call_fails_if_it_cannot_be_evaluated(refunds):
    chat, paid = await refunds("- REQUIRE amount / cap < 1 BEFORE calling pay")
    await chat.send("5")
    assert paid == []


async def test_a_rule_collects_again_and_escalates_when_its_repeats_are_spent(refunds):
    chat, paid = await refunds(
        "- REQUIRE amount <= 100",
        "  ON_FAIL:",
        '    RESPOND: "Try {{_abl_constraint_fail_count}}: how much?"',
        "    COLLECT: amount",
        "    MAX_REPEATS: 2",
        "    ON_EXHAUSTED: ESCALATE Over the limit",
    )
    turns = [await chat.send(amount) for amount in ("500", "400", "300")]
    assert [turn.reply for turn in turns[:2]] == ["Try 1: how much?", "Try 2: how much?"]
    assert (turns[2].status, paid) == ("escalated", [])


def guarded(*keys):
    rail = "".join(f"    {key}\n" for key in keys)
    return (
        f'AGENT: A\nGOAL: "Help"\nTOOLS:\n  look(q: string) -> object\nGUARDRAILS:\n  rail:\n{rail}'
    )


async def test_a_slow_input_guardrail_keeps_every_tool_and_text_back(chat_with):
    looked = []

    def look(q):
        looked.append(q)

    async def answer(prompt):
        if prompt.output is None:
            return [tool_call("look", q="x")]
        await asyncio.sleep(0.05)
        return {"violation": True, "score": 1}

    source = guarded("kind: input", 'llm_check: "Is it abuse?"', "action: block", 'message: "No."')
    chat = await chat_with(source, tools=[look], model=ScriptedModel(answer))
    heard = [event async for event in chat.stream("Something vile")]

    assert [event.data["text"] for event in heard if event.type == "text"] == ["No."]
    assert (looked, heard[-1].data["turn"]["requests"][0]["status"]) == ([], "refused")


async def test_a_judged_warning_with_no_model_is_traced(chat_with):
    source = guarded("kind: input", 'llm_check: "Is it abuse?"', "action: warn")
    turn = await (await chat_with(source + 'COMPLETE:\n  - WHEN: true\n    RESPOND: "Hi."')).send(
        "x"
    )
    assert (turn.reply, "guardrail_skipped" in [event.type for event in turn.events]) == (
        "Hi.",
        True,
    )


MAIL = "Write to a@b.org. <b>Bye</b>."


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["action: warn"], MAIL),
        (["action: block", 'message: "Withheld."'], "Withheld."),
        (["action: filter"], "<b>Bye</b>."),
        (
            ["action: fix", "fix_strategy: custom", "fix_expression: SUBSTRING(output, 0, 5)"],
            "Write",
        ),
        (["action: reask"], "Write to us."),
        (["action: reask", "max_reasks: 0", 'reask_exhausted_message: "Sorry."'], "Sorry."),
    ],
)
async def test_what_an_output_guardrail_does_is_all_that_is_streamed(chat_with, keys, expected):
    source = guarded("kind: output", "check: abl.contains_email(output)", *keys)
    chat = await chat_with(source, model=ScriptedModel([MAIL, "Write to us."]))
    assert (
        "".join([e.data["text"] async for e in chat.stream("Hi") if e.type == "text"]) == expected
    )


async def test_guardrails_redact_and_escalate(chat_with):
    rail = ("kind: output", "check: abl.contains_email(output)")
    chat = await chat_with(guarded(*rail, "action: redact"), model=ScriptedModel(MAIL))
    reply = (await chat.send("Hi")).reply
    assert (reply.startswith("Write to"), "a@b.org" in reply) == (True, False)

    chat = await chat_with(guarded(*rail, "action: escalate"), model=ScriptedModel(MAIL))
    turn = await chat.send("Hi")
    assert (turn.status, "a@b.org" in turn.reply) == ("escalated", False)


@pytest.mark.parametrize(("kind", "calls"), [("tool_input", 0), ("tool_output", 1)])
async def test_a_tool_guardrail_keeps_the_data_from_passing(chat_with, kind, calls):
    looked = []

    def look(q):
        looked.append(q)
        return {"found": "the forbidden fruit"}

    model = ScriptedModel([[tool_call("look", q="forbidden")], "I cannot."])
    source = guarded(f"kind: {kind}", f'check: {kind} contains "forbidden"', "action: block")
    await (await chat_with(source, tools=[look], model=model)).send("Hi")
    assert len(looked) == calls
    assert "fruit" not in str(model.prompts)


async def test_a_bare_answer_mends_the_rule_that_failed_and_not_one_worded_like_it(chat_with):
    chat = await chat_with("""
        AGENT: Cabins
        GOAL: "Let a cabin"
        CONSTRAINTS:
          - REQUIRE nights <= 10
          - REQUIRE guests * nights <= 10
            ON_FAIL:
              RESPOND: "Too many. How many guests?"
              CLEAR: guests
        FLOW:
          ask:
            REASONING: false
            GATHER:
              - nights:
                  type: integer
              - guests:
                  type: integer
            RESPOND: "{{guests}} guests, {{nights}} nights."
            THEN: COMPLETE
    """)
    replies = [(await chat.send(text)).reply for text in ("Hello", "4", "3", "2")]
    assert replies[2:] == ["Too many. How many guests?", "2 guests, 4 nights."]
