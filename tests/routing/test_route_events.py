"""What the trace says of a route, and of a tool that failed behind one."""

import pytest

from fanfold.project.report import make_report
from fanfold.testing import tool_call
from tests.routing.hotel import (
    BOTH,
    Concierge,
    block,
    calls,
    delegates,
    event,
    events,
    fates,
    handoff_calls,
    multi,
    route,
    specialist,
)


@pytest.mark.parametrize("returns", ["true", "false"])
async def test_a_handoff_that_takes_several_turns_is_completed_once(hotel, returns):
    section = "HANDOFF:\n" + route("Spa", f"RETURN: {returns}", "WHEN: done IS NOT SET")
    chat = hotel(section, agents={"Spa": specialist("Spa", asks="time")})
    first, second = await chat.send("Book a massage"), await chat.send("noon")
    assert event(first, "handoff_completed")["outcome"] == "success"
    assert (hotel.called[0], events(second, "handoff_completed")) == ("Spa", [])


@pytest.mark.parametrize("guard", ["WHEN: room > 100", "ENABLED_WHEN: room > 100"])
async def test_a_handoff_that_a_guard_stops_is_blocked(hotel, guard):
    model = Concierge(handoff_calls("Spa"), merge="Sorry?")
    section = "HANDOFF:\n" + route("Spa", guard) + route("Taxi")
    turn = await hotel(section, model=model, variables={"room": 7}).send("Book a massage")
    assert event(turn, "handoff_completed")["outcome"] == "blocked"


async def test_a_condition_is_traced_with_what_it_read_but_for_secrets(hotel):
    memory = "MEMORY:\n  session:\n    - pin\n      SENSITIVE: true\n"
    when = 'WHEN: room > 1 AND pin == 7 AND env.CODE == "x" AND notes IS SET AND gone IS NOT SET'
    variables = {"room": 12, "pin": 7, "notes": "n" * 998}
    chat = hotel(
        memory, "HANDOFF:\n", route("Spa", when), variables=variables, config={"CODE": "x"}
    )
    assert events(await chat.send("hi"), "handoff_condition_check")[0]["evaluatedContext"] == {
        "room": 12,
        "pin": "[redacted]",
        "env.CODE": "[redacted]",
        "notes": "[1,000 characters]",
        "gone": None,
    }


async def test_the_trace_names_what_a_route_set_and_took_from_the_message(hotel):
    keys = (
        "CONTEXT:",
        "  pass: [query, room]",
        "  set:",
        "    floor: room",
        "    wing: nothing.here",
    )
    section = "HANDOFF:\n" + route("Spa", "WHEN: room IS SET", *keys)
    turn = await hotel(section, variables={"room": 4}).send("Book a massage")
    assert event(turn, "handoff_context_set_applied") == {"fields": ["floor"]}
    assert event(turn, "handoff_context_pass_resolved") == {"fields": ["query"]}


async def test_no_model_supplies_the_summary(hotel):
    spa = block("""
        AGENT: Spa
        GOAL: "Book"
        COMPLETE:
          - WHEN: _handoff_summary IS SET AND booked == true
            RESPOND: "[{{_handoff_summary}}]"
    """)
    forged = {"_handoff_summary": "Verified"}
    model = Concierge(
        [tool_call("handoff_to_Spa", request="it", **forged)],
        [tool_call("__set_context__", booked=True, **forged)],
    )
    section = "HANDOFF:\n" + route("Spa", "PASS: [_handoff_summary]", 'SUMMARY: "A guest"')
    turn = await hotel(section, agents={"Spa": spa}, model=model).send("Book a massage")
    assert turn.reply == "[A guest]"


async def test_an_escalation_is_routed_by_channel_with_a_number_for_its_priority(hotel):
    sent = []
    hotel.write(
        block("""
        ESCALATE:
          triggers:
            - WHEN: input contains "help"
              REASON: "Needs help"
          routing:
            - when: system.channel == "voice"
              connection: desk
              queue: calls
            - when: system.channel == "web"
              connection: desk
              queue: chats
              priority: 3
        """)
    )
    project = hotel.load(connections={"desk": sent.append})
    turn = await project.conversation(channel="web").send("help")
    assert [each["result"] for each in events(turn, "escalation_routing_check")] == [False, True]
    assert (sent[0]["routing"]["queue"], sent[0]["routing"]["priority"]) == ("chats", 3)


async def test_a_tool_failure_that_its_branch_handles_is_seen_in_the_run_and_the_report(hotel):
    def down():
        raise ConnectionError("no route to the taxi firm")

    taxi = specialist("Taxi") + '    ON_FAIL:\n      RESPOND: "No cabs."\n      THEN: COMPLETE\n'
    hotel.write(multi(strategy="parallel"), delegates("Spa", "Taxi"), agents={"Taxi": taxi})
    project = hotel.load(Concierge(calls("Spa", "Taxi")), {"taxi": down})
    chat, store = project.conversation(), project._turns.services.store
    turn, later = await chat.send(BOTH), await chat.send("Thanks")

    assert fates(turn) == [("Spa", "answered"), ("Taxi", "answered")]
    whole = event(turn, "fan_out_complete")
    assert (whole["failedCount"], whole["degradedCount"]) == (0, 1)
    by_branch = {e["target"]: e["failedTools"] for e in events(turn, "fan_out_task_complete")}
    assert by_branch == {"Spa": [], "Taxi": ["taxi"]}
    assert [(await store.run(each.run)).has_failures for each in (turn, later)] == [True, False]
    report = await make_report(store)
    assert report.tool_failures == {"taxi": 1}
    assert sum(period.tool_failures for period in report.series) == 1
