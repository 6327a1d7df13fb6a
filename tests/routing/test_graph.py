import asyncio

import pytest

from fanfold.testing import tool_call
from tests.routing.hotel import (
    ALL,
    WORDS,
    Concierge,
    by_intent,
    classified,
    delegates,
    event,
    events,
    fates,
    multi,
    specialist,
)
from tests.routing.test_no_model import HOTEL

GRAPH = multi(strategy="graph")
JOIN = {"merge": "join"}


def needing(**needs):
    return Concierge(
        [
            tool_call(f"delegate_to_{name}", request=words, needs=needs.get(name, []))
            for name, words in WORDS.items()
        ]
    )


@pytest.mark.parametrize("confidence", [0.7, 0.95])
async def test_a_task_starts_when_its_own_needs_are_met(hotel, confidence):
    laundry_ran = asyncio.Event()

    async def slow_taxi():
        await laundry_ran.wait()  # in rounds, the laundry would wait for the taxi for ever
        return {"text": "Taxi is done."}

    async def laundry():
        laundry_ran.set()
        return {"text": "Laundry is done."}

    answer = classified("dependent", {"laundry": [0]}, spa=confidence, taxi=0.9, laundry=0.9)
    model = Concierge(classify=answer)
    chat = hotel(
        GRAPH,
        by_intent(),
        agents={"Laundry": specialist("Laundry", says="After: {{earlier_results}}")},
        model=model,
        tools={"taxi": slow_taxi, "laundry": laundry},
        pipeline={"enabled": True},
        runtime=JOIN,
    )
    turn = await chat.send(ALL)

    assert "needs" in str(model.prompts[0].output.schema)
    assert event(turn, "multi_intent_plan_built")["strategy"] == "graph"
    assert event(turn, "fan_out_complete")["completedCount"] == 3
    told = turn.reply.split("\n\n")[2]
    assert ("Spa is done." in told, "Taxi" in told) == (True, False)


async def test_only_a_graph_asks_for_needs(hotel):
    model = Concierge("Hello.", classify='{"intents": []}')
    await hotel(by_intent(), model=model, pipeline={"enabled": True}).send(ALL)
    assert "needs" not in str(model.prompts[0].output.schema)
    assert all("needs" not in tool.parameters["properties"] for tool in model.prompts[1].tools)


async def test_returns_open_the_guard_of_a_later_task_and_fill_its_input(hotel):
    routes = delegates(
        Taxi=["RETURNS:", "  outcome: ride"], Spa=["WHEN: ride IS SET", "INPUT:", "  ride: ride"]
    )
    agents = {"Spa": specialist("Spa", says="After: {{ride}}")}
    turn = await hotel(GRAPH, routes, agents=agents, model=needing(Spa=[1]), runtime=JOIN).send(ALL)
    assert "After: Taxi is done." in turn.reply
    assert [request.target for request in turn.requests] == list(WORDS)


@pytest.mark.parametrize("slow", ["spa", "taxi"])
async def test_a_clash_of_returns_does_not_depend_on_who_finishes_first(hotel, slow):
    async def late():
        await asyncio.sleep(0.05)
        return {"text": f"{slow.title()} is done."}

    same, own = ["RETURNS:", "  outcome: last"], ["RETURNS:", "  outcome: own"]
    rule = 'COMPLETE:\n  - WHEN: input == "bye"\n    RESPOND: "{{last}} {{own}}"\n'
    routes = delegates(Spa=same, Taxi=same, Laundry=own)
    chat = hotel(GRAPH, routes, rule, model=needing(), tools={slow: late})
    clash = event(await chat.send(ALL), "variable_clash")

    assert clash == {"variable": "last", "targets": ["Spa", "Taxi"], "kept": "Taxi"}
    assert (await chat.send("bye")).reply == "Taxi is done. Laundry is done."


@pytest.mark.parametrize(("guard", "fate"), [([], "failed"), (["WHEN: open == true"], "refused")])
async def test_a_task_whose_need_was_not_met_is_not_started(hotel, guard, fate):
    def boom():
        raise RuntimeError("down")

    model = needing(Taxi=[0], Laundry=[1])
    chat = hotel(GRAPH, delegates(Spa=guard), model=model, tools={"spa": boom}, runtime=JOIN)
    turn = await chat.send(ALL)

    assert (hotel.called, fates(turn)) == (
        [],
        [("Spa", fate), ("Taxi", "failed"), ("Laundry", "failed")],
    )
    assert 'I didn\'t start "get me a cab", since it depends on "Book a massage".' in turn.reply
    assert len(events(turn, "fan_out_task_complete")) == 3


@pytest.mark.parametrize(
    "needs", [{"Spa": [1], "Taxi": [0]}, {"Spa": [0]}, {"Spa": [3]}, {"Spa": [-1]}, {"Spa": ["a"]}]
)
async def test_a_cycle_or_a_bad_index_falls_back_to_a_sequence(hotel, needs):
    turn = await hotel(GRAPH, delegates(), model=needing(**needs)).send(ALL)
    assert event(turn, "multi_intent_graph_invalid")["reason"]
    assert event(turn, "multi_intent_plan_built")["strategy"] == "sequential"
    assert hotel.called == list(WORDS)


async def test_the_local_detector_reads_needs_from_the_wording(hotel):
    turn = await hotel(GRAPH, by_intent(), examples=HOTEL).send(
        "Call me a taxi after you book me a massage"
    )
    assert event(turn, "multi_intent_plan_built")["strategy"] == "graph"
    assert hotel.called == ["Spa", "Taxi"]
