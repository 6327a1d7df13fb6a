import asyncio

import pytest

from fanfold.testing import http_error
from tests.routing.hotel import (
    ALL,
    BOTH,
    Concierge,
    block,
    calls,
    delegates,
    event,
    events,
    fates,
    handoff_calls,
    handoffs,
    multi,
    route,
    specialist,
)

SEQUENTIAL = multi(strategy="sequential")
MENU = multi(strategy="disambiguate")
ASKS_THE_HOUR = {"Spa": specialist("Spa", asks="hour", says="Massage at {{hour}}.")}


def two():
    return Concierge(handoff_calls("Spa", "Taxi"))


async def boom():
    raise RuntimeError("down")


async def test_auto_runs_in_sequence_with_returns_applied(hotel):
    routes = delegates(
        Spa=["RETURNS:", "  outcome: booked"],
        Taxi=["WHEN: booked IS SET", "INPUT:", "  after: booked"],
    )
    agents = {"Taxi": specialist("Taxi", says="Cab after: {{after}}")}
    model = Concierge(calls("Spa", "Taxi"))
    turn = await hotel(multi(strategy="auto"), routes, agents=agents, model=model).send(BOTH)

    plan = event(turn, "multi_intent_plan_built")
    assert (plan["strategy"], plan["declaredStrategy"]) == ("sequential", "auto")
    assert "Cab after: Spa is done." in turn.reply
    assert "one at a time" not in turn.reply


async def test_a_later_request_is_told_the_earlier_results(hotel):
    agents = {"Taxi": 'AGENT: Taxi\nGOAL: "Call cabs"\n'}
    model = Concierge(handoff_calls("Spa", "Taxi"), "A cab is coming.")
    await hotel(SEQUENTIAL, handoffs(), agents=agents, model=model).send(BOTH)
    assert "Spa is done." in model.prompts[1].messages[-2].text


async def test_a_question_pauses_the_plan_across_a_restart(hotel):
    first = await hotel(SEQUENTIAL, handoffs(), agents=ASKS_THE_HOUR, model=two()).send(BOTH)
    assert first.reply == (
        "Let's take your requests one at a time, starting with: Book a massage\n\nWhich hour?"
    )
    assert fates(first) == [("Spa", "waiting"), ("Taxi", "queued")]
    assert [question.text for question in first.questions] == ["Which hour?"]

    second = await hotel.chat(Concierge()).send("six")
    assert second.reply.split("\n\n") == [
        "Massage at six.",
        "Next, your other request: get me a cab",
        "Taxi is done.",
    ]
    assert fates(second) == [("Spa", "answered"), ("Taxi", "answered")]
    assert second.questions == []


async def test_lead_lines_can_be_turned_off(hotel):
    chat = hotel(SEQUENTIAL, handoffs(), model=two(), runtime={"lead_lines": False})
    assert (await chat.send(BOTH)).reply == "Spa is done.\n\nTaxi is done."


async def test_a_failure_is_reported_and_does_not_stop_the_rest(hotel):
    turn = await hotel(SEQUENTIAL, handoffs(), model=two(), tools={"spa": boom}).send(BOTH)
    assert fates(turn) == [("Spa", "failed"), ("Taxi", "answered")]
    assert 'couldn\'t finish "Book a massage"' in turn.reply

    turn = await hotel.chat(two(), {"spa": boom, "taxi": boom}).send(BOTH)
    assert turn.reply.endswith("ask one thing at a time.")
    assert events(turn, "multi_intent_sequential_task_failed")[-1]["failedCount"] == 2


async def test_an_escalation_halts_the_plan_and_lists_what_remains(hotel):
    agents = {"Spa": specialist("Spa", then="ESCALATE")}
    turn = await hotel(SEQUENTIAL, handoffs(), agents=agents, model=two()).send(BOTH)
    assert (turn.status, hotel.called) == ("escalated", ["Spa"])
    assert event(turn, "escalation")["remaining"] == ["get me a cab"]
    assert fates(turn) == [("Spa", "escalated"), ("Taxi", "escalated")]


async def test_queued_requests_are_offered_one_by_one_across_restarts(hotel):
    model = Concierge(handoff_calls("Spa", "Taxi", "Laundry"))
    first = await hotel(handoffs(), model=model).send(ALL)
    assert fates(first) == [("Spa", "answered"), ("Taxi", "queued"), ("Laundry", "queued")]
    assert first.reply.endswith("Next: get me a cab. Would you like me to help with that?")
    assert "wash my shirts" in first.reply

    idle = Concierge()
    second = await hotel.chat(idle).send("no")
    assert fates(second) == [("Taxi", "dropped")]
    assert second.reply.endswith("Next: wash my shirts. Would you like me to help with that?")

    third = await hotel.chat(idle).send("Yes please")
    assert (third.reply, third.questions) == ("Laundry is done.", [])
    assert (hotel.called, idle.kinds) == (["Spa", "Laundry"], [])


async def test_another_message_is_routed_as_new_and_the_item_stays_queued(hotel):
    chat = hotel(
        handoffs(), model=Concierge(handoff_calls("Spa", "Taxi"), handoff_calls("Laundry"))
    )
    await chat.send(BOTH)
    turn = await chat.send("wash my shirts")
    assert hotel.called == ["Spa", "Laundry"]
    assert [question.kind for question in turn.questions] == ["offer"]
    assert (await chat.send("", reply_to="yes")).reply == "Taxi is done."


async def test_an_offer_waits_while_the_primary_has_a_question(hotel):
    chat = hotel(handoffs(), agents=ASKS_THE_HOUR, model=two())
    first = await chat.send(BOTH)
    assert "Next:" not in first.reply
    assert "get me a cab" in first.reply
    assert (await chat.send("six")).reply.startswith("Massage at six.\n\nNext: get me a cab.")


@pytest.mark.parametrize(("advance", "offered"), [(True, True), (False, False)])
async def test_a_finished_answer_advances_the_queue_if_allowed(hotel, advance, offered):
    agents = {"Spa": 'AGENT: Spa\nGOAL: "Book treatments"\n'}
    model = Concierge(handoff_calls("Spa", "Taxi"), "It is booked.")
    rule = multi(advance_on_primary_response=advance)
    turn = await hotel(rule, handoffs(), agents=agents, model=model).send(BOTH)
    assert ("Next:" in turn.reply) is offered


async def test_an_expired_offer_does_not_run(hotel):
    chat = hotel(multi(queue_max_age_ms=1), handoffs(), model=two())
    await chat.send(BOTH)
    await asyncio.sleep(0.01)
    turn = await chat.send("yes")
    assert hotel.called == ["Spa"]
    assert event(turn, "multi_intent_queue_retired")["reasonCode"] == "queued_intent_expired"
    assert fates(turn) == [("Taxi", "dropped")]


async def test_guards_are_checked_again_on_acceptance(hotel):
    routes = handoffs(Taxi=["ENABLED_WHEN: open == true"])
    await hotel(routes, model=two(), variables={"open": True}).send(BOTH)
    turn = await hotel.chat(Concierge(), variables={"open": False}).send("yes")
    assert (hotel.called, fates(turn)) == (["Spa"], [("Taxi", "refused")])


async def test_a_permanent_handoff_ends_the_conversation_only_when_nothing_waits(hotel):
    chat = hotel("HANDOFF:\n" + route("Spa") + route("Taxi"), model=two())
    assert (await chat.send(BOTH)).status == "active"
    assert (await chat.send("no")).status == "completed"


@pytest.mark.parametrize(
    "pick",
    [{"text": "2"}, {"text": "Get me a cab."}, {"text": "the second one"}, {"reply_to": "2"}],
)
async def test_a_menu_runs_the_pick_and_offers_the_rest(hotel, pick):
    first = await hotel(MENU, handoffs(), model=two()).send(BOTH)
    assert first.reply.endswith("\n1. Book a massage\n2. get me a cab")
    assert [(a.id, a.label) for a in first.actions] == [
        (f"{first.questions[0].id}_1", "Book a massage"),
        (f"{first.questions[0].id}_2", "get me a cab"),
    ]
    assert (hotel.called, fates(first)) == ([], [("Spa", "waiting"), ("Taxi", "waiting")])

    second = await hotel.chat(Concierge()).send(**{"text": ""} | pick)
    assert fates(second) == [("Taxi", "answered"), ("Spa", "queued")]
    assert second.reply.startswith("Taxi is done.\n\nNext: Book a massage.")


@pytest.mark.parametrize("rule", [multi(strategy="primary_queue"), MENU], ids=["offer", "menu"])
async def test_a_button_that_is_pressed_twice_does_not_answer_the_next_question(hotel, rule):
    three = handoff_calls("Spa", "Taxi", "Laundry")
    chat = hotel(rule, handoffs(), model=Concierge(three, three))
    button = (await chat.send(ALL)).actions[0]
    asked = await chat.send(button.label, reply_to=button.id)
    asked = await chat.send(ALL) if rule == MENU else asked
    called = list(hotel.called)

    again = await chat.send(button.label, reply_to=button.id)
    assert again.reply.startswith("That question is no longer open.")
    assert (again.questions, hotel.called) == (asked.questions, called)
    await chat.send("", reply_to=again.actions[0].id)
    assert len(hotel.called) == len(called) + 1


@pytest.mark.parametrize("messages", [["Can you get me a taxi?", "yes"], ["yes, and get me a cab"]])
async def test_a_request_that_is_made_again_while_it_waits_its_turn_acts_once(hotel, messages):
    marks = {"Spa": "confirm: always", "Taxi": "side_effects: true\n    confirm: never"}
    agents = {n: specialist(n).replace("FLOW:", f"    {mark}\nFLOW:") for n, mark in marks.items()}
    model = Concierge(handoff_calls("Spa", "Taxi"), handoff_calls("Taxi"))
    chat = hotel(SEQUENTIAL, handoffs(), agents=agents, model=model)
    for message in (BOTH, *messages):
        await chat.send(message)
    assert (sorted(hotel.called), model.rounds) == (["Spa", "Taxi"], [])


async def test_a_menu_can_be_repeated_paused_resumed_and_cancelled(hotel):
    chat = hotel(MENU, handoffs(), model=two())
    await chat.send(BOTH)
    assert "1. Book a massage" in (await chat.send("7")).reply
    assert (await chat.send("pause")).questions == []
    assert "1. Book a massage" in (await chat.send("Resume")).reply
    cancelled = await chat.send("cancel")
    assert fates(cancelled) == [("Spa", "cancelled"), ("Taxi", "cancelled")]
    assert (hotel.called, cancelled.questions) == ([], [])


async def test_messages_replace_the_stock_lines(hotel):
    messages = block("""
        MESSAGES:
          multi_intent_disambiguate_header: "Pick:"
          multi_intent_disambiguate_option: "{{index}}) {{target}} {{confidence}}%"
          multi_intent_queued_notice: "Then {{next_intent}}?"
    """)
    chat = hotel(MENU, handoffs(), messages, model=two())
    assert (await chat.send(BOTH)).reply == "Pick:\n1) Spa 100%\n2) Taxi 100%"
    assert (await chat.send("1")).reply == "Spa is done.\n\nThen get me a cab?"


async def test_a_failure_is_told_even_when_an_earlier_request_has_ended_the_conversation(hotel):
    routes = "HANDOFF:\n" + route("Spa") + route("Taxi")
    await hotel(multi(queue_max_age_ms=1), routes, model=two()).send(BOTH)
    await asyncio.sleep(0.01)
    turn = await hotel.chat(Concierge(http_error(400))).send("One more thing")
    assert (turn.status, "went wrong" in turn.reply) == ("failed", True)
