from textwrap import dedent, indent

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, lines, offered, replies, talker, turns_of

HEAD = 'AGENT: Shop\nGOAL: "Rent out bikes"\n'
QUOTE = "TOOLS:\n  quote(bike: string, days: integer = 1) -> object\n"


def flow(steps, head=""):

    return HEAD + dedent(head) + "\nFLOW:\n" + indent(dedent(steps), "  ")


async def test_a_step_runs_its_phases_in_order_and_transitions_run_on(chat_with):
    def quote(bike, days):
        return {"price": 7 * days, "bike": bike}

    steps = """
    price:
      REASONING: false
      SET: bike = "tandem"
      LOG: "pricing {{bike}}"
      CALL: quote(days: "3") AS q
      SET: total = q.price + 1
      ON_SUCCESS:
        RESPOND: "Found {{q.bike}}."
      RESPOND: "It is {{total}}."
      THEN: bye
    bye:
      REASONING: false
      RESPOND: "You said {{turn_input}}; input is [{{input}}]."
      THEN: COMPLETE
    """
    turn = await (await chat_with(flow(steps, QUOTE), tools=[quote])).send("hi")
    assert lines(turn) == ["Found tandem.", "It is 22.", "You said hi; input is []."]
    assert turn.status == "completed"
    assert [each["step"] for each in events(turn, "flow_step")] == ["price", "bye"]
    assert events(turn, "log")[0]["message"] == "pricing tandem"
    assert "quote#0" in [event.path for event in turn.events]


async def test_a_call_without_as_copies_its_fields_and_asks_for_a_missing_argument(chat_with):
    def quote(bike, days):
        return {"price": 7}

    head = QUOTE + 'GATHER:\n  bike:\n    prompt: "Which bike?"\n'
    steps = """
    price:
      REASONING: false
      CALL: quote
      RESPOND: "{{bike}}: {{price}}, {{quote.price}}"
      THEN: COMPLETE
    """
    chat = await chat_with(flow(steps, head), tools=[quote])
    assert await replies(chat, "hi", "tandem") == ["Which bike?", "tandem: 7, 7"]


MENU = """
menu:
  REASONING: false
  RESPOND: "Rent or repair?"
  ON_INPUT:
    - IF: input contains "rent"
      THEN: renting
    - IF: input contains "repair"
      THEN: repairing
    {otherwise}
  MAX_ATTEMPTS: 2
  ON_EXHAUSTED: ESCALATE
renting:
  REASONING: false
  RESPOND: "Rented."
  THEN: COMPLETE
repairing:
  REASONING: false
  RESPOND: "Repaired."
  THEN: COMPLETE
"""


@pytest.mark.parametrize(
    "otherwise", ["", '- ELSE:\n      RESPOND: "Rent or repair?"', "- ELSE:\n      THEN: menu"]
)
async def test_input_that_leads_nowhere_is_asked_again_until_attempts_run_out(chat_with, otherwise):
    chat = await chat_with(flow(MENU.format(otherwise=otherwise)))
    welcome = await chat.start()
    assert [(each.text, each.kind) for each in welcome.questions] == [("Rent or repair?", "input")]
    assert (await chat.send("hmm")).reply == "Rent or repair?"
    assert (await chat.send("well")).status == "escalated"


async def test_the_entry_step_tests_the_opening_message_ignoring_case(chat_with):
    turn = await (await chat_with(flow(MENU.format(otherwise="")))).send("REPAIR please")
    assert lines(turn)[-1] == "Repaired."


async def test_two_matching_branches_are_two_requests(chat_with):
    source = flow(MENU.format(otherwise=""), "MULTI_INTENT:\n  strategy: sequential\n")
    chat = await chat_with(source)
    await chat.start()
    turn = await chat.send("rent, then repair")
    assert turn.reply.index("Rented.") < turn.reply.index("Repaired.")
    assert [(each.confidence, each.status) for each in turn.requests] == [
        (0.92, "answered"),
        (0.88, "answered"),
    ]


async def test_a_failed_check_never_lets_the_call_run(chat_with):
    calls = []

    def quote(bike, days):
        calls.append(bike)

    steps = """
    price:
      REASONING: false
      CHECK: input == "open sesame"
      ON_FAIL:
        RESPOND: "Members only."
      CALL: quote("tandem")
      THEN: COMPLETE
    """
    chat = await chat_with(flow(steps, QUOTE), tools=[quote])
    assert (await replies(chat, "hi", "please"), calls) == (["Members only."] * 2, [])
    assert ((await chat.send("open sesame")).status, calls) == ("completed", ["tandem"])


async def test_a_branch_that_waits_does_not_repeat_the_call(chat_with):
    calls = []

    def quote(bike, days):
        calls.append(bike)
        return {"found": bike == "tandem"}

    steps = """
    price:
      REASONING: false
      GATHER:
        - bike:
            prompt: "Which bike?"
      CALL: quote AS q
      ON_RESULT:
        - IF: q.found
          RESPOND: "Booked."
        - ELSE:
          CLEAR: bike
          RESPOND: "No such bike. Which other one?"
    """
    chat = await chat_with(flow(steps, QUOTE), tools=[quote])
    assert await replies(chat, "hi", "unicycle", "tandem", "thanks") == [
        "Which bike?",
        "No such bike. Which other one?",
        "Booked.",
        "Booked.",
    ]
    assert calls == ["unicycle", "tandem"]


async def test_a_gather_step_entered_again_in_its_own_turn_asks_afresh(chat_with):
    steps = """
    ask:
      REASONING: false
      GATHER:
        - days:
            prompt: "How many days?"
            type: integer
      THEN: judge
    judge:
      REASONING: false
      ON_RESULT:
        - IF: days > 7
          RESPOND: "A week at most."
          THEN: ask
      RESPOND: "{{days}} days."
      THEN: COMPLETE
    """
    chat = await chat_with(flow(steps))
    assert await replies(chat, "for 9 days", "3") == [
        "A week at most.\n\nHow many days?",
        "3 days.",
    ]


async def test_an_endless_loop_ends_the_turn_and_not_the_conversation(chat_with):
    steps = "spin:\n  REASONING: false\n  SET: n = 1\n  THEN: spin\n"
    turn = await (await chat_with(flow(steps, "EXECUTION:\n  max_flow_iterations: 5\n"))).send("hi")
    assert (turn.status, turn.requests[0].status) == ("active", "failed")
    assert len(events(turn, "flow_step")) == 6


async def test_transform_filters_maps_sorts_and_limits(chat_with):
    steps = """
    pick:
      REASONING: false
      SET: bikes = [{n: "a", p: 9}, {n: "b", p: 100}, {n: "c", p: 20}, {n: "d", p: 1}]
      TRANSFORM:
        SOURCE: bikes
        AS: bike
        INTO: best
        FILTER: bike.p > 5
        MAP:
          name: UPPER(bike.n)
          price: bike.p
        SORT_BY: price desc
        LIMIT: 2
      RESPOND: "{{#each best}}{{name}}={{price}};{{/each}}"
      THEN: COMPLETE
    """
    assert await replies(await chat_with(flow(steps)), "hi") == ["B=100;C=20;"]


DIGRESSING = """
global_digressions:
  - INTENT: opening_hours
    KEYWORDS: [opening hours]
    DO:
      - RESPOND: "Nine to five."
      - RESUME
  - INTENT: thanks
    KEYWORDS: [cheers]
    RESPOND: "Welcome!"
  - INTENT: helmets
    KEYWORDS: [helmet]
    DO:
      - GOTO: helmets
ask:
  REASONING: false
  GATHER:
    - name:
        prompt: "Your name?"
  SUB_INTENTS:
    - INTENT: "why ask"
      RESPOND: "For the receipt."
  THEN: done
done:
  REASONING: false
  RESPOND: "Thanks, {{name}}."
  THEN: COMPLETE
helmets:
  REASONING: false
  RESPOND: "Helmets are free."
  THEN: COMPLETE
"""


async def test_digressions_answer_and_leave_the_question_open(chat_with):
    chat = await chat_with(flow(DIGRESSING))
    said = await replies(chat, "hi", "Opening Hours?", "cheers", "but why ask that", "Cheerson")
    assert said == [
        "Your name?",
        "Nine to five.\n\nYour name?",
        "Welcome!",
        "For the receipt.",
        "Thanks, Cheerson.",
    ]


async def test_a_digression_that_would_leave_is_offered_when_the_flow_ends(chat_with):
    chat = await chat_with(flow(DIGRESSING))
    await chat.send("hi")
    turn = await chat.send("I need a helmet")
    assert "Your name?" in turn.reply
    assert [each.status for each in turn.requests] == ["queued"]
    assert [each.kind for each in (await chat.send("Ada")).questions] == ["offer"]
    turn = await chat.send("yes")
    assert (turn.reply, turn.status) == ("Helmets are free.", "completed")


async def test_a_model_finds_a_digression_that_no_keyword_names(chat_with):
    def model(prompt):
        return {"intent": "opening_hours"} if prompt.output.name == "digression" else {}

    chat = await chat_with(flow(DIGRESSING), model=ScriptedModel(model))
    await chat.send("hi")
    assert lines(await chat.send("when do you close?")) == ["Nine to five.", "Your name?"]


BUTTONS = """
ask:
  REASONING: false
  RESPOND: "Pick one."
    ACTIONS:
      - BUTTON: "City bike" -> city
      - BUTTON: "Help" -> help
      - BUTTON: "Racer" -> racer
        VALUE: "fast one"
  ON_ACTION:
    - ACTION: city
      RESPOND: "City it is."
      THEN: COMPLETE
  ON_INPUT:
    - IF: input == "fast one"
      RESPOND: "Racer it is."
      THEN: COMPLETE
"""


@pytest.mark.parametrize(
    ("text", "reply_to", "reply"),
    [
        ("", "city", "City it is."),
        ("city BIKE", None, "City it is."),
        ("", "racer", "Racer it is."),
        ("", "help", "Ring us."),
    ],
)
async def test_a_button_runs_its_handler_or_becomes_the_message(chat_with, text, reply_to, reply):
    handlers = 'ACTION_HANDLERS:\n  help:\n    RESPOND: "Ring us."\n'
    chat = await chat_with(flow(BUTTONS, handlers))
    assert [each.label for each in (await chat.start()).actions] == ["City bike", "Help", "Racer"]
    assert (await chat.send(text, reply_to=reply_to)).reply == reply


THINKING = """
advise:
  REASONING: true
  GOAL: "Choose a size"
  AVAILABLE_TOOLS: []
  EXIT_WHEN: size IS SET
  MAX_ATTEMPTS: 2
  ON_EXHAUSTED: ESCALATE
  THEN: done
done:
  REASONING: false
  RESPOND: "Size {{size}}."
  THEN: COMPLETE
"""


async def test_a_reasoning_step_keeps_the_turns_until_its_model_has_decided(chat_with):
    model = talker("How tall are you?", tool_call("__set_context__", size="L", paid=True), "Good.")
    chat = await chat_with(flow(THINKING, QUOTE), model=model)
    assert await replies(chat, "hi", "190") == ["How tall are you?", "Good.\n\nSize L."]
    first, _, last = turns_of(model)
    assert offered(first) == ["__set_context__"]
    assert "Choose a size" in first.system
    assert "may not write them: paid" in last.messages[-1].text


async def test_a_reasoning_step_counts_the_turns_that_leave_it_undone(chat_with):
    chat = await chat_with(flow(THINKING), model=ScriptedModel("How tall?"))
    statuses = [(await chat.send(text)).status for text in ("hi", "hmm", "well")]
    assert statuses == ["active", "active", "escalated"]


async def test_a_reasoning_step_that_needs_a_model_says_how_to_set_one(chat_with):
    turn = await (await chat_with(flow(THINKING))).send("hi")
    assert turn.requests[0].status == "failed"
    assert all(way in turn.reply for way in ("--model", "FANFOLD_MODEL", "fanfold.toml"))


CHECKER = """
AGENT: Checker
GOAL: "Check an id"
FLOW:
  ask:
    REASONING: false
    GATHER:
      - code:
          prompt: "Your code?"
    THEN: COMPLETE
"""
HANDING = """
first:
  REASONING: false
  DO:
    - RESPOND: "One moment."
    - HANDOFF: Checker
      RETURN: true
      ON_RETURN:
        MAP:
          code: checked
    - RESPOND: "Checked {{checked}}."
  THEN: COMPLETE
"""
TO_CHECKER = "HANDOFF:\n  - TO: Checker\n    WHEN: false\n    RETURN: true\n"


async def test_a_list_goes_on_after_its_handoff_returns_across_a_restart(chat_with, disk):
    chat = await chat_with(flow(HANDING, TO_CHECKER), CHECKER, store=disk, entry="Shop")
    assert lines(await chat.send("hi")) == ["One moment.", "Your code?"]
    turn = await (await chat_with(store=disk, entry="Shop")).send("K7")
    assert (turn.reply, turn.status) == ("Checked K7.", "completed")


async def test_a_flow_whose_step_was_edited_away_starts_again(chat_with, disk):
    await (await chat_with(flow(MENU.format(otherwise="")), store=disk)).send("hi")
    edited = flow('hello:\n  REASONING: false\n  RESPOND: "New."\n  THEN: COMPLETE\n')
    turn = await (await chat_with(edited, store=disk)).send("rent")
    assert (turn.reply, events(turn, "flow_restarted")[0]["step"]) == ("New.", "menu")


async def test_a_constraint_sends_the_flow_back_and_in_the_end_to_a_person(chat_with):
    rule = """
    CONSTRAINTS:
      - REQUIRE days <= 7
        ON_FAIL:
          RESPOND: "Too long."
          CLEAR: days
          GOTO: ask
    """
    steps = """
    ask:
      REASONING: false
      GATHER:
        - days:
            prompt: "How many days?"
            type: integer
      THEN: COMPLETE
    """
    chat = await chat_with(flow(steps, rule))
    assert await replies(chat, "9", "10", "11") == ["Too long.\n\nHow many days?"] * 3
    assert (await chat.send("12")).status == "escalated"


async def test_a_value_that_breaks_a_constraint_can_be_changed(chat_with):
    rule = 'CONSTRAINTS:\n  - REQUIRE days <= 7\n    ON_FAIL: "A week at most."\n'
    steps = """
    ask:
      REASONING: false
      GATHER:
        - days:
            type: integer
      RESPOND: "{{days}} days."
      THEN: COMPLETE
    """
    chat = await chat_with(flow(steps, rule))
    assert await replies(chat, "9", "5") == ["A week at most.", "5 days."]


async def test_a_sensitive_value_reaches_the_tool_and_nothing_else(chat_with):
    got = []

    def quote(bike, days):
        got.append(bike)

    steps = """
    ask:
      REASONING: false
      GATHER:
        - pin:
            prompt: "PIN?"
            sensitive: true
            transient: true
      THEN: use
    use:
      REASONING: false
      LOG: "got {{pin}}"
      CALL: quote(pin)
      RESPOND: "Used {{pin}}. More?"
      ON_INPUT:
        - ELSE:
          RESPOND: "Kept: {{pin IS SET}}"
    """
    chat = await chat_with(flow(steps, QUOTE), tools=[quote])
    await chat.send("hi")
    turn = await chat.send("48213")
    assert got == ["48213"]
    assert "48213" not in str(turn.to_dict())
    assert (await chat.send("no")).reply == "Kept: false"
