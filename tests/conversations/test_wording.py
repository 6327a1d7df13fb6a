"""Terse, roundabout and chatty ways to say the same thing, with no model."""

import pytest

from tests.conversations.print_shop import EXAMPLES, JOB, ROUTES, asked, counter, fates, specialist

DAYS = "options: [Monday, Tuesday, Wednesday, Thursday, Friday]"
PROOF = specialist(
    "Proof",
    "Book a visit to see a proof",
    "See you on {{day}}.",
    day=f'prompt: "Which day?"\n{DAYS}',
)
HOLD = specialist(
    "Hold",
    "Hold deliveries while the customer is away",
    "Nothing comes on {{day}}.",
    day=f'prompt: "Which day?"\n{DAYS}',
)


@pytest.fixture
def diary(local_shop, monkeypatch):
    """The shop also books visits, and holds deliveries."""
    monkeypatch.setitem(
        EXAMPLES,
        "proof",
        ["Can I come in to see the proof?", "Book a proof viewing", "I'd like to view my proof"],
    )
    monkeypatch.setitem(
        EXAMPLES,
        "hold",
        ["Hold my deliveries", "We are shut that day, don't deliver", "No deliveries please"],
    )
    routes = "".join(
        f'  - TO: {name}\n    WHEN: intent.category == "{name.lower()}"\n    RETURN: true\n'
        for name in ("Proof", "Hold")
    )
    intents = 'INTENTS:\n  proof: "Seeing a proof"\n  hold: "Holding deliveries"\n'
    desk = counter(routes=ROUTES + routes).replace("INTENTS:\n", intents)
    return local_shop.open(desk, agents={"Proof": PROOF, "Hold": HOLD})


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("proof viewing thurs", ("proof", "Thursday")),
        ("can I come in to see the proof on weds", ("proof", "Wednesday")),
        (
            "I rang on Monday about the proof. I will come to see it Friday",
            ("proof", "Friday"),
        ),
        ("I'm away on Tuesday, hold my deliveries", ("hold", "Tuesday")),
        ("booklet quote x40, 12 pages", ("booklets", 40, 12)),
        ("quote me 30 copies, well 35, of a booklet with 8 pages", ("booklets", 35, 8)),
        ("courier from Leith to Gorige", ("courier", "Gorgie", "Leith")),
        ("Just a quick one, a quote for booklets, 8 pages and 60 copies", ("booklets", 60, 8)),
        (
            "I have boxes for a courier from Leith to Gorgie. Could that be arranged?",
            ("courier", "Gorgie", "Leith"),
        ),
    ],
)
async def test_a_value_is_read_however_it_is_put(diary, words, call):
    turn = await diary.say(words)
    assert diary.done == [call]
    assert [each.status for each in turn.requests] == ["answered"]


async def test_a_day_that_one_is_away_suits_no_visit(diary):
    turn = await diary.say("I'm away on Tuesday, can I come in to see the proof?")
    assert (diary.done, asked(turn)) == ([], ["field"])


async def test_an_option_may_be_cut_short_in_a_terse_answer(local_shop):
    await local_shop.say("I need a courier from Leith")
    await local_shop.say("mor")
    assert local_shop.done == [("courier", "Morningside", "Leith")]


@pytest.mark.parametrize("yes", ["and yes", "all correct", "that's all fine"])
async def test_a_yes_may_be_joined_to_what_came_before(local_shop, yes):
    await local_shop.say("Please cancel job 4417")
    await local_shop.say(yes)
    assert local_shop.done == [("cancel", "4417")]


async def test_saying_what_a_value_is_corrects_it_and_adds_no_request(local_shop):
    await local_shop.say("Please cancel job 4417")
    await local_shop.say("I have looked at the slip, and it's 5203")
    turn = await local_shop.say("yes")
    assert (local_shop.done, asked(turn)) == ([("cancel", "5203")], [])


@pytest.mark.parametrize("words", ["same again, 5203", "and for the poster job 5203?"])
async def test_a_follow_up_that_only_looks_may_have_words_of_its_own(local_shop, words):
    await local_shop.say("Is job 4417 ready?")
    await local_shop.say(words)
    assert local_shop.done == [("progress", "4417"), ("progress", "5203")]


@pytest.mark.parametrize("words", ["let me have it", "I want the best you have"])
async def test_nobody_is_passed_on_who_has_not_spoken_of_a_person(local_shop, words):
    assert (await local_shop.say(words)).status != "escalated"


async def test_values_alone_do_not_carry_words_about_something_else(local_shop):
    await local_shop.say("which bus runs through roadworks from Leith to Gorgie at night")
    assert local_shop.done == []


@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ("is job 4417 ready no hang on 5203", [("progress", "5203")]),
        ("Is job 4417 ready? Scratch that, it's 5203", [("progress", "5203")]),
        ("Is job 4417 ready? Ugh, 5203", [("progress", "5203")]),
        (
            "neither 4417 nor 5203 is ready?",
            [("progress", "4417"), ("progress", "5203")],
        ),
        ("4417 ready? invoice?", [("invoice", "4417"), ("progress", "4417")]),
        ("is job 4417 ready n wen do u close", [("hours",), ("progress", "4417")]),
        ("is job 4417 ready an wen do u close", [("hours",), ("progress", "4417")]),
        ("courier leith-gorgie", [("courier", "Gorgie", "Leith")]),
        (
            "No intention of cancelling 4417, I'd simply like the invoice",
            [("invoice", "4417")],
        ),
        ("Which days are you open?", [("hours",)]),
    ],
)
async def test_a_message_has_just_the_requests_that_are_meant(local_shop, words, calls):
    turn = await local_shop.say(words)
    assert (sorted(local_shop.done), asked(turn)) == (calls, [])


@pytest.mark.parametrize(
    "words",
    [
        "My member id is 7712, can you tell me if my job is ready?",
        "They said it would be about 1200. Can I have the invoice?",
    ],
)
async def test_the_number_of_something_else_is_no_identifier(local_shop, words):
    turn = await local_shop.say(words)
    assert (local_shop.done, asked(turn)) == ([], ["field"])


@pytest.mark.parametrize(
    "words",
    [
        "Can you laminate job 4417?",
        "What happens to the credit on my copy card if it is stolen?",
        "I left my umbrella by the counter, has anyone handed it in?",
    ],
)
async def test_a_shared_noun_does_not_make_a_request_an_intents(local_shop, words):
    turn = await local_shop.say(words)
    assert local_shop.done == []
    assert asked(turn) == ["menu"] or [each.status for each in turn.requests] == ["dropped"]


@pytest.mark.parametrize(
    "words", ["Now my other one, 5203 - can I have the invoice?", "and 5203, send its invoice"]
)
async def test_a_value_that_is_brought_up_for_a_new_request_is_no_follow_up(local_shop, words):
    await local_shop.say("Is job 4417 ready?")
    await local_shop.say(words)
    assert local_shop.done == [("progress", "4417"), ("invoice", "5203")]


async def test_the_other_way_round_is_a_follow_up(local_shop):
    await local_shop.say("A courier from Leith to Gorgie please")
    await local_shop.say("and the other way round?")
    assert local_shop.done == [("courier", "Gorgie", "Leith"), ("courier", "Leith", "Gorgie")]


@pytest.mark.parametrize(
    "words",
    [
        "nah I'll walk them over",
        "on second thoughts I'll drive",
        "my son has a van so don't bother",
        "disregard",
    ],
)
async def test_other_plans_call_a_request_off(local_shop, words):
    await local_shop.say("I need a courier")
    turn = await local_shop.say(words)
    assert (fates(turn), asked(turn)) == ([("Courier", "cancelled")], [])


async def test_looking_for_the_answer_calls_nothing_off(local_shop):
    await local_shop.say("I need a courier")
    turn = await local_shop.say("no, I'll have to check")
    assert fates(turn) == [("Courier", "waiting")]


@pytest.mark.parametrize("words", ["better say 35 to be safe", "Actually we've recounted, just 35"])
async def test_a_new_amount_at_an_approval_is_a_correction(local_shop, words):
    await local_shop.say("Put 20 credit on my copy card")
    await local_shop.say(words)
    await local_shop.say("yes")
    assert local_shop.done == [("credit", 35)]


async def test_an_amount_is_not_kept_as_an_identifier_of_the_same_shape(local_shop):
    credit = specialist(
        "Credit",
        "Add credit for a job",
        "Added {{amount}}.",
        job=JOB,
        amount='type: number\nprompt: "How much credit?"',
    )
    routes = ROUTES + "    PASS: [job]\n"
    local_shop.open(counter(routes=routes), agents={"Credit": credit})
    await local_shop.say("Is job 4417 ready?")
    await local_shop.say("put 1500 credit on my copy card")
    await local_shop.say("and can I have the invoice?")
    assert local_shop.done[1:] == [("credit", "4417", 1500), ("invoice", "4417")]


@pytest.mark.parametrize(
    "words", ["Supervisor please", "I want a word with the boss", "can one of your team take over"]
)
async def test_a_person_is_reached_by_any_title(local_shop, words):
    assert (await local_shop.say(words)).status == "escalated"


async def test_a_message_that_a_value_is_added_to_is_not_quoted(local_shop):
    assert asked(await local_shop.say("what happens to a job that I sent by mistake")) == ["menu"]
    turn = await local_shop.say("4417")
    assert ("your earlier message" in turn.reply, "mistake" in turn.reply) == (True, False)
