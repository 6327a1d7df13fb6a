"""Articles in a conversation: as the fallback, on each way of routing, and as a tool."""

import asyncio
import json

import pytest

from fanfold.intents.errors import EncoderError
from fanfold.testing import ScriptedModel, tool_call
from tests.routing.hotel import Concierge, event, events, fates

GIFT = "do you sell gift cards"
BOTH = f"where is order 1001 and {GIFT}"
ANSWER = (
    "Gift cards\n\nWe sell digital gift cards from $10 to $200. They arrive by email within an "
    "hour, and are valid for two years."
)
TRACKED = "Order 1001 is on its way, and should arrive tomorrow."
TRACK = tool_call("delegate_to_Order_Tracker", request="where is order 1001", order_id="1001")
MERGED = {"progressive": False}
ADVISER = 'AGENT: Adviser\nGOAL: "Answer questions"\nTOOLS:\n  help(query: string) -> object\n'
FLOW = """\
FLOW:
  look:
    REASONING: false
    CALL: help
      WITH:
        query: "{{input}}"
      AS: article
    ON_SUCCESS:
      - IF: article.found == true
        RESPOND: "{{article.text}} ({{article.source}})"
        THEN: COMPLETE
      - ELSE:
        RESPOND: "I don't know."
        THEN: COMPLETE
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def add_to_desk(folder, text):
    edit(folder / "agents/front-desk.agent.abl", "ON_START:", f"{text}\nON_START:")


def add_adviser(folder, more=""):
    (folder / "agents/adviser.agent.abl").write_text(ADVISER + more)
    edit(folder / "agents/front-desk.agent.abl", "DELEGATE:\n", "DELEGATE:\n  - TO: Adviser\n")


async def test_with_no_model_the_answer_is_the_passage_under_its_title(load):
    turn = await load().conversation().send(GIFT)
    assert (turn.reply, fates(turn)) == (ANSWER, [("help", "answered")])


async def test_it_is_a_branch_beside_another_request(load):
    turn = await load(runtime=MERGED).conversation().send(BOTH)
    assert turn.reply == f"{TRACKED}\n\n{ANSWER}"
    assert fates(turn) == [("Order_Tracker", "answered"), ("help", "answered")]
    assert event(turn, "fan_out_start")["targets"] == ["Order_Tracker", "help"]


async def test_a_resumed_turn_keeps_the_answer_that_it_had_found(load, folder):
    async def hang(order_id: str):
        await asyncio.Event().wait()

    project = load(tools={"track_order": hang})
    stream = project.conversation().stream(BOTH)
    async for each in stream:
        if each.type == "run_start":
            run = each.data["run"]
        if each.type == "fan_out_task_complete":
            break
    await project.aclose()
    await stream.aclose()
    (folder / "help/gift-cards.md").unlink()

    turn = await load().resume(run)
    assert ANSWER in turn.reply
    assert fates(turn) == [("Order_Tracker", "answered"), ("help", "answered")]


async def test_when_nothing_fits_the_desk_does_what_it_does_with_no_articles(load):
    async def replies(**settings):
        chat = load(**settings).conversation()
        turns = [await chat.send(text) for text in ("do you sell shoes", "are you hiring", "no")]
        return [(turn.reply, fates(turn)) for turn in turns]

    with pytest.warns(UserWarning, match="nothing searches `knowledge.help`"):
        without = await replies(knowledge={"help": {"fallback": False}})
    assert await replies() == without
    assert without[1] == (
        "I can't help with that.\n\nWould you like me to pass you to a person?",
        [(None, "dropped")],
    )


async def test_each_of_several_questions_has_its_own_fate(load):
    turn = await load().conversation().send(f"can I pay by PayPal? {GIFT}? do you sell shoes?")
    assert fates(turn) == [("help", "answered"), ("help", "answered"), (None, "dropped")]
    assert "Payment methods" in turn.reply
    assert f'{ANSWER}\n\nI can\'t help with "do you sell shoes".' in turn.reply


async def test_greetings_thanks_and_answers_get_no_article(load, folder):
    (folder / "help/hello.md").write_text("# Hello\n\nHello, and thank you! Thanks a lot.")
    (folder / "help/voucher.md").write_text("# A voucher\n\nA voucher is good for a year.")
    chat = load().conversation()
    for text in ("Hello", "cancel order 1001", "a voucher", "yes", "thank you, thanks a lot"):
        turn = await chat.send(text)
        assert "help" not in [request.target for request in turn.requests], text


async def test_a_side_question_is_answered_and_the_open_one_asked_again(load):
    chat = load().conversation()
    await chat.send("where is my order")
    assert (await chat.send(f"{GIFT}?")).reply == f"{ANSWER}\n\nWhat is your order number?"
    assert (await chat.send("1001")).reply == TRACKED


@pytest.mark.parametrize("removed", [False, True])
async def test_a_queued_question_is_looked_up_when_its_turn_comes(load, folder, removed):
    edit(folder / "agents/front-desk.agent.abl", "strategy: graph", "strategy: primary_queue")
    chat = load().conversation()
    turn = await chat.send("Where is my parcel, order 1001? And can I pay by Mastercard?")
    assert fates(turn) == [("Order_Tracker", "answered"), ("help", "queued")]
    if removed:
        (folder / "help/payment-methods.md").unlink()
    turn = await chat.send("yes")
    assert fates(turn) == [("help", "refused" if removed else "answered")]
    assert ("Visa" in turn.reply) is not removed


async def test_an_article_is_never_run_as_a_template(load, folder):
    text = "We sell gift cards for {{1 + 1}} or ${env.HOME}, {{#if true}}always{{/if}}."
    (folder / "help/gift-cards.md").write_text(f"# Gift cards {{{{input}}}}\n\n{text}")
    assert (await load().conversation().send(GIFT)).reply == f"Gift cards {{{{input}}}}\n\n{text}"
    add_adviser(folder, FLOW)
    turn = await load(entry="Adviser").conversation().send(GIFT)
    assert turn.reply == f"{text} (gift-cards.md)"


@pytest.mark.parametrize("kind", ["output", "tool_output"])
@pytest.mark.parametrize(("action", "status"), [("redact", "answered"), ("block", "refused")])
async def test_guardrails_judge_a_passage(load, folder, kind, action, status):
    edit(folder / "help/gift-cards.md", "two years.", "two years. Ask sam@shop.example.")
    rail = f"    kind: {kind}\n    check: abl.contains_email({kind})\n    action: {action}\n"
    add_to_desk(
        folder, f"TOOLS:\n  help(query: string) -> object\nGUARDRAILS:\n  no_addresses:\n{rail}"
    )
    turn = await load().conversation().send(GIFT)
    assert fates(turn) == [("help", status)]
    assert "sam@" not in turn.reply
    assert ("Gift cards" in turn.reply) is (action == "redact")


@pytest.mark.parametrize("detector", ["model", "cascade"])
async def test_a_model_searches_and_its_answer_names_the_source(load, detector):
    model = Concierge(tool_call("help", query=GIFT), merge="Yes, from $10.")
    turn = await load(model=model, detector=detector).conversation().send(GIFT)
    assert turn.reply == "Yes, from $10.\n\nSources: Gift cards"
    assert fates(turn) == [("help", "answered")]
    assert "valid for two years" in model.prompts[-1].messages[-1].text


async def test_a_models_search_fans_out_with_its_routing_calls(load):
    model = Concierge([TRACK, tool_call("help", query=GIFT)], merge="Tomorrow, and yes.")
    turn = await load(model=model, runtime=MERGED).conversation().send(BOTH)
    assert turn.reply == "Tomorrow, and yes.\n\nSources: Gift cards"
    assert event(turn, "fan_out_start")["targets"] == ["Order_Tracker", "help"]


async def test_a_models_search_that_finds_nothing_is_not_answered(load):
    model = ScriptedModel([tool_call("help", query="do you sell shoes"), "I don't know."] * 2)
    chat = load(model=ScriptedModel(without_fields(model))).conversation()
    turn = await chat.send("do you sell shoes")
    assert (turn.reply, fates(turn)) == ("I don't know.", [(None, "dropped")])
    assert events(await chat.send("do you sell shoes"), "escalation_offered")


def without_fields(model):
    async def answer(prompt):
        return "{}" if prompt.output else await model.complete(prompt)

    return answer


async def test_a_fruitless_search_beside_another_request_is_told(load):
    hours = tool_call("delegate_to_Opening_Hours", request="when are you open")
    model = Concierge([TRACK, hours, tool_call("help", query="do you sell shoes")])
    chat = load(model=model, runtime={"merge": "join"}).conversation()
    turn = await chat.send("where is order 1001, when are you open, do you sell shoes")
    assert turn.reply.endswith('\n\nI can\'t help with "do you sell shoes".')
    assert [each.status for each in turn.requests] == ["answered", "answered", "dropped"]


async def test_what_a_model_leaves_out_is_tried_all_the_same(load):
    turn = await load(model=Concierge(merge="We sell none.")).conversation().send(GIFT)
    assert (turn.reply, fates(turn)) == (ANSWER, [("help", "answered")])

    turn = await load(model=Concierge([TRACK], merge="Tomorrow.")).conversation().send(BOTH)
    assert turn.reply == f"Tomorrow.\n\n{ANSWER}"
    assert fates(turn) == [("Order_Tracker", "answered"), ("help", "answered")]


@pytest.mark.parametrize("routing", [{"pipeline": {"enabled": True}}, {"detector": "local"}])
async def test_a_detected_request_with_no_intent_is_answered_by_the_model(load, routing):
    intents = [{"category": None, "confidence": 0.95, "summary": "gifts", "text": GIFT}]
    model = Concierge(classify=json.dumps({"intents": intents}), merge="Yes, from $10.")
    turn = await load(model=model, **routing).conversation().send(GIFT)
    assert turn.reply == "Yes, from $10.\n\nSources: Gift cards"
    assert fates(turn) == [("help", "answered")]


@pytest.mark.parametrize(
    ("query", "reply", "status"),
    [(GIFT, "So it is.\n\nSources: Gift cards", "answered"), ("shoes", "So it is.", "dropped")],
)
async def test_an_agent_lists_it_under_tools(load, folder, query, reply, status):
    add_adviser(folder)
    model = ScriptedModel([tool_call("help", query=query), "So it is."])
    turn = await load(model=model, entry="Adviser").conversation().send(query)
    assert (turn.reply, [each.status for each in turn.requests]) == (reply, [status])


@pytest.mark.parametrize(
    ("query", "reply", "status"),
    [(GIFT, "Merged.\n\nSources: Gift cards", "answered"), ("shoes", "Merged.", "refused")],
)
async def test_a_specialists_sources_outlast_the_merge(load, folder, query, reply, status):
    add_adviser(folder)
    route = tool_call("delegate_to_Adviser", request=query)
    model = ScriptedModel([route, tool_call("help", query=query), "So it is.", "Merged."])
    turn = await load(model=ScriptedModel(without_fields(model))).conversation().send(query)
    assert (turn.reply, fates(turn)) == (reply, [("Adviser", status)])


async def test_a_flow_that_finds_nothing_has_not_answered(load, folder):
    add_adviser(folder, FLOW)
    turn = await load(entry="Adviser").conversation().send("do you sell shoes")
    assert (turn.reply, fates(turn)) == ("I don't know.", [(None, "dropped")])


async def test_with_no_encoder_a_model_still_routes_the_rest(load, caplog, monkeypatch):
    def fail(name):
        raise EncoderError("it could not be downloaded")

    monkeypatch.setattr("fanfold.intents.encoder.load_encoder", fail)
    model = Concierge([TRACK, tool_call("help", query=GIFT)])
    turn = await load(model=model).conversation().send(BOTH)
    assert fates(turn) == [("Order_Tracker", "answered"), (None, "dropped")]
    assert "[knowledge.help] answers nothing: it could not be downloaded" in caplog.text


@pytest.mark.parametrize("by_model", [False, True])
async def test_the_record_gives_it_no_intent_that_could_be_learned(load, by_model):
    asked = "can I pay by cheque"  # which the local detector faintly takes for a refund
    project = load(model=Concierge(tool_call("help", query=asked)) if by_model else None)
    await project.conversation().send(asked)
    rows = [row async for batch in project._turns.services.store.requests() for row in batch]
    assert [(row.intent, row.target, row.missed) for row in rows] == [(None, "help", False)]
