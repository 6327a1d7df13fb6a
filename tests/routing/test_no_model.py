"""The real local detector, on the published samples and on the hotel."""

import json
import shutil

import pytest

from fanfold import Project
from fanfold.testing import ScriptedModel, tool_call
from tests.routing.hotel import Concierge, by_intent, event, events, fates, handoff_calls, multi


def examples(**texts):
    lines = [{"text": text, "intents": [name]} for name, each in texts.items() for text in each]
    return "".join(json.dumps(line) + "\n" for line in lines)


HOTEL = examples(
    spa=[
        "I'd like a massage",
        "Book me a facial",
        "Is the sauna free?",
        "Reserve a spa treatment",
        "Can I get a manicure?",
    ],
    taxi=[
        "I need a taxi",
        "Call me a cab",
        "Get me a ride to the airport",
        "Order a car for me",
        "Can a driver pick me up?",
    ],
    laundry=[
        "Please wash my clothes",
        "My suit needs dry cleaning",
        "Can you iron my shirts?",
        "Pick up my laundry",
        "I have dirty socks to be washed",
    ],
)
REFUNDS = [
    "Can I get a refund?",
    "I want my money back",
    "Is this item refundable?",
    "Am I able to return my purchase?",
    "Does my order qualify for a refund?",
]
PARCELS = [
    "Where is my parcel?",
    "Has my order shipped?",
    "When will it arrive?",
    "Track my package",
    "My delivery is late",
]
BILLS = [
    "There is a wrong charge on my card",
    "Send me my invoice",
    "Why was I billed again?",
    "I want to change my payment method",
    "I paid too much",
]
CARE_TOOLS = {
    "check_refund_policy": lambda order_id: {"eligible": True, "reason": f"{order_id} is new"},
    "get_shipping_status": lambda order_id: {"status": f"{order_id} is in transit"},
}
CARE = "Is order 1042 refundable, and where is it?"
BOTH_CHECKERS = [("Refund_Checker", "answered"), ("Shipping_Checker", "answered")]


@pytest.fixture
def sample(shared, tmp_path):
    def copy(name, **texts):
        folder = tmp_path / name
        shutil.copytree(shared / "samples" / name / "agents", folder / "agents")
        (folder / "examples.jsonl").write_text(examples(**texts))
        return folder

    return copy


@pytest.fixture
def desk(hotel):
    def chat(**options):
        return hotel(by_intent(), multi(strategy="parallel"), examples=HOTEL, **options)

    return chat


async def test_care_asks_for_the_order_number_and_then_fans_out(sample):
    folder = sample("care", Refund_Checker=REFUNDS, Shipping_Checker=PARCELS)
    async with Project.load(folder, tools=CARE_TOOLS) as project:
        chat = project.conversation()
        first = await chat.send("Is my order refundable, and where is it?")
        second = await chat.send("1042")
        known = await project.conversation(variables={"order_id": "1042"}).send(CARE)

    assert first.reply == "What is your order number?"
    assert [request.status for request in first.requests] == ["waiting", "waiting"]
    for turn in (second, known):
        assert fates(turn) == BOTH_CHECKERS
        assert event(turn, "fan_out_complete")["completedCount"] == 2
        assert "- Eligible: yes\n- Reason: 1042 is new" in turn.reply
        assert "- Status: 1042 is in transit" in turn.reply


async def test_care_runs_with_a_model(shared):
    made = [
        tool_call("delegate_to_Refund_Checker", request="Is order 1042 refundable"),
        tool_call("delegate_to_Shipping_Checker", request="where is it?"),
    ]
    model = ScriptedModel([{"order_id": "1042"}, made, "It is, and it is on its way."])
    async with Project.load(shared / "samples/care", model=model, tools=CARE_TOOLS) as project:
        turn = await project.conversation().send(CARE)

    assert (turn.reply, fates(turn)) == ("It is, and it is on its way.", BOTH_CHECKERS)
    assert '"eligible": true' in model.prompts[-1].messages[-2].text


@pytest.mark.parametrize("scripted", [False, True])
async def test_the_service_desk_plans_two_intents_and_routes_one(sample, scripted):
    def classify(prompt):
        if prompt.output is None:
            return prompt.messages[-1].text
        names = ["billing_help", "shipping_help"][: 1 + ("parcel" in prompt.messages[-1].text)]
        intents = [{"category": name, "confidence": 0.95, "summary": name} for name in names]
        return {"intents": intents, "relationship": "independent"}

    folder = sample("service-desk", billing_help=BILLS, shipping_help=PARCELS)
    model = ScriptedModel(classify) if scripted else None
    async with Project.load(folder, model=model, pipeline={"enabled": True}) as project:
        two = await project.conversation().send("I was charged twice and where is my parcel")
        one = await project.conversation().send("I was charged twice")

    assert event(two, "multi_intent_plan_built")["targets"] == ["Billing_Agent", "Shipping_Agent"]
    assert "Billing handled." in two.reply
    assert "Shipping handled." in two.reply
    assert (one.reply, events(one, "multi_intent_plan_built")) == ("Billing handled.", [])


async def test_independent_requests_fan_out_and_dependent_ones_do_not(desk):
    chat = desk()
    turn = await chat.send("Book a massage and call me a taxi")
    assert turn.reply == "Spa is done.\n\nTaxi is done."
    assert len(events(turn, "fan_out_start")) == 1

    turn = await chat.send("Book a massage, then call me a taxi")
    assert event(turn, "multi_intent_plan_built")["strategy"] == "sequential"


async def test_a_greeting_neither_hides_a_request_nor_starts_a_specialist(desk, hotel):
    chat = desk()
    assert "I can help with:\n- Treatments" in (await chat.send("Hello!")).reply
    assert (await chat.send("Morning! Call me a taxi.")).reply == "Taxi is done."
    assert hotel.called == ["Taxi"]


async def test_a_request_that_fits_nothing_is_in_the_ledger_and_the_reply(desk):
    turn = await desk().send("Call me a taxi, and what is the capital of Peru?")
    assert fates(turn) == [("Taxi", "answered"), (None, "dropped")]
    assert "capital of Peru" in turn.reply
    assert "I can help with:" in turn.reply


@pytest.mark.parametrize("more", ["tell me a joke", "delete my account"])
async def test_a_short_command_that_fits_nothing_is_not_swallowed(desk, more):
    turn = await desk().send(f"Call me a taxi and {more}")
    assert fates(turn) == [("Taxi", "answered"), (None, "dropped")]


async def test_an_unsure_request_gets_a_menu(hotel):
    chat = hotel(by_intent(), multi(confidence_threshold=1), examples=HOTEL)
    turn = await chat.send("Could somebody drive me into town")
    assert [action.label for action in turn.actions] == ["Rides", "Washing", "Treatments"]
    assert (await chat.send("1")).reply == "Taxi is done."


async def test_an_agent_that_needs_a_model_fails_its_own_request(desk):
    turn = await desk(agents={"Spa": 'AGENT: Spa\nGOAL: "Talk"\n'}).send(
        "Book a massage and call me a taxi"
    )
    assert (turn.status, fates(turn)) == ("active", [("Spa", "failed"), ("Taxi", "answered")])
    assert "--model" in turn.reply


async def test_a_cascade_settles_what_it_is_sure_of_and_passes_on_the_rest(desk):
    model = Concierge(handoff_calls("Spa"))
    chat = desk(model=model, detector="cascade", runtime={"merge": "join"})
    turn = await chat.send("I'd like a massage and I need a taxi")
    assert (turn.reply, model.kinds) == ("Spa is done.\n\nTaxi is done.", [])

    assert (await chat.send("My shoulders are killing me")).reply == "Spa is done."
    assert model.kinds == ["route"]
