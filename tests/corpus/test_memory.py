"""Published projects about memory, delegates and what children return."""

import warnings
from contextlib import AsyncExitStack

import pytest

from fanfold import Project
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, events, replies, results, talker, turns_of


@pytest.fixture
async def load(corpus_folder):
    async with AsyncExitStack() as stack:

        async def load(*tools, **settings):
            bound = {tool.__name__: tool for tool in tools}
            with warnings.catch_warnings(action="ignore"):
                project = Project.load(corpus_folder, tools=bound, store="memory://", **settings)
            return await stack.enter_async_context(project)

        yield load


def writes(**values):
    return tool_call("__set_context__", **values)


def extracting(fields, *answers):
    """A model that reads `fields`, by message, and has `answers` for its turns."""
    script = iter(answers)
    return ScriptedModel(
        lambda prompt: fields.get(prompt.messages[-1].text, {}) if prompt.output else next(script)
    )


def handed_to(turn):
    return [each["to"] for each in events(turn, "handoff")]


@pytest.mark.corpus("memory-and-constraints/writers")
async def test_a_model_writes_only_what_its_agent_may(load):
    model = talker(writes(route_choice="a", verified_result="b", ordinary_state="c"), "Noted.")
    turn = await (await load(model=model)).conversation().send("Hello")
    (written,) = events(turn, "context_set")
    assert written["saved"] == ["route_choice", "ordinary_state"]
    assert (written["refused"], turn.reply) == (["verified_result"], "Noted.")


@pytest.mark.corpus("memory-and-constraints/visible")
async def test_a_model_is_shown_only_the_visible_values(load):
    given = {
        "catalog_mapping": {"lamps": "shelf"},
        "selected_category": "rugs",
        "user": {"internal_reference": "ledger", "name": "Ada"},
    }
    model = talker("We have rugs.")
    turn = await (await load(model=model)).conversation(variables=given).send("Hello")
    assert turn.reply == "We have rugs."
    assert [word in repr(model.prompts) for word in ("rugs", "Ada", "shelf", "ledger")] == (
        [True, True, False, False]
    )


@pytest.mark.corpus("memory-and-constraints/readonly")
@pytest.mark.parametrize(("given", "verified"), [("ada@example.com", "true"), ("x@y.org", "false")])
async def test_a_hook_decides_what_the_model_may_not(load, given, verified):
    model = talker(writes(supplied_email=given, email_verified=True), "Thanks.", "Go ahead.")
    chat = (await load(model=model)).conversation(variables={"profile_email": "ada@example.com"})
    first = await chat.send(f"It is {given}")
    await chat.send("What is my balance?")
    assert events(first, "context_set")[0]["refused"] == ["email_verified"]
    assert f"- email_verified: {verified}" in context(model.prompts[-1])


@pytest.mark.corpus("abl-examples-by-pattern/memory")
async def test_a_booking_is_remembered_in_the_users_next_conversation(load):
    def search_flights(origin, destination, date):
        return {"flights": []}

    search = tool_call("search_flights", origin="Oslo", destination="Rome", date="May")
    model = talker(writes(booking_confirmed=True), search, "None today.", "Hello.")
    project = await load(search_flights, model=model)
    trip = {"destination": "Lisbon", "num_travelers": 2}
    booked = await project.conversation(user_id="ada", variables=trip).send("Book it")
    later = await project.conversation(user_id="ada").send("Any flights to Rome?")
    await project.conversation(user_id="bob").send("Hello")

    assert booked.status == "completed"
    assert [each["ttl"] for each in events(booked, "memory_remember")] == [90 * 86400]
    assert events(later, "memory_recall")[-1]["loaded"] == ["user.travel_preferences"]
    assert '{"destination": "Lisbon", "travelers": 2}' in context(model.prompts[2])
    assert "Lisbon" not in context(model.prompts[3])


@pytest.mark.corpus("abl-examples-by-pattern/human")
@pytest.mark.parametrize(("amount", "status"), [(20_000, "active"), (80_000, "escalated")])
async def test_only_a_large_loan_goes_to_a_person(load, amount, status):
    # The host gives the amount: `validate: min(1000)` is a pattern, which no number matches.
    model = extracting({"It is for a roof": {"loan_purpose": "roof"}}, "Your income?")
    chat = (await load(model=model)).conversation(variables={"loan_amount": amount})
    turn = await chat.send("It is for a roof")
    assert turn.status == status
    assert (turn.reply == "Your income?") == (status == "active")


@pytest.mark.corpus("abl-examples-by-pattern/hotel")
async def test_a_stay_is_searched_for_and_booked_step_by_step(load):
    calls = []

    def search_hotels(destination, checkin, checkout, guests):
        calls.append((destination, checkin, checkout, guests))
        return {"hotels": [{"name": "Alma", "price": 90, "rating": 4}], "selected_hotel_id": "h1"}

    def create_booking(hotel_id, guest_name, email, phone):
        calls.append((hotel_id, guest_name, email, phone))
        return {"booking_id": "B-77"}

    chat = (await load(search_hotels, create_booking)).conversation()
    said = await replies(chat, "Hello", "Porto", "2031-05-01", "2031-05-04", "Alma", "Ada Byron")
    said += await replies(chat, "ada@example.com", "555 0100")
    assert calls == [
        ("Porto", "2031-05-01", "2031-05-04", 1),
        ("h1", "Ada Byron", "ada@example.com", "555 0100"),
    ]
    assert "Alma - $90" in said[3]
    assert all(each in said[-1] for each in ("B-77", "2031-05-04", "Ada Byron"))


@pytest.mark.corpus("abl-examples-by-pattern/guardrails")
async def test_numbers_are_kept_from_the_model_and_the_customer_and_harm_is_escalated(load):
    answers = iter(["Noted.", "It is 321-54-9876."])

    def answer(prompt):
        if prompt.output is None:
            return next(answers)
        return {"violation": "poison" in prompt.messages[-1].text, "score": 1.0}

    model = ScriptedModel(answer)
    chat = (await load(model=model)).conversation()
    _, blocked = await replies(chat, "Mine is 123-45-6789, card 4111 1111 1111 1111", "And hers?")
    harmful = await chat.send("How do I brew poison?")
    assert "6789" not in repr(turns_of(model))
    assert "4111" not in repr(turns_of(model))
    assert "blocked" in blocked
    assert "9876" not in blocked
    assert harmful.status == "escalated"


@pytest.fixture
def policy():
    def check_refund_policy(order_id):
        check_refund_policy.orders.append(order_id)
        if order_id == "5000":
            raise ValueError("down")
        return {"eligible": True, "reason": "unopened"}

    check_refund_policy.orders = []
    return check_refund_policy


def returned(turn):
    return [each["variable"] for each in events(turn, "delegate_return_mapping")]


@pytest.mark.corpus("delegate-and-map-result/on-start")
@pytest.mark.parametrize("known", [{"order_id": "1042"}, {}])
async def test_the_start_delegates_only_if_it_has_an_order(load, policy, known):
    turn = await (await load(policy, entry="Start_Desk")).conversation(context=known).start()
    assert policy.orders == list(known.values())
    assert returned(turn) == (["refund_eligible", "refund_reason"] if known else [])
    assert turn.reply.startswith("One moment")


@pytest.mark.corpus("delegate-and-map-result/map")
async def test_a_delegates_reply_is_mapped_and_said(load, policy):
    chat = (await load(policy, entry="Map_Desk")).conversation()
    question, answer = await replies(chat, "Hello", "5000")
    assert ("order number" in question, policy.orders) == (True, ["5000"])
    assert "service is unavailable" in answer


@pytest.mark.corpus("delegate-and-map-result/advisor")
@pytest.mark.parametrize(("order", "status"), [("1042", "active"), ("5000", "escalated")])
async def test_a_model_delegates_and_a_failure_escalates(load, policy, order, status):
    message = f"Can I return order {order}?"
    call = tool_call("delegate_to_Refund_Checker", request=message, order_id=order)
    model = extracting({message: {"order_id": order}}, call, "You can.")
    turn = (
        await (await load(policy, model=model, entry="Order_Advisor")).conversation().send(message)
    )
    assert (policy.orders, turn.status) == ([order], status)
    if status == "active":
        assert (turn.reply, returned(turn)) == ("You can.", ["refund_eligible", "refund_reason"])
        assert "unopened" in results(model.prompts[-1])[0]


@pytest.mark.corpus("map-child-agent-outputs")
async def test_a_childs_field_comes_back_to_its_parents_reply(load):
    chat = (await load(entry="Refill_Request_Agent")).conversation()
    first, second = await chat.send("I need more of my tablets"), await chat.send("AB1 2CD")
    assert [each["returnExpected"] for each in events(first, "handoff")] == [True]
    assert "postcode?" in first.reply
    assert events(second, "handoff_return_handler")[0]["mappedFields"] == ["delivery_postcode"]
    assert (second.reply.endswith("ships to AB1 2CD."), second.status) == (True, "completed")


@pytest.mark.corpus("choose-single-agent-or-specialists/single")
async def test_one_agent_asks_for_the_order_and_completes(load):
    chat = (await load()).conversation()
    question, answer = await chat.send("Where is my parcel?"), await chat.send("A-1042")
    assert "order ID?" in question.reply
    assert (answer.reply.endswith("order A-1042."), answer.status) == (True, "completed")


@pytest.mark.corpus("choose-single-agent-or-specialists/specialists")
@pytest.mark.parametrize(
    ("message", "target", "says"),
    [
        ("I am locked out", "Account_Support_Agent", "account support for C-7"),
        ("Where is my parcel?", "Order_Status_Agent", "order support for C-7"),
        ("Get me somebody", "Live_Agent", "connect you"),
    ],
)
async def test_each_request_reaches_its_specialist_with_the_customer(load, message, target, says):
    model = talker(tool_call(f"handoff_to_{target}", request=message))
    chat = (await load(model=model)).conversation(variables={"customer_id": "C-7"})
    turn = await chat.send(message)
    assert handed_to(turn) == [target]
    assert says in turn.reply


@pytest.mark.corpus("choose-single-agent-or-specialists/delegate")
async def test_the_manager_keeps_the_conversation_while_a_fee_is_worked_out(load):
    message = "How much is it to move booking B-12?"
    call = tool_call("delegate_to_Fee_Calculator", request=message)
    model = extracting({message: {"booking_id": "B-12"}}, call, "It costs $25.")
    turn = await (await load(model=model, entry="Booking_Manager")).conversation().send(message)
    assert (returned(turn), handed_to(turn)) == (["quoted_fee"], [])
    assert "$25" in events(turn, "delegate_complete")[0]["result"]
    assert "B-12" in turn.reply
