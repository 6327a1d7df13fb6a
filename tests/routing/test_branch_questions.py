import pytest

from fanfold.testing import ScriptedModel
from tests.routing.hotel import (
    ALL,
    Concierge,
    by_intent,
    calls,
    classified,
    delegates,
    events,
    fates,
    multi,
    specialist,
)
from tests.routing.test_graph import needing

ASK = {"branch_questions": "ask", "merge": "join"}


def asks(name, field, *keys):
    text = specialist(name, asks=field, says=f"{name}: {{{{{field}}}}}.")
    return text.replace('?"\n', '?"\n' + "".join(f"          {key}\n" for key in keys), 1)


def confirms(name):
    return specialist(name).replace("string}\n", "string}\n    confirm: always\n", 1)


TYPED = {
    "Spa": asks("Spa", "treatment", "type: enum", "options: [facial, sauna]"),
    "Taxi": asks("Taxi", "seats", "type: integer"),
}
PLAIN = {"Spa": asks("Spa", "therapist"), "Taxi": asks("Taxi", "address")}
CONFIRMING = {"Spa": confirms("Spa"), "Taxi": confirms("Taxi")}


async def begin(hotel, agents, strategy="parallel", model=None):
    model = model or Concierge(calls("Spa", "Taxi", "Laundry"))
    chat = hotel(multi(strategy=strategy), delegates(), agents=agents, model=model, runtime=ASK)
    return await chat.send(ALL)


def after_restart(hotel):
    return hotel.chat(runtime=ASK)


async def test_finished_branches_answer_now_and_the_questions_join_the_reply(hotel):
    turn = await begin(hotel, TYPED)
    assert turn.reply.split("\n\n") == [
        "Laundry is done.",
        '1. About "Book a massage": Which treatment?',
        '2. About "get me a cab": Which seats?',
    ]
    assert fates(turn) == [("Spa", "waiting"), ("Taxi", "waiting"), ("Laundry", "answered")]
    assert len({question.id for question in turn.questions}) == 2


@pytest.mark.parametrize("answers", [("sauna", "3"), ("3", "sauna")])
async def test_each_answer_finds_its_branch_in_any_order(hotel, answers):
    first = await begin(hotel, TYPED)
    second = await after_restart(hotel).send(answers[0])
    assert len(second.questions) == 1
    assert second.questions[0] in first.questions
    assert second.reply.endswith(second.questions[0].text)

    third = await after_restart(hotel).send(answers[1])
    said = {second.reply.split("\n\n")[0], third.reply}
    assert (said, third.questions) == ({"Spa: sauna.", "Taxi: 3."}, [])
    assert sorted(hotel.called) == ["Laundry", "Spa", "Taxi"]


@pytest.mark.parametrize(
    "message",
    ["sauna and 3", "3, sauna please", "1. sauna 2. 3", "2: 3, 1: sauna", "A sauna for 3"],
)
async def test_one_message_may_answer_two(hotel, message):
    await begin(hotel, TYPED)
    assert (await after_restart(hotel).send(message)).reply == "Spa: sauna.\n\nTaxi: 3."


async def test_an_answer_that_could_be_for_either_is_for_neither_until_it_is_named(hotel):
    first = await begin(hotel, PLAIN)
    unclear = await after_restart(hotel).send("Victoria")
    assert unclear.questions == first.questions
    assert fates(unclear) == [("Spa", "waiting"), ("Taxi", "waiting")]

    named = await after_restart(hotel).send("Victoria", reply_to=first.questions[1].id)
    assert named.reply.startswith("Taxi: Victoria.")


async def test_a_model_sorts_answers_that_their_form_does_not(hotel):
    await begin(hotel, PLAIN)
    parts = [{"question": 2, "text": "Elm Street"}, {"question": 1, "text": "Kim"}]
    model = ScriptedModel(
        lambda prompt: {"answers": parts} if prompt.output.name == "answers" else {}
    )
    turn = await hotel.chat(model, runtime=ASK).send("Elm Street, with Kim")
    assert turn.reply == "Spa: Kim.\n\nTaxi: Elm Street."


@pytest.mark.parametrize("message", ["yes", "Yes please", "ok, go ahead", "yes, thanks"])
async def test_an_ambiguous_yes_approves_nothing(hotel, message):
    first = await begin(hotel, CONFIRMING)
    assert [question.kind for question in first.questions] == ["confirmation"] * 2
    eager = ScriptedModel([{"answers": [{"question": 1, "text": "yes"}]}])
    turn = await hotel.chat(eager, runtime=ASK).send(message)
    assert (hotel.called, turn.questions) == (["Laundry"], first.questions)


async def test_confirmations_are_answered_one_by_one(hotel):
    first = await begin(hotel, CONFIRMING)
    await after_restart(hotel).send("yes", reply_to=first.questions[1].id)
    assert hotel.called == ["Laundry", "Taxi"]
    last = await after_restart(hotel).send("no")
    assert (hotel.called, last.questions) == (["Laundry", "Taxi"], [])


async def test_each_confirmation_has_buttons_of_its_own(hotel):
    first = await begin(hotel, CONFIRMING)
    assert len({action.id for action in first.actions}) == 4
    await after_restart(hotel).send("", reply_to=first.actions[2].id)
    assert hotel.called == ["Laundry", "Taxi"]


async def test_a_yes_goes_to_the_only_branch_that_asked_for_one(hotel):
    await begin(hotel, {"Spa": confirms("Spa"), "Taxi": PLAIN["Taxi"]})
    turn = await after_restart(hotel).send("yes")
    assert turn.reply == "Spa is done.\n\nWhich address?"


async def test_a_task_waits_for_a_need_that_is_waiting(hotel):
    first = await begin(hotel, {"Spa": TYPED["Spa"]}, "graph", needing(Taxi=[0]))
    assert fates(first) == [("Spa", "waiting"), ("Taxi", "queued"), ("Laundry", "answered")]
    assert (await after_restart(hotel).send("facial")).reply == "Spa: facial.\n\nTaxi is done."


async def test_a_new_request_is_served_while_branches_keep_waiting(hotel):
    model = Concierge(classify=[classified(spa=0.9, taxi=0.9), classified(laundry=0.9)])
    chat = hotel(by_intent(), agents=TYPED, model=model, runtime=ASK, pipeline={"enabled": True})
    first = await chat.send(ALL)
    second = await chat.send("Oh, and wash my shirts")

    assert second.reply.startswith("Laundry is done.\n\n1. About")
    assert second.questions == first.questions
    assert events(second, "fan_out_start") == []
    assert (await chat.send("sauna, 3")).reply == "Spa: sauna.\n\nTaxi: 3."


async def test_waiting_branches_can_be_cancelled(hotel):
    await begin(hotel, TYPED)
    turn = await after_restart(hotel).send("Never mind")
    assert (fates(turn), turn.questions) == ([("Spa", "cancelled"), ("Taxi", "cancelled")], [])


@pytest.mark.parametrize("merge", ["join", "model"])
async def test_a_delegate_that_may_ask_in_a_fan_out_may_ask_alone(hotel, merge):
    model, runtime = Concierge(calls("Spa")), ASK | {"merge": merge}
    chat = hotel(delegates(), agents=TYPED, model=model, runtime=runtime)
    assert (await chat.send("Book a massage")).reply == "Which treatment?"
    turn = await chat.send("sauna")
    assert (fates(turn), "Spa: sauna." in turn.reply) == ([("Spa", "answered")], True)
