"""Adding, dropping and taking back one request, while others wait with it."""

from datetime import date

import pytest

from tests.conversations.print_shop import (
    ASK_JOB,
    IDENTIFIES,
    IDENTITY,
    JOB,
    MOVE,
    ROUTES,
    TWO,
    asked,
    counter,
    fates,
    ledger,
    moved,
    reading,
    route,
    specialist,
)

BOTH = "Is job 5203 ready? Also, the invoice for job 4417 please"
READY, INVOICE = ("progress", "5203"), ("invoice", "4417")


def days(shop):
    return {job: f"{date.fromisoformat(day):%A}" for _, job, day in moved(shop)}


@pytest.mark.parametrize(
    "words",
    [
        "Tuesday, and move job 5203 to Thursday",
        "Tuesday please. And could you move the collection of 5203 to Thursday?",
        "Tuesday for 4417 and Thursday for 5203",
        "Thursday for 5203, Tuesday for 4417",
    ],
)
@pytest.mark.parametrize("opening", [MOVE, "move the collection of jobs 4417 and 5203"])
async def test_an_answer_and_another_request_each_keep_their_values(pickups, opening, words):
    await pickups.say(opening)
    turn = await pickups.say(words)
    assert (days(pickups), len(pickups.done)) == ({"4417": "Tuesday", "5203": "Thursday"}, 2)
    assert not turn.questions


@pytest.mark.parametrize("words", ["Also move 5203 to Thursday", "Move job 5203 to Thursday"])
async def test_another_requests_value_is_no_answer(pickups, words):
    await pickups.say(MOVE)
    assert asked(await pickups.say(words)) == ["field"]
    await pickups.say("Tuesday")
    assert days(pickups) == {"4417": "Tuesday", "5203": "Thursday"}


@pytest.mark.parametrize("rest", ["and don't move 5203 to Thursday", "job 5203 came on Thursday"])
async def test_a_value_of_a_job_that_is_only_spoken_of_goes_nowhere(pickups, rest):
    await pickups.say(MOVE)
    await pickups.say(f"Tuesday, {rest}")
    assert (days(pickups), len(pickups.done)) == ({"4417": "Tuesday"}, 1)


async def test_a_second_request_with_no_identifier_keeps_its_values_together(shop):
    await shop.say("Quote me for booklets, 10 copies")
    words = "8 pages, and also 30 copies of 12 pages"
    await shop.say(words, answers=reading(answer="8 pages"))
    assert shop.done == [("booklets", 10, 8), ("booklets", 30, 12)]


async def test_held_requests_each_take_the_value_that_is_named_for_them(local_shop):
    await local_shop.say("Is my job ready, and can I have the invoice?")
    await local_shop.say("4417 for the invoice, and is job 5203 ready")
    assert sorted(local_shop.done) == [INVOICE, READY]


async def test_one_held_request_is_called_off(local_shop):
    await local_shop.say("Is my job ready, and can I have the invoice?")
    turn = await local_shop.say("forget the invoice")
    assert fates(turn) == [("Invoice", "cancelled"), ("Progress", "waiting")]
    assert turn.reply.endswith(ASK_JOB)
    await local_shop.say("5203")
    assert local_shop.done == [READY]


@pytest.fixture
async def at_menu(shop):
    assert asked(await shop.open(counter("disambiguate")).say(BOTH)) == ["menu"]
    return shop


@pytest.mark.parametrize(
    "words",
    [
        "never mind the second one",
        "forget about the invoice",
        "not 4417",
        "skip number 2",
        "don't send the invoice",
        "cancel the invoice",
        "1, and forget the other one",
    ],
)
async def test_one_request_on_a_menu_is_called_off(at_menu, words):
    turn = await at_menu.say(words)
    assert (at_menu.done, turn.questions) == ([READY], [])
    assert sorted(fates(turn)) == [("Invoice", "cancelled"), ("Progress", "answered")]


async def test_neither_calls_off_a_menu_and_both_begins_it(at_menu):
    await at_menu.say("neither")
    assert at_menu.done == []
    await at_menu.say(BOTH)
    await at_menu.say("both")
    await at_menu.say("yes")
    assert at_menu.done == [READY, INVOICE]


@pytest.mark.parametrize("more", ["6088 too", "the invoice for job 6088 please"])
async def test_a_pick_with_one_more_value_loses_no_request(at_menu, more):
    turn = await at_menu.say(f"2, and {more}")
    while turn.questions:
        turn = await at_menu.say("yes")
    assert sorted(at_menu.done) == [INVOICE, ("invoice", "6088"), READY]


@pytest.mark.parametrize("strategy", ["disambiguate", "primary_queue"])
async def test_a_request_like_one_that_waits_does_not_replace_it(shop, strategy):
    before = await shop.open(counter(strategy)).say(TWO)
    words = "Can I have the invoice for job 6088?"
    turn = await shop.say(words, answers=reading(request=words))
    assert shop.done[-1] == ("invoice", "6088")
    assert [each.text for each in turn.questions] == [before.questions[0].text]
    await shop.say("2" if strategy == "disambiguate" else "yes")
    assert shop.done[-1] == INVOICE


async def test_values_after_a_picked_guess_are_read(local_shop):
    turn = await local_shop.say("something about job 4417")
    assert asked(turn) == ["menu"]
    pick = next(line[0] for line in turn.reply.splitlines() if "invoice" in line)
    await local_shop.say(f"{pick}, and 6088 too")
    assert local_shop.done == [INVOICE, ("invoice", "6088")]


@pytest.mark.parametrize("end", [". Actually, never mind", "... no, forget it", ", scratch that"])
@pytest.mark.parametrize("said", [[f"{MOVE} to Tuesday"], [MOVE, "Tuesday"]])
async def test_what_a_message_takes_back_is_not_done(pickups, said, end):
    for words in said[:-1]:
        await pickups.say(words)
    turn = await pickups.say(said[-1] + end)
    assert (pickups.done, fates(turn)) == ([], [("Pickup", "cancelled")])


@pytest.mark.parametrize(("strategy", "words"), [("disambiguate", "2"), ("primary_queue", "yes")])
async def test_a_pick_or_a_yes_is_taken_back(shop, strategy, words):
    await shop.open(counter(strategy)).say(TWO)
    turn = await shop.say(f"{words}. Actually, never mind")
    assert (INVOICE in shop.done, turn.questions) == (False, [])


async def test_an_answer_that_ends_in_doubt_is_asked_for_again(pickups):
    await pickups.say(MOVE)
    turn = await pickups.say("Tuesday. No wait")
    assert (pickups.done, asked(turn)) == ([], ["field"])


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("no, scratch that, Thursday", {"4417": "Thursday"}),
        ("actually forget that, move the collection of job 5203 to Thursday", {"5203": "Thursday"}),
        ("if not, never mind", {"4417": "Tuesday"}),
    ],
)
@pytest.mark.parametrize("said", [[f"{MOVE} to Tuesday"], [MOVE, "Tuesday"]])
async def test_what_follows_a_retraction_stands(pickups, said, rest, expected):
    for words in said[:-1]:
        await pickups.say(words)
    await pickups.say(f"{said[-1]}, {rest}")
    assert (days(pickups), len(pickups.done)) == (expected, 1)


async def test_a_request_with_its_own_verb_takes_no_day_from_the_last(pickups):
    await pickups.say(f"{MOVE} to Tuesday")
    turn = await pickups.say("I also need to move 5203")
    assert (days(pickups), asked(turn)) == ({"4417": "Tuesday"}, ["field"])


async def at_the_check(shop, words):
    routes = ROUTES.replace('== "cancel"', '== "cancel" AND email IS SET')
    routes = routes.replace("HANDOFF:\n", "HANDOFF:\n" + IDENTITY)
    memory = "MEMORY:\n  session:\n    - email\n"
    shop.open(counter(routes=routes, more=memory), agents={"Identity": IDENTIFIES})
    turn = await shop.say(words, routes=[route("Identity", words)])
    assert [each.text for each in turn.questions] == ["Your email?"]


@pytest.mark.parametrize(
    ("opening", "said", "jobs"),
    [
        ("Cancel job 4417", ["ada@example.com, and 5203 too"], ["4417", "5203"]),
        ("Cancel job 4417", ["also cancel 5203", "ada@example.com"], ["4417", "5203"]),
        ("Cancel job 4417", ["sorry, I meant 5203", "ada@example.com"], ["5203"]),
        ("Cancel jobs 4417 and 5203", ["not 5203", "ada@example.com"], ["4417"]),
        ("Cancel jobs 4417 and 5203", ["only 5203", "ada@example.com"], ["5203"]),
    ],
)
async def test_requests_are_repaired_during_an_identity_check(shop, opening, said, jobs):
    await at_the_check(shop, opening)
    for words in said:
        turn = await shop.say(words)
    while asked(turn) == ["confirmation"]:
        turn = await shop.say("yes")
    assert shop.done == [("identity", "ada@example.com"), *(("cancel", job) for job in jobs)]


async def test_a_check_is_not_made_twice_for_a_request_that_came_during_it(local_shop):
    routes = ROUTES.replace('== "cancel"', '== "cancel" AND email IS SET')
    routes = routes.replace('== "credit"', '== "credit" AND email IS SET')
    check = IDENTITY.replace(
        'intent.category == "cancel"',
        '(intent.category == "cancel" OR intent.category == "credit")',
    )
    desk = counter(
        routes=routes.replace("HANDOFF:\n", "HANDOFF:\n" + check),
        more="MEMORY:\n  session:\n    - email\n",
    )
    local_shop.open(desk, agents={"Identity": IDENTIFIES})
    for words in ("Cancel job 4417", "Can you add 20 credit to my copy card?", "ada@example.com"):
        await local_shop.say(words)
    turn = await local_shop.say("yes")
    assert ledger(turn)[-1] == ("Cancel", "waiting", {"job": "4417"})


@pytest.mark.parametrize("words", ["sorry, 6088 not {}", "6088 instead of {}"])
@pytest.mark.parametrize(("old", "left"), [("4417", "5203"), ("5203", "4417")])
async def test_a_value_in_place_of_one_of_several_replaces_it(shop, words, old, left):
    await shop.say("Please cancel jobs 4417 and 5203")
    turn = await shop.say(words.format(old), answers=reading(correct="6088"))
    while turn.questions:
        turn = await shop.say("yes")
    assert sorted(shop.done) == [("cancel", left), ("cancel", "6088")]


@pytest.mark.parametrize(
    ("words", "jobs"),
    [
        ("both", ["4417", "5203"]),
        ("them", ["4417", "5203"]),
        ("the first one", ["4417"]),
        ("it", ["5203"]),
    ],
)
async def test_words_point_back_past_a_follow_up(shop, words, jobs):
    await shop.say("Is job 4417 ready?")
    await shop.say("Is job 5203 ready?")
    await shop.say(f"Send me the invoice for {words}")
    assert shop.done[2:] == [("invoice", job) for job in jobs]


@pytest.mark.parametrize("jobs", [["4417"], ["4417", "5203", "6088"]])
async def test_both_is_asked_about_unless_there_are_two(local_shop, jobs):
    for job in jobs:
        await local_shop.say(f"Is job {job} ready?")
    turn = await local_shop.say("Send me the invoice for both")
    assert (len(local_shop.done), asked(turn)) == (len(jobs), ["field"])


async def test_an_answer_stands_beside_a_correction_by_name(pickups):
    await pickups.say(MOVE)
    await pickups.say("Tuesday - sorry, the job is 5203")
    assert days(pickups) == {"5203": "Tuesday"}


async def test_a_missing_field_is_asked_for_after_an_identity_check(local_shop):
    routes = ROUTES.replace('== "invoice"', '== "invoice" AND email IS SET')
    check = "HANDOFF:\n" + IDENTITY.replace("cancel", "invoice")
    delegates, handoffs = routes.split("HANDOFF:\n")
    desk = counter(routes=check + handoffs + delegates, more="MEMORY:\n  session:\n    - email\n")
    local_shop.open(desk, agents={"Identity": IDENTIFIES})
    for words in ("Send me the invoice", "ada@example.com", "4417"):
        await local_shop.say(words)
    assert local_shop.done == [("identity", "ada@example.com"), INVOICE]


@pytest.mark.parametrize("strategy", ["sequential", "primary_queue"])
async def test_a_waiting_request_that_is_made_again_in_other_words_runs_once(model_shop, strategy):
    await model_shop.open(counter(strategy)).say("Cancel job 5203, and send the invoice for 4417")
    words = "I need my invoice now, for job 4417"
    turn = await model_shop.say(words, answers=reading(request=words))
    while turn.questions:
        turn = await model_shop.say("yes")
    assert model_shop.done == [INVOICE, ("cancel", "5203")]


async def test_a_flow_that_was_told_no_does_not_take_a_short_request_for_another(shop):
    plain = specialist("Cancel", "Cancel a print job", "Cancelled.", confirm="always", job=JOB)
    on_fail = '    ON_FAIL:\n      RESPOND: "Left as it was."\n      THEN: COMPLETE\n'
    shop.open(counter("sequential"), agents={"Cancel": plain.replace(on_fail, "")})
    for words in ("Please cancel job 4417", "no"):
        await shop.say(words)
    turn = await shop.say("invoice 4417")
    assert (shop.done, turn.questions) == ([INVOICE], [])


@pytest.mark.parametrize("more", ["the invoice for 6088", "can I have the invoice for job 6088?"])
async def test_a_value_added_at_a_menu_is_for_the_request_that_it_names(at_menu, more):
    turn = await at_menu.say(f"1, and {more}")
    while turn.questions:
        turn = await at_menu.say("yes")
    assert sorted(at_menu.done) == [INVOICE, ("invoice", "6088"), READY]
