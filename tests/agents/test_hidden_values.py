"""MODEL_VISIBLE: false. Each test reads all that the model was sent."""

from textwrap import dedent

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, replies, results, talker

REF = "ZX-88417"
HIDES = """
AGENT: Shop
GOAL: "Rent out bikes"
MEMORY:
  session:
    - ref
      MODEL_VISIBLE: false
    - town
"""
GIVEN = {"ref": REF, "town": "Bergen"}


def shop(*sections):
    return HIDES + "".join(dedent(each) for each in sections)


def sent(model):
    assert model.prompts
    return "\n".join(repr((p.system, p.messages, p.tools, p.output)) for p in model.prompts)


def asked(model, name):
    return [each for each in model.prompts if each.output and each.output.name == name]


@pytest.mark.parametrize("value", [REF, "gold", 731, ["gold"], {"tier": "gold"}])
async def test_a_hidden_variable_is_left_out_of_the_known_values(chat_with, value):
    model = talker("Hello.")
    await (await chat_with(shop(), model=model, variables=GIVEN | {"ref": value})).send("Hi")
    assert '\n- town: "Bergen"\n' in context(model.prompts[0])
    assert "ref" not in context(model.prompts[0])


async def test_a_path_is_hidden_with_all_under_it_and_its_siblings_are_not(load):
    source = """
    AGENT: Shop
    GOAL: "Rent out bikes"
    MEMORY:
      session:
        - stock.1
          MODEL_VISIBLE: false
        - user.risk.band
          MODEL_VISIBLE: true
      persistent:
        - PATH: user.risk
          MODEL_VISIBLE: false
          DEFAULT_VALUE: {"band": "high"}
        - PATH: user.name
          DEFAULT_VALUE: "Ada"
    """
    model = talker("Hello.")
    project = await load(source, model=model)
    await project.conversation(variables={"stock": ["city", "cargo", "road"]}).send("Hi")
    known = context(model.prompts[0])
    assert '- user: {"name": "Ada"}' in known
    assert '- stock: ["city", null, "road"]' in known


async def test_a_template_a_condition_and_a_tool_still_see_it(chat_with):
    source = shop("""
    PERSONA: "Quote {{ref}} if asked"
    TOOLS:
      note(ref: string) -> object
    ON_START:
      CALL: note(ref)
    COMPLETE:
      - WHEN: ref == "ZX-88417"
        RESPOND: "Yours is {{ref}}."
    """)
    noted, model = [], talker("Hello.")

    def note(ref):
        noted.append(ref)

    turn = await (await chat_with(source, model=model, tools=[note], variables=GIVEN)).send("Hi")
    assert (turn.reply, noted) == (f"Yours is {REF}.", [REF])
    assert f"Quote {REF} if asked" in model.prompts[0].system


LOOKUP = """
TOOLS:
  lookup() -> object
"""


async def test_the_part_of_a_result_that_fills_it_is_hidden_too(chat_with):
    def lookup():
        return {"code": "gold", "bikes": 3}

    model = talker(tool_call("lookup"), "Three.", "Yes.")
    source = shop(LOOKUP + "    on_result:\n      SET: ref = result.code\n")
    await replies(await chat_with(source, model=model, tools=[lookup]), "Any bikes?", "Sure?")
    assert results(model.prompts[1]) == ['{"bikes": 3}']
    assert "gold" not in sent(model)


async def test_a_result_that_a_flow_spreads_is_hidden_under_the_tools_name(chat_with):
    def lookup():
        return {"ref": {"tier": "gold"}, "town": "Bergen"}

    flow = """
    FLOW:
      look:
        REASONING: false
        CALL: lookup
        THEN: talk
      talk:
        REASONING: true
        GOAL: "Chat"
    """
    model = talker("Hello.")
    await (await chat_with(shop(LOOKUP, flow), model=model, tools=[lookup])).send("Hi")
    assert '- lookup: {"town": "Bergen"}' in context(model.prompts[0])
    assert "gold" not in sent(model)


async def test_a_tools_echo_is_hidden_unless_a_visible_variable_is_declared_for_it(chat_with):
    def lookup():
        return {"note": f"Held under {REF.lower()}.", "shelf": "B-1200"}

    model = talker(tool_call("lookup"), "Held.", "Yes.")
    given = {"ref": {"own": REF, "shelf": "B-1200"}, "town": "B-1200"}
    chat = await chat_with(shop(LOOKUP), model=model, tools=[lookup], variables=given)
    await replies(chat, "Is it held?", "Sure?")
    assert results(model.prompts[1]) == ['{"note": "Held under [redacted].", "shelf": "B-1200"}']
    assert REF.lower() not in sent(model).lower()


async def test_the_history_hides_what_a_reply_said_even_after_the_value_has_gone(chat_with):
    flow = """
    FLOW:
      tell:
        REASONING: false
        RESPOND: "Yours is {{ref}}."
        THEN: talk
      talk:
        REASONING: true
        GOAL: "Chat"
        EXIT_WHEN: false
    HOOKS:
      before_turn:
        SET: ref = input == "Hi" ? ref : null
    """
    model = talker("More?", "Fine.", "Bye.")
    chat = await chat_with(shop(flow), model=model, variables=GIVEN)
    assert (await replies(chat, "Hi", "What then", "And then"))[0] == f"Yours is {REF}.\n\nMore?"
    assert "Yours is [redacted]." in sent(model)
    assert REF not in sent(model)


async def test_extraction_is_not_told_a_hidden_fields_value(chat_with):
    fields = """
    GATHER:
      ref:
        prompt: "Which booking?"
      wish:
        prompt: "What do you need?"
    """
    model = talker("What do you need?", "Noted.")
    chat = await chat_with(shop(fields), model=model, variables={"ref": "gold"})
    await replies(chat, "Hello there", "I would like a basket on it")
    assert "ref already has a value" in asked(model, "fields")[-1].system
    assert "gold" not in sent(model)


async def test_an_approval_shows_it_to_the_customer_and_to_no_reader(chat_with):
    flow = """
    TOOLS:
      book(ref: string, bike: string) -> object
        description: "Book it"
        confirm: always
    FLOW:
      go:
        REASONING: false
        GATHER:
          - ref: required
          - bike:
              options: [city, tandem]
        CALL: book(ref, bike)
        THEN: COMPLETE
    """

    def book(ref, bike):
        return {}

    model = talker()
    given = {"ref": "gold", "bike": "city"}
    chat = await chat_with(shop(flow), model=model, tools=[book], variables=given)
    said = await replies(chat, "Hi", "Hmm, I am wondering about the weather over there")
    assert "ref: gold" in said[0]
    assert "bike: city" in asked(model, "answers")[0].system
    assert "gold" not in sent(model)


async def test_the_judge_of_digressions_is_not_shown_it_in_the_question(chat_with):
    flow = """
    FLOW:
      ask:
        REASONING: false
        RESPOND: "Keep {{ref}}?"
        DIGRESSIONS:
          - INTENT: opening_hours
            RESPOND: "Nine to five."
        ON_INPUT:
          - IF: input == "keep"
            THEN: COMPLETE
    """
    model = talker()
    chat = await chat_with(shop(flow), model=model, variables=GIVEN)
    await replies(chat, "Hi", "When can I come by")
    assert "You last asked: Keep [redacted]?" in sent(model)
    assert REF not in sent(model)


@pytest.mark.parametrize("kind", ["tool_input", "tool_output", "output"])
async def test_a_guardrails_judge_is_not_shown_it(chat_with, kind):
    rest = f"""
    TOOLS:
      hold(code: string) -> object
    GUARDRAILS:
      polite:
        kind: {kind}
        llm_check: "Is it rude?"
        action: warn
    FLOW:
      go:
        REASONING: false
        CALL: hold
          WITH:
            code: ref
        RESPOND: "Held {{{{ref}}}}."
        THEN: COMPLETE
    """

    def hold(code):
        return {"held": code}

    model = talker()
    turn = await (await chat_with(shop(rest), model=model, tools=[hold], variables=GIVEN)).send(
        "Hi"
    )
    assert turn.reply == f"Held {REF}."
    assert "[redacted]" in sent(model)
    assert REF not in sent(model)


WORKSHOP = """
AGENT: Workshop
GOAL: "Repair bikes"
PERSONA: "Has it: {{#if %s}}yes{{/if}}"
"""


@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("HANDOFF:\n  - TO: Workshop\n    PASS: [ref, town]", "ref"),
        (
            "HANDOFF:\n  - TO: Workshop\n    CONTEXT:\n      pass: [town]\n"
            "      set:\n        job.code: ref",
            "job.code",
        ),
        (
            "HANDOFF:\n  - TO: Workshop\n    CONTEXT:\n      pass: [town]\n"
            "      memory_grants:\n        - path: ref",
            "granted_memory.ref",
        ),
        ("DELEGATE:\n  - TO: Workshop\n    INPUT:\n      code: ref\n      town: town", "code"),
        (
            "DELEGATE:\n  - TO: Workshop\n    INPUT:\n      code: ref.tier\n      town: town",
            "code",
        ),
    ],
)
async def test_a_child_gets_it_under_any_name_and_its_model_does_not(chat_with, route, name):
    kind = route.partition(":")[0].lower()
    model = talker(tool_call(f"{kind}_to_Workshop", request="Fix it"), "Fixed.", "Done.")
    source = shop(route, "\n", WORKSHOP % name)
    given = GIVEN | {"ref": {"tier": "gold"}}
    await (await chat_with(source, model=model, variables=given)).send("Fix it")
    assert "Has it: yes" in model.prompts[1].system
    assert "Bergen" in context(model.prompts[1])
    assert "gold" not in sent(model)


def checker(name):
    return f"""
AGENT: {name}
GOAL: "Check"
MEMORY:
  session:
    - band
      MODEL_VISIBLE: false
    - open
FLOW:
  go:
    REASONING: false
    SET:
      band = {{"tier": "gold"}}
      open = true
    THEN: COMPLETE
"""


@pytest.mark.parametrize("strategy", ["parallel", "sequential"])
async def test_what_children_keep_hidden_stays_so_when_it_comes_back(chat_with, strategy):
    desk = f"""
SUPERVISOR: Desk
GOAL: "Route"
PERSONA: "Got it: {{{{#if rating}}}}yes{{{{/if}}}}"
MULTI_INTENT:
  enabled: true
  strategy: {strategy}
DELEGATE:
  - TO: Credit
    RETURNS:
      band: rating
    USE_RESULT: credit
  - TO: Stock
"""
    calls = [tool_call(f"delegate_to_{name}", request=name) for name in ("Credit", "Stock")]
    model = talker(calls, "Both fine.", "Bye.")
    chat = await chat_with(desk, checker("Credit"), checker("Stock"), model=model, entry="Desk")
    await replies(chat, "Credit and Stock", "What now")
    assert '{"open": true}' in "".join(results(model.prompts[1]))
    assert ("Got it: yes" in model.prompts[-1].system) == (strategy == "sequential")
    assert "gold" not in sent(model)


async def test_the_classifier_and_the_merge_are_not_shown_it(chat_with):
    desk = """
SUPERVISOR: Desk
GOAL: "Route"
MEMORY:
  session:
    - ref
      MODEL_VISIBLE: false
ON_START:
  RESPOND: "Welcome, {{ref}}."
EXECUTION:
  pipeline:
    enabled: true
MULTI_INTENT:
  enabled: true
  strategy: parallel
INTENTS:
  credit: "Credit"
  stock: "Stock"
DELEGATE:
  - TO: Credit
    WHEN: intent.category == "credit"
  - TO: Stock
    WHEN: intent.category == "stock"
"""
    found = [{"category": n, "confidence": 0.99, "summary": n} for n in ("credit", "stock")]
    model = ScriptedModel([{"intents": found, "relationship": "independent"}, "Both fine."])
    agents = desk, checker("Credit"), checker("Stock")
    chat = await chat_with(
        *agents, model=model, entry="Desk", variables=GIVEN, pipeline={"enabled": True}
    )
    await chat.start()
    assert (await chat.send("My credit, and your stock")).reply == "Both fine."
    assert all("Welcome, [redacted]." in repr(each) for each in model.prompts)
    assert REF not in sent(model)
    assert "gold" not in sent(model)


async def test_the_reminder_of_an_earlier_attempt_leaves_it_out(chat_with):
    def lookup():
        return {"ref": "gold", "bikes": 3}

    model = talker(tool_call("lookup"), "", "It went through.")
    source = shop(LOOKUP + "    side_effects: true\n    confirm: never\n")
    await replies(await chat_with(source, model=model, tools=[lookup]), "Book it", "Book it")
    assert 'it went through, and gave {"bikes"' in context(model.prompts[-1])
    assert "gold" not in sent(model)
