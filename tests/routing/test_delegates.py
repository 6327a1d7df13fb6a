import asyncio
import threading

import pytest

from fanfold.conversation.gather.values import read_value
from fanfold.testing import ScriptedModel, tool_call
from tests.routing.hotel import (
    Concierge,
    block,
    calls,
    delegates,
    event,
    events,
    fates,
    multi,
    specialist,
)

CAB = "get me a cab"


def reasoner(name, *targets):
    return f'AGENT: {name}\nGOAL: "Pass it on"\n' + (delegates(*targets) if targets else "")


def shows(text):
    return f'COMPLETE:\n  - WHEN: delegate_result IS SET\n    RESPOND: "{text}"\n'


async def test_the_child_is_hidden_and_has_no_history(hotel):
    model = ScriptedModel(["Hello.", calls("Taxi"), "Inner words.", "Your cab is coming."])
    chat = hotel(delegates(), agents={"Taxi": reasoner("Taxi")}, model=model)
    await chat.send("I am in room 4")
    turn = await chat.send(CAB)

    assert turn.reply == "Your cab is coming."
    assert [message.text for message in model.prompts[2].messages] == [CAB]
    assert "Inner words." in model.prompts[3].messages[-1].text
    assert event(turn, "delegate_complete")["success"] is True
    assert event(turn, "delegate_start")["target"] == event(turn, "thread_return")["target"]


async def test_returns_map_from_the_reply_and_the_session_and_then_complete_the_caller(hotel):
    says = '{\\"fare\\": 12, \\"note\\": \\"\\", \\"old\\": null}'
    returns = ["RETURNS:", *(f"  {n}: {n}" for n in ("fare", "note", "old", "outcome", "absent"))]
    model = Concierge(calls("Taxi"))
    chat = hotel(
        delegates(Taxi=returns),
        shows("{{fare}}|{{note}}|{{old}}|{{outcome}}|{{delegate_result.responseData.fare}}"),
        agents={"Taxi": specialist("Taxi", says=says)},
        model=model,
        variables={"note": "kept", "old": "gone"},
    )
    turn = await chat.send(CAB)
    assert (turn.reply, turn.status) == ("12|kept||Taxi is done.|12", "completed")
    assert model.kinds == ["route"]


async def test_a_schema_of_returns_writes_only_the_result(hotel):
    routes = delegates(Taxi=["RETURNS:", "  outcome: string"])
    rule = shows("[{{string}}{{outcome}}] {{delegate_result.returns.outcome}}")
    turn = await hotel(routes, rule, model=Concierge(calls("Taxi"))).send(CAB)
    assert turn.reply == "[] Taxi is done."


@pytest.mark.parametrize(
    ("action", "reply", "status"),
    [
        ("continue", "completed without required return values", "active"),
        ('Respond "No cabs tonight."', "No cabs tonight.", "active"),
        ("ESCALATE", "couldn't finish", "escalated"),
    ],
)
async def test_returning_nothing_is_a_failure_and_on_failure_runs(hotel, action, reply, status):
    routes = delegates(Taxi=["RETURNS:", "  plate: plate", f"ON_FAILURE: {action}"])
    model = Concierge(calls("Taxi"))
    turn = await hotel(routes, model=model).send(CAB)

    assert reply in turn.reply
    assert (turn.status, fates(turn)) == (status, [("Taxi", "failed")])
    assert ("merge" in model.kinds) is (action == "continue")
    assert [each["reason"] for each in events(turn, "escalation")] in ([], ["Delegate failed"])


async def test_a_timeout_cancels_the_child_and_ends_the_turn(hotel):
    cancelled = asyncio.Event()

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    model = Concierge(calls("Taxi"))
    chat = hotel(delegates(Taxi=["TIMEOUT: 300ms"]), model=model, tools={"taxi": hang})
    turn = await chat.send(CAB)
    assert (turn.requests[0].status, turn.requests[0].reason) == ("timed_out", "Delegate timeout")
    assert (cancelled.is_set(), model.kinds) == (True, ["route"])


async def test_a_delegate_cannot_ask(hotel):
    model = ScriptedModel([calls("Taxi"), "Where to?", "I need more details."])
    turn = await hotel(delegates(), agents={"Taxi": reasoner("Taxi")}, model=model).send(CAB)
    assert turn.requests[0].reason == "Delegate child requested user input"


async def test_a_cycle_of_delegates_is_detected(hotel):
    agents = {"Spa": reasoner("Spa", "Taxi"), "Taxi": reasoner("Taxi", "Spa")}
    model = Concierge(calls("Spa"), calls("Taxi"), calls("Spa"))
    turn = await hotel(delegates(), agents=agents, model=model).send("Book a massage")
    assert "Delegate cycle detected: Desk -> Spa -> Taxi -> Spa" in turn.reply


@pytest.mark.parametrize(("length", "refused"), [(9, False), (10, True)])
async def test_a_chain_holds_ten_agents(hotel, length, refused):
    names = [f"Link{number}" for number in range(length)]
    agents = {name: reasoner(name, *names[at + 1 : at + 2]) for at, name in enumerate(names)}
    model = Concierge(*(calls(name) for name in names))
    turn = await hotel(delegates("Link0"), agents=agents, model=model).send("Link0")
    assert ("more than 10" in turn.reply) is refused


async def test_an_undeclared_target_is_refused_with_the_valid_ones(hotel):
    model = Concierge([tool_call("delegate_to_Chef", request="soup")])
    routes = delegates("Spa", "Taxi", Spa=["ON_FAILURE: ESCALATE"])
    turn = await hotel(routes, model=model).send("soup")
    assert "delegate_to_Spa, delegate_to_Taxi" in turn.reply
    assert (turn.status, fates(turn)) == ("active", [(None, "dropped")])


FLOW = block("""
    FLOW:
      go:
        REASONING: false
        DO:
          - DELEGATE: Spa
            RETURN: true
            ON_RETURN:
              MAP:
                responseText: first
          - DELEGATE: Taxi
            RETURN: true
        RESPOND: "{{first}} {{delegate_result.response}}"
        THEN: COMPLETE
""")


async def test_a_flow_runs_its_delegates_one_by_one(hotel):
    turn = await hotel(delegates("Spa", "Taxi"), FLOW).send("go")
    assert (turn.reply, events(turn, "fan_out_start")) == ("Spa is done. Taxi is done.", [])


async def test_a_failed_delegate_ends_a_flows_step(hotel):
    async def boom():
        raise RuntimeError("down")

    routes = delegates("Spa", "Taxi", Spa=['ON_FAILURE: RESPOND "The spa is shut."'])
    turn = await hotel(routes, FLOW, tools={"spa": boom}).send("go")
    assert (turn.reply, hotel.called) == ("The spa is shut.", [])


@pytest.mark.parametrize(
    ("seats", "reply"), [("three", "Seats: 3"), ("a few", "answer to this: Which seats?")]
)
async def test_a_models_argument_must_pass_the_childs_field(hotel, seats, reply):
    taxi = specialist("Taxi", asks="seats", says="Seats: {{seats}}")
    agents = {"Taxi": taxi.replace('?"\n', '?"\n          type: integer\n')}
    model = Concierge([tool_call("delegate_to_Taxi", request=CAB, seats=seats), *calls("Spa")])
    routes = delegates(Taxi=["INPUT:", "  seats: seats"]) + multi(strategy="parallel")
    turn = await hotel(routes, agents=agents, model=model, runtime={"merge": "join"}).send(CAB)
    assert reply in turn.reply


async def test_a_handoff_that_a_return_makes_true_is_taken_in_the_same_turn(hotel):
    routes = delegates("Taxi", Taxi=["RETURNS:", "  outcome: ride"])
    routes += "HANDOFF:\n  - TO: Spa\n    WHEN: ride IS SET\n"
    turn = await hotel(routes, model=Concierge(calls("Taxi"), merge="It is ordered.")).send(CAB)
    assert turn.reply.endswith("Spa is done.")


async def test_reading_a_models_argument_does_not_hold_up_the_event_loop(hotel, monkeypatch):
    threads = []

    def read(*args):
        threads.append(threading.current_thread())
        return read_value(*args)

    monkeypatch.setattr("fanfold.conversation.routing.child.read_value", read)
    taxi = specialist("Taxi", asks="day", says="On {{day}}")
    agents = {"Taxi": taxi.replace('?"\n', '?"\n          type: date\n')}
    model = Concierge([tool_call("delegate_to_Taxi", request=CAB, day="2099-05-01")])
    turn = await hotel(delegates(Taxi=["INPUT:", "  day: day"]), agents=agents, model=model).send(
        CAB
    )
    assert "On 2099-05-01" in turn.reply
    assert [thread is threading.current_thread() for thread in threads] == [False]
