"""MODEL_VISIBLE: false holds in a child's answer and in the customer's new message."""

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, replies, results, talker
from tests.agents.test_hidden_values import GIVEN, REF, asked, sent, shop

TALKS = '\nAGENT: Stock\nGOAL: "Count bikes"\n'


def scripted(name, text, value="null"):
    return f"""
AGENT: {name}
GOAL: "Check"
MEMORY:
  session:
    - band
      MODEL_VISIBLE: false
FLOW:
  go:
    REASONING: false
    SET: band = {value}
    RESPOND: "{text}"
    THEN: COMPLETE
"""


def desk(strategy):
    return f"""
SUPERVISOR: Desk
GOAL: "Route"
MEMORY:
  session:
    - ref
      MODEL_VISIBLE: false
MULTI_INTENT:
  enabled: true
  strategy: {strategy}
INTENTS:
  credit: "Credit"
  stock: "Stock"
DELEGATE:
  - TO: Credit
    WHEN: intent.category == "credit"
  - TO: Stock
    WHEN: intent.category == "stock"
"""


CLASSIFIES = "EXECUTION:\n  pipeline:\n    enabled: true\n"


async def routed(chat_with, means, strategy, children, quotes, *later):
    """A desk whose model finds two requests, by its `calls` or as the `classifier`."""
    pairs = list(zip(("Credit", "Stock"), quotes, strict=True))
    if means == "calls":
        model = talker([tool_call(f"delegate_to_{n}", request=q) for n, q in pairs], *later)
        chat = await chat_with(desk(strategy), *children, model=model, variables=GIVEN)
        return chat, model
    found = [{"category": n.lower(), "confidence": 0.99, "text": q} for n, q in pairs]
    model = ScriptedModel([{"intents": found, "relationship": "independent"}, *later])
    sources = desk(strategy) + CLASSIFIES, *children
    chat = await chat_with(*sources, model=model, variables=GIVEN, pipeline={"enabled": True})
    return chat, model


@pytest.mark.parametrize("means", ["calls", "classifier"])
@pytest.mark.parametrize("strategy", ["parallel", "sequential"])
@pytest.mark.parametrize("text", ["{{band}}", "Your band is {{band}} this year."])
@pytest.mark.parametrize("value", ['"QQ-55120"', '"gold"', "731"])
async def test_answers_with_a_hidden_value_are_joined(chat_with, means, strategy, text, value):
    children = scripted("Credit", text, value), scripted("Stock", "Three bikes are in.")
    quotes = "My credit", "your stock"
    chat, model = await routed(chat_with, means, strategy, children, quotes)
    reply = (await chat.send("My credit, and your stock")).reply
    assert reply.endswith(text.replace("{{band}}", value.strip('"')) + "\n\nThree bikes are in.")
    assert len(model.prompts) == 1


@pytest.mark.parametrize("strategy", ["sequential", "graph"])
async def test_a_later_task_is_not_shown_it_in_an_earlier_result(chat_with, strategy):
    calls = [
        tool_call("delegate_to_Credit", request="My credit"),
        tool_call("delegate_to_Stock", request="your stock", needs=[0]),
    ]
    model = talker(calls, "Three bikes are in.", "Bye.")
    credit = scripted("Credit", "Your band is {{band}} this year.", 731)
    chat = await chat_with(desk(strategy), credit, TALKS, model=model)
    said = await replies(chat, "My credit, and your stock", "Anything else?")
    assert said[0] == "Your band is 731 this year.\n\nThree bikes are in."
    assert "Your band [redacted] year." in context(model.prompts[1])
    assert "731" not in sent(model)


BOOKS = "TOOLS:\n  book() -> object\n    effect: read_only\nDELEGATE:\n  - TO: Credit\n"


async def test_a_model_with_work_of_its_own_goes_on_and_may_not_echo_the_gap(chat_with):
    def book():
        return {}

    call = tool_call("delegate_to_Credit", request="Book if my credit is good")
    model = talker(call, tool_call("book"), "It is [redacted], so I booked.", "Booked.")
    credit = scripted("Credit", "It is {{band}}, which is good.", '"QQ-55120"')
    chat = await chat_with(shop(BOOKS), credit, model=model, tools=[book], entry="Shop")
    turn = await chat.send("Book if my credit is good")
    assert turn.reply == "It is QQ-55120, which is good.\n\nBooked."
    assert "It is [redacted], which is good." in results(model.prompts[1])[0]
    assert "QQ-55120" not in sent(model)


async def test_an_answer_that_is_only_kept_in_a_variable_stays_redacted(chat_with):
    flow = """
    DELEGATE:
      - TO: Credit
    FLOW:
      check:
        REASONING: false
        DO:
          - DELEGATE: Credit
            RETURN: true
        THEN: talk
      talk:
        REASONING: true
        GOAL: "Chat"
        EXIT_WHEN: false
    """
    model = talker("More?", "Fine.")
    credit = scripted("Credit", "It is {{band}}.", '"QQ-55120"')
    await replies(await chat_with(shop(flow), credit, model=model, entry="Shop"), "Hi", "And then")
    assert "It is [redacted]." in context(model.prompts[-1])
    assert "QQ-55120" not in sent(model)


async def test_the_new_message_is_redacted_for_the_answer_and_the_guardrail(chat_with):
    rail = 'GUARDRAILS:\n  polite:\n    kind: input\n    llm_check: "Is it rude?"\n'
    model = talker("It is.")
    await (await chat_with(shop(rail), model=model, variables=GIVEN)).send(f"Is {REF} mine?")
    assert [each.messages[-1].text for each in model.prompts] == ["Is [redacted] mine?"] * 2


@pytest.mark.parametrize(("value", "shown"), [("gold", "[redacted]"), ("yes", "yes")])
async def test_a_message_that_is_the_value_is_redacted_unless_it_is_a_yes(chat_with, value, shown):
    model = talker("Noted.")
    await (await chat_with(shop(), model=model, variables={"ref": value})).send(value)
    assert model.prompts[0].messages[-1].text == shown


async def test_only_extraction_sees_a_hidden_field_as_it_is_given(chat_with):
    model = ScriptedModel(lambda prompt: {"ref": REF} if prompt.output else "Noted.")
    chat = await chat_with(shop('GATHER:\n  ref:\n    prompt: "Which?"\n'), model=model)
    await chat.send(f"It is booked as {REF}, I think")
    assert [each for each in model.prompts if REF in repr(each)] == asked(model, "fields")
    assert model.prompts[-1].messages[-1].text == "It is booked as [redacted], I think"
    assert "Never write that word" in context(model.prompts[-1])


@pytest.mark.parametrize("means", ["calls", "classifier"])
async def test_a_child_gets_the_customers_words_and_its_model_does_not(chat_with, means):
    children = scripted("Credit", "You said: {{input}}"), TALKS
    quotes = "Credit for [redacted]", "stock for [redacted]"
    chat, model = await routed(chat_with, means, "parallel", children, quotes, "Three bikes.")
    turn = await chat.send(f"Credit for {REF}, and stock for {REF.lower()}")
    assert turn.reply == f"You said: Credit for {REF}\n\nThree bikes."
    assert model.prompts[1].messages[-1].text == "stock for [redacted]"
    assert REF.lower() not in sent(model).lower()


async def test_the_readers_of_a_reply_are_not_shown_it(chat_with):
    flow = """
    TOOLS:
      book() -> object
        confirm: always
    FLOW:
      ask:
        REASONING: false
        RESPOND: "Keep it?"
        DIGRESSIONS:
          - INTENT: opening_hours
            RESPOND: "Nine to five."
        ON_INPUT:
          - IF: input == "keep"
            THEN: go
      go:
        REASONING: false
        CALL: book
        THEN: COMPLETE
    """

    def book():
        return {}

    model, aside = talker(), f"Hmm, I am wondering about {REF} over there"
    chat = await chat_with(shop(flow), model=model, tools=[book], variables=GIVEN)
    await replies(chat, "Hi", aside, "keep", aside)
    assert asked(model, "digression")
    assert asked(model, "answers")
    assert REF not in sent(model)


@pytest.mark.parametrize(
    "shows",
    [
        "FLOW:\n  ask:\n    REASONING: false\n    GATHER:\n      - size:\n"
        '          prompt: "Band {{band}} it is. Size?"\n          options: [small, large]\n'
        '    THEN: talk\n  talk:\n    REASONING: true\n    GOAL: "Talk"\n',
        'CONSTRAINTS:\n  - REQUIRE input != "hi"\n    ON_FAIL: "Band {{band}} it is."\n',
        'GUARDRAILS:\n  no_hi:\n    kind: input\n    check: input == "hi"\n    action: block\n'
        '    message: "Band {{band}} it is."\n',
    ],
)
async def test_a_short_value_in_a_prompt_or_a_rules_message_reaches_no_model(chat_with, shows):
    source = 'AGENT: Desk\nGOAL: "Help"\nMEMORY:\n  session:\n    - band\n      INITIAL: "mauve"\n'
    model = ScriptedModel(lambda prompt: "{}" if prompt.output else "Fine.")
    chat = await chat_with(source + "      MODEL_VISIBLE: false\n" + shows, model=model)
    first, last = await replies(chat, "hi", "small")
    assert ("Band mauve" in first, last, "mauve" in sent(model)) == (True, "Fine.", False)


ACCOUNT = """
AGENT: Desk
GOAL: "Help"
MEMORY:
  session:
    - balance
      INITIAL: 48213.567
      MODEL_VISIBLE: false
    - loans.owed
      MODEL_VISIBLE: false
    - cost
      MODEL_VISIBLE: false
TOOLS:
  look() -> {order: {items: {cost: number, sku: string}[]}}
    effect: read_only
FLOW:
  show:
    REASONING: false
    %s
    THEN: talk
  talk:
    REASONING: true
    GOAL: "Talk"
"""
LOANS = {"loans": [{"owed": 6021.55, "bank": "Ursa"}]}


def look():
    return {"order": {"items": [{"cost": 4411, "sku": "saddle"}]}}


async def at_desk(chat_with, step, *calls):
    script = iter(calls)
    model = ScriptedModel(lambda prompt: "{}" if prompt.output else next(script, "Fine."))
    chat = await chat_with(ACCOUNT % step, model=model, tools=[look], variables=LOANS)
    return (await replies(chat, "hi", "more"))[0], sent(model)


@pytest.mark.parametrize(
    ("insert", "shown"),
    [
        ("{{FORMAT_CURRENCY(balance, 'USD')}}", "48,213.57"),
        ("{{ROUND(balance, 2)}}", "48213.57"),
        ("{{ROUND(balance / 100)}}", "482"),
        ("{{balance > 5 ? 'flush' : 'low'}}", "flush"),
        ("{{#if true}}{{balance * 2}}{{/if}}", "96427"),
        ("{{ROUND(loans[0].owed)}}", "6022"),
        ("{{#each loans}}{{ROUND(owed)}}{{/each}}", "6022"),
        ("{{#each loans}}{{ROUND(this.owed)}}{{/each}}", "6022"),
        ("{{#each [balance]}}{{ROUND(this)}}{{/each}}", "48214"),
    ],
)
async def test_what_an_insert_makes_of_it_reaches_no_model(chat_with, insert, shown):
    reply, seen = await at_desk(chat_with, f'RESPOND: "You have {insert} as of today."')
    assert (shown in reply, shown in seen, "of today" in seen) == (True, False, True)


@pytest.mark.parametrize("insert", ["{{loans[0].bank}}", "{{#each loans}}{{bank}}{{/each}}"])
async def test_an_insert_that_reads_beside_it_stays(chat_with, insert):
    _, seen = await at_desk(chat_with, f'RESPOND: "You bank with {insert} now."')
    assert "You bank with Ursa now." in seen


@pytest.mark.parametrize(
    ("value", "hidden"),
    [("ROUND(balance / 100)", True), ('"about {{balance * 2}}"', True), ("balance > 5", False)],
)
async def test_what_a_set_computes_from_it_is_hidden_unless_by_a_test(chat_with, value, hidden):
    _, seen = await at_desk(chat_with, f"SET: derived = {value}")
    assert ("derived" not in seen) == hidden


@pytest.mark.parametrize(
    ("step", "calls"),
    [("CALL: look()", []), ("CALL: look()\n      AS: found", []), ("SET: a = 1", ["look"])],
)
async def test_a_field_of_its_name_is_hidden_deep_in_a_result(chat_with, step, calls):
    _, seen = await at_desk(chat_with, step, *map(tool_call, calls))
    assert ("saddle" in seen, "4411" in seen) == (True, False)


async def test_a_childs_formatted_value_reaches_no_model(chat_with):
    credit = scripted("Credit", "You have {{FORMAT_CURRENCY(band, 'USD')}} left.", "48213.5")
    children = credit, scripted("Stock", "Three bikes are in.")
    quotes = "My credit", "your stock"
    chat, model = await routed(chat_with, "calls", "parallel", children, quotes, "Fine.", "Fine.")
    first, _ = await replies(chat, "My credit and your stock", "Thanks a lot")
    assert ("48,213" in first, "48,213" in sent(model)) == (True, False)
