"""Conversations that the first release left paused or cut off: every later one carries them on."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from fanfold.engine.codec import digest
from fanfold.engine.doubts import list_doubts, settle
from fanfold.engine.listing import ConversationQuery
from fanfold.stores.urls import open_store
from tests.stores.format_1.pauses.inn import (
    CUT_OFF,
    HERE,
    INTERRUPTED,
    PAUSED,
    WRITTEN,
    Inn,
    clock_at,
)

MASSAGE = ("book_spa", {"treatment": "massage", "hour": 4})
FACIAL = ("book_spa", {"treatment": "facial", "hour": 4})
TAXI = ("order_taxi", {"place": "station"})
TOWELS = ("send_towels", {})
FORECAST = ("forecast", {})
WHAT_HOUR = "At what hour shall the spa expect you?"
BOOKED = "Your massage begins at 4."
DRIVEN = "A driver will take you to the station."
SENT = "Warm towels are on their way."
RUNG = "We will ring at 7, rain or shine."

# What the guest writes next, the tools that this calls, and phrases of the reply.
ANSWERS = {
    "held_field": [("12", [("find_bill", {"room": 12})], "Room 12 owes ninety crowns.")],
    "child_field": [("4", [MASSAGE], BOOKED)],
    "child_field_with_model": [("4", [MASSAGE], BOOKED)],
    "flow_confirmation": [
        ("yes", [("reserve_table", {"seats": 4}), FORECAST], "A table is laid for 4.")
    ],
    "model_confirmation": [
        ("yes", [("sell", {"item": "umbrella", "count": 2}), FORECAST], "umbrellas are wrapped")
    ],
    "inferred_value": [
        ("yes", [("book_trip", {"island": "Skye", "seats": 3})], "The boat to Skye leaves")
    ],
    "on_input": [("coffee", [("brew", {"drink": "coffee"})], "The beans are being ground.")],
    "buttons": [("Buckwheat", [("send_pillow", {"kind": "firm"})], "A firm pillow is coming up.")],
    "menu": [("2", [TOWELS], SENT), ("yes", [], WHAT_HOUR)],
    "paused_menu": [("resume", [], "send up some towels"), ("2", [TOWELS], SENT)],
    "guesses": [("1", [TAXI], DRIVEN)],
    "offer": [("yes", [("set_alarm", {"hour": 7}), FORECAST], RUNG)],
    "chain": [("4", [MASSAGE, TOWELS], BOOKED, SENT)],
    "branches": [("the station", [TAXI], DRIVEN), ("4", [MASSAGE], BOOKED)],
    "graph": [
        ("4", [MASSAGE], BOOKED, "To the harbour or the station?"),
        ("station", [TAXI], DRIVEN),
    ],
    "suspended_plan": [("the station", [TAXI, TOWELS], DRIVEN, SENT)],
    "parked_child": [
        ("Reserve a spa treatment", [], WHAT_HOUR),
        ("4", [FACIAL], "Your facial begins at 4."),
    ],
    "open_child": [
        ("When does it open?", [("opening_hours", {"sight": "lighthouse"})], "unlocks it at ten")
    ],
    "identity_check": [("5150", [("find_booking", {"booking": 5150}), TOWELS], SENT)],
    "nested_supervisor": [("4", [FACIAL], "Your facial begins at 4.")],
}
# Each of these turns had made its side effect, and was waiting for the forecast.
FINISHED = {
    "cut_fan_out": [SENT, "Expect drizzle until noon."],
    "cut_inside_a_branch": [SENT, RUNG],
    "cut_after_flow_yes": ["A table is laid for 4."],
    "cut_after_model_yes": ["Your umbrellas are wrapped."],
    "cut_after_value": [RUNG],
    "cut_after_answer": [RUNG],
}


@pytest.fixture
async def inn(name, monkeypatch):
    shutil.copy(HERE / "store.db", "old.db")
    # Offers and confirmations expire, so the clock is put back to when the store was written.
    monkeypatch.setattr(time, "time", clock_at(WRITTEN + 60))
    inn = Inn("old.db", name)
    async with inn.project:
        yield inn


async def send_again(inn, name):
    """The message whose turn was cut off, from a client that got no reply."""
    return await inn.chat.send(INTERRUPTED[name][1][-1], message_id=CUT_OFF)


@pytest.mark.parametrize("name", [name for name in PAUSED if name != "escalated"])
async def test_a_paused_conversation_takes_its_answer(inn, name):
    for message, calls, *phrases in ANSWERS[name]:
        inn.calls.clear()
        turn = await inn.chat.send(message)
        assert inn.calls == calls
        for phrase in phrases:
            assert phrase in turn.reply


@pytest.mark.parametrize("name", ["escalated"])
async def test_an_escalated_conversation_stays_with_the_person_until_it_is_resolved(inn):
    store = open_store("sqlite:///old.db")
    (waiting,), _, _ = await store.conversations(ConversationQuery(order="urgent"))
    assert (waiting.id, waiting.escalated) == ("escalated", waiting.updated)
    await store.aclose()
    with closing(sqlite3.connect("old.db")) as db:
        assert db.execute("SELECT max(urgency) FROM conversations").fetchall() == [(1,)]

    turn = await inn.chat.send("Send up some towels")
    assert (turn.status, inn.calls) == ("escalated", [])
    assert [(each["type"], each["text"]) for each in inn.told] == [
        ("message", "Send up some towels")
    ]

    turn = await inn.chat.human("The night is on the house.", resolve=True)
    assert turn.status == "active"
    assert "The night is on the house." in turn.reply


@pytest.mark.parametrize("name", [name for name in INTERRUPTED if name != "cut_in_doubt"])
async def test_an_interrupted_turn_is_finished_without_acting_again(inn, name):
    turn = await send_again(inn, name)
    assert inn.calls == [FORECAST]
    assert {request.status for request in turn.requests} == {"answered"}
    for phrase in FINISHED[name]:
        assert phrase in turn.reply


@pytest.mark.parametrize("name", ["cut_in_doubt"])
async def test_a_side_effect_that_was_cut_off_is_neither_repeated_nor_claimed(inn, name):
    turn = await send_again(inn, name)
    assert inn.calls == []
    assert [(request.target, request.status) for request in turn.requests] == [("Towels", "failed")]
    assert SENT not in turn.reply

    assert DRIVEN in (await inn.chat.send("Call me a taxi to the station")).reply
    assert inn.calls == [TAXI]


async def settle_the_one_doubt(*, done):
    store = open_store("sqlite:///old.db")
    [doubt] = await list_doubts(store)
    await settle(store, doubt["key"], done=done)
    await store.aclose()
    return doubt["tool"], doubt["arguments"]


@pytest.mark.parametrize("done", [True, False])
@pytest.mark.parametrize("name", ["cut_in_doubt"])
async def test_a_side_effect_that_was_cut_off_waits_to_be_settled(inn, name, done):
    await send_again(inn, name)
    assert "couldn't confirm" in (await inn.chat.send("Send up some towels")).reply
    assert await settle_the_one_doubt(done=done) == ("send_towels", {})
    assert SENT in (await inn.chat.send("Send up some towels")).reply
    assert inn.calls == ([] if done else [TOWELS])


@pytest.mark.parametrize("name", ["child_field", "parked_child", "suspended_plan"])
async def test_a_doubt_that_a_child_kept_holds_for_the_conversation(name, monkeypatch):
    shutil.copy(HERE / "store.db", "old.db")
    with closing(sqlite3.connect("old.db")) as db, db:
        [(state,)] = db.execute("SELECT state FROM conversations WHERE id = ?", [name])
        head, _, tail = state.rpartition('"doubts":[]')
        assert '"doubts":[]' in head
        doubts = f'"doubts":["{digest(["send_towels", []])}"]'
        db.execute("UPDATE conversations SET state = ? WHERE id = ?", [head + doubts + tail, name])
    monkeypatch.setattr(time, "time", clock_at(WRITTEN + 60))
    inn = Inn("old.db", name)
    async with inn.project:
        for _ in range(2):
            await inn.chat.send("Send up some towels")
        assert TOWELS not in inn.calls
        assert await settle_the_one_doubt(done=False) == ("send_towels", {})
