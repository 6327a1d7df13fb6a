"""What turns leave in the record of traffic."""

import asyncio
from contextlib import suppress

import pytest

from fanfold.engine.errors import Interrupted
from tests.routing.hotel import (
    BOTH,
    Concierge,
    by_intent,
    handoff_calls,
    multi,
    route,
    specialist,
)
from tests.routing.test_no_model import HOTEL

VAGUE = "Something for my stiff shoulders"
DOUBTING = {"multi_intent": {"confidence_threshold": 0.99}}


async def requests(hotel, kind="all"):
    store = hotel.projects[-1]._turns.services.store
    found = [each async for batch in store.requests(kind=kind) for each in batch]
    return sorted(found, key=lambda each: (each.at, each.text))


async def turns(hotel):
    store = hotel.projects[-1]._turns.services.store
    return [each async for batch in store.turns() for each in batch]


async def placings(hotel, kind="all"):
    return [(r.text, r.intent, r.status, r.placed_by) for r in await requests(hotel, kind)]


async def test_a_request_that_asks_a_question_counts_once_with_its_last_status(hotel):
    chat = hotel(by_intent(), agents={"Spa": specialist("Spa", asks="hour")}, examples=HOTEL)
    first = await chat.send("Book me a facial")
    assert await placings(hotel) == [("Book me a facial", "spa", "waiting", "local")]

    await hotel.chat().send("four")  # after a restart
    (request,) = await requests(hotel)
    assert (request.status, request.run, request.agent) == ("answered", first.run, "Desk")
    assert [(turn.model_calls, turn.cost_usd) for turn in await turns(hotel)] == [(0, 0), (0, 0)]


async def test_an_answer_to_an_agent_that_serves_alone_is_no_request(hotel):
    chat = hotel(by_intent(), agents={"Spa": specialist("Spa", asks="hour")}, entry="Spa")
    for text in ("Book me a facial", "four"):
        await chat.send(text)

    assert await placings(hotel) == [("Book me a facial", None, "answered", None)]


async def test_a_request_keeps_its_count_when_its_target_takes_the_conversation_over(hotel):
    desk = "HANDOFF:\n" + route("Spa", "RETURN: false")
    spa = {"Spa": specialist("Spa", asks="hour")}
    chat = hotel(desk, agents=spa, model=Concierge(handoff_calls("Spa")))
    await chat.send("Book a massage")
    await hotel.chat().send("four")

    assert await placings(hotel) == [("Book a massage", "Spa", "answered", "model")]


async def test_a_queued_request_that_is_made_again_does_not_stay_queued(hotel):
    both = handoff_calls("Spa", "Taxi")
    chat = hotel(by_intent(), multi(strategy="disambiguate"), model=Concierge(both, both))
    for text in (BOTH, "1", BOTH, "2", "yes"):
        await chat.send(text)

    assert {each.status for each in await requests(hotel)} == {"answered", "dropped"}


async def test_the_same_words_twice_are_two_requests(hotel):
    chat = hotel(by_intent(), examples=HOTEL)
    for _ in range(2):
        await chat.send("Call me a cab")
    assert await placings(hotel) == [("Call me a cab", "taxi", "answered", "local")] * 2


@pytest.mark.parametrize(
    ("strategy", "replies", "taxi"),
    [
        ("primary_queue", ["yes"], "answered"),
        ("primary_queue", ["no"], "dropped"),
        ("disambiguate", ["2", "yes"], "answered"),
    ],
)
async def test_a_queue_or_a_menu_adds_no_request(hotel, strategy, replies, taxi):
    model = Concierge(handoff_calls("Spa", "Taxi"))
    chat = hotel(by_intent(), multi(strategy=strategy), model=model)
    for text in (BOTH, *replies):
        await chat.send(text)

    assert await placings(hotel) == [
        ("Book a massage", "spa", "answered", "model"),
        ("get me a cab", "taxi", taxi, "model"),
    ]


async def test_a_routing_call_has_the_intent_of_its_route_and_an_unknown_price(hotel):
    await hotel(by_intent(), model=Concierge(handoff_calls("Spa"))).send("Book a massage")

    assert await placings(hotel) == [("Book a massage", "spa", "answered", "model")]
    assert [turn.cost_usd for turn in await turns(hotel)] == [None]


async def test_a_guess_is_a_miss_until_the_customer_picks(hotel):
    chat = hotel(by_intent(), examples=HOTEL, **DOUBTING)
    menu = await chat.send(VAGUE)
    assert await placings(hotel, "missed") == [(VAGUE, None, "waiting", None)]

    (taxi,) = (action for action in menu.actions if action.label == "Rides")
    await chat.send(taxi.label, reply_to=taxi.id)
    assert await placings(hotel) == [(VAGUE, "taxi", "answered", "pick")]
    assert await requests(hotel, "missed") == []


async def test_other_words_for_a_guess_correct_it(hotel):
    chat = hotel(by_intent(), examples=HOTEL, **DOUBTING)
    await chat.send(VAGUE)
    await chat.send("I'd like a massage")

    assert await placings(hotel) == [
        (VAGUE, "spa", "dropped", "correction"),
        ("I'd like a massage", "spa", "answered", "local"),
    ]


async def test_words_that_fit_no_intent_are_a_miss_and_a_greeting_is_not(hotel):
    chat = hotel(by_intent(), examples=HOTEL)
    await chat.send("Hello!")
    await chat.send("Who won the 1998 world cup?")

    assert [each.text for each in await requests(hotel, "missed")] == [
        "Who won the 1998 world cup?"
    ]


async def test_a_turn_that_is_resumed_or_sent_again_counts_once(hotel):
    stuck = asyncio.Event()

    async def taxi():
        stuck.set()
        await asyncio.Event().wait()

    chat = hotel(by_intent(), examples=HOTEL, tools={"taxi": taxi})
    sending = asyncio.create_task(chat.send("Call me a cab", message_id="m"))
    await stuck.wait()
    await hotel.projects[0].aclose()
    with suppress(Interrupted):
        await sending
    chat = hotel.chat()
    for _ in range(2):
        await chat.send("Call me a cab", message_id="m")

    assert (len(await turns(hotel)), len(await requests(hotel))) == (1, 1)
