"""Fields that are inferred, judged by a model, or forgotten after use."""

import pytest

from fanfold.testing import ScriptedModel, http_error, tool_call
from tests.agents.support import events, replies
from tests.agents.test_fields import form

TRIP = """
AGENT: Trips
GOAL: "Book a trip"
GATHER:
  city:
    prompt: "Which city?"
    options: [Oslo, Rome]
    infer: true
    infer_confirm: {confirm}
FLOW:
  first:
    REASONING: false
    GATHER:
      - nights:
          type: integer
          prompt: "How many nights?"
    THEN: second
  second:
    REASONING: false
    GATHER: [city]
    RESPOND: "Off to {{{{city}}}}."
    THEN: COMPLETE
"""
IS_IT = "I have Oslo as the city. Is that right?"
JUDGED = ['validate: "a fruit"', "validation_process: LLM", 'retry_prompt: "A fruit, please."']


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["yes"], ["Off to Oslo."]),
        (["no", "Rome"], ["Which city?", "Off to Rome."]),
        (["Rome"], ["Off to Rome."]),
        (["No, Rome"], ["Off to Rome."]),
    ],
)
async def test_an_inferred_value_counts_only_once_it_is_confirmed(chat_with, answers, expected):
    chat = await chat_with(TRIP.format(confirm="true"))
    assert await replies(chat, "I dream of Oslo", "3") == ["How many nights?", IS_IT]
    assert await replies(chat, *answers) == expected


@pytest.mark.parametrize(
    ("answer", "read", "expected"),
    [
        ("no, Rome", "Rome", "Off to Rome."),
        ("Nope. Rome, please", "Rome", "Off to Rome."),
        ("No, we are going to Rome", "Rome", "Off to Rome."),
        ("no, that was last year", None, "Which city?"),
        ("no, not Oslo", "Oslo", "Which city?"),
        ("no", "Rome", "Which city?"),
    ],
)
@pytest.mark.parametrize("routed", [False, True])
async def test_a_no_may_give_the_value_of_a_plain_field(chat_with, routed, answer, read, expected):
    def model(prompt):
        if prompt.output is None:
            return tool_call("handoff_to_Trips", request="Three nights by the fjord")
        if prompt.output.name != "fields":
            answers = [{"question": 1, "text": answer, "decision": "no"}]
            return {"answers": answers, "corrections": [], "cancellations": [], "requests": []}
        if "fjord" not in prompt.messages[-1].text:
            return {"city": read if prompt.messages[-1].text == answer else None}
        return {"nights": 3, "city": "Oslo", "_inferred": [{"field": "city", "confidence": 1}]}

    trips = TRIP.format(confirm="true").replace("    options: [Oslo, Rome]\n", "")
    desk = 'SUPERVISOR: Desk\nGOAL: "Route"\nHANDOFF:\n  - TO: Trips\n    WHEN: "a trip"\n'
    sources = [desk + "    EXPECT_RETURN: true\n", trips] if routed else [trips]
    chat = await chat_with(*sources, model=ScriptedModel(model))
    assert await replies(chat, "Three nights by the fjord", answer) == [IS_IT, expected]


async def test_an_inferred_value_awaits_its_yes_across_a_restart(chat_with, disk):
    source = TRIP.format(confirm="true")
    await replies(await chat_with(source, store=disk), "I dream of Oslo", "3")
    assert await replies(await chat_with(source, store=disk), "yes") == ["Off to Oslo."]


async def test_confirming_an_inferred_value_can_be_switched_off(chat_with):
    chat = await chat_with(TRIP.format(confirm="false"))
    assert (await replies(chat, "I dream of Oslo", "3"))[1] == "Off to Oslo."


@pytest.mark.parametrize(("confidence", "expected"), [(0.9, IS_IT), (0.5, "Which city?")])
async def test_a_models_inference_needs_enough_confidence(chat_with, confidence, expected):
    guess = {"city": "Oslo", "_inferred": [{"field": "city", "confidence": confidence}]}
    model = ScriptedModel([{"nights": 3}, guess])
    chat = await chat_with(TRIP.format(confirm="true"), model=model)
    assert await replies(chat, "Three nights by the fjord") == [expected]


async def test_a_value_that_the_model_judges_invalid_is_asked_for_again(chat_with):
    def judge(prompt):
        word = next((w for w in ("pear", "brick") if w in prompt.messages[-1].text), None)
        return {"snack": word, "_invalid": ["snack"] if word == "brick" else []}

    chat = await chat_with(form(snack=JUDGED), model=ScriptedModel(judge))
    _, again, done = await replies(chat, "Hello", "brick", "pear")
    assert "A fruit, please." in again
    assert done == "=pear"


async def test_a_value_that_the_model_fails_to_judge_is_asked_for_again(chat_with):
    chat = await chat_with(form(snack=JUDGED), model=ScriptedModel(lambda _: http_error(400)))
    _, again = await replies(chat, "Hello", "brick")
    assert "A fruit, please." in again


async def test_with_no_model_a_value_for_it_to_judge_is_taken_and_traced(chat_with):
    chat = await chat_with(form(snack=JUDGED), model=None)
    await chat.send("Hello")
    turn = await chat.send("brick")
    assert turn.reply == "=brick"
    assert [each["field"] for each in events(turn, "validation_skipped")] == ["snack"]


async def test_a_transient_value_serves_its_step_and_is_gone_by_the_next_turn(chat_with):
    chat = await chat_with("""
        AGENT: Door
        GOAL: "Open a door"
        GATHER:
          code:
            prompt: "Which code?"
            type: integer
            transient: true
          floor:
            prompt: "Which floor?"
            type: integer
        FLOW:
          first:
            REASONING: false
            GATHER: [code]
            RESPOND: "Trying {{code}}."
            THEN: second
          second:
            REASONING: false
            GATHER: [floor]
            RESPOND: "Floor {{floor}}, code [{{code}}]."
            THEN: COMPLETE
    """)
    _, used, later = await replies(chat, "Hello", "4711", "3")
    assert used == "Trying 4711.\n\nWhich floor?"
    assert "Floor 3" in later
    assert "4711" not in later
