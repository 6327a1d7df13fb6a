import pytest

from tests.routing.hotel import block, event, events, fates, multi

FLOW = block("""
    AGENT: Desk
    GOAL: "Take orders"
    FLOW:
      entry_point: ask
      ask:
        REASONING: false
        ON_INPUT:
          - IF: input contains "bye"
            THEN: COMPLETE
          - IF: input contains "sauna"
            THEN: book_sauna
          - IF: input contains "cab"
            THEN: call_cab
          - IF: input contains "tea"
            THEN: bring_tea
          - ELSE:
            RESPOND: "Sauna, cab or tea?"
      book_sauna:
        REASONING: false
        SET: booked = true
        RESPOND: "Sauna booked."
        THEN: COMPLETE
      call_cab:
        REASONING: false
        RESPOND: "Cab called{{#if booked}} for afterwards{{/if}}."
        THEN: COMPLETE
      bring_tea:
        REASONING: false
        RESPOND: "Tea is coming."
        THEN: COMPLETE
""")


def flow(hotel, **keys):
    return hotel(agents={"Desk": FLOW + (multi(**keys) if keys else "")})


@pytest.mark.parametrize(
    ("message", "relationship", "confidences"),
    [
        ("either sauna or cab", "ambiguous", [0.76, 0.72]),
        ("sauna if the cab is late and slow", "dependent", [0.86, 0.82]),
        ("sauna, THEN cab", "dependent", [0.92, 0.88]),
        ("sauna and cab and tea", "independent", [0.84, 0.8, 0.76]),
        ("sauna, sandy cab", "ambiguous", [0.68, 0.64]),
    ],
)
async def test_wording_rates_several_matching_branches(hotel, message, relationship, confidences):
    turn = await flow(hotel).send(message)
    assert event(turn, "multi_intent_plan_built")["relationship"] == relationship
    assert [request.confidence for request in turn.requests] == confidences
    assert turn.usage.model_calls == 0


@pytest.mark.parametrize("strategy", ["sequential", "parallel"])
async def test_a_flow_serves_its_requests_one_by_one_and_then_ends(hotel, strategy):
    turn = await flow(hotel, strategy=strategy, confidence_threshold=0.8).send("sauna and cab")
    assert fates(turn) == [("book_sauna", "answered"), ("call_cab", "answered")]
    assert turn.reply.endswith("Cab called for afterwards.")
    assert (turn.status, events(turn, "fan_out_start")) == ("completed", [])


async def test_completing_one_request_leaves_the_queue_open(hotel):
    chat = flow(hotel)
    first = await chat.send("sauna and cab")
    assert (first.status, first.questions[0].kind) == ("active", "offer")
    second = await chat.send("yes")
    assert (second.status, second.reply) == ("completed", "Cab called for afterwards.")


async def test_with_no_plan_the_first_branch_runs(hotel):
    turn = await flow(hotel, confidence_threshold=0.7).send("sauna, cab")
    assert (turn.reply, events(turn, "multi_intent_plan_built")) == ("Sauna booked.", [])
    assert fates(turn) == [("book_sauna", "answered"), ("call_cab", "dropped")]


async def test_matches_past_max_intents_are_overflow(hotel):
    turn = await flow(hotel, strategy="sequential", max_intents=2).send("sauna and cab and tea")
    assert event(turn, "intent_dropped")["reason"] == "overflow"
    assert "bring tea" in turn.reply


async def test_a_branch_that_completes_is_no_request(hotel):
    turn = await flow(hotel).send("cab and bye")
    assert events(turn, "multi_intent_plan_built") == []
