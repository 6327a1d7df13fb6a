"""Calling off or changing some of the requests that wait, and not the others."""

import pytest

from tests.conversations.print_shop import asked, counter, fates, ledger

THREE = "Please cancel jobs 4417, 5203 and 6120"


async def approve_the_rest(shop, turn):
    while asked(turn) == ["confirmation"]:
        turn = await shop.say("yes")
    return [job for tool, job in shop.done if tool == "cancel"]


@pytest.mark.parametrize("strategy", ["parallel", "graph", "sequential"])
@pytest.mark.parametrize(
    ("words", "cancelled"),
    [
        ("no", ["5203", "6120"]),
        ("never mind", []),
        ("not 4417", ["5203", "6120"]),
        ("not 5203", ["4417", "6120"]),
        ("never mind 6120", ["4417", "5203"]),
        ("keep 4417 and 5203", ["6120"]),
        ("only 5203", ["5203"]),
        ("no, just job 6120", ["6120"]),
        ("yes, but only that one", ["4417"]),
        ("yes, but not 6120", ["4417", "5203"]),
        ("sorry, I meant 5203", ["5203", "6120"]),
        ("not 4417, it's 7001", ["7001", "5203", "6120"]),
        ("not 5203, it's 7001", ["4417", "6120", "7001"]),
    ],
)
async def test_only_the_runs_that_are_still_wanted_act(shop, strategy, words, cancelled):
    shop.open(counter(strategy))
    await shop.say(THREE)
    assert await approve_the_rest(shop, await shop.say(words)) == cancelled


async def test_what_is_called_off_at_an_approval_is_cancelled_in_the_ledger(shop):
    await shop.say(THREE)
    turn = await shop.say("oh, never mind")
    assert fates(turn) == [("Cancel", "cancelled")] * 3
    assert "Left as it was." in turn.reply and asked(turn) == []


@pytest.mark.parametrize("words", ["is 5203 not ready?", "5203 has not been proofread"])
async def test_a_remark_on_a_later_run_does_not_call_it_off(local_shop, words):
    await local_shop.say(THREE)
    assert "5203" in await approve_the_rest(local_shop, await local_shop.say(words))


@pytest.mark.parametrize("strategy", ["sequential", "primary_queue"])
@pytest.mark.parametrize("words", ["forget the invoice", "never mind about the invoice"])
async def test_a_request_that_waits_behind_is_called_off_by_name(local_shop, strategy, words):
    local_shop.open(counter(strategy))
    await local_shop.say("I need a courier, and then the invoice for job 4417")
    turn = await local_shop.say(words)
    assert sorted(fates(turn)) == [("Courier", "waiting"), ("Invoice", "cancelled")]
    turn = await local_shop.say("from Leith to Gorgie")
    assert [call[0] for call in local_shop.done] == ["courier"] and asked(turn) == []


async def test_an_added_run_is_promised_only_while_it_has_to_wait(shop):
    await shop.say("Please cancel job 4417")
    turn = await shop.say("and 5203 too")
    assert "come back to it" in turn.reply
    turn = await shop.say("yes")
    turn = await shop.say("yes, and 6120 too")
    assert "come back to it" not in turn.reply and "6120" in turn.questions[0].text


@pytest.mark.parametrize("words", ["and my other job?", "and the other one"])
async def test_another_thing_that_is_not_named_is_asked_for(local_shop, words):
    assert asked(await local_shop.say(f"Is job 4417 ready {words}")) == ["field"]
    await local_shop.say("5203")
    assert local_shop.done == [("progress", "4417"), ("progress", "5203")]


async def test_a_correction_after_a_side_answer_is_for_the_side_question(local_shop):
    await local_shop.say("Please cancel job 4417")
    await local_shop.say("is job 5203 ready?")
    turn = await local_shop.say("sorry, I meant 5230")
    assert ledger(turn) == [
        ("Progress", "answered", {"job": "5230"}),
        ("Cancel", "waiting", {"job": "4417"}),
    ]


@pytest.mark.parametrize(
    ("aside", "words"),
    [("is it ready?", "sorry, I meant 5230"), ("is job 5203 ready?", "sorry, 5230, not 4417")],
)
async def test_a_correction_of_the_open_request_s_value_is_for_that(local_shop, aside, words):
    await local_shop.say("Please cancel job 4417")
    await local_shop.say(aside)
    assert await approve_the_rest(local_shop, await local_shop.say(words)) == ["5230"]


async def test_a_question_about_one_thing_is_not_one_more_to_act_on(local_shop):
    turn = await local_shop.say("Cancel job 4417 and check if job 5203 is ready")
    assert await approve_the_rest(local_shop, turn) == ["4417"]
    assert ("progress", "5203") in local_shop.done


@pytest.mark.parametrize("words", ["let me ask my colleague", "give me a second"])
async def test_asking_for_a_moment_is_no_request_and_no_wrong_answer(local_shop, words):
    await local_shop.say("I need a courier")
    turn = await local_shop.say(words)
    assert turn.reply == "Where is it going to?" and fates(turn) == [("Courier", "waiting")]


@pytest.mark.parametrize(
    "words",
    [
        "Quote me for booklets, copies 40 pages 12",
        "We had 25 copies before, which made sense then. Quote me for 40 copies of 12 pages",
    ],
)
async def test_each_number_goes_to_the_field_that_names_it(local_shop, words):
    await local_shop.say(words)
    assert local_shop.done == [("booklets", 40, 12)]


async def test_an_answer_may_say_what_each_number_is_for(local_shop):
    await local_shop.say("Quote me for booklets")
    await local_shop.say("12 for the pages, 40 for the copies")
    assert local_shop.done == [("booklets", 40, 12)]


async def test_a_question_about_a_job_is_not_swallowed_by_the_next(local_shop):
    await local_shop.say("Is 4417 ready today? When do you close?")
    assert sorted(local_shop.done) == [("hours",), ("progress", "4417")]


@pytest.mark.parametrize(
    ("words", "target"),
    [("I've got to cancel job 4417", "Cancel"), ("I've been billed for job 4417", "Invoice")],
)
async def test_a_request_that_opens_as_a_story_does_is_not_lost(local_shop, words, target):
    turn = await local_shop.say(f"{words}. Is job 5203 ready?")
    assert [(each.target, each.values) for each in turn.requests] == [
        (target, {"job": "4417"}),
        ("Progress", {"job": "5203"}),
    ]
