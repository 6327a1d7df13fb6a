import asyncio
import json
import sqlite3
import time
from textwrap import dedent, indent

import pytest

from fanfold import arun
from fanfold.conversation.state.records import ChildRecord, MemoryWrite
from fanfold.engine.errors import Interrupted
from fanfold.testing import tool_call
from tests.agents.support import context, events, replies, talker
from tests.store_bytes import readable

APPEND = """
- WHEN: ride IS SET
  STORE:
    value: ride
    target: user.rides
    operation: append
"""
DECLARED = "persistent:\n  - user.rides\n"
RECALLED = "recall:\n  - ON: session:start\n    ACTION: inject_context\n    PATHS: [user.rides]\n"
TELLS = """
FLOW:
  tell:
    REASONING: false
    RESPOND: "[{{user.rides}}]"
    THEN: COMPLETE
"""


def shop(rules, memory=DECLARED, rest=TELLS, name="Shop"):
    remember = "remember:\n" + indent(dedent(rules).strip(), "  ") if rules else ""
    section = indent(f"{dedent(memory)}\n{remember}", "  ")
    return f'AGENT: {name}\nGOAL: "Rent out bikes"\nMEMORY:\n{section}\n{dedent(rest)}\n'


async def ride(project, value=None, user="ada"):
    """What the user's list was before this ride."""
    turn = await project.conversation(user_id=user, variables={"ride": value}).send("Hi")
    return turn.reply[1:-1]


async def after(project, *rides):
    for each in rides:
        await ride(project, each)
    return json.loads(await ride(project) or "null")


@pytest.fixture
def skip_ahead(monkeypatch):
    def skip_ahead(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return skip_ahead


@pytest.mark.parametrize("memory", [DECLARED, RECALLED, DECLARED + RECALLED])
async def test_the_turn_that_completes_the_agent_stores_for_that_user_alone(load, memory):
    project = await load(shop("- WHEN: ride IS SET\n  STORE: ride -> user.rides", memory))
    seen = [await ride(project, "coast"), await ride(project, "hills"), await ride(project)]
    assert [*seen, await ride(project, user="bob")] == ["", "coast", "hills", ""]


@pytest.mark.parametrize(
    "store",
    [
        'STORE: {to: ride, note: "a -> b"} -> user.rides',
        'STORE: {value: {to: ride, note: "a -> b"}, target: user.rides}',
        'STORE:\n    value:\n      to: ride\n      note: "a -> b"\n    target: user.rides',
    ],
)
async def test_the_value_may_be_an_object(load, store):
    project = await load(shop(f"- WHEN: ride IS SET\n  {store}"))
    assert await after(project, "coast") == {"to": "coast", "note": "a -> b"}


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ("", "a b a c"),
        ("    unique: true", "a b c"),
        ("    maxSize: 3", "b a c"),
        ("    unique: true\n    maxSize: 2", "b c"),
    ],
)
@pytest.mark.parametrize("memory", [DECLARED, RECALLED])
async def test_appending(load, memory, keys, kept):
    assert await after(await load(shop(APPEND + keys, memory)), *"abac") == kept.split()


async def test_a_list_adds_its_items_to_the_default(load):
    memory = DECLARED + '    DEFAULT_VALUE: ["park"]\n'
    project = await load(shop(APPEND + "    unique: true", memory))
    rides = ["a", {"x": 1, "y": 2}], {"y": 2, "x": 1}
    assert await after(project, *rides) == ["park", "a", {"x": 1, "y": 2}]


async def test_a_value_that_is_unset_or_too_long_leaves_the_stored_one(load):
    project = await load(shop("- WHEN: true\n  STORE: ride -> user.rides"))
    await ride(project, "coast")
    unset = await project.conversation(user_id="ada").send("Hi")
    long = await project.conversation(user_id="ada", variables={"ride": "x" * 64_000}).send("Hi")
    assert [each["stored"] for each in events(unset, "memory_remember")] == [False]
    assert "at most 64,000" in events(long, "memory_error")[0]["error"]
    assert await ride(project) == "coast"


async def test_a_list_has_a_greatest_length_and_size(load):
    project = await load(shop(APPEND))
    assert await after(project, list(range(1001))) == list(range(1, 1001))
    kept = await after(project, *(letter * 60_000 for letter in "abcde"))
    assert [each[0] for each in kept] == list("bcde")


@pytest.mark.parametrize(
    ("rules", "memory", "rest"),
    [
        ("- WHEN: ride IS SET\n  STORE: ride -> user.rides\n  TTL: 2h", DECLARED, TELLS),
        (APPEND + '  TTL: "120m"', RECALLED, TELLS),
        (APPEND + "  TTL: 7200s", DECLARED + "    TTL: 9d\n", TELLS),
        (APPEND, DECLARED + "    TTL: 2h\n", TELLS),
        (
            "",
            DECLARED + "    TTL: 2h\n",
            TELLS + "HOOKS:\n  after_turn:\n    SET: user.rides = COALESCE(ride, user.rides)\n",
        ),
    ],
)
async def test_a_value_expires_after_its_last_write(load, skip_ahead, rules, memory, rest):
    project = await load(shop(rules, memory, rest))
    await ride(project, "coast")
    skip_ahead(5000)
    assert "coast" in await ride(project, "hills")
    skip_ahead(5000)
    assert "hills" in await ride(project)
    skip_ahead(5000)
    assert await ride(project, "park") == ""
    assert "hills" not in await ride(project)


async def test_a_value_expires_in_a_conversation_that_is_under_way(load, skip_ahead):
    flow = """
    FLOW:
      tell:
        REASONING: false
        ON_INPUT:
          - ELSE:
            RESPOND: "[{{user.rides}}]"
    """
    rule = '- WHEN: input == "Hi"\n  STORE: "coast" -> user.rides\n  TTL: 1h'
    chat = (await load(shop(rule, rest=flow))).conversation(user_id="ada")
    assert await replies(chat, "Hi", "again") == ["[]", "[coast]"]
    skip_ahead(4000)
    assert await replies(chat, "again") == ["[]"]


WAITS = """
TOOLS:
  wait() -> object
FLOW:
  tell:
    REASONING: false
    CALL: wait
    RESPOND: "[{{user.rides}}]"
    THEN: COMPLETE
"""


async def test_conversations_of_one_user_keep_each_others_items(load, disk):
    both_have_read = asyncio.Barrier(2)

    async def wait():
        await both_have_read.wait()

    project = await load(shop(APPEND, rest=WAITS), tools=[wait], store=disk)
    await asyncio.gather(ride(project, "coast"), ride(project, "hills"))
    seen, _ = await asyncio.gather(ride(project), ride(project))
    assert sorted(json.loads(seen)) == ["coast", "hills"]


def specialist(name):
    flow = f"""
    TOOLS:
      {name.lower()}() -> object
    FLOW:
      go:
        REASONING: false
        CALL: {name.lower()}
        SET: ride = "{name}"
        RESPOND: "Done."
        THEN: COMPLETE
    """
    return shop(APPEND, "", flow, name)


DESK = """
SUPERVISOR: Desk
GOAL: "Route"
MEMORY:
  persistent:
    - user.rides
ON_START:
  RESPOND: "{{user.rides}}"
MULTI_INTENT:
  enabled: true
  strategy: parallel
DELEGATE:
  - TO: Coast
  - TO: Hills
"""


async def test_branches_append_in_the_plans_order_and_once_across_a_resume(load, disk):
    calls = []

    async def coast():
        calls.append("coast")
        if calls.count("coast") == 1:
            await asyncio.Event().wait()

    async def hills():
        calls.append("hills")

    both = [tool_call(f"delegate_to_{name}", request=name) for name in ("Coast", "Hills")]
    options = {"model": talker(both, "Both."), "tools": [coast, hills], "store": disk}
    project = await load(DESK, specialist("Coast"), specialist("Hills"), **options)
    with pytest.raises(Interrupted) as stopped:
        chat = project.conversation("c", user_id="ada")
        async for event in chat.stream("Coast and Hills", message_id="m1"):
            if event.type == "fan_out_task_complete":
                await project.aclose()
    project = await load(**options)
    turn = await project.resume(stopped.value.run_id)
    again = await project.conversation("c").send("Coast and Hills", message_id="m1")
    assert (again.reply, calls.count("hills"), events(turn, "variable_clash")) == ("Both.", 1, [])
    assert (await project.conversation(user_id="ada").start()).reply == '["Coast", "Hills"]'


def test_a_childs_record_of_an_earlier_release_keeps_its_writes():
    stored = {"thread": {"agent": "Coast"}, "outcome": {"kind": "completed"}}
    record = ChildRecord.model_validate(stored | {"remembered": {"user:user.rides": ["coast"]}})
    assert record.remembered == [MemoryWrite(name="user:user.rides", value=["coast"])]


async def test_an_agent_that_runs_twice_in_a_turn_appends_an_item_once(load):
    async def coast():
        return {}

    flow = """
    FLOW:
      go:
        REASONING: false
        DO:
          - DELEGATE: Coast
            RETURN: true
          - DELEGATE: Coast
            RETURN: true
        RESPOND: "[{{user.rides}}]"
        THEN: COMPLETE
    """
    project = await load(shop("", rest=flow), specialist("Coast"), tools=[coast], entry="Shop")
    assert await ride(project) == '["Coast"]'


async def test_an_agent_in_a_pipeline_appends_to_the_projects_memory(load):
    rule = "- WHEN: true\n  STORE: {value: input, target: user.rides, operation: append}"
    project = await load(shop(rule, DECLARED + "    SCOPE: project\n"))
    for message in ("coast", "hills"):
        await arun(project.agent("Shop"), message=message)
    assert await ride(project) == '["coast", "hills"]'


async def test_secrets_are_not_remembered(load, disk, tmp_path):
    value = '{note: "key {{env.API_KEY}}", host: env.HOST, seen: caller.access_token, jwt: "a.b.c"}'
    config = {"API_KEY": "k-1234567890", "HOST": "bikes.example"}
    rule = f"- WHEN: true\n  STORE: {value} -> user.rides"
    project = await load(shop(rule), config=config, store=disk)
    await project.conversation(user_id="ada", context={"access_token": "t-1234567890"}).send("Hi")
    await project.aclose()
    db = sqlite3.connect(tmp_path / "store.db")
    ((stored,),) = db.execute("SELECT value FROM memory WHERE path = 'user.rides'")
    db.close()
    assert json.loads(stored) == {
        "note": "key [REDACTED]",
        "host": "bikes.example",
        "seen": "[REDACTED]",
        "jwt": "[REDACTED]",
    }


async def test_a_sensitive_item_stays_hidden_in_later_conversations(load):
    memory = DECLARED + "session:\n  - ride\n    SENSITIVE: true\n"
    project = await load(shop(APPEND, memory))
    assert await after(project, "zx-8841") == ["[redacted]"]


async def test_erasing_a_user_takes_what_was_remembered(load, disk, tmp_path):
    project = await load(shop(APPEND + "  TTL: 1d", RECALLED), store=disk)
    await ride(project, "fjord-route")
    await project.forget(user_id="ada")
    assert await ride(project) == ""
    await project.aclose()
    assert b"fjord-route" not in readable([tmp_path / "store.db"])


WRITER = shop(
    """
    - WHEN: true
      STORE: "gel" -> user.comfort.saddle
    - WHEN: true
      STORE: "low" -> user.comfort.bars
    - WHEN: true
      STORE: "Ada" -> user.name
    """,
    "",
)
JOURNEY = """
TOOLS:
  stock() -> object
DELEGATE:
  - TO: Helper
HOOKS:
  after_agent:
    RESPOND: "end {{user.name}}"
FLOW:
  first:
    REASONING: false
    RESPOND: "first {{user.name}}"
    THEN: second
  second:
    REASONING: false
    GATHER:
      - bike:
          prompt: "second {{user.name}}"
          options: [city, tandem]
    RESPOND: "gathered {{user.name}}"
    THEN: third
  third:
    REASONING: false
    RESPOND: "third {{user.name}}"
    THEN: call
  call:
    REASONING: false
    CALL: stock
    RESPOND: "called {{user.name}}"
    THEN: ask
  ask:
    REASONING: false
    DO:
      - DELEGATE: Helper
        RETURN: true
        ON_RETURN:
          MAP:
            response: said
    RESPOND: "{{said}} back {{user.name}}"
    THEN: COMPLETE
"""
HELPER = """
AGENT: Helper
GOAL: "Help"
FLOW:
  go:
    REASONING: false
    RESPOND: "child {{name}}"
    THEN: COMPLETE
"""


@pytest.mark.parametrize(
    ("event", "first_to_know"),
    [
        ("session:start", "first"),
        ("agent:Rental:before", "first"),
        ("agent:*:before", "first"),
        ("step:enter:first", "first"),
        ("step:exit:first", "second"),
        ("step:enter:second", "second"),
        ("entity:bike:extracted", "gathered"),
        ("step:exit:second", "third"),
        ("tool:stock:after", "called"),
        ("tool:*:after", "called"),
        ("agent:Helper:before", "child"),
        ("agent:Helper:after", "back"),
        ("agent:*:after", "back"),
        ("agent:Rental:after", "end"),
        ("session:end", "end"),
    ],
)
async def test_a_fact_is_loaded_at_its_event(load, disk, event, first_to_know):
    def stock():
        return {}

    memory = f"recall:\n  - ON: {event}\n    ACTION: inject_context\n    PATHS: [user.name]\n"
    journey = JOURNEY.replace("TO: Helper\n", "TO: Helper\n    INPUT:\n      name: user.name\n")
    sources = WRITER, shop("", memory, journey, "Rental"), HELPER
    await ride(await load(*sources, store=disk, tools=[stock], entry="Shop"))
    project = await load(store=disk, tools=[stock], entry="Rental")
    words = " ".join(await replies(project.conversation(user_id="ada"), "Hi", "city")).split()
    assert words[words.index("Ada") - 1] == first_to_know


async def test_a_domain_loads_its_facts_and_no_others(load, disk):
    memory = "recall:\n  - ON: session:start\n    ACTION: load_memory\n    DOMAIN: comfort\n"
    reader = shop("", memory, TELLS.replace("user.rides", "user"), "Rental")
    await ride(await load(WRITER, reader, store=disk, entry="Shop"))
    seen = await ride(await load(store=disk, entry="Rental"))
    assert json.loads(seen) == {"comfort": {"saddle": "gel", "bars": "low"}}


async def test_another_agents_sensitive_fact_is_recalled_but_kept_from_the_model(load, disk):
    declared = "persistent:\n  - user.rides\n    SENSITIVE: true\n"
    sources = shop(APPEND, declared), shop("", RECALLED, "", "Rental")
    await ride(await load(*sources, store=disk, entry="Shop"), "coast")
    model = talker("Hello.")
    project = await load(store=disk, entry="Rental", model=model)
    turn = await project.conversation(user_id="ada").send("Hi")
    assert events(turn, "memory_recall")[0]["loaded"] == ["user.rides"]
    assert "coast" not in context(model.prompts[0])


async def test_an_instruction_reaches_the_model_from_its_event_on(chat_with):
    memory = """
    recall:
      - ON: session:start
        INSTRUCTION: "Greet riders from {{town}}"
      - ON: tool:stock:after
        ACTION: prompt_llm
        INSTRUCTION: "Offer a helmet"
    """

    def stock():
        return {}

    model = talker(tool_call("stock"), "In stock.", "Bye.")
    source = shop("", memory, "TOOLS:\n  stock() -> object\n")
    chat = await chat_with(source, model=model, tools=[stock], variables={"town": "Bergen"})
    await replies(chat, "Any bikes?", "Good")
    assert all("Greet riders from Bergen" in each.system for each in model.prompts)
    assert [repr(each).count("Offer a helmet") for each in model.prompts] == [0, 1, 1]
