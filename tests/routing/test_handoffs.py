import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.routing.hotel import (
    Concierge,
    block,
    by_intent,
    event,
    events,
    fates,
    handoff_calls,
    handoffs,
    role,
    route,
    specialist,
)

MASSAGE = "Book a massage"
TALKER = 'AGENT: Spa\nGOAL: "Talk about treatments"\n'
ASKS = {"Spa": specialist("Spa", asks="hour", says="Massage at {{hour}}.")}
BACK = [tool_call("__return_to_parent__")]


async def test_a_permanent_target_answers_from_then_on_and_ends_the_session(hotel):
    model = Concierge(handoff_calls("Spa"))
    chat = hotel("HANDOFF:\n" + route("Spa"), agents=ASKS, model=model)
    first = await chat.send(MASSAGE)
    assert event(first, "handoff")["reasonCode"] == "handoff_permanent"
    second = await chat.send("six")
    assert (second.reply, second.status) == ("Massage at six.", "completed")
    assert model.kinds.count("route") == 1


async def test_a_route_on_session_data_fires_ahead_of_the_model(hotel):
    routes = handoffs(Spa=["WHEN: vip == true"], Taxi=["WHEN: vip IS SET"], Laundry=["WHEN: true"])
    model = Concierge("Hello.")
    turn = await hotel(routes, model=model, variables={"vip": True}).send("Hi")
    assert (hotel.called[0], model.kinds) == ("Spa", [])
    assert "Laundry" not in turn.reply


async def test_a_false_guard_refuses_the_call_and_names_the_open_route(hotel):
    routes = handoffs("Spa", "Taxi", Spa=["WHEN: vip == true"])
    turn = await hotel(routes, model=Concierge(handoff_calls("Spa"))).send(MASSAGE)
    assert "The one route that is open now is handoff_to_Taxi" in turn.reply
    assert fates(turn) == [("Spa", "refused")]
    assert events(turn, "handoff_condition_check")[-1]["whenOutcome"] == "false"


async def test_a_call_asserts_the_category_that_its_route_tests(hotel):
    turn = await hotel(by_intent(), model=Concierge(handoff_calls("Taxi"))).send("get me a cab")
    assert turn.reply == "Taxi is done."


async def test_a_disabled_target_is_hidden_from_the_model(hotel):
    routes = handoffs(Spa=["ENABLED_WHEN: tier != 'basic'"], Taxi=["ENABLED_WHEN: ban IS NOT SET"])
    model = Concierge("Hello.")
    await hotel(routes, model=model).send("Hi")
    names = [tool.name for tool in model.prompts[0].tools if tool.name.startswith("handoff")]
    assert names == ["handoff_to_Taxi", "handoff_to_Laundry"]


async def test_a_targets_context_is_layered_and_its_model_sees_only_part(hotel):
    context = [
        "PASS: [room, query]",
        'SUMMARY: "Guest in {{room}}"',
        "CONTEXT:",
        "  set:",
        "    floor: 2",
    ]
    given = {"room": "204", "floor": 9, "location": "Oslo", "loyalty": "zircon", "_own": "x"}
    done = 'COMPLETE:\n  - WHEN: input == "bye"\n    RESPOND: "{{handoff_from}} {{loyalty}} {{floor}} {{query}}[{{_own}}]"\n'  # noqa: E501
    model = ScriptedModel(
        [[tool_call("handoff_to_Spa", request=MASSAGE, room="1")], "Yes.", "Bye."]
    )
    chat = hotel(handoffs(Spa=context), agents={"Spa": TALKER + done}, model=model, variables=given)
    await chat.send(MASSAGE)

    seen = str(model.prompts[1])
    assert "Guest in 204" in seen
    assert "Oslo" in seen
    assert "zircon" not in seen
    assert (await chat.send("bye")).reply == f"Desk zircon 2 {MASSAGE}[]"


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ([], 8),
        (["HISTORY: none"], 0),
        (["HISTORY: summary_only"], 0),
        (["HISTORY: auto"], 5),
        (["HISTORY: auto", 'SUMMARY: "A guest"'], 0),
        (["HISTORY:", "  mode: last_n", "  count: 2"], 2),
    ],
)
async def test_history_is_copied_as_asked(hotel, keys, count):
    model = ScriptedModel([*["Go on."] * 4, handoff_calls("Spa"), "Booked."])
    chat = hotel(handoffs(Spa=keys), agents={"Spa": TALKER}, model=model)
    for text in ("a", "b", "c", "d", MASSAGE):
        await chat.send(text)
    assert len(model.prompts[-1].messages) == count + 1


async def test_a_child_gives_a_message_back_and_is_resumed_later(hotel):
    script = [handoff_calls("Spa"), "Which kind?", BACK, handoff_calls("Taxi")]
    model = ScriptedModel([*script, "Booked."])
    chat = hotel(handoffs(), agents={"Spa": TALKER}, model=model)
    await chat.send(MASSAGE)
    turn = await chat.send("get me a cab")

    assert turn.reply == "Taxi is done.\n\nWhich kind?"
    assert "handoff_to_Spa" not in [tool.name for tool in model.prompts[3].tools]
    assert "Which kind?" in [message.text for message in model.prompts[3].messages]
    assert (await chat.send("Hot stone")).reply == "Booked."
    assert "Which kind?" in [message.text for message in model.prompts[-1].messages]


@pytest.mark.parametrize(("said", "waiting"), [("Booked.", 0), ("Which kind?", 1)])
async def test_a_message_that_is_given_back_leaves_only_an_unanswered_request_waiting(
    hotel, said, waiting
):
    model = ScriptedModel([handoff_calls("Spa"), said, BACK, handoff_calls("Taxi")])
    chat = hotel(handoffs(), agents={"Spa": TALKER}, model=model)
    await chat.send(MASSAGE)
    turn = await chat.send("get me a cab")
    assert fates(turn) == [("Spa", "waiting")] * waiting + [("Taxi", "answered")]
    assert (len(turn.questions), events(turn, "intent_dropped")) == (waiting, [])


RETURN = ["ON_RETURN:", "  handler: thanks", "  MAP:", "    hour: slot", "  SET:", "    seen: slot"]
HANDLER = (
    'RETURN_HANDLERS:\n  thanks:\n    CLEAR: [old]\n    RESPOND: "{{slot}} {{seen}} [{{old}}]"\n'
)


@pytest.mark.parametrize("read_only", [False, True])
async def test_return_effects_happen_all_or_not_at_all(hotel, read_only):
    memory = f"MEMORY:\n  session:\n    - NAME: slot\n      READONLY: {str(read_only).lower()}\n"
    chat = hotel(
        handoffs(Spa=RETURN),
        HANDLER,
        memory,
        agents=ASKS,
        model=Concierge(handoff_calls("Spa")),
        variables={"old": "x"},
    )
    await chat.send(MASSAGE)
    turn = await chat.send("six")
    assert turn.reply == ("Massage at six." if read_only else "Massage at six.\n\nsix six []")
    assert len(events(turn, "memory_error")) == read_only


async def test_the_original_message_is_routed_again_after_a_return(hotel):
    check = [
        "WHEN: room IS NOT SET",
        "ON_RETURN:",
        "  action: resume_intent",
        "  MAP:",
        "    room: room",
    ]
    agents = {"Check": specialist("Check", asks="room", says=None)}
    model = Concierge(handoff_calls("Spa"))
    chat = hotel(handoffs("Check", "Spa", Check=check), agents=agents, model=model)
    assert (await chat.send(MASSAGE)).reply == "Which room?"
    turn = await chat.send("204")

    assert turn.reply == "Spa is done."
    assert event(turn, "resume_intent")["resumeMessage"] == MASSAGE


async def test_replay_is_bounded(hotel):
    model = Concierge(*[handoff_calls("Spa")] * 20)
    turn = await hotel(handoffs(Spa=["ON_RETURN: resume_intent"]), model=model).send(MASSAGE)
    assert len(hotel.called) == 5
    assert events(turn, "resume_intent")[-1]["reasonCode"] == "resume_intent_depth_limit"


async def test_agents_that_hand_back_and_forth_are_stopped_and_the_session_goes_on(hotel):
    def bounce(prompt):
        if prompt.messages[-1].role == "tool" or prompt.messages[-1].text == "Hello":
            return "I will help you myself."
        return [tool_call(next(t.name for t in prompt.tools if "_to_" in t.name), request=MASSAGE)]

    agents = {"Spa": TALKER + "HANDOFF:\n" + route("Desk")}
    model = ScriptedModel(bounce)
    chat = hotel("HANDOFF:\n" + route("Spa"), agents=agents, model=model)
    turn = await chat.send(MASSAGE)

    (blocked,) = [each for each in events(turn, "handoff_completed") if each["code"]]
    assert blocked["code"] == "recursion"
    assert "Desk -> Spa -> Desk -> Spa" in blocked["cause"]
    assert len(model.prompts) == 4
    assert (await chat.send("Hello")).reply == "I will help you myself."


@pytest.mark.parametrize(
    ("rule", "reply"),
    [([], "That service isn't available right now."), (['ON_FAILURE: RESPOND "Shut."'], "Shut.")],
)
async def test_an_authored_handoff_to_a_disabled_target(hotel, rule, reply):
    flow = block("""
        FLOW:
          go:
            REASONING: false
            DO:
              - HANDOFF: Spa
    """)
    turn = await hotel(handoffs("Spa", Spa=["ENABLED_WHEN: open == true", *rule]), flow).send("Hi")
    assert (turn.reply, hotel.called) == (reply, [])


@pytest.mark.parametrize(
    "words",
    [
        "Passing you to the spa.",
        "Let me transfer you over to our wellness team!",
        "I'll hand this over to a colleague.",
        "I am forwarding your request to the spa desk.",
        "A specialist will be right with you.",
    ],
)
async def test_an_announcement_with_no_call_is_not_the_answer(hotel, words):
    turn = await hotel(handoffs(), model=Concierge(words, handoff_calls("Spa"))).send(MASSAGE)
    assert turn.reply == "Spa is done."


@pytest.mark.parametrize(
    "words", ["Breakfast is at seven.", "I will send you the bill.", "Shall I pass you to the spa?"]
)
async def test_an_orchestrator_may_answer_by_itself(hotel, words):
    assert (await hotel(handoffs(), model=Concierge(words)).send("Hm")).reply == words


async def test_a_model_that_only_ever_announces_gives_way_to_a_menu(hotel):
    model = ScriptedModel("Connecting you with the spa.")
    chat = hotel(handoffs(), role("router"), model=model)
    turn = await chat.send(MASSAGE)
    assert (len(model.prompts), turn.questions[0].kind) == (3, "menu")
    assert "Connecting" not in turn.reply
    assert (await chat.send("1")).reply == "Spa is done."
