"""What the model is left with after the classifier, and when it is asked."""

import asyncio
import json

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, offered
from tests.routing.hotel import (
    BOTH,
    INTENTS,
    Concierge,
    by_intent,
    classified,
    event,
    events,
    fates,
    handoff_calls,
    handoffs,
)

ON = {"enabled": True}
PROSE = handoffs("Spa", "Taxi", Spa=['WHEN: "wants a treatment"'], Taxi=['WHEN: "needs a ride"'])


def found(*intents, relationship="independent"):
    keys = "category", "confidence", "text"
    listed = [dict(zip(keys, each, strict=True)) for each in intents]
    return json.dumps({"intents": listed, "relationship": relationship})


async def test_a_prose_route_is_a_category_and_a_sure_match_skips_the_model(hotel):
    model = Concierge(classify=found(("Taxi", 0.95, "a cab")))
    turn = await hotel(PROSE, model=model, pipeline=ON).send("a cab")
    assert (fates(turn), model.kinds) == ([("Taxi", "answered")], ["intents"])
    assert "- Taxi: needs a ride." in model.prompts[0].system


@pytest.mark.parametrize(("sections", "category"), [([INTENTS], "taxi"), ([], "escalation")])
async def test_the_first_prose_route_does_not_get_another_category(hotel, sections, category):
    model = Concierge(handoff_calls("Taxi"), classify=found((category, 0.95, "get me a cab")))
    turn = await hotel(*sections, PROSE, model=model, pipeline=ON).send("get me a cab")
    assert (fates(turn), hotel.called) == ([("Taxi", "answered")], ["Taxi"])


@pytest.mark.parametrize("category", [None, "made_up"])
async def test_a_request_that_only_the_model_placed_is_one_entry(hotel, category):
    model = Concierge(handoff_calls("Taxi"), classify=found((category, 0.3, "to the airport")))
    turn = await hotel(by_intent(), model=model, pipeline=ON).send("to the airport")
    assert (fates(turn), events(turn, "intent_dropped")) == ([("Taxi", "answered")], [])


async def test_one_that_the_model_leaves_too_is_still_dropped(hotel):
    intents = (None, 0.3, "what is the weather"), (None, 0.3, "get me a cab")
    model = Concierge(handoff_calls("Taxi"), classify=found(*intents))
    turn = await hotel(by_intent(), model=model, pipeline=ON).send("weather? get me a cab")
    assert fates(turn) == [(None, "dropped"), ("Taxi", "answered")]
    assert event(turn, "intent_dropped")["request"] == "what is the weather"


@pytest.mark.parametrize(("sure", "tier"), [(0.5, "guided"), (0.49, "autonomous")])
async def test_the_model_is_told_of_a_middling_intent_and_of_no_weaker_one(hotel, sure, tier):
    model = Concierge(handoff_calls("Spa"), classify=classified(spa=sure))
    turn = await hotel(by_intent(), model=model, pipeline=ON).send("Book a massage")
    assert event(turn, "pipeline_tiered_action")["tier"] == tier
    assert ("`spa`, with a confidence of 0.50" in context(model.prompts[1])) == (tier == "guided")
    assert fates(turn) == [("Spa", "answered")]


async def test_an_empty_list_and_a_missing_relationship_are_filled_in_for_the_trace(hotel):
    model = Concierge(classify=[found(), classified(None, spa=0.7, taxi=0.7)], merge="Well?")
    chat = hotel(by_intent(), model=model, pipeline=ON)
    (blank,) = event(await chat.send("hm"), "pipeline_classify")["intents"]
    assert (blank["category"], blank["confidence"]) == (None, 0)
    assert event(await chat.send(BOTH), "pipeline_routing_resolve")["relationship"] == "ambiguous"


def mode(name):
    return f"EXECUTION:\n  pipeline:\n    mode: {name}\n"


def overlapping(classification, *answers):
    """Its classifier answers only once the model's first call has begun."""
    asked, answers = asyncio.Event(), list(answers)

    async def answer(prompt):
        if prompt.output:
            await asked.wait()
            return classification
        asked.set()
        if not answers:
            await asyncio.Event().wait()
        return answers.pop(0)

    return ScriptedModel(answer)


@pytest.mark.parametrize("where", ["agent", "settings"])
async def test_in_parallel_mode_the_early_answer_is_the_first_round(hotel, where):
    model = overlapping(classified(spa=0.6), handoff_calls("Spa"))
    sections, settings = (
        ([mode("parallel")], {}) if where == "agent" else ([], {"mode": "parallel"})
    )
    chat = hotel(by_intent(), *sections, model=model, pipeline=ON | settings)
    turn = await chat.send("Book a massage")
    assert (turn.reply, fates(turn)) == ("Spa is done.", [("Spa", "answered")])
    assert (turn.usage.model_calls, [context(each) for each in model.prompts]) == (2, ["", ""])


@pytest.mark.parametrize("early", [[handoff_calls("Taxi")], ["Never shown."], []])
async def test_a_short_circuit_discards_the_early_answer_and_does_not_wait_for_it(hotel, early):
    model = overlapping(classified(spa=0.95), *early)
    chat = hotel(by_intent(), mode("parallel"), model=model, pipeline=ON)
    seen = [each async for each in chat.stream("Book a massage")]
    assert "".join(each.data["text"] for each in seen if each.type == "text") == "Spa is done."
    assert hotel.called == ["Spa"]


@pytest.mark.parametrize("sections", [[], [mode("sequential")]])
async def test_otherwise_a_short_circuit_pays_for_the_classifier_alone(hotel, sections):
    model = Concierge(classify=classified(spa=0.95))
    await hotel(by_intent(), *sections, model=model, pipeline=ON).send("Book a massage")
    assert model.kinds == ["intents"]


ABOUT = {
    "weather": "Tomorrow's forecast",
    "menu": "What the restaurant serves",
    "wifi": "The wireless network's password",
    "parking": "Free spaces in the garage",
    "bill": "The guest's charges so far",
    "museums": "Opening hours of galleries",
    "alarm": "Set a wake-up call",
}
TOOLS = "TOOLS:\n" + "".join(
    f'  {name}() -> {{text: string}}\n    description: "{about}"\n' for name, about in ABOUT.items()
)


def filtered(hotel, keys, model, **settings):
    section = f"EXECUTION:\n  pipeline:\n    toolFilter: {keys}\n" if keys else ""
    tools = dict.fromkeys(ABOUT, lambda: {"text": "ok"})
    return hotel(by_intent(), TOOLS, section, model=model, tools=tools, **settings)


async def test_the_filter_offers_the_tools_most_like_each_request_and_every_route(hotel):
    model = Concierge([tool_call("bill")], classify=found(), merge="Anything else?")
    chat = filtered(hotel, "{maxTools: 2}", model, pipeline=ON)
    turn = await chat.send("Where can I leave my car? And how much do I owe?")
    routes = ["handoff_to_Spa", "handoff_to_Taxi", "handoff_to_Laundry"]
    assert [offered(each) for each in model.prompts[1:]] == [["parking", "bill", *routes]] * 2
    assert set(event(turn, "pipeline_tool_filter")["hidden"]) == set(ABOUT) - {"parking", "bill"}

    await chat.send("yes please")
    assert offered(model.prompts[-1])[:2] == ["parking", "bill"]


@pytest.mark.parametrize(
    ("keys", "settings", "count"),
    [
        (None, {"pipeline": ON}, 7),
        ("{enabled: true}", {}, 7),
        ("{enabled: true}", {"pipeline": ON}, 6),
        (None, {"pipeline": ON | {"tool_filter": {"max_tools": 3}}}, 3),
        ("{enabled: false}", {"pipeline": ON | {"tool_filter": {"max_tools": 3}}}, 7),
        ("{maxTools: 1}", {"pipeline": ON, "encoder": "."}, 7),
    ],
)
async def test_tools_are_hidden_only_if_that_is_asked_for_and_can_be_done(
    hotel, keys, settings, count
):
    model = Concierge(classify=found(), merge="Anything else?")
    await filtered(hotel, keys, model, **settings).send("Will it rain?")
    assert len(ABOUT.keys() & set(offered(model.prompts[-1]))) == count
