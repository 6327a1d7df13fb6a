import asyncio
import json

from fanfold.models.protocol import ToolCall
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, events, lines, offered, replies, results, talker, turns_of

PLAIN = 'AGENT: Shop\nGOAL: "Rent out bikes"\n'
SHOP = PLAIN + "TOOLS:\n  stock(bike: string, days?: integer) -> object\n"


def stock(bike, days=None):
    return {"bike": bike, "days": days}


async def test_a_plain_agent_makes_one_call_with_no_tools(chat_with):
    model = ScriptedModel(["We do.", "Which one?"])
    source = PLAIN + 'PERSONA: "Brisk"\nLIMITATIONS:\n  - "No discounts"\n'
    chat = await chat_with(source, model=model, variables={"tier": "gold", "_inner": "x1"})
    assert (await chat.send("Do you rent?")).questions == []
    assert [each.kind for each in (await chat.send("One please")).questions] == ["input"]
    prompt = model.prompts[1]
    assert prompt.system.startswith("You are Shop. Your goal: Rent out bikes")
    assert all(part in prompt.system for part in ("Brisk", "No discounts"))
    assert ('tier: "gold"' in context(prompt), "x1" in str(prompt)) == (True, False)
    said = ["Do you rent?", "We do.", context(prompt), "One please"]
    assert [each.text for each in prompt.messages] == said
    assert offered(prompt) == []


async def test_a_rounds_calls_overlap_and_their_writes_land_in_call_order(chat_with):
    second_done = asyncio.Event()

    async def stock(bike):
        await second_done.wait() if bike == "a" else second_done.set()
        return {"bike": bike}

    source = (
        SHOP
        + """    on_result:
      set:
        last: result.bike
COMPLETE:
  - WHEN: last IS SET
    RESPOND: "Last was {{last}}."
"""
    )
    model = ScriptedModel([[tool_call("stock", bike="a"), tool_call("stock", bike="b")], "Hm."])
    chat = await chat_with(source, model=model, tools=[stock])
    async with asyncio.timeout(5):
        assert await replies(chat, "hi") == ["Last was b."]


async def test_eight_hundred_calls_each_get_a_result_or_a_refusal_under_a_cap(chat_with):
    running, peaks = set(), []

    async def stock(bike):
        running.add(bike)
        peaks.append(len(running))
        await asyncio.sleep(0)
        running.remove(bike)
        return "x" * 5000

    model = ScriptedModel([[tool_call("stock", bike=str(n)) for n in range(800)], "Done."])
    assert await replies(await chat_with(SHOP, model=model, tools=[stock]), "all") == ["Done."]
    told = results(model.prompts[1])
    assert (len(told), len(peaks), max(peaks)) == (800, 100, 16)
    assert all(text.startswith("Not run") for text in told[100:])
    assert sum(map(len, told)) < 110_000


async def test_bad_calls_go_back_to_the_model_and_good_ones_are_coerced(chat_with):
    calls = [
        ToolCall("", "stock", None, error="not JSON"),
        tool_call("stok", bike="a"),
        tool_call("stock", days=2),
        tool_call("stock", bike="a", days="many"),
        tool_call("stock", bike=7, days="2", extra=1),
    ]
    model = ScriptedModel([calls, "Done."])
    await (await chat_with(SHOP, model=model, tools=[stock])).send("hi")
    assert results(model.prompts[1]) == [
        "not JSON",
        "There is no tool stok now. Offered: stock.",
        "Not run: stock needs a value for bike.",
        "Not run: days must be of type integer.",
        '{"bike": "7", "days": 2}',
    ]


async def test_a_model_neither_sees_nor_sets_a_hidden_parameter(chat_with):
    source = (
        SHOP + "    parameters:\n      bike:\n        hidden: true\n        value: session.owned\n"
    )
    model = ScriptedModel([tool_call("stock", bike="theirs"), "Done."])
    chat = await chat_with(source, model=model, tools=[stock], context={"owned": "mine"})
    await chat.send("hi")
    assert list(model.prompts[0].tools[0].parameters["properties"]) == ["days"]
    assert json.loads(results(model.prompts[1])[0])["bike"] == "mine"


async def test_a_sensitive_variable_is_masked_yet_can_be_passed_to_a_tool(chat_with):
    got = []

    def stock(bike):
        got.append(bike)

    source = SHOP + "GATHER:\n  pin:\n    sensitive: true\n"
    model = talker(tool_call("stock", bike="<hidden:pin>"), "It is 48213.")
    chat = await chat_with(source, model=model, tools=[stock], variables={"pin": "48213"})
    turn = await chat.send("hi")
    assert got == ["48213"]
    assert "48213" not in context(turns_of(model)[0]) + str(turn.to_dict())


async def test_the_rounds_are_bounded(chat_with):
    model = ScriptedModel(lambda prompt: tool_call("stock", bike="a"))
    source = SHOP + 'EXECUTION:\n  max_iterations: 3\nMESSAGES:\n  max_iterations: "I give up."\n'
    turn = await (await chat_with(source, model=model, tools=[stock])).send("hi")
    assert (turn.reply, len(model.prompts)) == ("I give up.", 3)


async def test_the_context_stays_bounded_in_a_long_conversation(chat_with):
    model = ScriptedModel("Noted.")
    chat = await chat_with(PLAIN, model=model, variables={f"v{n}": "y" * 9000 for n in range(30)})
    await replies(chat, *["x" * 30_000] * 6, *["short"] * 12)
    assert max(len(json.dumps(prompt.to_dict())) for prompt in model.prompts) < 120_000
    assert len(model.prompts[-1].messages) == 22


async def test_a_model_write_can_complete_the_agent_but_not_touch_a_read_only_variable(chat_with):
    source = (
        PLAIN
        + """
MEMORY:
  session:
    - size
    - NAME: paid
      READONLY: true
      INITIAL: false
COMPLETE:
  - WHEN: size IS SET
    RESPOND: "{{size}}, paid: {{paid}}"
"""
    )
    model = ScriptedModel([tool_call("__set_context__", size="L", paid=True)])
    assert await replies(await chat_with(source, model=model), "hi") == ["L, paid: false"]


async def test_a_foregone_completion_needs_no_model(chat_with):
    source = PLAIN + 'COMPLETE:\n  - WHEN: true\n    RESPOND: "Handled."\n'
    for model in (ScriptedModel([]), None):
        turn = await (await chat_with(source, model=model)).send("hi")
        assert (turn.reply, turn.usage.model_calls) == ("Handled.", 0)


async def test_a_tool_beside_a_handoff_runs_first_and_the_handoff_happens(chat_with):
    desk = SHOP.replace("AGENT", "SUPERVISOR") + 'HANDOFF:\n  - TO: Repair\n    WHEN: "is broken"\n'
    repair = (
        'AGENT: Repair\nGOAL: "Mend"\nCOMPLETE:\n  - WHEN: true\n    RESPOND: "{{stock.bike}}!"\n'
    )
    calls = [tool_call("handoff_to_Repair", request="mend it"), tool_call("stock", bike="tandem")]
    chat = await chat_with(desk, repair, model=ScriptedModel([calls]), tools=[stock])
    assert await replies(chat, "mend it") == ["tandem!"]


async def test_a_child_gives_back_a_message_that_is_not_for_it(chat_with):
    desk = """
    SUPERVISOR: Desk
    GOAL: "Route"
    HANDOFF:
      - TO: Shop
        WHEN: "wants a bike"
        RETURN: true
    """
    script = [
        tool_call("handoff_to_Shop", request="a bike"),
        "Which bike?",
        tool_call("__return_to_parent__"),
        "We close at five.",
    ]
    chat = await chat_with(desk, PLAIN, model=ScriptedModel(script))
    assert await replies(chat, "a bike", "when do you close") == [
        "Which bike?",
        "We close at five.\n\nWhich bike?",
    ]


GUARDED = (
    PLAIN
    + """
GUARDRAILS:
  no_free:
    kind: output
    check: output contains "free"
    action: reask
    max_reasks: 1
    reask_exhausted_message: "Ask our staff."
"""
)


async def test_a_reply_is_written_again_for_a_guardrail_within_a_bound(chat_with):
    model = ScriptedModel(["It is free.", "It is 5.", "So free.", "Still free."])
    chat = await chat_with(GUARDED, model=model)
    assert await replies(chat, "price?", "really?") == ["It is 5.", "Ask our staff."]


async def streamed(chat, text):
    return [event.data["text"] async for event in chat.stream(text) if event.type == "text"]


async def test_only_text_that_is_sure_to_be_said_is_streamed(chat_with, monkeypatch):
    # A piece is held back if it may begin a secret, and other tests have registered some.
    monkeypatch.setattr("fanfold.engine.redaction._secrets", ())
    chat = await chat_with(PLAIN, model=ScriptedModel("It is 5."))
    assert await streamed(chat, "price?") == ["It", " is", " 5."]

    chat = await chat_with(GUARDED, model=ScriptedModel(["It is free.", "It is 5."]))
    assert await streamed(chat, "price?") == ["It is 5."]

    source = SHOP + 'COMPLETE:\n  - WHEN: true\n    RESPOND: "Handled."\n'
    chat = await chat_with(source, model=ScriptedModel("It is 5."), tools=[stock])
    assert await streamed(chat, "price?") == ["Handled."]


async def test_guardrails_stop_a_message_and_a_call_before_anything_runs(chat_with):
    rails = """GUARDRAILS:
  rude:
    kind: input
    check: input contains "idiot"
    action: block
    message: "Be kind."
  no_unicycles:
    kind: tool_input
    check: tool_input contains "unicycle"
    action: block
    message: "Not those."
"""
    model = ScriptedModel([tool_call("stock", bike="unicycle")])
    chat = await chat_with(SHOP + rails, model=model, tools=[stock])
    assert await replies(chat, "idiot") == ["Be kind."]
    turn = await chat.send("one wheel")
    assert lines(turn) == ["Not those."]
    assert [each["kind"] for each in events(turn, "step_start")] == ["model"]


async def test_an_expression_trigger_fires_before_the_model(chat_with):
    source = (
        PLAIN
        + """
GATHER:
  amount:
    type: number
    strategy: pattern
ESCALATE:
  triggers:
    - WHEN: amount > 100
      REASON: "Large order"
      PRIORITY: high
"""
    )
    turn = await (await chat_with(source, model=ScriptedModel([]))).send("500")
    assert (turn.status, turn.requests[0].reason) == ("escalated", "Large order")
    assert turn.reply == "I'm passing this to a person."


async def test_a_model_judges_a_prose_trigger_unless_expression_triggers_deny_it(chat_with):
    prose = PLAIN + 'ESCALATE:\n  triggers:\n    - WHEN: "is hurt"\n      REASON: "An injury"\n'
    call = tool_call("__escalate__", case=1, reason="fell off")
    turn = await (await chat_with(prose, model=ScriptedModel([call]))).send("ouch")
    assert (turn.status, turn.requests[0].reason) == ("escalated", "An injury")

    model = ScriptedModel([call, "Rest a while."])
    chat = await chat_with(prose + "    - WHEN: amount > 100\n", model=model)
    assert await replies(chat, "ouch") == ["Rest a while."]
    assert "ESCALATION_TRIGGER_NOT_MATCHED" in results(model.prompts[1])[0]
