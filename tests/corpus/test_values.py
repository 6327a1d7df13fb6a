"""Conversations with the published projects that are about reading values."""

import json
import warnings
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest
from aiohttp import web

from fanfold import Project
from fanfold.engine.scope import Scope
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, events, replies, turns_of
from tests.tools.servers import serve, status  # noqa: F401

AIRPORTS = {"destinations": {"values": ["Bergen", "Trondheim", "Stavanger"], "fuzzy_match": True}}


@pytest.fixture(autouse=True)
def a_wednesday(monkeypatch):
    monkeypatch.setattr(Scope, "now", lambda _: datetime(2030, 5, 15, 12, tzinfo=UTC))


@pytest.fixture
async def open_chat(corpus_folder):
    async with AsyncExitStack() as stack:

        async def open_chat(*tools, context=None, variables=None, **settings):
            bound = {tool.__name__: tool for tool in tools}
            with warnings.catch_warnings(action="ignore"):
                project = Project.load(corpus_folder, tools=bound, store="memory://", **settings)
            await stack.enter_async_context(project)
            return project.conversation(context=context, variables=variables)

        yield open_chat


def reader(readings, reply="Go on."):
    """A model that reads each message as `readings` say."""
    return ScriptedModel(
        lambda prompt: readings.get(prompt.messages[-1].text, {}) if prompt.output else reply
    )


def traced(*turns):
    return json.dumps([event.data for turn in turns for event in turn.events])


@pytest.mark.corpus("collect-complex-field-shapes/hotel")
async def test_a_hotel_search_needs_both_ends_of_its_budget(open_chat):
    (whole,) = await replies(await open_chat(), "A twin, between 80 and 150 dollars a night")
    assert "double rooms from 80 to 150" in whole
    chat = await open_chat()
    half = [await chat.send(message) for message in ("a suite", "about 120")][-1]
    assert (half.status, "upper end" in half.reply) == ("active", True)
    assert "suite rooms from 120 to 180" in (await chat.send("180")).reply


@pytest.mark.corpus("collect-complex-field-shapes/shipment")
@pytest.mark.parametrize(
    "messages",
    [
        ["hello", "5 kg", "a tube", "between 3 June and 7 June"],
        ["A tube of 5 kg, to go from 3 June to 7 June"],
    ],
)
async def test_a_shipment_is_quoted_in_pounds_for_its_window(open_chat, messages):
    calls = []

    def quote_shipment(weight_lbs, package_types, window_start, window_end):
        calls.append((round(weight_lbs, 2), package_types, window_start, window_end))
        return {"price": 42}

    assert (await replies(await open_chat(quote_shipment), *messages))[-1].endswith("42.")
    assert calls == [(11.02, "tube", "2030-06-03", "2030-06-07")]


@pytest.mark.corpus("collect-sensitive-pii-fields/identity")
async def test_identity_details_are_neither_repeated_nor_traced(open_chat):
    chat, values = await open_chat(), ("ida@example.org", "73512", "7351", "902817")
    turns = [await chat.send(message) for message in ("hello", *values)]
    assert "four digits" in turns[2].reply
    assert turns[-1].status == "completed"
    shown = traced(*turns) + "".join(turn.reply for turn in turns)
    assert [value for value in values if value in shown] == []


@pytest.mark.corpus("collect-sensitive-pii-fields/pin")
async def test_a_pin_reaches_its_tool_and_a_wrong_one_is_asked_again(open_chat):
    pins = []

    def verify_pin(account_id, pin):
        pins.append((account_id, pin))
        return {"verified": pin == "7351"}

    chat = await open_chat(verify_pin)
    messages = ("hello", "AC-20", "735", "9028", "AC-20", "7351")
    turns = [await chat.send(message) for message in messages]
    assert "four digits" in turns[2].reply
    assert "does not match" in turns[3].reply
    assert "verified" in turns[-1].reply
    assert pins == [("AC-20", "9028"), ("AC-20", "7351")]
    assert [pin for pin in ("9028", "7351") if pin in traced(*turns)] == []


@pytest.mark.corpus("create-field-dependencies/address")
@pytest.mark.parametrize("with_model", [False, True])
async def test_another_country_clears_the_region_and_the_city(open_chat, with_model):
    change = "Sorry, change the country to US"
    readings = {change: {"country": "US"}, "Vestland": {"region": "Vestland"}}
    readings["Bergen"] = {"city": "Bergen"}
    chat = await open_chat(model=reader(readings) if with_model else None)
    said = await replies(chat, "hello", "Norway", "Vestland", "Bergen")
    assert ("customs" in said[0], "region" in said[1], "customs" in said[3]) == (False, True, True)
    turn = await chat.send(change)
    (cleared,) = events(turn, "correction_invalidation")
    assert cleared["correctedFields"] == ["country"]
    assert cleared["invalidatedFields"] == ["region", "city"]
    assert ("region" in turn.reply, "customs" in turn.reply) == (True, False)
    assert "Salem, Oregon, US" in (await replies(chat, "Oregon", "Salem"))[-1]


@pytest.mark.corpus("create-field-dependencies/refund")
async def test_an_approval_code_is_asked_after_the_amount_though_the_host_has_one(open_chat):
    chat = await open_chat(variables={"approval_code": "HOST-1"})
    first, second, last = await replies(chat, "hello", "$40", "OK-77")
    assert ("code" in first, "code" in second) == (False, True)
    assert ("40" in last, "OK-77" in last) == (True, True)


@pytest.mark.corpus("extract-common-entity-types")
async def test_an_event_is_read_from_one_message(open_chat):
    message = "thirty two guests in Porto, the first of next month, with a budget of 6000 euros"
    found = {"event_date": "the first of next month", "guests": "thirty two", "budget": 6000}
    for chat, messages in (
        (await open_chat(model=reader({message: found | {"venue_city": "Porto"}})), [message]),
        (await open_chat(), [message, "Porto"]),
    ):
        reply = (await replies(chat, *messages))[-1]
        assert "32 guests in Porto on 2030-06-01, budget 6000" in reply


@pytest.mark.corpus("extract-common-entity-types")
async def test_an_event_takes_no_past_date_and_no_decimal_comma(open_chat):
    said = await replies(await open_chat(), "hello", "2020-01-01", "tomorrow", "6,5 guests")
    assert said[1].startswith("That date is in the past.")
    assert said[3].startswith("I need a number.")


@pytest.mark.corpus("normalize-user-language")
async def test_a_parcel_is_quoted_in_pounds_to_a_listed_country(open_chat):
    calls = []

    def quote_parcel(weight_lbs, country):
        calls.append((round(weight_lbs, 2), country))
        return {"price": 9}

    tables = {"supported_countries": {"values": ["Portugal"], "fuzzy_match": True}}
    chat = await open_chat(quote_parcel, lookup_tables=tables)
    said = await replies(chat, "It is roughly 2 kilos", "Atlantis", "Portugl", "yes")
    assert said[1].startswith('"Atlantis" is not a valid value for country')
    assert said[2] == 'Did you mean "Portugal" for country?'
    assert calls == [(4.41, "Portugal")]


@pytest.mark.corpus("use-fuzzy-matching/flow")
async def test_a_misspelt_airport_is_offered_in_a_flow(open_chat):
    chat = await open_chat(lookup_tables=AIRPORTS)
    asked, *said = await replies(chat, "hello", "Lima", "Bergn", "no", "Trondhem", "yes")
    assert said[:4] == [
        f'"Lima" is not a valid value for destination.\n\n{asked}',
        'Did you mean "Bergen" for destination?',
        asked,
        'Did you mean "Trondheim" for destination?',
    ]
    assert said[4].endswith("to Trondheim.")


@pytest.mark.corpus("use-fuzzy-matching/global")
async def test_a_model_asks_about_a_misspelt_airport(open_chat):
    model = reader({"Fly me to Bergn": {"destination": "Bergn"}}, "Is that Bergen?")
    chat = await open_chat(lookup_tables=AIRPORTS, model=model)
    offer, last = await replies(chat, "Fly me to Bergn", "yes")
    assert (offer, last.endswith("to Bergen.")) == ("Is that Bergen?", True)
    assert '"Bergen"' in context(turns_of(model)[0])


@pytest.mark.corpus("use-fuzzy-matching/caller")
@pytest.mark.parametrize(
    ("names", "step"),
    [
        (["Sara Robinsen"], "verified"),
        (["Sarah Robertson"], "ask_name_again"),
        (["Sarah Robertson", "Robinson Sarah"], "verified"),
        (["Sarah Robertson", "Sarah Robertson"], "refused"),
        (["Cara Robinson"], "refused"),
    ],
)
async def test_a_caller_is_verified_by_the_sound_of_the_name(open_chat, names, step):
    chat = await open_chat(context={"profile_name": "Sarah Robinson"})
    await chat.start()
    turn = [await chat.send(name) for name in names][-1]
    assert events(turn, "flow_step")[-1]["step"] == step
    assert ("You are verified" in turn.reply) == (step == "verified")


@pytest.mark.corpus("validate-with-external-lookup-api/inline")
async def test_a_pickup_is_at_an_airport_of_the_agents_own_table(open_chat):
    said = await replies(await open_chat(), "hello", "Atlantis", "SF", "no, jfk")
    assert said[1].startswith('"Atlantis" is not a valid value for airport')
    assert said[2] == 'Did you mean "SFO" for airport?'
    assert said[3].endswith("at JFK.")


@pytest.mark.corpus("validate-with-external-lookup-api/store")
async def test_a_store_code_is_checked_by_a_service(open_chat, serve):  # noqa: F811
    server = await serve(
        web.json_response({"found": False}),
        status(503),
        web.json_response({"found": True, "matched_value": "OSL-4"}),
    )
    tables = {"store_codes": {"source": "api", "endpoint": server.url, "field": "code"}}
    said = await replies(await open_chat(lookup_tables=tables), "hello", "x-1", "osl-4", "osl-4")
    assert ["is not a valid value" in reply for reply in said] == [False, True, True, False]
    assert said[-1].endswith("OSL-4.")
    assert dict(server.seen[-1].query) == {"value": "osl-4", "field": "code"}


@pytest.mark.corpus("validate-with-external-lookup-api/order")
@pytest.mark.parametrize(
    ("order", "told"),
    [("NO000001", "is packed"), ("NO000002", "not find"), ("NO000003", "unavailable")],
)
async def test_an_order_is_found_missing_or_out_of_reach(open_chat, order, told):
    asked = []

    def find_order(order_id):
        asked.append(order_id)
        if order_id == "NO000003":
            raise ConnectionError("down")
        return {"found": order_id == "NO000001", "status": "packed"}

    said = await replies(await open_chat(find_order), "hello", "4711", order)
    assert ("six digits" in said[1], told in said[2], asked) == (True, True, [order])


@pytest.mark.corpus("validate-with-external-lookup-api/reasoning")
async def test_a_model_checks_a_policy_with_its_tool(open_chat):
    checked = []

    def check_policy(policy_number):
        checked.append(policy_number)
        return {"active": True}

    call = tool_call("check_policy", policy_number="PL-88")
    model = ScriptedModel([{"policy_number": "PL-88"}, call, "It is active."])
    (reply,) = await replies(await open_chat(check_policy, model=model), "A claim on PL-88")
    assert (checked, reply.endswith("PL-88.")) == (["PL-88"], True)
