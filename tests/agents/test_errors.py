import asyncio

import pytest

from fanfold.testing import ScriptedModel, http_error, tool_call
from tests.agents.support import events, lines, replies, results

SECRET = "db at 10.0.0.7 refused"


def agent(step="", more="", tool=""):
    return f"""
AGENT: Shop
GOAL: "Rent out bikes"
TOOLS:
  book(bike: string) -> object
    {tool}
{more}
FLOW:
  booking:
    REASONING: false
    CALL: book("tandem") AS booked
    RESPOND: "After: {{{{booked.success}}}} {{{{booked.error.message}}}}"
    THEN: COMPLETE
{step}
"""


def flaky(failures):
    calls = []

    def book(bike):
        calls.append(bike)
        if len(calls) <= failures:
            raise RuntimeError(SECRET)
        return {"success": True}

    return book, calls


async def test_an_unhandled_failure_goes_to_the_trace_and_the_step_stays(chat_with):
    chat = await chat_with(agent(), tools=[flaky(1)[0]])
    turn = await chat.send("hi")
    assert turn.reply == "Sorry, something went wrong. Please try again."
    assert events(turn, "agent_error")[0]["error"] == SECRET
    assert (await chat.send("again")).reply == "After: true"


async def test_templates_get_a_plain_message_in_place_of_the_exception(chat_with):
    more = 'ON_ERROR:\n  tool_error:\n    RESPOND: "{{error.code}}: {{error.message}}"'
    turn = await (await chat_with(agent(more=more), tools=[flaky(1)[0]])).send("hi")
    assert lines(turn) == ["error: It did not work.", "After: false It did not work."]
    assert events(turn, "error_handled")[0]["then"] == "continue"


@pytest.mark.parametrize(("failures", "status"), [(2, "completed"), (3, "escalated")])
async def test_a_handler_retries_and_then_acts(chat_with, failures, status):
    more = "ON_ERROR:\n  tool_error:\n    RETRY: 2\n    RETRY_DELAY: 1\n    THEN: ESCALATE"
    book, calls = flaky(failures)
    turn = await (await chat_with(agent(more=more), tools=[book])).send("hi")
    assert (turn.status, len(calls)) == (status, 3)


async def test_retrying_a_step_is_bounded(chat_with):
    book, calls = flaky(99)
    chat = await chat_with(agent(more="ON_ERROR:\n  default:\n    THEN: RETRY_STEP"), tools=[book])
    assert ((await chat.send("hi")).requests[0].status, len(calls)) == ("failed", 3)


async def test_the_handler_is_chosen_by_step_then_subtype_then_type(chat_with):
    async def book(bike):
        await asyncio.Event().wait()

    more = """
ON_ERROR:
  - TYPE: tool_error
    RESPOND: "type"
  - TYPE: tool_error
    SUBTYPE: tool_timeout
    RESPOND: "subtype"
"""
    slow, own = "timeout: 10ms", '    ON_ERROR:\n      default:\n        RESPOND: "step"'
    for step, said in (("", "subtype"), (own, "step")):
        chat = await chat_with(agent(step, more, slow), tools=[book])
        assert lines(await chat.send("hi"))[0] == said


async def test_a_call_that_may_have_acted_is_never_made_again(chat_with):
    calls = []

    async def book(bike):
        calls.append(bike)
        await asyncio.Event().wait()

    tool = "timeout: 10ms\n    side_effects: true"
    chat = await chat_with(agent(tool=tool), tools=[book])
    assert all("couldn't confirm" in reply for reply in await replies(chat, "book", "again"))
    assert calls == ["tandem"]


async def test_a_call_that_was_cancelled_while_acting_is_not_made_again(chat_with):
    calls, started = [], asyncio.Event()

    async def book(bike):
        calls.append(bike)
        started.set()
        await asyncio.Event().wait()

    chat = await chat_with(agent(tool="side_effects: true"), tools=[book])
    sending = asyncio.create_task(chat.send("book"))
    await started.wait()
    sending.cancel()
    await asyncio.wait([sending])
    assert "couldn't confirm" in (await chat.send("hello?")).reply
    assert calls == ["tandem"]


async def test_an_unbound_tool_fails_when_called(chat_with):
    turn = await (await chat_with(agent())).send("hi")
    assert events(turn, "agent_error")[0]["code"] == "unbound"


async def test_on_fail_can_collect_a_value_and_try_again(chat_with):
    def book(bike):
        if bike != "tandem":
            raise LookupError(bike)

    source = """
    AGENT: Shop
    GOAL: "Rent out bikes"
    TOOLS:
      book(bike: string) -> object
    FLOW:
      booking:
        REASONING: false
        GATHER:
          - bike:
              prompt: "Which bike?"
        CALL: book
        ON_FAIL:
          RESPOND: "Not that one."
          COLLECT: bike
        RESPOND: "Booked {{bike}}."
        THEN: COMPLETE
    """
    said = await replies(await chat_with(source, tools=[book]), "hi", "unicycle", "tandem")
    assert said == ["Which bike?", "Not that one.\n\nWhich bike?", "Booked tandem."]


async def test_too_many_invalid_answers_raise_a_validation_error(chat_with):
    source = """
    AGENT: Shop
    GOAL: "Rent out bikes"
    ON_ERROR:
      - TYPE: validation_error
        SUBTYPE: max_retries_exceeded
        THEN: ESCALATE
    FLOW:
      ask:
        REASONING: false
        GATHER:
          - code:
              validate: "^[0-9]{4}$"
              max_retries: 2
        THEN: COMPLETE
    """
    chat = await chat_with(source)
    statuses = [(await chat.send(text)).status for text in ("hi", "12", "13")]
    assert statuses == ["active", "active", "escalated"]


REASONER = 'AGENT: Shop\nGOAL: "Rent out bikes"\nTOOLS:\n  book(bike: string) -> object\n'


async def test_a_model_is_told_that_a_tool_failed_but_not_its_exception(chat_with):
    model = ScriptedModel([tool_call("book", bike="tandem"), "Sorry."])
    turn = await (await chat_with(REASONER, model=model, tools=[flaky(1)[0]])).send("hi")
    assert turn.reply == "Sorry."
    assert results(model.prompts[1]) == [
        '{"success": false, "error": {"code": "error", "message": "It did not work."}}'
    ]


async def test_a_failing_model_is_met_by_the_fallback_a_handler_or_a_failed_turn(chat_with):
    broken = ScriptedModel(lambda prompt: http_error(401))
    assert (await (await chat_with(REASONER, model=broken)).send("hi")).status == "failed"

    handled = REASONER + 'ON_ERROR:\n  llm_error:\n    RESPOND: "Try later."\n'
    assert await replies(await chat_with(handled, model=broken), "hi") == ["Try later."]

    spare = {"spare": {"model": ScriptedModel("Spare here.")}}
    source = REASONER + "EXECUTION:\n  fallback_model: spare\n"
    assert await replies(await chat_with(source, model=broken, models=spare), "hi") == [
        "Spare here."
    ]
