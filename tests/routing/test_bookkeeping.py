"""The ledger, the events and the reply tell one story."""

import json

from fanfold.testing import ScriptedModel, tool_call
from tests.routing.hotel import (
    BOTH,
    INTENTS,
    Concierge,
    block,
    by_intent,
    calls,
    delegates,
    events,
    fates,
    handoff_calls,
    handoffs,
    route,
    specialist,
)
from tests.routing.test_branch_questions import ASK, PLAIN, begin
from tests.routing.test_no_model import HOTEL, examples


async def test_a_greeting_that_is_an_intent_with_no_route_is_greeted(hotel):
    taught = HOTEL + examples(greeting=["Nice to meet you", "Hi", "Good morning"])
    routes = "HANDOFF:\n" + route("Spa", 'WHEN: intent.category == "spa"')
    chat = hotel(INTENTS + '  greeting: "Says hello"\n', routes, examples=taught)
    turn = await chat.send("Nice to meet you")
    assert (turn.reply.split("\n")[0], fates(turn)) == (
        "Hello! How can I help?",
        [(None, "dropped")],
    )


async def test_answers_in_a_code_fence_are_read(hotel):
    await begin(hotel, PLAIN)
    parts = [{"question": 2, "text": "Elm Street"}, {"question": 1, "text": "Kim"}]
    fenced = f"```json\n{json.dumps({'answers': parts})}\n```"
    model = ScriptedModel(lambda prompt: fenced if prompt.output.name == "answers" else {})
    turn = await hotel.chat(model, runtime=ASK).send("Elm Street, with Kim")
    assert turn.reply == "Spa: Kim.\n\nTaxi: Elm Street."


async def test_a_digression_in_a_code_fence_is_read(hotel):
    spa = block("""
        AGENT: Spa
        GOAL: "Book treatments"
        FLOW:
          ask:
            REASONING: false
            GATHER:
              - seats:
                  type: integer
            DIGRESSIONS:
              - INTENT: prices
                RESPOND: "It costs 40."
            THEN: COMPLETE
        """)
    model = ScriptedModel(lambda prompt: '```json\n{"intent": "prices"}\n```')
    chat = hotel(handoffs(), agents={"Spa": spa}, entry="Spa", model=model)
    await chat.send("A massage")
    assert (await chat.send("Is it dear?")).reply == "It costs 40."


async def test_a_request_that_is_given_back_has_one_reason_in_the_ledger_and_the_event(hotel):
    back = [tool_call("__return_to_parent__")]
    model = Concierge(handoff_calls("Spa"), "Which kind?", back, handoff_calls("Taxi"))
    # With no ON_RETURN of its own, the child would be kept, and would ask again.
    routes = handoffs(Spa=["ON_RETURN:", "  ACTION: continue"])
    chat = hotel(routes, agents={"Spa": 'AGENT: Spa\nGOAL: "Talk"\n'}, model=model)
    await chat.send(BOTH)
    turn = await chat.send("Hm")
    reasons = [each["reason"] for each in events(turn, "intent_dropped")]
    assert reasons == [turn.requests[0].reason] == ["set_aside"]


async def test_a_request_that_a_new_topic_interrupts_stays_in_the_ledger(hotel):
    agents = {"Spa": specialist("Spa", asks="therapist")}
    chat = hotel(by_intent(), agents=agents, examples=HOTEL)
    await chat.send("I'd like a massage")
    turn = await chat.send("I need a taxi")
    assert {request.target for request in turn.requests} == {"Spa", "Taxi"}


async def test_hooks_keep_their_order_when_a_delegate_completes_the_agent(hotel):
    hooks = 'HOOKS:\n  after_turn:\n    RESPOND: "turn"\n  after_agent:\n    RESPOND: "agent"\n'
    rule = 'COMPLETE:\n  - WHEN: delegate_result IS SET\n    RESPOND: "Bye."\n'
    turn = await hotel(delegates(), hooks, rule, model=Concierge(calls("Spa"))).send(BOTH)
    assert turn.reply.split("\n\n") == ["Bye.", "turn", "agent"]
