"""A model's reading of a message while something is open: when it is asked, and believed."""

import json

import pytest

from fanfold.testing import cut_off, http_error
from tests.conversations.print_shop import TWO, asked, counter, events, fates, reading, route

CANCEL = "Please cancel job 4417"
OBLIQUE = "the client has walked away so those may as well be pulped"


@pytest.fixture
async def confirming(model_shop):
    assert asked(await model_shop.say(CANCEL)) == ["confirmation"]
    return model_shop


@pytest.mark.parametrize("dress", ["{}", "```json\n{}\n```"], ids=["bare", "in a code fence"])
async def test_the_model_reads_what_the_local_reader_cannot(confirming, dress):
    moves = json.dumps(reading(answer=OBLIQUE, decision="yes"))
    await confirming.say(OBLIQUE, answers=dress.replace("{}", moves))
    assert confirming.done == [("cancel", "4417")]


async def test_one_reading_covers_the_answer_and_a_new_request(confirming):
    request = "when do you open"
    moves = reading(answer=OBLIQUE, decision="yes", request=request)
    turn = await confirming.say(f"{OBLIQUE}. Tell me, {request}", answers=moves)
    assert fates(turn) == [("Cancel", "answered"), ("Hours", "answered")]
    assert confirming.model.kinds.count("answers") == 1
    assert "read#0" in [each.path for each in turn.events]


@pytest.mark.parametrize(
    "moves",
    [
        reading(answer="yes, go ahead", decision="yes"),
        reading(correct="5203"),
        reading(correct="44"),
        reading(cancel="never mind"),
        reading(request="when do you open"),
        reading(answer="", decision="yes") | {"answers": [{"question": 1, "decision": "yes"}]},
        {"answers": [{"question": 2, "text": "my colleague", "decision": "yes"}]},
        {"answers": [{"question": True, "text": "my colleague", "decision": "yes"}]},
        {"corrections": [{"question": 1, "field": "price", "text": "my colleague"}]},
        {"answers": "yes", "requests": [None, 3, {"text": ["my colleague"]}]},
    ],
)
async def test_a_move_that_the_message_does_not_bear_out_is_discarded(confirming, moves):
    turn = await confirming.say(
        "my colleague Ann was the one who placed 4417 with you", answers=moves
    )
    assert "answers" in confirming.model.kinds
    assert (asked(turn), confirming.done) == (["confirmation"], [])
    await confirming.say("yes")
    assert confirming.done == [("cancel", "4417")]


@pytest.mark.parametrize(
    "words",
    [
        "no, I have thought about it and want to keep that job",
        "yes, but hang on, the job I really meant is 4471",
        "would I get my deposit back if I said yes to that?",
    ],
)
async def test_a_models_yes_does_not_stand_against_a_no_a_correction_or_a_question(
    confirming, words
):
    await confirming.say(words, answers=reading(answer=words, decision="yes"))
    assert confirming.done == []


@pytest.mark.parametrize(
    "failure", [http_error(400), cut_off('{"answers": ['), "Certainly!", "[]", ""], ids=repr
)
async def test_a_reading_that_fails_leaves_the_local_one(confirming, failure):
    message = "no wait, I read that off the wrong ticket, the job is 4471"
    turn = await confirming.say(message, answers=failure)
    assert "answers" in confirming.model.kinds
    assert [each["source"] for each in events(turn, "message_read")] == ["local"]
    await confirming.say("yes")
    assert confirming.done == [("cancel", "4471")]


async def test_an_answer_and_a_request_both_outlast_a_failed_reading(confirming):
    turn = await confirming.say("yes, and when do you open?", answers=http_error(400))
    assert fates(turn) == [("Cancel", "answered"), ("Hours", "answered")]


@pytest.mark.parametrize("answer", ["", "yes"])
async def test_a_value_in_what_the_model_reads_as_a_request_changes_no_other(confirming, answer):
    words = "can you look into the bill on job 5203?"
    moves = reading(answer=answer, decision="yes", request=words)
    message = f"{answer}, and {words}" if answer else words
    await confirming.say(message, answers=moves, routes=[route("Invoice", words, job="5203")])
    await confirming.say("yes")
    assert sorted(confirming.done) == [("cancel", "4417"), ("invoice", "5203")]


async def test_the_reading_is_bounded(confirming):
    parts = [f"part {letter}" for letter in "bcdefghjklm"]
    moves = {"requests": [{"text": part} for part in parts]}
    turn = await confirming.say(", ".join(parts), answers=moves)
    (prompt,) = [p for p in confirming.model.prompts if p.output and p.output.name == "answers"]
    lists = prompt.output.schema["properties"].values()
    assert [each["maxItems"] for each in lists] == [1, 1, 1, 4] and prompt.tools == ()
    longest = {each["items"]["properties"]["text"]["maxLength"] for each in lists}
    assert longest == {len(", ".join(parts))} and prompt.max_tokens < 700
    (read,) = events(turn, "message_read")
    assert read["moves"] == [{"kind": "request", "words": ", and ".join(parts[:4])}]


@pytest.mark.parametrize(
    ("strategy", "opening", "words", "button"),
    [
        ("parallel", CANCEL, "", 0),
        ("parallel", CANCEL, "yes", None),
        ("parallel", CANCEL, "No.", None),
        ("parallel", "Cancel my print job", "4417", None),
        ("parallel", "I need a courier to Leith", "Gorgie", None),
        ("parallel", "Add credit to my copy card", "40", None),
        ("disambiguate", "I need a courier, and quote me for booklets", "2", None),
        ("disambiguate", "I need a courier, and quote me for booklets", "", 0),
        ("primary_queue", TWO, "no", None),
    ],
)
async def test_a_button_or_a_bare_value_is_read_with_no_model_call(
    model_shop, strategy, opening, words, button
):
    before = await model_shop.open(counter(strategy)).say(opening)
    turn = await model_shop.say(
        words, reply_to=None if button is None else before.actions[button].id
    )
    assert turn.questions != before.questions
    # Writing the reply, and reading the words of a request that is only now begun, are no reading.
    allowed = {"merge", "fields"} if strategy == "disambiguate" else {"merge"}
    assert set(model_shop.model.kinds) <= allowed


async def test_no_reading_is_asked_for_when_nothing_is_open(model_shop):
    await model_shop.say(TWO)
    await model_shop.say("and 5203?", routes=[route("Invoice", "and 5203?", job="5203")])
    assert "answers" not in [each.output.name for each in model_shop.model.prompts if each.output]


async def test_one_reading_serves_two_open_questions(model_shop):
    turn = await model_shop.say("Please cancel job 4417, and I need a courier to Leith")
    assert asked(turn) == ["confirmation", "field"]
    moves = {
        "answers": [
            {"question": 1, "text": OBLIQUE, "decision": "yes"},
            {"question": 2, "text": "the boxes are in Gorgie", "decision": None},
        ]
    }
    await model_shop.say(f"{OBLIQUE}, and the boxes are in Gorgie", answers=moves)
    assert sorted(model_shop.done) == [("cancel", "4417"), ("courier", "Leith", "Gorgie")]
    assert model_shop.model.kinds.count("answers") == 1


async def test_a_reading_that_fails_is_not_tried_again(model_shop):
    await model_shop.say("Please cancel job 4417")
    turn = await model_shop.say(
        "the client has walked away from the whole thing", answers=http_error(500)
    )
    assert model_shop.model.kinds.count("answers") == 1
    assert len(events(turn, "reading_fallback")) == 1
    assert asked(turn) == ["confirmation"]


async def test_a_specialist_does_not_read_again_what_the_model_has_read(model_shop):
    await model_shop.say("I need a courier")
    words = "we found somebody with a van so we are all sorted"
    turn = await model_shop.say(words, answers=reading(answer=words))
    assert [each["source"] for each in events(turn, "message_read")] == ["model"]
