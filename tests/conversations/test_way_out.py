"""A person, what nobody serves, the menu of guesses, and the lines that fanfold says itself."""

import re
import subprocess
import sys

import pytest

from tests.conversations.print_shop import (
    ESCALATE,
    HOURS,
    ROUTES,
    asked,
    counter,
    events,
    fates,
    reading,
    route,
)

MISSES = ["Do you sell goldfish?", "Who won the football last night?", "Is it going to snow?"]
OFFER = "Would you like me to pass you to a person?"


def reasons(turn):
    return [each.reason for each in turn.requests if each.status == "escalated"]


@pytest.mark.parametrize("words", ["Can I speak to a person?", "I'd like to talk to a human"])
async def test_asking_for_a_person_fires_the_trigger(shop, words):
    turn = await shop.say(words)
    assert (turn.status, reasons(turn)) == ("escalated", ["Wants the owner"])


async def test_a_request_beside_the_wish_for_a_person_is_not_lost(shop):
    turn = await shop.say("Is job 4417 ready? Also, can I speak to a person?")
    assert (turn.status, shop.done) == ("escalated", [("progress", "4417")])
    assert fates(turn) == [("Progress", "answered"), ("Counter", "escalated")]


WORDS = "I need a courier"
CLASSIFIED = {"intents": [{"category": "courier", "confidence": 0.95, "text": WORDS}]}
PATTERNS = "NLU:\n  categories:\n    - NAME: courier\n      PATTERNS: [courier]\n"


@pytest.mark.parametrize("routed", [True, False], ids=["with a route", "with none"])
@pytest.mark.parametrize(
    ("settings", "more", "script"),
    [
        ({"model": None}, "", {}),
        ({"detector": "local"}, "", {"routes": "Not routed."}),
        ({"detector": "cascade"}, "", {"routes": "Not routed."}),
        ({"pipeline": {"enabled": True}}, "", {"intents": CLASSIFIED, "routes": "Not routed."}),
        ({}, PATTERNS, {"routes": "Not routed."}),
    ],
    ids=["no model", "local", "cascade", "classifier", "patterns"],
)
async def test_a_trigger_on_an_intent_fires_however_it_is_detected(
    model_shop, settings, more, script, routed
):
    routes = ROUTES if routed else re.sub(r"  - TO: Courier\n.*\n.*\n", "", ROUTES)
    desk = counter(routes=routes, escalate=ESCALATE.replace("person", "courier"), more=more)
    turn = await model_shop.open(desk, **settings).say(WORDS, **script)
    assert (turn.status, reasons(turn)) == ("escalated", ["Wants the owner"])


async def test_a_trigger_on_an_intent_fires_for_a_routing_call(model_shop):
    turn = await model_shop.open(counter(escalate=ESCALATE.replace("person", "courier"))).say(WORDS)
    assert (turn.status, reasons(turn)) == ("escalated", ["Wants the owner"])


@pytest.mark.parametrize(
    ("words", "button", "status"),
    [
        ("yes please", None, "escalated"),
        ("", "person_yes", "escalated"),
        ("Talk to a person", None, "escalated"),
        ("no thanks", None, "active"),
        ("", "person_no", "active"),
    ],
)
async def test_a_person_is_offered_after_two_misses_in_a_row(shop, words, button, status):
    shop.open(pipeline={"enabled": shop.model is not None})
    for count, message in enumerate(MISSES[:2]):
        nothing = {"intents": [{"category": None, "confidence": 0.95, "text": message}]}
        turn = await shop.say(message, intents=nothing)
        assert len(turn.questions) == count
    assert [(each.kind, each.text) for each in turn.questions] == [("offer", OFFER)]
    offer = turn.questions[0].id
    assert [each.id for each in turn.actions] == [f"{offer}_person_yes", f"{offer}_person_no"]
    turn = await shop.say(words, reply_to=button)
    assert (turn.status, turn.questions) == (status, [])


async def test_a_person_is_offered_after_the_routing_model_has_declined_twice(model_shop):
    turns = [await model_shop.say(message) for message in MISSES[:2]]
    assert [(fates(turn), asked(turn)) for turn in turns] == [
        ([(None, "dropped")], []),
        ([(None, "dropped")], ["offer"]),
    ]


async def test_a_request_that_is_served_ends_the_run_of_misses(shop):
    for message in (MISSES[0], "When do you open?", MISSES[1]):
        assert OFFER not in (await shop.say(message)).reply


async def test_a_request_after_the_offer_of_a_person_is_served(shop):
    for message in (*MISSES[:2], "When do you open?"):
        turn = await shop.say(message)
    assert (fates(turn), turn.questions) == ([("Hours", "answered")], [])


async def test_no_person_is_offered_where_none_can_be_had(shop):
    shop.open(counter(escalate=""))
    for message in MISSES:
        assert (await shop.say(message)).questions == []


async def test_the_list_of_services_is_given_once_in_a_run_of_misses(local_shop):
    replies = [(await local_shop.say(message)).reply for message in MISSES]
    assert ["I can help with:" in reply for reply in replies] == [True, False, False]


@pytest.mark.parametrize("words", MISSES)
async def test_a_request_that_nobody_serves_is_in_the_ledger(shop, words):
    turn = await shop.say(words)
    assert [(each.text, each.status) for each in turn.requests] == [(words, "dropped")]


async def test_a_request_that_nobody_serves_is_in_the_ledger_beside_one_that_is_served(shop):
    turn = await shop.say("When do you open? Also, do you sell goldfish?")
    assert fates(turn) == [("Hours", "answered"), (None, "dropped")]
    assert "goldfish" in turn.requests[1].text


async def test_a_request_that_the_model_passes_over_is_not_shown_as_waiting(model_shop):
    found = {"courier": "I need a courier", "hours": "when do you open?"}
    intents = [{"category": name, "confidence": 0.95, "text": text} for name, text in found.items()]
    turn = await model_shop.open(counter("auto"), pipeline={"enabled": True}).say(
        ", and ".join(found.values()),
        intents={"intents": intents, "relationship": "ambiguous"},
        routes=[route("Courier", found["courier"])],
    )
    assert fates(turn) == [("Courier", "waiting"), ("Hours", "dropped")]


@pytest.mark.parametrize("strategy", ["sequential", "primary_queue", "disambiguate"])
async def test_no_stock_line_quotes_a_long_message(shop, strategy):
    story = "as my colleague who usually deals with all of this is away until the end of the month"
    message = f"Please tell me if job 4417 is ready {story}, and I need a courier {story}"
    turn = await shop.open(counter(strategy)).say(message)
    assert len(turn.requests) == 2
    assert story not in turn.reply


@pytest.mark.parametrize("words", ["help", "What can you do?"])
async def test_asking_for_help_lists_the_services(local_shop, words):
    turn = await local_shop.say(words)
    assert turn.reply.startswith("I can help with:\n- Whether a print job is ready\n")


@pytest.mark.parametrize("words", ["never mind", "cancel"])
async def test_calling_off_with_nothing_open_gives_no_menu(shop, words):
    turn = await shop.say(words, routes="There is nothing open to call off.")
    assert "menu" not in asked(turn)
    assert (f'"{words}"' in turn.reply, shop.done) == (False, [])


async def test_a_miss_is_not_quoted_back(local_shop):
    assert (await local_shop.say(MISSES[0])).reply.startswith("I can't help with that.")


async def test_a_confirmation_does_not_name_the_tool(shop):
    turn = await shop.say("Please cancel job 4417")
    assert turn.reply.lower() == "shall i go ahead with this: cancel a print job (job: 4417)?"


async def test_a_refusal_does_not_give_the_guard(shop):
    routes = ROUTES.replace('== "cancel"', '== "cancel" AND job != "9000"')
    turn = await shop.open(counter(routes=routes)).say("Please cancel job 9000")
    assert fates(turn) == [("Cancel", "refused")]
    assert turn.reply
    assert not re.search(r"!=|WHEN|intent\.|guard", turn.reply)


@pytest.mark.parametrize("words", ["pages on my card", "booklet credit"])
async def test_an_unsure_request_gets_a_menu_with_the_likeliest_first(local_shop, words):
    desk = counter().replace("max_intents: 4", "confidence_threshold: 0.999")
    turn = await local_shop.open(desk).say(words)
    assert asked(turn) == ["menu"]
    first = {each.label for each in turn.actions[:2]}
    assert first == {"A quote for booklets", "Adding credit to a copy card"}


async def test_a_request_that_a_new_topic_sets_aside_stays_in_hand(shop):
    await shop.say("I need a courier")
    words = "When do you open?"
    turn = await shop.say(words, answers=reading(request=words))
    assert turn.reply.count("Where is it going to?") == 1
    assert (HOURS in turn.reply, events(turn, "intent_dropped")) == (True, [])


@pytest.mark.parametrize(("setting", "warns"), [("ask", False), ("fail", True)])
async def test_check_knows_whether_a_branch_may_ask(shop, setting, warns):
    shop.open(runtime={"branch_questions": setting})
    (shop.folder / "fanfold.toml").write_text(f'[runtime]\nbranch_questions = "{setting}"\n')
    command = [sys.executable, "-m", "fanfold", "check", shop.folder]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert ("FF_BRANCH_MUST_ASK" in checked.stdout + checked.stderr) == warns
    turn = await shop.say("When do you open, and I need a courier")
    assert fates(turn) == [("Hours", "answered"), ("Courier", "failed" if warns else "waiting")]


@pytest.mark.parametrize("first", ["Is job 4417 ready?", "Please cancel job 4417"])
@pytest.mark.parametrize(
    "words",
    [
        "thanks, talk to you later",
        "I'll speak to my partner",
        "hold on, I need to talk to my business partner",
    ],
)
async def test_talk_of_talking_is_no_request_for_a_person(local_shop, first, words):
    await local_shop.say(first)
    turn = await local_shop.say(words)
    assert (turn.status != "escalated", ("cancel", "4417") in local_shop.done) == (True, False)
