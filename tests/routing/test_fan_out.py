import asyncio
import threading

import pytest

from fanfold import ConversationBusy, ToolContext
from fanfold.testing import ScriptedEndpoint, ScriptedModel, http_error, tool_call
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
    handoffs,
    multi,
    role,
    route,
    specialist,
)

PARALLEL = multi(strategy="parallel")
JOIN = {"merge": "join"}


def both():
    return Concierge(calls("Spa", "Taxi"))


async def hang():
    await asyncio.Event().wait()


async def boom():
    raise RuntimeError("password=hunter2 rejected")


@pytest.mark.parametrize(
    ("routes", "made"),
    [
        (delegates(), calls("Spa", "Taxi")),
        (handoffs(), handoff_calls("Spa", "Taxi")),
        (handoffs("Spa") + delegates("Taxi"), handoff_calls("Spa") + calls("Taxi")),
    ],
)
async def test_branches_overlap_and_give_one_reply(hotel, routes, made):
    together = asyncio.Barrier(2)

    async def meet():
        await together.wait()
        return {"text": "Booked."}

    model = Concierge(made, merge="Both are booked.")
    turn = await hotel(PARALLEL, routes, model=model, tools={"spa": meet, "taxi": meet}).send(BOTH)

    assert (turn.status, turn.reply) == ("active", "Both are booked.")
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "answered")]
    assert model.kinds == ["route", "merge"]
    results = [message for message in model.prompts[-1].messages if message.role == "tool"]
    assert len(results) == 2
    assert "2 of 2 tasks succeeded" in results[0].text
    order = [e.type for e in turn.events if "fan_out" in e.type]
    assert order[:2] == ["parallel_handoffs_to_fan_out", "fan_out_start"]
    assert order.count("fan_out_child_created") == order.count("fan_out_task_complete") == 2
    assert event(turn, "fan_out_complete")["completedCount"] == 2
    assert "fan_out/Spa/spa#0" in {e.path for e in turn.events}


async def test_blocking_tools_overlap(hotel):
    together = threading.Barrier(2, timeout=10)

    def meet():
        together.wait()
        return {"text": "Booked."}

    chat = hotel(PARALLEL, delegates(), model=both(), tools={"spa": meet, "taxi": meet})
    assert fates(await chat.send(BOTH)) == [("Spa", "answered"), ("Taxi", "answered")]


async def test_a_branch_returns_nothing_but_leaves_its_raw_result(hotel):
    spa = ["RETURNS:", "  outcome: booked", "USE_RESULT: answer"]
    check = 'COMPLETE:\n  - WHEN: input == "bye"\n    RESPOND: "[{{booked}}{{answer}}] {{_fan_out_result_Spa.status}} {{LENGTH(_last_fan_out)}}"\n'  # noqa: E501
    chat = hotel(PARALLEL, delegates(Spa=spa), check, model=both())
    turn = await chat.send(BOTH)
    assert events(turn, "fan_out_child_created")[0]["ignored"] == ["RETURNS", "USE_RESULT"]
    assert (await chat.send("bye")).reply == "[] completed 2"


async def test_a_failing_branch_neither_stops_the_rest_nor_runs_on_failure(hotel):
    routes = delegates(Taxi=["ON_FAILURE: ESCALATE"])
    turn = await hotel(PARALLEL, routes, model=both(), tools={"taxi": boom}).send(BOTH)

    assert turn.status == "active"
    assert "1 of 2 tasks succeeded" in turn.reply
    assert "hunter2" not in turn.reply
    assert "hunter2" in str(turn.events)
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "failed")]


async def test_answer_error_and_hang_each_have_their_own_fate(hotel):
    chat = hotel(
        PARALLEL,
        delegates(Laundry=["TIMEOUT: 5m"]),
        model=Concierge(calls("Spa", "Taxi", "Laundry")),
        tools={"taxi": boom, "laundry": hang},
        runtime={"timeout": 0.5, "merge": "join"},
    )
    turn = await chat.send("Book a massage get me a cab wash my shirts")

    assert fates(turn) == [("Spa", "answered"), ("Taxi", "failed"), ("Laundry", "timed_out")]
    assert turn.reply.split("\n\n") == [
        "Spa is done.",
        'Sorry, I couldn\'t finish "get me a cab".',
        'Sorry, "wash my shirts" took too long, so I couldn\'t finish it.',
    ]


@pytest.mark.parametrize("guard", ["WHEN: open == true", "ENABLED_WHEN: open == true"])
async def test_a_refused_target_never_starts_and_counts_as_failed(hotel, guard):
    turn = await hotel(PARALLEL, delegates(Taxi=[guard]), model=both()).send(BOTH)

    assert hotel.called == ["Spa"]
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "refused")]
    assert "1 of 2 tasks succeeded" in turn.reply
    assert [each["target"] for each in events(turn, "fan_out_child_created")] == ["Spa"]
    assert event(turn, "fan_out_complete")["failedCount"] == 1
    assert event(turn, "intent_dropped")["reason"] == "guard_failed"


async def test_when_all_are_refused_the_supervisor_gets_the_errors(hotel):
    shut = ["WHEN: open == true"]
    turn = await hotel(PARALLEL, delegates(Spa=shut, Taxi=shut), model=both()).send(BOTH)
    assert hotel.called == []
    assert "0 of 2 tasks succeeded" in turn.reply
    assert turn.reply.count("open is true") == 2


async def test_a_branch_that_asks_fails(hotel):
    agents = {"Spa": specialist("Spa", asks="hour")}
    made = Concierge(handoff_calls("Spa", "Taxi"))
    turn = await hotel(PARALLEL, handoffs(), agents=agents, model=made).send(BOTH)
    assert fates(turn) == [("Spa", "failed"), ("Taxi", "answered")]
    assert turn.questions == []


async def test_the_most_urgent_escalation_takes_the_conversation_and_answers_are_shown(hotel):
    agents = {
        "Spa": specialist("Spa", then='ESCALATE WITH REASON "Guest is unwell" PRIORITY: high'),
        "Laundry": specialist("Laundry", then='ESCALATE WITH REASON "Torn shirt" PRIORITY: low'),
    }
    model = Concierge(calls("Laundry", "Spa", "Taxi"))
    chat = hotel(PARALLEL, delegates(), agents=agents, model=model)
    turn = await chat.send(BOTH)

    assert turn.status == "escalated"
    assert "Taxi is done." in turn.reply
    assert event(turn, "escalation")["reason"] == "Guest is unwell"
    assert event(turn, "escalation_triggered")["hasAgentTransfer"] is False
    assert (await chat.send("Hello?")).status == "escalated"


async def test_requests_for_one_target_share_a_branch(hotel):
    made = [tool_call("delegate_to_Spa", request="a sauna"), *calls("Spa", "Taxi")]
    agents = {"Spa": specialist("Spa", says="Spa got {{input}}")}
    chat = hotel(PARALLEL, delegates(), agents=agents, model=Concierge(made), runtime=JOIN)
    turn = await chat.send("a sauna, " + BOTH)

    assert event(turn, "fan_out_start") == {"taskCount": 2, "targets": ["Spa", "Taxi"]}
    assert turn.reply.startswith("Spa got a sauna\nBook a massage")
    assert len(turn.requests) == 3


async def test_a_wide_fan_out_keeps_to_the_model_call_limit_and_counts_all_usage(hotel):
    names = [f"Desk{number}" for number in range(12)]
    agents = {name: f'AGENT: {name}\nGOAL: "Specialist work"\n' for name in names}
    inside, full = [], asyncio.Event()

    async def answer(prompt):
        if "Specialist work" not in prompt.system:
            return "All done." if prompt.messages[-1].role == "tool" else calls(*names)
        inside.append(prompt)
        if len(inside) == 10:
            await asyncio.sleep(0.05)  # time for an eleventh to arrive, if it could
            full.set()
        await full.wait()
        return "Done."

    with ScriptedEndpoint(answer) as endpoint:
        chat = hotel(
            multi(strategy="parallel", max_intents=2),
            delegates(*names),
            agents=agents,
            model="local",
            models={"local": {"model": "openai/scripted", "base_url": endpoint.url}},
        )
        turn = await chat.send("Everything, please")

    assert fates(turn) == [(name, "answered") for name in names]
    assert endpoint.peak_concurrency == 10
    assert turn.usage.model_calls == 14
    assert turn.usage.input_tokens == endpoint.usage.input_tokens


async def test_a_remote_branch_fails_without_the_infrastructure(hotel):
    remote = ["LOCATION: remote", 'ENDPOINT: "https://cabs.example.com"', "PROTOCOL: a2a"]
    model = Concierge(handoff_calls("Spa", "Taxi"))
    turn = await hotel(PARALLEL, handoffs(Taxi=remote), model=model).send(BOTH)
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "failed")]
    assert turn.requests[1].reason == "Async infrastructure unavailable for remote fan-out target"


@pytest.mark.parametrize("rule", [role("router") + PARALLEL, multi(enabled=False)])
async def test_a_supervisor_held_to_one_call_takes_the_first(hotel, rule):
    turn = await hotel(rule, handoffs(), model=Concierge(handoff_calls("Spa", "Taxi"))).send(BOTH)

    assert hotel.called == ["Spa"]
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "dropped")]
    assert events(turn, "fan_out_start") == []
    assert "get me a cab" in turn.reply


async def test_a_permanent_handoff_makes_the_plan_sequential(hotel):
    routes = "HANDOFF:\n" + route("Spa") + route("Taxi", "RETURN: true")
    turn = await hotel(PARALLEL, routes, model=Concierge(handoff_calls("Spa", "Taxi"))).send(BOTH)
    assert event(turn, "multi_intent_plan_built")["strategy"] == "sequential"
    assert (hotel.called, turn.status) == (["Spa", "Taxi"], "completed")


async def test_a_plan_inside_a_branch_runs_in_sequence(hotel):
    inner = 'SUPERVISOR: Spa\nGOAL: "Inner desk"\n' + PARALLEL + delegates("Sauna", "Pool")
    agents = {"Spa": inner, "Sauna": specialist("Sauna"), "Pool": specialist("Pool")}
    model = Concierge(calls("Spa", "Taxi"), calls("Sauna", "Pool"))
    turn = await hotel(PARALLEL, delegates(), agents=agents, model=model).send(BOTH)

    plans = [plan["strategy"] for plan in events(turn, "multi_intent_plan_built")]
    assert plans == ["parallel", "sequential"]
    assert len(events(turn, "fan_out_start")) == 1


async def test_a_silent_branch_gives_its_values(hotel):
    agents = {"Spa": specialist("Spa", says=None) + "MEMORY:\n  session:\n    - outcome\n"}
    merged = await hotel(PARALLEL, delegates(), agents=agents, model=both()).send(BOTH)
    assert '"outcome": "Spa is done."' in merged.reply

    joined = await hotel.chat(both(), runtime=JOIN).send(BOTH)
    assert joined.reply == 'About "Book a massage":\n- Outcome: Spa is done.\n\nTaxi is done.'


@pytest.mark.parametrize("merge", [http_error(400), ""])
async def test_a_failed_merge_joins_the_answers(hotel, merge):
    model = ScriptedModel([calls("Spa", "Taxi"), merge, merge])
    turn = await hotel(PARALLEL, delegates(), model=model).send(BOTH)
    assert (turn.status, turn.reply) == ("active", "Spa is done.\n\nTaxi is done.")


async def test_a_held_request_runs_in_the_next_round_with_both_results(hotel):
    model = Concierge(calls("Spa", "Taxi"), calls("Laundry"), merge="All three are done.")
    turn = await hotel(PARALLEL, delegates(), model=model).send(f"{BOTH}, then wash my shirts")

    assert "Hold a request that needs another's result" in model.prompts[0].system
    seen = " ".join(message.text for message in model.prompts[1].messages)
    assert "Spa is done." in seen
    assert "Taxi is done." in seen
    assert (hotel.called[-1], turn.reply) == ("Laundry", "All three are done.")
    assert len(events(turn, "fan_out_start")) == 1


@pytest.mark.parametrize("message", ["Book a massage, then get me a cab", BOTH])
async def test_a_request_held_behind_a_handoff_is_not_lost(hotel, message):
    model = Concierge(handoff_calls("Spa"), handoff_calls("Taxi"))
    turn = await hotel(PARALLEL, handoffs(), model=model).send(message)
    assert turn.reply == "Spa is done.\n\nTaxi is done."


async def test_dependent_calls_do_not_fan_out(hotel):
    settings = multi(strategy="parallel", unknown_relationship_strategy="sequential")
    turn = await hotel(settings, delegates(), model=both()).send(BOTH)
    assert event(turn, "multi_intent_plan_built")["strategy"] == "sequential"
    assert events(turn, "fan_out_start") == []


async def test_a_routing_call_cannot_override_an_authored_input(hotel):
    inputs = ["INPUT:", "  room: room", "  hour: hour"]
    agents = {"Spa": specialist("Spa", says="{{room}} {{hour}} [{{secret}}{{extra}}]")}
    made = [tool_call("delegate_to_Spa", request="x", room="1", hour="six", extra="?")]
    chat = hotel(
        PARALLEL,
        delegates(Spa=inputs),
        agents=agents,
        model=Concierge(made + calls("Taxi")),
        variables={"room": "204", "secret": "s"},
        runtime=JOIN,
    )
    assert (await chat.send("x get me a cab")).reply.startswith("204 six []")


async def test_every_branch_inherits_what_the_host_said(hotel):
    def who(ctx: ToolContext):
        return {"text": f"{ctx.user_id} {ctx.channel} {ctx.context['tier']}"}

    hotel.write(PARALLEL, delegates(), agents={"Taxi": specialist("Taxi", says="{{session.tier}}")})
    project = hotel.load(both(), {"spa": who}, runtime=JOIN)
    chat = project.conversation(user_id="42", channel="web", context={"tier": "gold"})
    assert (await chat.send(BOTH)).reply == "42 web gold\n\ngold"


async def test_a_tool_call_beside_a_handoff_runs_once_and_is_kept(hotel):
    own = block("""
        TOOLS:
          laundry() -> {text: string}
    """)
    model = Concierge([tool_call("laundry"), *handoff_calls("Spa")])
    turn = await hotel(own, handoffs(), model=model).send("Book a massage")
    assert (hotel.called, turn.reply) == (["Laundry", "Spa"], "Spa is done.")


async def test_a_second_message_during_a_fan_out_is_refused_or_waits(hotel):
    started, go = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        await go.wait()
        return {"text": "Slow is done."}

    chat = hotel(PARALLEL, delegates(), model=both(), tools={"spa": slow})
    first = asyncio.create_task(chat.send(BOTH))
    await started.wait()
    with pytest.raises(ConversationBusy, match="Fan-out already in progress for this session"):
        await hotel.chat(Concierge()).send("And a sauna")

    patient = Concierge("You're welcome.")
    second = asyncio.create_task(hotel.chat(patient, runtime={"on_busy": "wait"}).send("Thanks"))
    await asyncio.sleep(0.1)
    assert not second.done()
    go.set()
    assert (await second).reply == "You're welcome."
    assert [m.text for m in patient.prompts[0].messages] == [BOTH, (await first).reply, "Thanks"]
