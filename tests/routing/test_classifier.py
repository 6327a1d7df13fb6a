import json

import pytest

from fanfold.models.protocol import Reply
from fanfold.testing import delayed, http_error
from tests.routing.hotel import (
    ALL,
    BOTH,
    INTENTS,
    Concierge,
    block,
    by_intent,
    classified,
    event,
    events,
    fates,
    handoff_calls,
    handoffs,
    multi,
    role,
    specialist,
)

ON = {"enabled": True}
AUTO = multi(strategy="auto")


def plan(turn):
    return event(turn, "multi_intent_plan_built")["strategy"]


def tier(turn):
    return event(turn, "pipeline_tiered_action")["tier"]


async def ask(hotel, answer, *sections, rounds=(), message=BOTH, **pipeline):
    model = Concierge(*rounds, classify=answer)
    turn = await hotel(by_intent(), *sections, model=model, pipeline=ON | pipeline).send(message)
    return turn, model


async def test_high_confidence_fans_out_whatever_the_strategy(hotel):
    turn, model = await ask(hotel, classified(spa=0.95, taxi=0.85), AUTO)
    assert (tier(turn), plan(turn), model.kinds) == (
        "short_circuit",
        "parallel",
        ["intents", "merge"],
    )
    assert "2 of 2 tasks succeeded" in turn.reply
    assert [(r.intent, r.confidence) for r in turn.requests] == [("spa", 0.95), ("taxi", 0.85)]


async def test_high_confidence_keeps_dependent_requests_and_routers_in_sequence(hotel):
    turn, _ = await ask(hotel, classified("dependent", spa=0.95, taxi=0.95), AUTO)
    assert plan(turn) == "sequential"
    turn, _ = await ask(hotel, classified(spa=0.95, taxi=0.95), role("router"))
    assert plan(turn) == "sequential"


async def test_an_ambiguous_relationship_is_left_to_the_model(hotel):
    answer = classified("ambiguous", spa=0.95, taxi=0.85)
    turn, model = await ask(hotel, answer, AUTO, rounds=[handoff_calls("Taxi"), ""])
    assert (plan(turn), model.kinds[:2]) == ("model", ["intents", "route"])
    assert fates(turn) == [("Spa", "dropped"), ("Taxi", "answered")]
    assert event(turn, "intent_dropped")["reason"] == "not_routed_by_model"


async def test_guided_mode_follows_the_declared_strategy(hotel):
    turn, model = await ask(hotel, classified(spa=0.9, taxi=0.7), AUTO)
    assert (tier(turn), plan(turn), model.kinds) == ("guided", "sequential", ["intents"])
    assert hotel.called == ["Spa", "Taxi"]


@pytest.mark.parametrize(("taxi", "fate"), [(0.55, "dropped"), (0.6, "answered")])
async def test_an_alternative_under_the_threshold_is_dropped_unannounced(hotel, taxi, fate):
    turn, _ = await ask(hotel, classified(spa=0.9, taxi=taxi), AUTO)
    assert fates(turn) == [("Spa", "answered"), ("Taxi", fate)]
    if fate == "dropped":
        assert turn.reply == "Spa is done."
        assert event(turn, "intent_dropped")["reason"] == "below_threshold"


async def test_under_the_guided_threshold_the_model_routes(hotel):
    turn, _ = await ask(
        hotel, classified(spa=0.9, taxi=0.4), AUTO, rounds=[handoff_calls("Spa", "Taxi")]
    )
    assert tier(turn) == "autonomous"
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "answered")]


async def test_a_missing_relationship_gives_a_menu(hotel):
    turn, _ = await ask(hotel, classified(None, spa=0.8, taxi=0.8), multi(strategy="parallel"))
    assert (plan(turn), hotel.called) == ("disambiguate", [])


async def test_a_menu_takes_free_wording(hotel):
    model = Concierge(classify=[classified(None, spa=0.8, taxi=0.8), classified(taxi=0.9)])
    chat = hotel(by_intent(), AUTO, model=model, pipeline=ON)
    await chat.send(BOTH)
    await chat.send("the ride first")
    assert hotel.called == ["Taxi"]


async def test_the_most_confident_request_is_the_primary(hotel):
    turn, _ = await ask(hotel, classified(spa=0.7, taxi=0.8))
    assert fates(turn) == [("Spa", "queued"), ("Taxi", "answered")]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("primary_queue", ["answered", "queued", "dropped"]),
        ("disambiguate", ["waiting", "dropped", "dropped"]),
        ("sequential", ["answered"] * 3),
        ("parallel", ["answered"] * 3),
    ],
)
async def test_max_intents_bounds_only_queues_and_menus(hotel, strategy, expected):
    answer = classified(spa=0.8, taxi=0.8, laundry=0.8)
    turn, model = await ask(hotel, answer, multi(strategy=strategy, max_intents=1), message=ALL)
    assert [request.status for request in turn.requests] == expected
    assert "max_intents" not in model.prompts[0].system


async def test_one_sure_request_is_dispatched_without_the_main_model(hotel):
    turn, model = await ask(hotel, classified(spa=0.85), message="Book a massage")
    assert (turn.reply, model.kinds) == ("Spa is done.", ["intents"])


@pytest.mark.parametrize("answer", [classified(spa=0.99), classified(spa=0.99, taxi=0.49)])
async def test_a_veto_word_brings_in_the_model(hotel, answer):
    veto = {"keyword_veto": {"keywords": ["massage"]}}
    turn, model = await ask(hotel, answer, rounds=["Which kind?"], **veto)
    assert (turn.reply, model.kinds) == ("Which kind?", ["intents", "route"])


async def test_a_message_plainly_out_of_scope_is_declined(hotel):
    answer = {"intents": [{"category": None, "confidence": 0.95, "text": "Sell me shares"}]}
    turn, model = await ask(hotel, json.dumps(answer), message="Sell me shares")
    assert model.kinds == ["intents"]
    assert turn.reply.startswith("I can't help with that.\n\nI can help with:\n- Treat")


async def test_an_unknown_category_beside_a_known_one_is_named(hotel):
    answer = json.loads(classified(spa=0.9, taxi=0.9))
    answer["intents"][1]["category"] = "helicopter"
    turn, _ = await ask(hotel, json.dumps(answer))
    assert fates(turn) == [("Spa", "answered"), (None, "dropped")]
    assert event(turn, "intent_dropped")["reason"] == "unknown_category"
    assert "get me a cab" in turn.reply


async def test_a_greeting_starts_no_specialist_and_hides_no_request(hotel):
    answer = json.loads(classified(taxi=0.95))
    answer["intents"].insert(0, {"category": "greeting", "confidence": 0.99, "text": "Morning!"})
    routes = handoffs("Taxi", "Spa", Taxi=['WHEN: intent.category == "taxi"'])
    chat = hotel(routes, model=Concierge(classify=json.dumps(answer)), pipeline=ON)
    assert (await chat.send("Morning! Get me a cab")).reply == "Taxi is done."


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I think they want a massage",
        '{"intents": [{"category": "spa", "conf',
        '{"intents": "spa"}',
        '{"intents": [1, 2]}',
        '{"a":' * 5000,
        Reply('{"intents": []}', finish="truncated"),
        *(classified(spa=odd) for odd in ("high", None, -3, float("nan"), [1], 10**400)),
    ],
    ids=lambda answer: str(answer)[:40],
)
async def test_a_broken_answer_is_traced_and_the_model_routes(hotel, answer):
    turn, _ = await ask(hotel, answer, rounds=[handoff_calls("Spa")], message="Book a massage")
    assert event(turn, "pipeline_classify")["cause"]
    assert fates(turn) == [("Spa", "answered")]


async def test_a_fenced_answer_is_read(hotel):
    turn, model = await ask(hotel, f"```json\n{classified(spa=0.9)}\n```")
    assert (turn.reply, model.kinds) == ("Spa is done.", ["intents"])


async def test_three_failures_open_the_breaker_for_a_while(hotel):
    failures = [http_error(500), delayed(5, "late"), http_error(400), classified(spa=0.9)]
    model = Concierge(*["How can I help?"] * 4, classify=failures)
    chat = hotel(by_intent(), model=model, pipeline=ON | {"timeout": 0.2})
    turns = [await chat.send("Book a massage") for _ in range(4)]

    reasons = [event(turn, "pipeline_classifier_unavailable")["reason"] for turn in turns]
    assert reasons == ["error", "timeout", "error", "breaker open"]
    assert {turn.reply for turn in turns} == {"How can I help?"}
    assert model.kinds.count("intents") == 3

    breaker = chat._turns.services.breaker
    assert breaker.reset_seconds == 60
    breaker.reset_seconds = 0
    assert (await chat.send("Book a massage")).reply == "Spa is done."


async def test_the_classifier_sees_four_earlier_messages_and_the_agents_subject(hotel):
    own = 'LIMITATIONS:\n  - "No medical advice"\n'
    own += 'TOOLS:\n  spa() -> object\n    description: "Rota"\n'
    model = Concierge(classify='{"intents": []}', merge="Go on.")
    chat = hotel(by_intent(), own, model=model, pipeline=ON)
    for text in ("one", "two", "three", "four"):
        await chat.send(text)
    prompt = [prompt for prompt in model.prompts if prompt.output][-1]
    assert [m.text for m in prompt.messages] == ["two", "Go on.", "three", "Go on.", "four"]
    for told in ("spa: Treatments", "Look after guests", "No medical advice", "spa: Rota"):
        assert told in prompt.system


async def test_the_classifier_runs_on_the_pipelines_model(hotel):
    small, main = Concierge(classify=classified(spa=0.9)), Concierge()
    await hotel(by_intent(), model=main, pipeline=ON | {"model": small}).send("Book a massage")
    assert (small.kinds, main.kinds) == (["intents"], [])


@pytest.mark.parametrize(("own", "project"), [("true", False), ("false", True)])
async def test_the_pipeline_needs_the_project_and_the_agent_may_opt_out(hotel, own, project):
    switch = f"EXECUTION:\n  pipeline:\n    enabled: {own}\n"
    model = Concierge("Hello.")
    await hotel(by_intent(), switch, model=model, pipeline={"enabled": project}).send(BOTH)
    assert model.kinds == ["route"]


async def test_with_the_pipeline_off_only_the_first_request_is_classified(hotel):
    rule = role("orchestrator") + multi(enabled=True, strategy="sequential")
    model = Concierge("Again?", classify=classified(spa=0.95, taxi=0.95))
    chat = hotel(by_intent(), rule, model=model)
    assert plan(await chat.send(BOTH)) == "sequential"
    await chat.send(BOTH)
    assert model.kinds == ["intents", "route"]


@pytest.mark.parametrize("rule", [multi(enabled=True), role("orchestrator")])
async def test_the_first_request_is_not_classified_without_a_role_and_the_switch(hotel, rule):
    model = Concierge("Hello.")
    await hotel(by_intent(), rule, model=model).send(BOTH)
    assert model.kinds == ["route"]


async def test_a_route_sees_the_confidence_but_no_count(hotel):
    routes = INTENTS + handoffs(
        Spa=["WHEN: intent.intent_count > 0"], Taxi=["WHEN: intent.confidence > 0.95"]
    )
    model = Concierge(classify=[classified(spa=0.99), classified(spa=0.9)])
    chat = hotel(routes, model=model, pipeline=ON)
    await chat.send("Book a massage")
    await chat.send("Book a massage")
    assert hotel.called == ["Taxi", "Laundry"]


@pytest.mark.parametrize(
    ("message", "called"),
    [("a HOT STONE, no cab", ["Spa"]), ("cab", ["Taxi"]), ("cabs and stones", [])],
)
async def test_patterns_route_when_there_is_no_classifier(hotel, message, called):
    patterns = block("""
        NLU:
          categories:
            - NAME: taxi
              PATTERNS: [cab]
            - NAME: spa
              PATTERNS: ["hot stone"]
    """)
    turn = await hotel(by_intent(), patterns, model=Concierge("Hello.")).send(message)
    assert hotel.called == called
    assert len(events(turn, "pipeline_intent_bridge")) == len(called)


async def test_an_answer_goes_to_whoever_asked_and_a_new_topic_is_routed_afresh(hotel):
    agents = {"Spa": specialist("Spa", asks="day", says="Massage on {{day}}.")}
    model = Concierge(classify=[classified(spa=0.9), classified(taxi=0.95)])
    await hotel(by_intent(), agents=agents, model=model, pipeline=ON).send("Book a massage")

    turn = await hotel.chat(model, pipeline=ON).send("Actually, get me a cab")
    assert (turn.reply, fates(turn)) == (
        "Taxi is done.\n\nWhich day?",
        [("Taxi", "answered"), ("Spa", "waiting")],
    )

    assert (await hotel.chat(model, pipeline=ON).send("Friday")).reply == "Massage on Friday."
