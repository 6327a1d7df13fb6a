"""Sensitive values are hidden wherever they are read, and nothing else is damaged."""

import asyncio
import json
import random

import pytest

from fanfold import astream
from fanfold.engine.store import read_events
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, replies

IBAN = "GB12345678"
VAULT = """
AGENT: Vault
GOAL: "Check the customer"
TOOLS:
  look(secret: string) -> object
FLOW:
  ask:
    REASONING: false
    GATHER:
      - secret:
          prompt: "Which account?"
          sensitive: true
          validate: "^GB[0-9]{8}$"
    THEN: use
  use:
    REASONING: false
    CALL: look(secret) AS found
    RESPOND: "Order 1042 is completed."
    THEN: COMPLETE
"""
DESK = """
SUPERVISOR: Desk
GOAL: "Serve"
HANDOFF:
  - TO: Login
    WHEN: "the customer logs in"
    RETURN: true
"""
LOGIN = """
AGENT: Login
GOAL: "Log in"
TOOLS:
  look(secret: string) -> object
FLOW:
  ask:
    REASONING: false
    GATHER:
      - secret:
          prompt: "Which word?"
          sensitive: true
          infer: true
    THEN: use
  use:
    REASONING: false
    CALL: look(secret) AS found
    RESPOND: "You are in."
    THEN: COMPLETE
"""


def look(secret):
    return {"accounts": {secret: 12, f"{secret}-b": 7, secret.lower(): 1}, "status": secret}


def text_of(events):
    return json.dumps([event.to_dict() for event in events])


async def streamed(chat, text):
    return [event async for event in chat.stream(text)]


def logging_in(prompt):
    if prompt.output:
        return {"secret": "tulipwood"} if "tulipwood" in prompt.messages[-1].text else {}
    return tool_call("handoff_to_Login") if "Log" in prompt.messages[-1].text else "Fine."


async def test_a_value_is_hidden_as_a_key_and_no_entry_is_lost(chat_with):
    chat = await chat_with(VAULT, tools=[look])
    await chat.send("Hello")
    turn = await chat.send(IBAN)
    (call,) = (step for step in events(turn, "step_end") if step["kind"] == "tool")
    assert call["result"] == {
        "accounts": {"[redacted]": 12, "[redacted]-b": 7, "[redacted] 3": 1},
        "status": "[redacted]",
    }
    assert IBAN not in text_of(turn.events)


@pytest.mark.parametrize(
    "wrong", ["It is about order 1042", "1042", "completed", "status", "tool", "reply", "active"]
)
async def test_a_wrong_answer_is_hidden_in_its_turn_and_spoils_no_other(chat_with, wrong):
    chat = await chat_with(VAULT, tools=[look])
    await chat.send("Hello")
    end = (await streamed(chat, wrong))[-1].data
    assert (end["status"], end["turn"]["status"], end["turn"]["reply"][-14:]) == (
        "completed",
        "active",
        "Which account?",
    )
    assert [request["text"] for request in end["turn"]["requests"]] == ["[redacted]"]

    heard = await streamed(chat, IBAN)
    said = "".join(event.data["text"] for event in heard if event.type == "text")
    assert said == heard[-1].data["turn"]["reply"] == "Order 1042 is completed."


@pytest.mark.parametrize("value", ["completed", "kind", "model", "role", "usage", "text", "ok"])
async def test_a_value_that_is_one_of_fanfolds_words_leaves_events_whole(chat_with, value):
    def shape(turn):
        steps = events(turn, "step_end")
        labels = [(step["kind"], step["status"], sorted(step)) for step in steps]
        prompts = [step["prompt"]["messages"] for step in steps if step["kind"] == "model"]
        return (
            labels,
            [[m["role"] for m in each] for each in prompts],
            turn.events[-1].data["status"],
        )

    shapes = []
    for secret in (value, "tulipwood"):
        model = ScriptedModel(lambda prompt, secret=secret: {"secret": secret})
        chat = await chat_with(LOGIN, tools=[look], model=model)
        shapes.append(shape(await chat.send(f"Use {secret} please")))
    assert shapes[0] == shapes[1]


async def test_a_value_that_a_model_extracts_and_the_field_rejects_spoils_nothing(chat_with):
    model = ScriptedModel(lambda prompt: {"secret": prompt.messages[-1].text.split()[-1]})
    source = VAULT.replace("sensitive: true", "sensitive: true\n          infer: true")
    chat = await chat_with(source, tools=[look], model=model)
    assert "1042" not in text_of((await chat.send("It is about order 1042")).events)
    assert (await chat.send(IBAN)).reply == "Order 1042 is completed."


async def test_a_value_in_a_request_that_waits_stays_hidden_in_later_turns(chat_with):
    def route(prompt):
        return {} if prompt.output else tool_call("handoff_to_Login")

    why = '  why:\n    REASONING: false\n    GATHER:\n      - why:\n          prompt: "Why?"\n'
    login = LOGIN.replace("FLOW:\n", f"FLOW:\n{why}    THEN: ask\n")
    chat = await chat_with(DESK, login, tools=[look], model=ScriptedModel(route))
    turns = [await chat.send(text) for text in ("Log me in, my secret is 4821", "I forgot")]
    assert [turn.requests[0].text for turn in turns] == ["Log me in, my secret is [redacted]"] * 2
    assert not any("is 4821" in text_of(turn.events) for turn in turns)


async def test_what_a_specialists_guardrail_removed_stays_hidden_while_it_waits(chat_with):
    def route(prompt):
        return {} if prompt.output else tool_call("handoff_to_Login")

    rail = "GUARDRAILS:\n  rule:\n    kind: input\n    check: abl.contains_pii(input)\n"
    login = LOGIN.replace("sensitive: true", "sensitive: false") + rail + "    action: redact\n"
    chat = await chat_with(DESK, login, tools=[look], model=ScriptedModel(route))
    heard = [await streamed(chat, text) for text in ("Log in as ada@shop.example", "Tulip")]
    assert heard[1][-1].data["turn"]["requests"][0]["text"] == "Log in as [redacted]"
    assert "ada@" not in text_of(heard[0] + heard[1])


async def test_another_fields_value_beside_the_answer_is_not_hidden(chat_with):
    source = """
    AGENT: Orders
    GOAL: "Track"
    FLOW:
      ask:
        REASONING: false
        GATHER:
          - pin:
              prompt: "Your PIN?"
              sensitive: true
              extraction_pattern: "P[0-9]{4}"
          - order:
              prompt: "Which order?"
              extraction_pattern: "A[0-9]{4}"
        RESPOND: "Order {{order}} is on its way."
        THEN: COMPLETE
    """
    chat = await chat_with(source)
    await chat.send("Hello")
    turn = await chat.send("It is P4821, for order A1042")
    assert turn.reply == turn.events[-1].data["turn"]["reply"] == "Order A1042 is on its way."
    assert "4821" not in text_of(turn.events)


async def test_a_volunteered_value_is_in_no_event_while_the_turn_runs(chat_with, disk):
    asked, go_on, heard = asyncio.Event(), asyncio.Event(), []

    async def slowly(prompt):
        if prompt.output:
            await go_on.wait()
        return logging_in(prompt)

    async def listen():
        async for event in chat.stream("Log me in with tulipwood"):
            heard.append(event)
            if event.type == "step_start" and event.data["name"] == "extract":
                asked.set()

    chat = await chat_with(DESK, LOGIN, tools=[look], model=ScriptedModel(slowly), store=disk)
    store = open_store(disk)
    async with asyncio.TaskGroup() as group:
        group.create_task(listen())
        await asked.wait()
        meanwhile = await read_events(store, heard[0].data["run"])
        assert meanwhile == heard
        go_on.set()
    afterwards = await read_events(store, heard[0].data["run"])
    await store.aclose()

    assert [event.data["to"] for event in meanwhile if event.type == "handoff"] == ["Login"]
    assert "tulipwood" not in text_of(heard + afterwards)
    assert "Log me in with [redacted]" in text_of(afterwards)


async def test_live_events_are_whole_where_nothing_is_sensitive(chat_with):
    chat = await chat_with('AGENT: Helper\nGOAL: "Help"\n', model=ScriptedModel(["Fine."]))
    steps = [event for event in await streamed(chat, "Tulipwood?") if event.type == "step_end"]
    assert "Tulipwood?" in text_of(steps)


async def test_an_agent_as_a_step_shows_no_value_in_live_events(load):
    project = await load(DESK, LOGIN, tools=[look], model=ScriptedModel(logging_in))
    heard = [e async for e in astream(project.agent("Desk"), message="Log me in with tulipwood")]
    assert heard[-1].data["result"]["output"] == "You are in."
    assert "tulipwood" not in text_of(heard)


async def test_a_model_is_not_sent_a_value_on_later_turns(chat_with):
    model = ScriptedModel(logging_in)
    chat = await chat_with(DESK, LOGIN, tools=[look], model=model)
    await chat.send("Log me in with tulipwood")
    model.prompts.clear()
    await chat.send("What next?")
    assert "Log me in with [redacted]" in str(model.prompts)
    assert "tulipwood" not in str(model.prompts)


async def test_a_wrong_answer_is_kept_from_the_model_and_earlier_words_are_not(chat_with):
    model = ScriptedModel(lambda prompt: {})
    chat = await chat_with(VAULT, tools=[look], model=model)
    await replies(chat, "About order 1042", "Maybe GB123 or 1042", "I will look it up")
    sent = [message.text for message in model.prompts[-1].messages if message.role == "user"]
    assert sent == ["About order 1042", "[redacted]", "I will look it up"]


@pytest.mark.parametrize("length", [5, 256, 257, 20_000])
async def test_a_value_of_any_length_and_letters_is_hidden(chat_with, length):
    secret = "".join(random.Random(length).choices('abcİΣé"\\', k=length))

    def look(secret):
        return {"quoted": f"İ said {json.dumps(secret[:500])}"}

    chat = await chat_with(LOGIN.replace("infer: true", "infer: false"), tools=[look])
    await chat.send("Hello")
    turn = await chat.send(secret)
    (call,) = (step for step in events(turn, "step_end") if step["kind"] == "tool")
    assert call["arguments"] == {"secret": "[redacted]"}
    assert call["result"]["quoted"].rstrip('"') == 'İ said "[redacted]'


async def test_wrong_answers_leave_later_turns_nothing_to_search_for(chat_with, disk):
    chat, letters = await chat_with(VAULT, tools=[look], store=disk), random.Random(1)
    await chat.send("Hello")
    for _ in range(5):
        await chat.send("".join(letters.choices("abcdefg1 ", k=32_000)))
    store = open_store(disk)
    entries = [json.loads(entry) for entry in await store.sensitive_in("c")]
    await store.aclose()
    assert not [entry for entry in entries if isinstance(entry, str)]
    assert len(str(entries)) < 10_000


async def test_a_value_is_hidden_in_json_that_a_result_holds_as_text(chat_with):
    def look(secret):
        return {"raw": json.dumps(json.dumps({"kept": secret}))}

    chat = await chat_with(VAULT.replace('"^GB[0-9]{8}$"', '".+"'), tools=[look])
    await chat.send("Hello")
    turn = await chat.send('mäple"Tree')
    assert "kept" in text_of(turn.events)
    assert "Tree" not in text_of(turn.events)


BIRTHDAY = VAULT.replace('validate: "^GB[0-9]{8}$"', "type: date").replace(
    "THEN: COMPLETE", "ON_INPUT:\n      - ELSE:\n        THEN: use"
)


@pytest.mark.parametrize("date", ["3 March 1990", "March 3rd, 1990"])
async def test_a_date_stays_hidden_in_the_words_that_the_customer_had_for_it(chat_with, date):
    chat = await chat_with(BIRTHDAY, tools=[look])
    await replies(chat, "Hello", f"It is {date}")
    assert "1990" not in text_of(await streamed(chat, f"Did you get that? I said {date}"))
