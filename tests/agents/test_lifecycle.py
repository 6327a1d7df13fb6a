import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, lines, replies

PLAIN = 'AGENT: Shop\nGOAL: "Rent out bikes"\n'
ECHO = """
FLOW:
  echo:
    REASONING: false
    SET:
      kept = kept + 1
      lost = lost + 1
      brief = brief + 1
    RESPOND: "{{kept}} {{lost}} {{brief}}"
    ON_INPUT:
      - IF: input == "more"
        THEN: echo
MEMORY:
  session:
    - kept
      INITIAL: 0
      RESET: never
    - lost
      INITIAL: 0
    - brief
      INITIAL: 0
      RESET: per_step
"""


async def test_variables_start_and_reset_as_declared(chat_with, later):
    chat = await chat_with(PLAIN + ECHO + "EXECUTION:\n  session_idle_timeout: 60000\n")
    assert await replies(chat, "hi", "more") == ["1 1 1", "2 2 1"]
    later(seconds=61)
    assert lines(await chat.send("hi"))[1:] == ["3 1 1"]


STARTING = (
    PLAIN
    + """
TOOLS:
  profile() -> object
ON_START:
  CALL: profile AS me
  SET: name = COALESCE(me.name, "there")
  RESPOND: "Hello {{name}}."
FLOW:
  ask:
    REASONING: false
    RESPOND: "Ready, {{name}}."
"""
)


async def test_on_start_welcomes_only_if_no_message_opened_the_session(chat_with):
    def profile():
        return {"name": "Ada"}

    chat = await chat_with(STARTING, tools=[profile])
    assert lines(await chat.start()) == ["Hello Ada.", "Ready, Ada."]
    assert await replies(await chat_with(STARTING, tools=[profile]), "hi") == ["Ready, Ada."]


async def test_a_failed_call_at_the_start_is_only_traced(chat_with):
    turn = await (await chat_with(STARTING)).start()
    assert lines(turn) == ["Hello there.", "Ready, there."]
    assert len(events(turn, "agent_error")) == 1


async def test_hooks_run_around_the_agent_and_its_turns(chat_with):
    hooks = """
HOOKS:
  before_agent:
    RESPOND: "<agent>"
  before_turn:
    SET: turns = COALESCE(turns, 0) + 1
    WHEN: input == "ping"
      RESPOND: "pong"
  after_turn:
    RESPOND: "</turn>"
  after_agent:
    RESPOND: "</agent>"
COMPLETE:
  - WHEN: turns == 2
    RESPOND: "Bye."
"""
    chat = await chat_with(PLAIN + hooks, model=ScriptedModel([]))
    assert lines(await chat.send("ping")) == ["<agent>", "pong", "</turn>"]
    assert lines(await chat.send("hi")) == ["Bye.", "</turn>", "</agent>"]


async def test_only_a_critical_hook_stops_the_turn(chat_with):
    source = PLAIN + "TOOLS:\n  audit() -> object\nHOOKS:\n  before_turn:\n    CALL: audit\n"
    for more, fate in (("", "answered"), ("    critical: true\n", "failed")):
        chat = await chat_with(source + more, model=ScriptedModel("Hello."))
        assert (await chat.send("hi")).requests[0].status == fate


async def test_a_rule_that_is_not_terminal_ends_the_session_the_second_time(chat_with):
    rule = """
TEMPLATES:
  bye:
    DEFAULT: "Bye {{who}}."
COMPLETE:
  - WHEN: true
    SET: who = "Ada"
    RESPOND: TEMPLATE(bye)
    TERMINAL: false
MESSAGES:
  conversation_complete: "Closed."
"""
    chat = await chat_with(PLAIN + rule)
    turns = [await chat.send("hi") for _ in range(3)]
    assert [(turn.reply, turn.status) for turn in turns] == [
        ("Bye Ada.", "active"),
        ("Bye Ada.", "completed"),
        ("Closed.", "completed"),
    ]


async def test_a_constraint_withholds_completion_for_as_long_as_it_fails(chat_with):
    source = """
CONSTRAINTS:
  - REQUIRE paid == true BEFORE returning results
    ON_FAIL: "Pay first."
COMPLETE:
  - WHEN: true
    RESPOND: "Done."
"""
    chat = await chat_with(PLAIN + source)
    assert await replies(chat, *"abcdefgh") == ["Pay first."] * 8


async def test_expressions_read_the_host_and_the_settings_but_not_the_process(
    chat_with, monkeypatch
):
    monkeypatch.setenv("CITY", "Oslo")
    source = """
COMPLETE:
  - WHEN: true
    SET: tier = "gold"
    RESPOND: "{{tier}} {{channel.name}} {{session.interaction.current.language}} {{env.SHOP}}{{env.CITY}}"
"""  # noqa: E501
    context = {"tier": "basic", "language": "fr"}
    chat = await chat_with(PLAIN + source, channel="sms", context=context, config={"SHOP": "Velo"})
    assert await replies(chat, "hi") == ["basic sms fr Velo"]


async def test_an_authored_system_prompt_replaces_the_generated_identity(chat_with):
    source = """
    AGENT: Shop
    GOAL: "Rent out bikes"
    LIMITATIONS:
      - "No discounts"
    SYSTEM_PROMPT: |
      I am {{name}}: {{goal}}
    """
    model = ScriptedModel("Hello.")
    await (await chat_with(source, model=model)).send("hi")
    assert model.prompts[0].system.startswith("I am Shop: Rent out bikes")
    assert "No discounts" in model.prompts[0].system


async def test_a_flow_remembers_across_conversations(load):
    source = """
    AGENT: Shop
    GOAL: "Rent out bikes"
    MEMORY:
      persistent:
        - user.visits
    FLOW:
      only:
        REASONING: false
        SET: user.visits = COALESCE(user.visits, 0) + 1
        RESPOND: "Visit {{user.visits}}."
        THEN: COMPLETE
    """
    project = await load(source)
    turns = [await project.conversation(user_id=user).send("hi") for user in ("a", "a", "b")]
    assert [turn.reply for turn in turns] == ["Visit 1.", "Visit 2.", "Visit 1."]


@pytest.mark.parametrize(("verified", "reply"), [(False, "Verify first."), (True, "It is 912.")])
async def test_an_agent_that_never_completes_has_its_results_judged(chat_with, verified, reply):
    source = """
TOOLS:
  balance() -> object
CONSTRAINTS:
  - REQUIRE verified == true BEFORE returning results
    ON_FAIL: "Verify first."
"""

    def balance():
        return {"n": 912}

    model = ScriptedModel(["Hello.", tool_call("balance"), "It is 912.", "It is 912."])
    context = {"verified": verified}
    chat = await chat_with(PLAIN + source, model=model, tools=[balance], context=context)
    assert await replies(chat, "Hi") == ["Hello."]
    heard = [event.data["text"] async for event in chat.stream("Balance?") if event.type == "text"]
    assert "".join(heard) == reply
    assert await replies(chat, "Balance?") == [reply]


async def test_a_flow_withholds_its_last_line_until_its_rule_holds(chat_with):
    source = """
CONSTRAINTS:
  - REQUIRE verified == true BEFORE returning results
    ON_FAIL: "Verify first."
FLOW:
  tell:
    REASONING: false
    RESPOND: "It is 912."
    THEN: COMPLETE
"""
    chat = await chat_with(PLAIN + source)
    assert await replies(chat, "Balance?", "Now?") == ["Verify first."] * 2
    turn = await chat.send("And now?", context={"verified": True})
    assert (turn.reply, turn.status) == ("It is 912.", "completed")


async def test_a_branch_sets_the_language_before_its_welcome_and_does_the_rest_after(chat_with):
    chat = await chat_with(
        """
        AGENT: Greeter
        GOAL: "Greet"
        ON_START:
          BRANCHES:
            - ELSE:
              DO:
                - SET: spoken = "fr-CA"
                - SET_INTERACTION_LANGUAGE: "{{spoken}}"
                - SET: late = "late"
              RESPOND: "{{session.interaction.current.locale}}|{{late}}"
        FLOW:
          only:
            REASONING: false
            RESPOND: "{{late}}"
        """
    )
    assert [(await chat.start()).reply, (await chat.send("hi")).reply] == ["fr-CA|", "late"]
