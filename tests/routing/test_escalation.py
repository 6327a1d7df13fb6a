import pytest

from fanfold import FanfoldError
from tests.routing.hotel import (
    BOTH,
    Concierge,
    block,
    calls,
    delegates,
    event,
    events,
    fates,
    handoffs,
    multi,
    specialist,
)

ESCALATE = block("""
    ESCALATE:
      triggers:
        - WHEN: angry == true
          REASON: "The guest is upset"
          PRIORITY: high
      context_for_human: [room, absent]
      routing:
        - id: vip
          when: tier == "gold"
          connection: manager
          queue: gold
          post_agent: return
        - id: rest
          connection: manager
          queue: general
      on_human_complete:
        - IF decision == "refund": complete
""")


def upset(hotel, manager, tier="gold"):
    return hotel(
        handoffs(),
        ESCALATE,
        model=Concierge(merge="Back with you."),
        connections={"manager": manager} if manager else None,
        variables={"angry": True, "room": "204", "tier": tier},
    )


async def test_a_person_is_given_the_task_the_later_messages_and_the_floor(hotel):
    got = []
    chat = upset(hotel, lambda payload: got.append(payload))
    turn = await chat.send("This is awful")

    assert (turn.status, fates(turn)) == ("escalated", [("Desk", "escalated")])
    assert (turn.reply, got[0]["reason"]) == ("I'm passing this to a person.", "The guest is upset")
    assert (got[0]["context"], got[0]["routing"]["queue"]) == ({"room": "204"}, "gold")
    assert event(turn, "escalation_context_missing")["fields"] == ["absent"]
    assert event(turn, "agent_transfer_initiated") == {"provider": "manager", "queue": "gold"}

    await chat.send("Still waiting")
    assert (got[1]["type"], got[1]["text"], got[1]["task"]) == (
        "message",
        "Still waiting",
        got[0]["task"],
    )
    assert (await chat.human("I am so sorry.")).reply == "I am so sorry."
    assert (await chat.send("All right")).reply == ""

    done = await chat.human(resolve="refund")
    assert (done.status, event(done, "escalation_resolved")["action"]) == ("active", "complete")
    assert (await chat.send("Thanks")).reply == "Back with you."


async def test_by_default_the_session_ends_with_the_person(hotel):
    chat = upset(hotel, lambda payload: None, tier="basic")
    await chat.send("This is awful")
    assert (await chat.human(resolve=True)).status == "completed"
    with pytest.raises(FanfoldError, match="not escalated"):
        await chat.human("One more thing")


async def test_with_no_connection_there_is_still_a_confirmation(hotel):
    turn = await upset(hotel, None).send("This is awful")
    assert (turn.status, events(turn, "agent_transfer_initiated")) == ("escalated", [])
    assert event(turn, "escalation_triggered")["hasAgentTransfer"] is False


async def test_a_failed_transfer_leaves_the_agent_in_charge_and_rests_the_trigger(hotel):
    def down(payload):
        raise ConnectionError("pager is down")

    chat = upset(hotel, down)
    turn = await chat.send("This is awful")
    assert (turn.status, "pager" in turn.reply) == ("active", False)

    turn = await chat.send("Well?")
    assert turn.reply == "Back with you."
    assert event(turn, "escalation_trigger_check")["outcome"] == "suppressed_after_failed_transfer"


@pytest.mark.parametrize(
    ("block_of_taxi", "last"),
    [
        (ESCALATE, "I'm passing this to a person."),
        ("", "This needs a person, so I have marked it for one."),
    ],
    ids=["passed on", "only marked"],
)
async def test_a_request_that_is_escalated_beside_an_answer_is_named(hotel, block_of_taxi, last):
    taxi = specialist("Taxi", says="", then='ESCALATE with REASON: "No driver is free"')
    chat = hotel(
        multi(strategy="parallel"),
        delegates("Spa", "Taxi"),
        agents={"Taxi": taxi + block_of_taxi},
        model=Concierge(calls("Spa", "Taxi"), merge="spa is done."),
    )
    turn = await chat.send(BOTH)
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "escalated")]
    assert turn.reply.split("\n\n") == [
        "spa is done.",
        'I can\'t settle "get me a cab" myself.',
        last,
    ]
