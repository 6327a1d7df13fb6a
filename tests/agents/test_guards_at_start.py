"""Input guardrails read what start-up sets, from the first message on."""

import pytest

from fanfold.testing import ScriptedModel
from tests.agents.support import events, replies

GUARDED = """
AGENT: Desk
GOAL: "Help"
TOOLS:
  policy() -> {word: string}
    effect: read_only
  log(text: string) -> object
    effect: read_only
GUARDRAILS:
  word:
    kind: input
    check: banned IS SET AND input contains banned
    action: block
    message: "No."
"""
STOCK = 'AGENT: Stock\nGOAL: "Count"'
HANDS_OFF = "\n  HANDOFF: {0}\nHANDOFF:\n  - TO: {0}\n    WHEN: true"
FRONT = 'AGENT: Front\nGOAL: "Route"\nON_START:' + HANDS_OFF.format("Desk")
HOOKS = [
    'HOOKS:\n  before_agent:\n    SET: banned = "fraud"',
    "HOOKS:\n  before_agent:\n    CALL: policy()\n    SET: banned = policy.word",
]
FETCHED = "ON_START:\n  CALL: policy()\n  SET: banned = policy.word"
STARTS = [
    'ON_START:\n  SET: banned = "fraud"',
    'ON_START:\n  CALL: log(input)\n  SET: banned = "fraud"',
    'ON_START:\n  BRANCHES:\n    - IF: true\n      DO:\n        - SET: banned = "fraud"',
    FETCHED,
    FETCHED + HANDS_OFF.format("Stock"),
]


@pytest.fixture
def desk(chat_with):
    async def desk(source, entry="Desk"):
        logged = []

        def policy():
            return {"word": "fraud"}

        def log(text):
            logged.append(text)
            return {}

        verdict = {"violation": False, "score": 0}
        model = ScriptedModel(lambda prompt: verdict if prompt.output else "Fine.")
        chat = await chat_with(source, STOCK, FRONT, model=model, tools=[policy, log], entry=entry)
        return chat, model, logged

    return desk


@pytest.mark.parametrize("start", STARTS + HOOKS)
async def test_no_model_or_tool_sees_a_first_message_that_offends(desk, start):
    chat, model, logged = await desk(GUARDED + start)
    said = await replies(chat, "a fraud", "more fraud", "hello")
    assert (said, "a fraud" in repr([model.prompts, logged])) == (["No.", "No.", "Fine."], False)


@pytest.mark.parametrize("start", HOOKS)
@pytest.mark.parametrize(("message", "reply"), [("a fraud", "No."), ("hello", "Fine.")])
async def test_a_childs_first_message_is_screened_so_too(desk, start, message, reply):
    chat, _, _ = await desk(GUARDED + start, "Front")
    assert await replies(chat, message) == [reply]


async def test_on_start_still_runs_after_a_blocked_message(desk):
    chat, _, _ = await desk(GUARDED + STARTS[0])
    assert await replies(chat, "a fraud", "hello", "a fraud") == ["No.", "Fine.", "No."]


async def test_its_handoff_waits_for_a_message_that_passes(desk):
    chat, _, _ = await desk(GUARDED + STARTS[-1])
    turns = [await chat.send(message) for message in ("a fraud", "hello")]
    assert [len(events(turn, "dsl_on_start_handoff")) for turn in turns] == [0, 1]


async def test_what_the_second_check_takes_out_stays_out(desk):
    chat, model, _ = await desk(GUARDED.replace("block", "filter") + FETCHED)
    said = await replies(chat, "Hello there. This is fraud.", "hello")
    assert (said, "This is fraud" in repr(model.prompts)) == (["Fine.", "Fine."], False)


async def test_a_model_judges_once_and_a_set_counts_once(desk):
    judge = '  abuse:\n    kind: input\n    llm_check: "Abuse?"\n    action: block\n'
    counts = "\n  SET: visits = COALESCE(visits, 0) + 1"
    chat, model, _ = await desk(GUARDED + judge + FETCHED + counts)
    await chat.send("hello")
    assert [bool(prompt.output) for prompt in model.prompts] == [True, False]
    assert "visits: 1" in repr(model.prompts[-1])
