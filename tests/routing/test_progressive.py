import asyncio

from fanfold.testing import ScriptedModel
from tests.routing.hotel import BOTH, Concierge, block, by_intent, calls, delegates, multi
from tests.routing.test_no_model import HOTEL

PARALLEL = multi(strategy="parallel")
PROGRESSIVE = {"progressive": True}


async def test_an_answer_goes_out_while_a_slower_branch_still_runs(hotel):
    seen = asyncio.Event()

    async def slow_spa():
        await seen.wait()
        return {"text": "Spa is done."}

    model = Concierge(calls("Spa", "Taxi"))
    chat = hotel(PARALLEL, delegates(), model=model, tools={"spa": slow_spa}, runtime=PROGRESSIVE)
    shown = ""
    async for event in chat.stream(BOTH):
        if event.type == "text":
            shown += event.data["text"]
            seen.set()

    assert shown == event.data["turn"]["reply"] == "Taxi is done.\n\nSpa is done."
    assert model.kinds == ["route"]


async def test_an_answer_passes_the_output_guardrails_first(hotel):
    guardrail = block("""
        GUARDRAILS:
          no_spa:
            kind: output
            check: output contains "Spa"
            action: block
            message: "That is withheld."
    """)
    model = Concierge(calls("Spa", "Taxi"))
    chat = hotel(PARALLEL, delegates(), guardrail, model=model, runtime=PROGRESSIVE)
    shown = "".join([e.data["text"] async for e in chat.stream(BOTH) if e.type == "text"])
    assert sorted(shown.split("\n\n")) == ["Taxi is done.", "That is withheld."]


async def test_with_a_sure_cascade_and_a_join_only_the_specialists_call_a_model(hotel):
    agents = {name: f'AGENT: {name}\nGOAL: "Serve guests"\n' for name in ("Spa", "Taxi")}
    gather = 'GATHER:\n  room:\n    prompt: "Which room?"\n    required: false\n'
    model = ScriptedModel(lambda prompt: f"Booked: {prompt.messages[-1].text}.")
    chat = hotel(
        PARALLEL,
        by_intent(),
        gather,
        agents=agents,
        examples=HOTEL,
        model=model,
        detector="cascade",
        runtime={"merge": "join"},
    )
    turn = await chat.send("I'd like a massage and I need a taxi")

    assert turn.reply == "Booked: I'd like a massage.\n\nBooked: I need a taxi."
    assert turn.usage.model_calls == 2
    assert all("one paragraph of a joint reply" in prompt.system for prompt in model.prompts)
