"""Words that hold a yes or a value, and yet must not lead to an action."""

from datetime import date

import pytest

from tests.conversations.print_shop import (
    MOVE,
    asked,
    counter,
    fates,
    ledger,
    moved,
    reading,
    route,
    specialist,
)

CANCEL = "Please cancel job 4417"


@pytest.mark.parametrize(
    "words",
    [
        "ok, but I want to talk to someone first",
        "yes, but only if I can talk to a person",
        "Okay. Before that I want to speak to a person",
        "right, get me a human",
    ],
)
async def test_a_person_is_got_in_place_of_an_approval(shop, words):
    await shop.say(CANCEL)
    turn = await shop.say(words)
    assert (shop.done, turn.status) == ([], "escalated")


async def test_a_person_may_be_added_to_an_approval(shop):
    await shop.say(CANCEL)
    turn = await shop.say("yes, and get me a human")
    assert (shop.done, turn.status) == ([("cancel", "4417")], "escalated")


@pytest.mark.parametrize(
    "words",
    [
        "that's okay, thanks anyway",
        "cancel the cancellation",
        "Sure. Just kidding",
        "sure, tomorrow",
        "yes, next week",
    ],
)
async def test_words_that_only_sound_like_a_yes_approve_nothing(shop, words):
    await shop.say(CANCEL)
    await shop.say(words)
    assert shop.done == []


async def test_that_one_is_no_approval_just_after_a_side_answer_about_another(local_shop):
    await local_shop.say(CANCEL)
    await local_shop.say("is job 5203 ready?")
    turn = await local_shop.say("cancel that one")
    assert (local_shop.done, asked(turn)) == ([("progress", "5203")], ["confirmation"])


async def test_a_yes_that_leads_in_to_another_answer_approves_nothing(pickups):
    await pickups.say(f"Please cancel job 5203, and {MOVE}")
    turn = await pickups.say("yes friday is fine")
    assert ([call[0] for call in pickups.done], asked(turn)) == (["pickup"], ["confirmation"])


@pytest.mark.parametrize(
    ("first", "words", "told"),
    [
        (CANCEL, "Sure. The boss has a soft spot for those flyers", {"decision": "no"}),
        ("I need a courier from Leith", "my brother is driving over to Gorgie anyway", {}),
    ],
)
async def test_where_a_model_hears_a_no_the_question_is_asked_again(model_shop, first, words, told):
    before = await model_shop.say(first)
    moves = reading(answer=words, **told) if told else reading(cancel=words)
    turn = await model_shop.say(words, answers=moves)
    assert (model_shop.done, asked(turn)) == ([], asked(before))


@pytest.mark.parametrize(
    "words",
    [
        "never mind, I'll be in on thursday",
        "forget it, friday is fine as it is",
        "don't bother, I'll pick it up on saturday",
    ],
)
async def test_a_value_does_not_undo_a_calling_off(pickups, words):
    await pickups.say(MOVE)
    turn = await pickups.say(words)
    assert (moved(pickups), fates(turn)) == ([], [("Pickup", "cancelled")])


async def test_a_question_about_another_job_is_no_answer(pickups):
    await pickups.say(MOVE)
    turn = await pickups.say("will job 5203 be ready tomorrow?")
    assert (pickups.done, asked(turn)) == ([("progress", "5203")], ["field"])


@pytest.mark.parametrize(
    "words",
    [
        "I teach on friday",
        "nobody is in on friday",
        "a week from friday",
        "the day after friday",
        "any day after friday",
        "next week",
        "after friday",
    ],
)
async def test_a_date_that_is_only_mentioned_is_asked_for_again(pickups, words):
    await pickups.say(MOVE)
    turn = await pickups.say(words)
    assert (moved(pickups), asked(turn)) == ([], ["field"])


@pytest.mark.parametrize("words", ["friday next week", "next week on friday"])
async def test_a_weekday_and_its_week_are_one_date(pickups, words):
    await pickups.say(f"{MOVE} to {words}")
    ((*_, day),) = moved(pickups)
    day, today = date.fromisoformat(day), date.today()
    assert (day.weekday(), (day - today).days + today.weekday()) == (4, 11)


@pytest.mark.parametrize("remark", ["great, have a nice sunday", "see you monday", "5203 is fine"])
async def test_a_farewell_after_an_action_does_not_act_again(pickups, remark):
    await pickups.say(f"{MOVE} to friday")
    await pickups.say(remark)
    assert len(moved(pickups)) == 1


@pytest.mark.parametrize("rest", [" but leave 5203", ", 5203 is fine as it is", ", same as 5203"])
async def test_a_job_that_is_to_be_left_alone_is(pickups, rest):
    await pickups.say(f"{MOVE} to friday{rest}")
    assert [call[:2] for call in pickups.done] == [("pickup", "4417")]


async def test_a_corrected_offer_names_the_new_value(local_shop):
    local_shop.open(counter("primary_queue"))
    await local_shop.say("Is job 4417 ready? And book a courier from leith to gorgie")
    turn = await local_shop.say("make it to Portobello")
    assert "from leith to Portobello" in turn.reply


@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ("Is job 4417 ready? Also 5203. And the invoice for 6001?", "p4417 p5203 i6001"),
        ("Is job 4417 ready? And 5203? Can I have the invoice for 6001?", "p4417 p5203 i6001"),
        ("is job 4417 ready and can I have its invoice, same for 5203", "p4417 p5203 i4417 i5203"),
        ("Is job 4417 ready? If not send the invoice for 5203", "p4417 i5203"),
    ],
)
async def test_each_value_stays_with_its_own_request(local_shop, words, calls):
    await local_shop.say(words)
    assert sorted(name[0] + job for name, job in local_shop.done) == sorted(calls.split())


async def test_a_condition_in_a_sentence_of_its_own_waits_for_what_came_before(local_shop):
    turn = await local_shop.say("Is job 4417 ready? If it's late cancel job 5203")
    assert (local_shop.done, asked(turn)) == ([("progress", "4417")], ["confirmation"])


@pytest.mark.parametrize("words", ["Yes, sorry, wrong job", "yes, the other one", "Please do not"])
async def test_a_yes_that_names_a_mistake_approves_nothing(shop, words):
    await shop.say(CANCEL)
    await shop.say(words)
    assert shop.done == []


async def test_a_yes_to_more_of_a_side_question_approves_nothing(local_shop):
    await local_shop.say(CANCEL)
    await local_shop.say("can I have the invoice for 5203?")
    turn = await local_shop.say("yes please send the invoice again")
    assert (set(local_shop.done), asked(turn)) == ({("invoice", "5203")}, ["confirmation"])


@pytest.mark.parametrize(("answer", "cancelled"), [("yes", [("cancel", "4417")]), ("no", [])])
async def test_a_question_with_no_word_of_an_intent_is_routed_by_the_model(
    model_shop, answer, cancelled
):
    await model_shop.say(CANCEL)
    turn = await model_shop.say(
        f"{answer}, and where is 5203?", routes=[route("Progress", "where is 5203?", job="5203")]
    )
    assert (model_shop.done, asked(turn)) == ([*cancelled, ("progress", "5203")], [])


async def test_each_request_that_a_model_reads_at_a_pause_is_in_the_ledger(model_shop):
    await model_shop.say(CANCEL)
    requests = [{"text": "is 5203 ready"}, {"text": "do you sell hats?"}]
    turn = await model_shop.say(
        "is 5203 ready and do you sell hats?", answers=reading() | {"requests": requests}
    )
    assert {("Progress", "answered"), (None, "dropped")} <= set(fates(turn))


async def test_a_correction_goes_to_the_request_whose_value_it_denies(local_shop):
    await local_shop.say("Is job 5203 ready, and please cancel job 4417")
    await local_shop.say("sorry, I meant 5204, not 5203")
    await local_shop.say("yes")
    assert local_shop.done == [("progress", "5203"), ("progress", "5204"), ("cancel", "4417")]


@pytest.mark.parametrize(
    "replies",
    [
        ["no wait, the invoice is for 6001"],
        ["the second, but it's 6001"],
        ["sorry, I meant 6001, not 5203", "2"],
        ["no wait, it's 6001", "2", "6001"],
    ],
)
async def test_one_request_on_a_menu_is_corrected(local_shop, replies):
    local_shop.open(counter("disambiguate"))
    for words in ["Is job 4417 ready, and can I have the invoice for 5203?", *replies]:
        await local_shop.say(words)
    assert local_shop.done == [("invoice", "6001")]


async def test_a_correction_of_what_was_just_answered_does_not_decline_an_offer(local_shop):
    local_shop.open(counter("primary_queue"))
    await local_shop.say("Is job 4417 ready, and can I have the invoice for 5203?")
    turn = await local_shop.say("no wait, it's 4418")
    assert (len(local_shop.done), local_shop.done[-1][1], asked(turn)) == (2, "4418", ["offer"])


async def test_a_correction_after_an_unapproved_action_says_that_it_stands(pickups):
    await pickups.say(f"{MOVE} to friday")
    turn = await pickups.say("sorry, I meant saturday")
    assert (len(moved(pickups)), asked(turn)) == (1, ["menu"])
    assert turn.reply.startswith("What I have already done stands")


async def test_another_job_is_asked_for_in_a_follow_up(local_shop):
    for words in ("Is job 4417 ready?", "and my other job?", "5203"):
        await local_shop.say(words)
    assert local_shop.done == [("progress", "4417"), ("progress", "5203")]


async def test_children_put_a_count_of_people_in_doubt(local_shop):
    people = 'type: number\nprompt: "How many?"'
    tour = specialist("Courier", "Book a courier", "Booked.", people=people)
    local_shop.open(agents={"Courier": tour})
    turn = await local_shop.say("Book a courier for 2 adults and 3 children")
    assert (local_shop.done, "2 or 5" in turn.reply) == ([], True)


@pytest.mark.parametrize(
    "words",
    [
        "Is job 4417 ready? I need it by Friday.",
        "I need job 4417 for Friday",
        "Job 4417 was supposed to be collected on Friday",
        "The collection of job 4417 didn't happen on Friday",
    ],
)
async def test_a_deadline_or_a_complaint_moves_nothing(pickups, words):
    await pickups.say(words)
    assert moved(pickups) == []


@pytest.mark.parametrize(
    "remark", ["I need job 5203 urgently.", "I still want 5203, but", "Please hurry with 5203."]
)
async def test_a_job_that_is_only_wanted_does_not_get_anothers_action(pickups, remark):
    await pickups.say(f"{remark} Can you {MOVE} to Friday?")
    assert [job for _, job, _ in moved(pickups)] == ["4417"]


async def test_a_call_that_quotes_the_whole_message_acts_on_its_own_job(model_shop):
    words = "I still want job 5203. Please cancel job 4417"
    turn = await model_shop.say(words, routes=[route("Cancel", words, job="4417")])
    assert ledger(turn) == [("Cancel", "waiting", {"job": "4417"})]


@pytest.mark.parametrize(
    "words",
    [
        "I need to change the collection day of job 5203",
        "move 5203 too, but not to Friday",
        "can I collect 5203 on another day as well?",
        "move the collection of 5203 as well, I'm away on Friday",
        "move the collection of 5203 too, but later in the week",
        "I need to move the collection again",
        "move 5203 too, Friday is no good for that one",
        "can you move 5203 as well? I can't take that one on Friday",
    ],
)
async def test_the_last_day_is_not_used_again_unless_that_is_all_that_is_asked(pickups, words):
    await pickups.say(f"Please {MOVE} to Friday")
    turn = await pickups.say(words)
    assert (len(moved(pickups)), len(asked(turn))) == (1, 1)


@pytest.mark.parametrize("words", ["move 5203 too", "and 5203?", "move 5203 to the same day"])
async def test_the_last_day_is_used_again_for_just_the_same(pickups, words):
    await pickups.say(f"Please {MOVE} to Friday")
    await pickups.say(words)
    first, second = moved(pickups)
    assert second[1:] == ("5203", first[2])


async def test_another_day_is_for_the_same_job(pickups):
    await pickups.say("is job 4417 ready?")
    turn = await pickups.say("can I collect it on another day?")
    assert list(turn.requests[0].values.values()) == ["4417"]


@pytest.mark.parametrize(
    "words",
    [
        "I'll have to check and get back to you on Monday",
        "I need to ask my husband, he's back on Saturday",
        "I'll be in hospital on Monday",
    ],
)
async def test_the_day_of_something_else_moves_nothing(pickups, words):
    await pickups.say(f"Please {MOVE}")
    assert (asked(await pickups.say(words)), moved(pickups)) == (["field"], [])


@pytest.mark.parametrize("words", ["I'd sooner explain it to a person", "I would prefer a human"])
async def test_a_person_may_be_preferred_to_a_question(pickups, words):
    await pickups.say(f"Please {MOVE}")
    assert (await pickups.say(words)).status == "escalated"


def jobs_moved(shop):
    return [call[1] for call in moved(shop)]


ANOTHER_DAY = [
    "and 5203 to a different day",
    "and change the day of 5203 too",
    "and 5203 too, but not Friday",
    "and I also need to move the collection of 5203",
    "and move 5203 too but Friday won't work for that one",
]


@pytest.mark.parametrize("more", ANOTHER_DAY)
@pytest.mark.parametrize("asked_first", [False, True])
async def test_a_second_job_with_words_of_its_own_is_asked_for_its_day(pickups, more, asked_first):
    if asked_first:
        await pickups.say(f"Please {MOVE}")
    turn = await pickups.say(
        f"Friday, {more}" if asked_first else f"Please {MOVE} to Friday, {more}"
    )
    assert (jobs_moved(pickups), asked(turn)) == (["4417"], ["field"])
    await pickups.say("Monday")
    assert jobs_moved(pickups) == ["4417", "5203"]
    assert len({call[2] for call in moved(pickups)}) == 2


@pytest.mark.parametrize(
    "messages",
    [
        ["Can you change the collection day of 4417 and 5203 to Friday please"],
        ["Friday for both 4417 and 5203 please, can you move the collection"],
        [f"Please {MOVE} to Friday, and 5203 too"],
        [f"Please {MOVE}", "Friday, same for 5203"],
    ],
)
async def test_a_plain_list_of_jobs_has_one_day(pickups, messages):
    for words in messages:
        await pickups.say(words)
    assert jobs_moved(pickups) == ["4417", "5203"]
    assert len({call[2] for call in moved(pickups)}) == 1


@pytest.mark.parametrize(
    ("more", "jobs"),
    [("I need 5203 on Monday", ["4417", "5203"]), ("but leave 5203 on Monday", ["4417"])],
)
async def test_another_jobs_day_is_not_taken_for_the_first(pickups, more, jobs):
    await pickups.say(f"Please {MOVE} to Friday, {more}")
    assert jobs_moved(pickups) == jobs


async def test_days_that_follow_a_list_go_to_the_jobs_that_they_name(pickups):
    await pickups.say("Move the collection of 4417 and 5203. Monday for 5203 and Friday for 4417")
    days = {job: date.fromisoformat(str(day)).weekday() for _, job, day in moved(pickups)}
    assert days == {"5203": 0, "4417": 4}


@pytest.mark.parametrize(
    "days",
    ["Monday for 4417 please", "Monday for 4417 but not for 5203", "The first one on Monday"],
)
async def test_a_day_for_one_of_a_list_is_not_for_the_other(pickups, days):
    turn = await pickups.say(f"Move the collection of 4417 and 5203. {days}")
    assert ("5203" in jobs_moved(pickups), asked(turn)) == (False, ["field"])


async def test_a_yes_to_cancelling_does_not_call_off_the_guess_that_it_is(local_shop):
    assert asked(await local_shop.say("what happens to job 4417, that I sent by mistake")) == [
        "menu"
    ]
    turn = await local_shop.say("yes cancel it")
    assert (asked(turn), local_shop.done) == (["confirmation"], [])
