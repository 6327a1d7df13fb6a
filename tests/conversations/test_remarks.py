"""Words that hold a value and yet give none, and words that point back to earlier ones."""

import re

import pytest

from tests.conversations.print_shop import (
    IDENTIFIES,
    IDENTITY,
    MOVE,
    ROUTES,
    SPECIALISTS,
    asked,
    counter,
    fates,
    ledger,
    moved,
)

VAGUE = "problem with job 4417"


@pytest.mark.parametrize(
    "remark",
    [
        "great, I'm away on monday",
        "thanks, we leave on tuesday",
        "is the bank shut on sunday?",
        "my other job is 5203",
    ],
)
async def test_a_remark_after_an_action_does_not_act_again(pickups, remark):
    await pickups.say(f"{MOVE} to friday")
    await pickups.say(remark)
    assert len(moved(pickups)) == 1


async def test_a_follow_up_after_an_action_does_act_again(pickups):
    await pickups.say(f"{MOVE} to friday")
    await pickups.say("can you do monday instead")
    assert len(set(moved(pickups))) == 2


@pytest.mark.parametrize(
    "words",
    [
        "are you open on sunday?",
        "will 5203 be printed by friday?",
        "I'm busy on friday",
        "friday is no good",
        "I can't do friday",
        "I'll let you know on saturday",
    ],
)
async def test_a_date_in_a_remark_or_a_side_question_is_no_answer(pickups, words):
    await pickups.say(MOVE)
    turn = await pickups.say(words)
    assert (moved(pickups), turn.questions[0].text) == ([], "Which day?")


@pytest.mark.parametrize(
    "words", ["is monday ok?", "how about monday?", "I'm away on friday, so monday please"]
)
async def test_a_proposal_is_an_answer(pickups, words):
    await pickups.say(f"{MOVE} to monday")
    await pickups.say("move the collection of job 5203")
    await pickups.say(words)
    first, second = moved(pickups)
    assert second == ("pickup", "5203", first[2])


async def test_a_question_about_an_action_is_no_order_for_it(pickups):
    await pickups.say("is job 4417 being collected on friday?")
    assert moved(pickups) == []


@pytest.mark.parametrize("words", ["is there parking in Leith?", "where is Gorgie?"])
async def test_an_option_in_a_side_question_is_no_answer(local_shop, words):
    before = await local_shop.say("I need a courier")
    turn = await local_shop.say(words)
    assert turn.questions[0].text == before.questions[0].text
    assert ledger(turn)[-1] == ("Courier", "waiting", {})


@pytest.mark.parametrize(
    "words",
    [
        "go ahead and send me the invoice instead",
        "yes, actually just send me the invoice",
        "sure, as soon as I have the invoice",
        "yes I want to keep it",
    ],
)
async def test_a_yes_that_turns_to_something_else_is_no_approval(local_shop, words):
    await local_shop.say("cancel job 4417")
    await local_shop.say(words)
    assert ("cancel", "4417") not in local_shop.done


async def test_thanks_for_a_side_answer_is_no_approval(local_shop):
    await local_shop.say("cancel job 4417")
    await local_shop.say("when do you open?")
    assert asked(await local_shop.say("ok thanks")) == ["confirmation"]
    await local_shop.say("ok")
    assert local_shop.done == [("hours",), ("cancel", "4417")]


async def test_a_follow_up_goes_with_the_side_question_before_it(local_shop):
    await local_shop.say("cancel job 4417")
    await local_shop.say("is job 5203 ready?")
    assert ledger(await local_shop.say("and 6001?")) == [
        ("Progress", "answered", {"job": "6001"}),
        ("Cancel", "waiting", {"job": "4417"}),
    ]


@pytest.mark.parametrize("words", ["also cancel 5203", "and cancel 5203"])
async def test_the_same_command_with_another_value_adds_a_request(local_shop, words):
    for message in ("cancel job 4417", words, "yes", "yes"):
        await local_shop.say(message)
    assert local_shop.done == [("cancel", "4417"), ("cancel", "5203")]


@pytest.mark.parametrize(
    "words",
    [
        "are jobs 4417 and 5203 ready, cancel 6001",
        "is job 4417 ready, and 5203, please cancel job 6001",
    ],
)
async def test_a_list_stays_whole_before_a_short_command(local_shop, words):
    assert ledger(await local_shop.say(words)) == [
        ("Progress", "answered", {"job": "4417"}),
        ("Progress", "answered", {"job": "5203"}),
        ("Cancel", "waiting", {"job": "6001"}),
    ]


@pytest.mark.parametrize(
    ("words", "jobs"),
    [
        ("send me the invoice for the first one", ["4417"]),
        ("send me the invoice for the last job", ["5203"]),
        ("send me the invoices for both", ["4417", "5203"]),
        ("can I have the invoice for them", ["4417", "5203"]),
        ("send me the invoice for it", []),
    ],
)
async def test_words_point_back_to_the_values_of_the_last_answer(shop, words, jobs):
    await shop.say("are jobs 4417 and 5203 ready?")
    turn = await shop.say(words)
    assert [call[1] for call in shop.done if call[0] == "invoice"] == jobs
    assert jobs or shop.model or "4417 or 5203" in turn.reply


async def test_the_same_request_for_another_thing_asks_which(local_shop):
    await local_shop.say("is job 4417 ready, and is my other job ready")
    await local_shop.say("5203")
    assert local_shop.done == [("progress", "4417"), ("progress", "5203")]


@pytest.mark.parametrize(
    "words", ["I ordered the job in 2024, is it ready?", "is my job ready? my phone is 5551"]
)
async def test_a_year_or_a_phone_number_is_no_identifier(local_shop, words):
    assert (asked(await local_shop.say(words)), local_shop.done) == (["field"], [])


@pytest.fixture
async def guessing(local_shop):
    turn = await local_shop.say(VAGUE)
    assert asked(turn) == ["menu"]
    local_shop.invoice = re.search(r"(\d)\. The invoice", turn.reply)[1]
    return local_shop


async def test_a_correction_at_a_menu_of_guesses_is_kept(guessing):
    assert asked(await guessing.say("sorry, I meant 5203")) == ["menu"]
    await guessing.say(guessing.invoice)
    assert guessing.done == [("invoice", "5203")]


async def test_a_menu_of_guesses_is_asked_again_after_a_side_question(guessing):
    assert asked(await guessing.say("what time do you open")) == ["menu"]
    await guessing.say(guessing.invoice)
    assert guessing.done == [("hours",), ("invoice", "4417")]


async def test_a_request_that_is_put_in_other_words_has_its_fate(guessing):
    turn = await guessing.say("I mean, is job 4417 ready")
    assert sorted(each.status for each in turn.requests) == ["answered", "dropped"]
    assert asked(turn) == []


async def test_two_picks_from_a_menu_of_guesses_serve_neither_alone(guessing):
    assert ("menu" in asked(await guessing.say("1 and 2")), guessing.done) == (True, [])


async def test_words_that_are_no_answer_to_the_offer_of_a_person_are_a_new_message(local_shop):
    await local_shop.say("bananas")
    assert "offer" in asked(await local_shop.say("trombones"))
    assert fates(await local_shop.say("kangaroos")) == [(None, "dropped")]


@pytest.mark.parametrize(
    "replies",
    [["sorry, it's 5203", "ada@example.com"], ["ada@example.com, and it's 5203 not 4417"]],
)
async def test_a_correction_during_an_identity_check_is_kept(local_shop, replies):
    routes = ROUTES.replace('== "cancel"', '== "cancel" AND email IS SET')
    routes = routes.replace("HANDOFF:\n", "HANDOFF:\n" + IDENTITY)
    desk = counter(routes=routes, more="MEMORY:\n  session:\n    - email\n")
    local_shop.open(desk, agents={"Identity": IDENTIFIES})
    for message in ("cancel job 4417", *replies, "yes"):
        await local_shop.say(message)
    assert local_shop.done == [("identity", "ada@example.com"), ("cancel", "5203")]


async def test_swapped_values_are_swapped_in_the_requests_words(local_shop):
    courier = SPECIALISTS["Courier"].replace("confirm: never", "confirm: always")
    await local_shop.open(agents={"Courier": courier}).say("a courier from Leith to Gorgie please")
    turn = await local_shop.say("no, the other way round")
    assert "from Gorgie to Leith" in turn.requests[0].text


@pytest.mark.parametrize("words", ["x" * 30_000, "yes, " * 2_000], ids=["one word", "clauses"])
async def test_a_pasted_text_leaves_the_question_open(local_shop, words):
    before = await local_shop.say("I need a courier")
    assert (await local_shop.say(words)).questions[0].text == before.questions[0].text


@pytest.mark.parametrize(
    "story",
    [
        "The last lot cost me 2400",
        "Someone on your 5550 line said to ask",
        "My boss says it has to go under budget line 2045",
    ],
)
async def test_a_sum_or_the_desks_own_number_is_no_identifier(local_shop, story):
    await local_shop.say(f"{story}. Is my job ready?")
    assert local_shop.done == []


@pytest.mark.parametrize("words", ["Never mind the invoice", "No need to send me the invoice"])
async def test_what_is_waved_away_is_not_served(local_shop, words):
    await local_shop.say(f"{words}, is job 4417 ready?")
    assert local_shop.done == [("progress", "4417")]


@pytest.mark.parametrize("words", ["job no 4417", "Job no. is 4417", "found it, 4417"])
async def test_an_identifier_with_a_few_words_round_it_is_an_answer(local_shop, words):
    await local_shop.say("Is my print job ready?")
    turn = await local_shop.say(words)
    assert (local_shop.done, turn.questions) == ([("progress", "4417")], [])


async def test_a_bare_number_corrects_whatever_numbers_explain_it(local_shop):
    await local_shop.say("Add 100 credit to my copy card")
    await local_shop.say("whoops, one zero too many. 10")
    await local_shop.say("yes")
    assert local_shop.done == [("credit", 10)]


@pytest.mark.parametrize("lead", ["oops, got the digits muddled", "and my older one"])
async def test_a_few_words_may_lead_up_to_a_follow_up(local_shop, lead):
    await local_shop.say("Is job 4417 ready?")
    await local_shop.say(f"{lead}, 5203")
    assert local_shop.done == [("progress", "4417"), ("progress", "5203")]


async def test_a_year_is_no_answer_for_an_identifier(local_shop):
    await local_shop.say("Is my print job ready?")
    await local_shop.say("I ordered the job in 2026, I don't have the number")
    assert local_shop.done == []


async def test_an_option_may_be_written_as_two_words(local_shop):
    await local_shop.say("Book a courier from Porto Bello to Morning-side")
    assert local_shop.done == [("courier", "Morningside", "Portobello")]


async def test_a_sum_that_was_paid_is_no_job(local_shop):
    await local_shop.say("I paid 1200 for those flyers, and nobody has told me if they are ready")
    assert local_shop.done == []


@pytest.mark.parametrize(
    "words", ["Whereabouts is job 4417 right now?", "are jobs 5203 and 4417 ready at the moment"]
)
async def test_the_present_moment_makes_no_story_of_a_question(local_shop, words):
    await local_shop.say(words)
    assert ("progress", "4417") in local_shop.done


async def test_a_thing_amid_a_list_that_is_asked_for_is_no_story(local_shop):
    turn = await local_shop.say(
        "I need your opening hours, the invoice for my job, and a quote for booklets"
    )
    assert [each.intent for each in turn.requests] == ["hours", "invoice", "booklets"]
