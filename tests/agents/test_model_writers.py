"""MODEL_WRITERS and READONLY, against a model that writes whatever it can."""

from textwrap import dedent

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, replies, results, talker

SHOWN = 'HOOKS:\n  after_turn:\n    RESPOND: "[{{%s}}]"\n'


def agent(name, *sections):
    return f'AGENT: {name}\nGOAL: "Serve"\n' + "".join(dedent(each) for each in sections) + "\n"


def declares(name, *keys):
    return f"MEMORY:\n  session:\n    - {name}\n" + "".join(f"      {key}\n" for key in keys)


def writes(**values):
    return tool_call("__set_context__", **values)


def saved(turn):
    return [name for each in events(turn, "context_set") for name in each["saved"]]


def shown(turn):
    return turn.reply.rpartition("\n\n")[2]


@pytest.mark.parametrize(
    ("own", "others", "allowed"),
    [
        ([], [], True),
        (["MODEL_WRITERS: [Shop]"], [], True),
        ([], ["MODEL_WRITERS: [Shop]"], True),
        (["MODEL_WRITERS: [Shop, Till]"], ["MODEL_WRITERS: [Till, Shop]"], True),
        (["MODEL_WRITERS: []"], [], False),
        (["MODEL_WRITERS: [Till]"], [], False),
        ([], ["MODEL_WRITERS: [Till]"], False),
        (["MODEL_WRITERS: [Shop]"], ["MODEL_WRITERS: [Shop, Till]"], False),
        (["MODEL_WRITERS: [Shop]"], ["READONLY: true"], False),
    ],
)
async def test_only_a_listed_agents_model_writes(chat_with, own, others, allowed):
    shop = agent("Shop", declares("paid", *own), "    - mood\n", SHOWN % "paid")
    model = talker(writes(paid="yes", mood="calm"), "Done.")
    chat = await chat_with(
        shop, agent("Till", declares("paid", *others)), model=model, entry="Shop"
    )
    assert shown(await chat.send("Hi")) == ("[yes]" if allowed else "[]")
    assert ("paid" in model.prompts[0].tools[0].parameters["properties"]) == allowed
    assert ("Not saved" in results(model.prompts[1])[0]) != allowed


@pytest.mark.parametrize("key", ["MODEL_WRITERS: []", "READONLY: true"])
@pytest.mark.parametrize(
    ("guarded", "written"),
    [
        ("bill.paid", "bill"),
        ("bill", "bill.paid"),
        ("paid", "granted_memory.paid"),
        ("paid", "execution_tree.paid"),
    ],
)
async def test_no_other_path_reaches_the_variable(chat_with, key, guarded, written):
    shop = agent("Shop", declares(written), "    - mood\n")
    model = talker(writes(**{written: {"paid": True}, "mood": "calm"}), "Done.")
    chat = await chat_with(shop, agent("Till", declares(guarded, key)), model=model, entry="Shop")
    assert saved(await chat.send("Hi")) == ["mood"]


@pytest.mark.parametrize("updates", ["", "    CONTEXT_UPDATES: [paid, mood]\n"])
async def test_a_reasoning_step_cannot_write_what_it_waits_for(chat_with, updates):
    flow = """
    FLOW:
      talk:
        REASONING: true
        GOAL: "Get paid"
        EXIT_WHEN: paid == true
    """
    shop = agent("Shop", declares("paid", "MODEL_WRITERS: []"), "    - mood\n", flow, "")
    model = talker(writes(paid=True, mood="calm"), "Please pay.")
    turn = await (await chat_with(shop + updates, model=model)).send("Hi")
    assert (saved(turn), turn.status) == (["mood"], "active")


async def test_a_persistent_path_is_guarded_too(chat_with):
    memory = "MEMORY:\n  persistent:\n    - user.tier\n      MODEL_WRITERS: []\n    - user.name\n"
    model = talker(writes(**{"user.tier": "gold", "user.name": "Ada"}), "Done.")
    turn = await (await chat_with(agent("Shop", memory), model=model)).send("Hi")
    assert saved(turn) == ["user.name"]


async def test_the_author_still_writes_and_a_listed_model_may_follow_a_tool(chat_with):
    rest = """
    TOOLS:
      charge() -> object
        on_result:
          SET:
            paid = result.ok
            note = "charged"
    """
    memory = declares("paid", "MODEL_WRITERS: []") + "    - note\n      MODEL_WRITERS: [Shop]\n"

    def charge():
        return {"ok": True}

    model = talker(tool_call("charge"), writes(paid=False, note="late"), "Done.")
    source = agent("Shop", memory, rest, SHOWN % "paid}} {{note")
    assert shown(await (await chat_with(source, model=model, tools=[charge])).send("Hi")) == (
        "[true late]"
    )


CONSENT = """
GATHER:
  agreed:
    prompt: "Do you agree?"
    type: boolean
  wish:
    prompt: "What do you need?"
"""
NO_MODEL_AGREES = declares("agreed", "MODEL_WRITERS: []")


@pytest.mark.parametrize("infer", ["", "    infer: true\n    infer_confirm: false\n"])
async def test_extraction_leaves_the_field_to_the_customers_own_answer(chat_with, infer):
    fields = CONSENT.replace("  wish:", f"{infer}  wish:")
    said = {"agreed": True, "wish": "a basket"}
    model = ScriptedModel(lambda prompt: said if prompt.output else "Do you agree?")
    chat = await chat_with(agent("Shop", NO_MODEL_AGREES, fields, SHOWN % "agreed"), model=model)
    first, second = await chat.send("I need a basket"), await chat.send("yes")
    assert [shown(first), shown(second)] == ["[]", "[true]"]


async def test_inline_gathering_does_not_record_it(chat_with):
    inline = "EXECUTION:\n  inline_gather: true\n"
    model = talker(tool_call("record_fields", agreed=True, wish="a basket"), "Do you agree?")
    source = agent("Shop", NO_MODEL_AGREES, CONSENT, inline, SHOWN % "agreed}} {{wish")
    assert shown(await (await chat_with(source, model=model)).send("A basket")) == "[ a basket]"
    assert "agreed" not in model.prompts[0].tools[0].parameters["properties"]


def child(*sections):
    flow = """
    FLOW:
      go:
        REASONING: false
        GATHER:
          - agreed:
              prompt: "Do you agree?"
              options: [granted, denied]
        RESPOND: "Got {{agreed}}."
        THEN: COMPLETE
    """
    return agent("Till", *sections, flow)


@pytest.mark.parametrize("guarded", [True, False])
async def test_a_routing_call_cannot_fill_it(chat_with, guarded):
    desk = agent("Desk", "HANDOFF:\n  - TO: Till\n    PASS: [agreed]\n")
    model = talker(tool_call("handoff_to_Till", request="Pay", agreed="granted"), "Done.")
    till = child(NO_MODEL_AGREES if guarded else "")
    turn = await (await chat_with(desk, till, model=model, entry="Desk")).send("I want to pay")
    assert turn.reply == ("Do you agree?" if guarded else "Got granted.")
    assert ("agreed" in model.prompts[0].tools[0].parameters["properties"]) != guarded


@pytest.mark.parametrize("guarded", [True, False])
async def test_it_is_not_read_out_of_a_request_that_a_model_has_worded(chat_with, guarded):
    route = (
        "HANDOFF:\n  - TO: Till\n    RETURN: true\n    ON_RETURN:\n      action: resume_intent\n"
    )
    words = ("Pay, it is granted", "Rent")
    calls = [tool_call("handoff_to_Till", request=each) for each in words]
    model = ScriptedModel(lambda prompt: {"agreed": "granted"} if prompt.output else calls)
    till = child(NO_MODEL_AGREES if guarded else "")
    chat = await chat_with(agent("Desk", route), till, model=model, entry="Desk")
    turn = await chat.send("I want to pay and rent")
    assert turn.reply.startswith("Do you agree?" if guarded else "Got granted.")


async def test_what_a_route_copies_into_it_is_guarded_as_well(chat_with):
    route = "DELEGATE:\n  - TO: Till\n    INPUT:\n      agreed: claim\n"
    desk = agent("Desk", declares("claim"), "    - mood\n", route)
    model = talker(writes(claim="granted", mood="calm"), "Done.")
    chat = await chat_with(desk, child(NO_MODEL_AGREES), model=model, entry="Desk")
    assert saved(await chat.send("Hi")) == ["mood"]


@pytest.mark.parametrize("guarded", [True, False])
async def test_the_reader_of_replies_cannot_answer_for_the_customer(chat_with, guarded):
    message = "My brother thinks it should be granted. Could I think about it for a while?"

    def reads(prompt):
        if prompt.output is None:
            return tool_call("handoff_to_Till", request="Pay")
        answer = {"question": 1, "text": "granted", "decision": None}
        return {"answers": [answer]} if prompt.output.name == "answers" else {}

    desk = 'SUPERVISOR: Desk\nGOAL: "Route"\nHANDOFF:\n  - TO: Till\n    RETURN: true\n'
    till = child(NO_MODEL_AGREES if guarded else "").replace("options: [granted, denied]", "")
    chat = await chat_with(desk, till, model=ScriptedModel(reads), entry="Desk")
    assert ("Got granted." in (await replies(chat, "Pay", message))[1]) != guarded


@pytest.mark.parametrize("answers", [['{"ok": "yes"}'], [writes(ok="yes", mood="calm"), "Done."]])
@pytest.mark.parametrize(("writers", "paid"), [("[]", "[]"), ("[Till]", "[yes]")])
async def test_a_childs_model_cannot_write_it_through_a_return(chat_with, answers, writers, paid):
    rest = """
    DELEGATE:
      - TO: Till
        RETURNS:
          ok: paid
          response: said
    FLOW:
      go:
        REASONING: false
        DO:
          - DELEGATE: Till
            RETURN: true
        RESPOND: "[{{paid}}]"
        THEN: COMPLETE
    """
    desk = agent("Desk", declares("paid", f"MODEL_WRITERS: {writers}"), rest)
    till = agent("Till", declares("ok"), "    - mood\n")
    chat = await chat_with(desk, till, model=talker(*answers), entry="Desk")
    assert shown(await chat.send("Hi")) == paid


@pytest.mark.parametrize(
    ("says", "paid"),
    [("", "[]"), ('FLOW:\n  go:\n    REASONING: false\n    RESPOND: "yes"\n', "[yes]")],
)
async def test_a_childs_reply_is_mapped_into_it_only_if_no_model_wrote_it(chat_with, says, paid):
    rest = """
    FLOW:
      go:
        REASONING: false
        DO:
          - DELEGATE: Till
            RETURN: true
            ON_RETURN:
              MAP:
                response: paid
        RESPOND: "[{{paid}}]"
        THEN: COMPLETE
    """
    desk = agent("Desk", declares("paid", "MODEL_WRITERS: []"), rest)
    chat = await chat_with(desk, agent("Till", says), model=talker("yes"), entry="Desk")
    turn = await chat.send("Hi")
    assert (shown(turn), bool(events(turn, "memory_error"))) == (paid, not says)
