import json
import logging

import pytest

from fanfold.engine.store import read_events
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel

COUNTER = """
AGENT: Counter
GOAL: "Count visits"
MEMORY:
  persistent:
    - PATH: stats.visits
      SCOPE: {scope}
      ACCESS: {access}
      DEFAULT_VALUE: 0
FLOW:
  count:
    REASONING: false
    SET: stats.visits = stats.visits + 1
    RESPOND: "{{{{stats.visits}}}}"
    THEN: COMPLETE
"""


async def visits(project, *users):
    return [(await project.conversation(user_id=user).send("Hi")).reply for user in users]


@pytest.mark.parametrize(
    ("scope", "access", "counts"),
    [
        ("user", "readwrite", "1 2 1 1 1"),
        ("project", "readwrite", "1 2 3 4 5"),
        ("execution_tree", "readwrite", "1 1 1 1 1"),
        ("project", "read", "1 1 1 1 1"),
    ],
)
async def test_memory_reaches_as_far_as_its_scope(load, scope, access, counts):
    project = await load(COUNTER.format(scope=scope, access=access))
    assert await visits(project, "ada", "ada", "bob", None, None) == counts.split()


async def test_memory_survives_a_restart_and_is_erased_with_its_user(load, disk):
    source = COUNTER.format(scope="user", access="readwrite")
    await visits(await load(source, store=disk), "ada", "bob")
    project = await load(source, store=disk)
    await project.forget(user_id="ada")
    assert await visits(project, "ada", "bob") == ["1", "2"]


LENDER = """
AGENT: Lender
GOAL: "Lend"
MEMORY:
  session:
    - tier
      INITIAL: "gold"
HANDOFF:
  - TO: Borrower
    RETURN: true
    CONTEXT:
      memory_grants:
        - path: tier
          access: {access}
FLOW:
  go:
    REASONING: false
    DO:
      - HANDOFF: Borrower
        RETURN: true
    RESPOND: "Now {{{{tier}}}}."
    THEN: COMPLETE

AGENT: Borrower
GOAL: "Borrow"
FLOW:
  go:
    REASONING: false
    SET:
      was = granted_memory.tier
      granted_memory.tier = "lead"
    RESPOND: "Was {{{{was}}}}."
    THEN: COMPLETE
"""


@pytest.mark.parametrize(("access", "now"), [("read", "gold"), ("readwrite", "lead")])
async def test_a_grant_is_written_back_only_if_it_may_be(chat_with, access, now):
    turn = await (await chat_with(LENDER.format(access=access))).send("Hi")
    assert turn.reply == f"Was gold.\n\nNow {now}."


BANK = """
AGENT: Bank
GOAL: "Check a card"
TOOLS:
  check(card: string) -> object
GATHER:
  card:
    prompt: "Which card?"
    validate: "^[0-9]{8}$"
    sensitive: true
    sensitive_display: mask
  reason:
    prompt: "Why?"
FLOW:
  ask:
    REASONING: false
    GATHER: [card]
    THEN: why
  why:
    REASONING: false
    GATHER: [reason]
    CALL: check
    RESPOND: "Card {{card}} is checked."
    THEN: COMPLETE
"""


@pytest.mark.parametrize("with_model", [False, True])
async def test_a_sensitive_value_is_kept_for_tools_and_from_everything_else(
    load, disk, caplog, with_model
):
    caplog.set_level(logging.DEBUG)
    checked, heard, runs = [], [], []

    def check(card):
        checked.append(card)
        return {"echo": card}

    def extract(prompt):
        (field,) = (name for name in prompt.output.schema["properties"])
        return {field: prompt.messages[-1].text.removeprefix("It is ")}

    for text in ("Hello", "It is 7788990", "It is 77889911", "Lost"):
        model = ScriptedModel(extract) if with_model else None
        project = await load(BANK, tools=[check], store=disk, model=model)
        heard += [event async for event in project.conversation("c").stream(text)]
        runs.append(heard[-1].data["turn"]["run"])

    store = open_store(disk)
    stored = [event for run in runs for event in await read_events(store, run)]
    await store.aclose()
    assert checked == ["77889911"]
    assert heard[-1].data["turn"]["reply"] == "Card ****9911 is checked."
    assert "778899" not in json.dumps([event.to_dict() for event in heard + stored]) + caplog.text


async def test_a_sensitive_value_stays_hidden_in_the_conversations_that_recall_it(load):
    source = """
    AGENT: Safe
    GOAL: "Keep a code"
    TOOLS:
      use(code: string) -> object
    MEMORY:
      session:
        - given
          SENSITIVE: true
      persistent:
        - PATH: user.code
    FLOW:
      keep:
        REASONING: false
        SET: user.code = COALESCE(plain, given, user.code)
        CALL: use
          WITH:
            code: user.code
        THEN: COMPLETE
    """
    used = []

    def use(code: str):
        used.append(code)

    project, shown = await load(source, tools=[use]), []
    for id, variables in enumerate([{"given": "zx-8841"}, {}, {"plain": "ab-1234"}, {}]):
        turn = await project.conversation(str(id), user_id="u", variables=variables).send("Hi")
        shown.append(used[-1] in str(turn.to_dict()))
    assert (used, shown) == (["zx-8841"] * 2 + ["ab-1234"] * 2, [False, False, True, True])
