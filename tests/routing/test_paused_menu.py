"""A paused menu stands aside: it takes no one else's answer, and loses none of its requests."""

import pytest

from fanfold.testing import tool_call
from tests.routing.hotel import (
    BOTH,
    WORDS,
    Concierge,
    fates,
    handoff_calls,
    handoffs,
    multi,
    specialist,
)


@pytest.fixture
def paused(hotel):
    async def start(*later, agents=None):
        model = Concierge(handoff_calls("Spa", "Taxi"), *later)
        chat = hotel(multi(strategy="disambiguate"), handoffs(), model=model, agents=agents)
        await chat.send(BOTH)
        await chat.send("pause")
        return chat

    return start


@pytest.mark.parametrize("answer", ["six", "2", "first"])
async def test_an_answer_goes_to_the_specialist_that_asked_since(hotel, paused, answer):
    agents = {"Laundry": specialist("Laundry", asks="hour", says="At {{hour}}.")}
    chat = await paused(handoff_calls("Laundry"), agents=agents)
    assert (await chat.send(WORDS["Laundry"])).reply == "Which hour?"
    assert ((await chat.send(answer)).reply, hotel.called) == (f"At {answer}.", ["Laundry"])
    assert "2. get me a cab" in (await chat.send("resume")).reply


async def test_a_request_that_is_made_again_leaves_the_menu(paused):
    chat = await paused(handoff_calls("Spa"))
    assert (await chat.send("Book a massage for me now")).reply == "Spa is done."
    assert (await chat.send("resume")).reply.endswith("?\n1. get me a cab")


async def test_a_new_menu_queues_the_requests_of_the_paused_one(hotel, paused):
    chat = await paused(
        [*handoff_calls("Laundry"), tool_call("handoff_to_Spa", request="a facial")]
    )
    turn = await chat.send("wash my shirts and a facial")
    assert fates(turn)[2:] == [("Spa", "queued"), ("Taxi", "queued")]
    for message in ("1", "yes", "yes", "yes"):
        await chat.send(message)
    assert sorted(hotel.called) == ["Laundry", "Spa", "Spa", "Taxi"]
