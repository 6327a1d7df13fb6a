"""Each request is served with its own values."""

import json

import pytest

from tests.conversations.print_shop import (
    ASK_JOB,
    JOB,
    TWO,
    asked,
    counter,
    events,
    fates,
    ledger,
    reading,
    route,
    specialist,
)


@pytest.mark.parametrize("strategy", ["parallel", "graph", "sequential"])
@pytest.mark.parametrize(
    "message",
    [
        "Is job 4417 ready and can I have the invoice for job 5203?",
        "Is 4417 ready yet? Also, I need the invoice for 5203.",
        "is job 4417 ready, and send me the invoice for job 5203",
    ],
)
async def test_two_requests_keep_their_own_numbers(shop, strategy, message):
    turn = await shop.open(counter(strategy)).say(message)
    assert ledger(turn) == [
        ("Progress", "answered", {"job": "4417"}),
        ("Invoice", "answered", {"job": "5203"}),
    ]
    assert sorted(shop.done) == [("invoice", "5203"), ("progress", "4417")]


@pytest.mark.parametrize(
    "message",
    [
        "Is job 4417 ready, and can I have the invoice?",
        "It's about job 4417. Is it ready? Also, send me the invoice.",
    ],
)
async def test_a_number_given_once_serves_every_request(shop, message):
    await shop.say(message)
    assert sorted(shop.done) == [("invoice", "4417"), ("progress", "4417")]


async def test_a_request_with_no_number_takes_the_one_last_used(shop):
    await shop.say("Is job 4417 ready?")
    await shop.say("Is job 5203 ready?")
    turn = await shop.say("Send me the invoice")
    assert ledger(turn) == [("Invoice", "answered", {"job": "5203"})]


async def test_a_preset_field_is_the_customers_to_replace(shop):
    shop.open(customer={"variables": {"job": "9001"}})
    await shop.say("Is my job ready?")
    await shop.say("Is job 4417 ready?")
    assert shop.done == [("progress", "9001"), ("progress", "4417")]


async def test_an_argument_that_the_customer_never_wrote_replaces_no_value(model_shop):
    await model_shop.say("Is job 4417 ready?")
    words = "Send me the invoice"
    turn = await model_shop.say(words, routes=[route("Invoice", words, job="1234")])
    assert ledger(turn) == [("Invoice", "answered", {"job": "4417"})]


@pytest.mark.parametrize(
    ("message", "jobs"),
    [
        ("Are jobs 4417 and 5203 ready?", ["4417", "5203"]),
        ("Are my jobs 4417, 5203 and 6088 ready yet", ["4417", "5203", "6088"]),
        ("Is job 4417 ready? Is job 5203 ready?", ["4417", "5203"]),
    ],
)
async def test_several_values_are_several_requests(shop, message, jobs):
    turn = await shop.say(message)
    assert ledger(turn) == [("Progress", "answered", {"job": job}) for job in jobs]
    assert shop.done == [("progress", job) for job in jobs]
    assert all(f"Job {job} is ready." in turn.reply for job in jobs)


@pytest.mark.parametrize("argument", [{}, {"job": "4417"}, {"job": "5203"}], ids=str)
@pytest.mark.parametrize("words", ["Are jobs 4417 and 5203 ready?", "status of 4417 and 5203"])
async def test_one_routing_call_with_two_values_serves_both(model_shop, words, argument):
    call = route("Progress", words, **argument)
    await model_shop.say("Are jobs 4417 and 5203 ready?", routes=[call])
    assert sorted(model_shop.done) == [("progress", "4417"), ("progress", "5203")]


async def test_a_later_routing_call_with_two_values_serves_both(model_shop):
    first, second = "Send me the invoice for job 6088", "are jobs 4417 and 5203 ready?"
    calls = [route("Invoice", first, job="6088"), route("Progress", second, job="4417")]
    await model_shop.say(f"{first}, and {second}", routes=calls)
    done = [("invoice", "6088"), ("progress", "4417"), ("progress", "5203")]
    assert sorted(model_shop.done) == done


async def test_several_values_share_one_branch(shop):
    turn = await shop.say("Are jobs 4417 and 5203 ready, and when do you open?")
    assert [each["targets"] for each in events(turn, "fan_out_start")] == [["Progress", "Hours"]]
    assert sorted(shop.done) == [("hours",), ("progress", "4417"), ("progress", "5203")]


async def test_the_same_value_twice_runs_the_specialist_once(shop):
    turn = await shop.say("Is job 4417 ready? Is 4417 ready to collect?")
    assert (shop.done, set(fates(turn))) == ([("progress", "4417")], {("Progress", "answered")})


async def test_each_of_several_values_is_approved_by_itself(shop):
    first = await shop.say("Please cancel jobs 4417 and 5203")
    second = await shop.say("no")
    await shop.say("yes")
    assert ("4417" in first.questions[0].text, "5203" in second.questions[0].text) == (True, True)
    assert shop.done == [("cancel", "5203")]


async def test_a_queued_request_keeps_its_value_while_another_is_served(shop):
    shop.open(counter("primary_queue"))
    await shop.say(TWO)
    assert asked(await shop.say("Is job 5203 ready?")) == ["offer"]
    turn = await shop.say("yes")
    assert ledger(turn) == [("Invoice", "answered", {"job": "4417"})]
    assert shop.done == [("hours",), ("progress", "5203"), ("invoice", "4417")]


async def test_the_requests_of_a_menu_keep_their_values(shop):
    shop.open(counter("disambiguate"))
    await shop.say("Is job 4417 ready and can I have the invoice for job 5203?")
    await shop.say("2")
    await shop.say("yes")
    assert shop.done == [("invoice", "5203"), ("progress", "4417")]


async def test_a_confirmation_keeps_its_value_while_another_is_served(shop):
    for message in ("Cancel job 4417", "Is job 5203 ready?", "yes"):
        await shop.say(message)
    assert shop.done == [("progress", "5203"), ("cancel", "4417")]


@pytest.mark.parametrize(
    "message",
    [
        "I paid 1200 pounds for these, send me the invoice for job 4417",
        "It came to 2500 leaflets, can I have the invoice for job 4417?",
        "I've been a customer since 2019. I need the invoice for job 4417.",
    ],
)
async def test_a_number_that_is_part_of_the_story_is_no_value(shop, message):
    turn = await shop.say(message, routes=[route("Invoice", message, job="4417")])
    assert [each for each in ledger(turn) if each[0]] == [("Invoice", "answered", {"job": "4417"})]
    await shop.say("Is it ready?")
    assert shop.done == [("invoice", "4417"), ("progress", "4417")]


async def test_a_number_in_the_story_leaves_the_known_value_alone(shop):
    await shop.say("Is job 4417 ready?")
    message = "I paid 1200 pounds, so send me the invoice"
    await shop.say(message, routes=[route("Invoice", message)])
    assert shop.done == [("progress", "4417"), ("invoice", "4417")]


@pytest.mark.parametrize(
    ("message", "done"),
    [
        ("I need a courier from Gorgie to Leith", ("courier", "Leith", "Gorgie")),
        ("Book a courier to Gorgie from Morningside", ("courier", "Gorgie", "Morningside")),
        ("Quote me for booklets, 40 copies with 12 pages", ("booklets", 40, 12)),
        ("A quote for a booklet of 16 pages, 250 copies", ("booklets", 250, 16)),
    ],
)
async def test_values_of_one_type_go_to_the_fields_of_their_roles(shop, message, done):
    turn = await shop.say(message)
    assert (shop.done, turn.questions) == ([done], [])


EXTRACTED = {"It has 12 pages": {"pages": 12}, "Collected from Gorgie": {"origin": "Gorgie"}}


@pytest.mark.parametrize(
    ("messages", "done"),
    [
        (["I need a courier", "Collected from Gorgie", "Leith"], ("courier", "Leith", "Gorgie")),
        (["I need a courier", "from Gorgie to Leith"], ("courier", "Leith", "Gorgie")),
        (["Quote me for booklets", "It has 12 pages", "40"], ("booklets", 40, 12)),
    ],
)
async def test_an_answer_that_names_another_field_fills_that_one(shop, messages, done):
    for message in messages:
        await shop.say(message, fields=EXTRACTED.get(message, {}))
    assert shop.done == [done]


@pytest.mark.parametrize(
    "messages",
    [
        ["Cancel my print job, it's either 4417 or 5203"],
        ["Is my job ready?", "4417 or 5203, I'm not sure"],
        ["Cancel my print job", "4417 or 5203"],
    ],
)
async def test_two_candidates_that_cannot_be_told_apart_are_both_named(local_shop, messages):
    for message in messages:
        turn = await local_shop.say(message)
    assert turn.reply == f"{ASK_JOB} Do you mean 4417 or 5203?"
    assert ([each.status for each in turn.requests], local_shop.done) == (["waiting"], [])
    assert (await local_shop.say("5203")).requests[0].values == {"job": "5203"}


async def test_a_model_that_picks_neither_candidate_leaves_the_question(model_shop):
    message = "Cancel my print job, it's either 4417 or 5203"
    turn = await model_shop.say(message, routes=[route("Cancel", message)])
    assert turn.reply == f"{ASK_JOB} Do you mean 4417 or 5203?"


@pytest.mark.parametrize(
    ("message", "job"),
    [("and 5203?", "5203"), ("What about job 6088?", "6088"), ("sorry, I meant 4471", "4471")],
)
async def test_a_follow_up_repeats_the_last_request_with_a_new_value(shop, message, job):
    await shop.say("Can I have the invoice for job 4417?")
    turn = await shop.say(message, routes=[route("Invoice", message, job=job)])
    assert ledger(turn) == [("Invoice", "answered", {"job": job})]
    assert shop.done == [("invoice", "4417"), ("invoice", job)]


async def test_a_bare_value_after_an_answer_tries_the_request_again(shop):
    unknown = specialist("Progress", "Check a print job", "Please check the number.", job=JOB)
    await shop.open(agents={"Progress": unknown}).say("Is job 4417 ready?")
    await shop.say("4471", routes=[route("Progress", "4471", job="4471")])
    assert shop.done == [("progress", "4417"), ("progress", "4471")]


async def test_the_ledger_shows_values_that_the_specialist_asked_for(shop):
    await shop.say("I need a courier to Leith")
    turn = await shop.say("Gorgie")
    values = {"destination": "Leith", "origin": "Gorgie"}
    assert ledger(turn) == [("Courier", "answered", values)]
    assert turn.to_dict()["requests"][0]["values"] == values


CARD = 'prompt: "What is the card number?"\nextraction_pattern: "[0-9]{8}"\nsensitive: true'


@pytest.mark.parametrize(
    "messages",
    [
        {"Add credit to my copy card 73915046": {}},
        {"Add credit to my copy card": {}, "73915046": {}},
        {
            "Add credit to my copy card": {},
            "It's 73915046, and when do you open?": reading(
                answer="73915046", request="when do you open?"
            ),
        },
        {
            "Add credit to my copy card 28406173": {},
            "no wait, the card number is 73915046": reading(correct="73915046", field="card"),
        },
    ],
    ids=["volunteered", "asked for", "beside a request", "corrected"],
)
async def test_a_sensitive_value_reaches_its_tool_and_no_event(shop, messages):
    credit = specialist("Credit", "Add credit", "Added.", confirm="always", card=CARD)
    shop.open(agents={"Credit": credit})
    turns = [await shop.say(text, answers=moves) for text, moves in messages.items()]
    turns.append(await shop.say("yes"))
    assert ledger(turns[-1]) == [("Credit", "answered", {"card": "[redacted]"})]
    assert shop.done[-1] == ("credit", "73915046")
    for turn in turns:
        shown = [*turn.to_dict()["requests"], *turn.to_dict()["events"]]
        assert [each for each in map(json.dumps, shown) if "73915046" in each] == []
        assert [each for each in map(json.dumps, shown) if "28406173" in each] == []
