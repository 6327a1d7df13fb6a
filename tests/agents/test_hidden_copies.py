"""MODEL_VISIBLE: false follows a value to what it is filled from and copied to."""

from textwrap import dedent, indent

import pytest

from fanfold.testing import tool_call
from tests.agents.support import context, talker
from tests.agents.test_hidden_values import sent, shop

TOOLS = """
TOOLS:
  lookup(shop?: string) -> object
    effect: read_only
"""
TALK = '  talk:\n    REASONING: true\n    GOAL: "Chat"\n'


def flow(*steps):
    names = [*(f"step{at}" for at in range(len(steps))), "talk"]
    keys = (f"REASONING: false\n{each}\nTHEN: {names[at + 1]}\n" for at, each in enumerate(steps))
    listed = (f"  {names[at]}:\n{indent(each, '    ')}" for at, each in enumerate(keys))
    return "FLOW:\n" + "".join(listed) + TALK


def lookup_of(field):
    def lookup(shop=None):
        return {field: 731, "bike": "tandem"}

    return lookup


EACH = 'PARALLEL:\n  - CALL: lookup(shop)\n    FOR_EACH: shop IN ["a", "b"]\n    AS: found'
CALLS = [
    "CALL: lookup AS found",
    "DO:\n  - CALL: lookup AS found",
    "PARALLEL:\n  - CALL: lookup AS found",
]
MAPPED = "TRANSFORM: found AS row INTO rows\n  MAP:\n    n: row.ref\n    bike: row.bike"


@pytest.mark.parametrize(
    ("field", "steps"),
    [
        *(("ref", [call]) for call in (*CALLS, EACH)),
        *(("score", [call, "SET: ref = found.score"]) for call in CALLS),
        ("score", [EACH, "SET: ref = found[0].score"]),
        ("score", [CALLS[0], "SET: other = found", "SET: ref = other.score"]),
        ("score", [CALLS[0], "SET: ref = {n: COALESCE(found.score, 0)}"]),
        ("score", [CALLS[0], 'SET: ref = "{{found.score}}"']),
        ("score", ["CALL: lookup", "SET: ref = score"]),
        ("score", ["CALL: lookup", "SET: ref = lookup.score"]),
        ("ref", [CALLS[0], "SET: other = found.ref"]),
        ("ref", [EACH, "SET: first = found[0]"]),
        ("ref", [EACH, MAPPED]),
    ],
)
async def test_the_hidden_part_of_a_kept_result_is_left_out(chat_with, field, steps):
    model = talker(tool_call("lookup"), "Hello.")
    chat = await chat_with(shop(TOOLS, flow(*steps)), model=model, tools=[lookup_of(field)])
    await chat.send("Hi")
    assert "tandem" in context(model.prompts[0])
    assert "731" not in context(model.prompts[0])
    assert "731" not in sent(model)


async def test_on_result_hides_the_part_under_every_name_that_keeps_it(chat_with):
    tools = TOOLS + "    on_result:\n      SET: ref = result.score\n"
    model = talker("Hello.")
    source = shop(tools, flow(CALLS[0], "CALL: lookup"))
    await (await chat_with(source, model=model, tools=[lookup_of("score")])).send("Hi")
    assert '- found: {"bike": "tandem"}' in context(model.prompts[0])
    assert "731" not in sent(model)


async def test_a_result_that_is_hidden_whole_leaves_another_calls_result_alone(chat_with):
    model = talker("Hello.")
    source = shop(TOOLS, flow("CALL: lookup AS ref", CALLS[0]))
    await (await chat_with(source, model=model, tools=[lookup_of("score")])).send("Hi")
    assert '- found: {"score": 731, "bike": "tandem"}' in context(model.prompts[0])


@pytest.mark.parametrize("copy", ["SET: town = ref", "SET: town = found.ref, ref = town"])
async def test_a_declared_variable_shows_what_is_set_into_it(chat_with, copy):
    model = talker("Hello.")
    source = shop(TOOLS, flow(CALLS[0], "SET: ref = found.ref", copy))
    await (await chat_with(source, model=model, tools=[lookup_of("ref")])).send("Hi")
    assert "- town: 731" in context(model.prompts[0])


async def later_context(load, store, declared=""):
    """What the model knows in the conversation after the one that stored the value."""
    memory = f"""
    remember:
      - WHEN: ref IS SET
        STORE: {store}
    recall:
      - ON: session:start
        ACTION: inject_context
        PATHS: [user.last]
    """
    model = talker("Hello.", "Hello again.")
    project = await load(shop() + indent(dedent(memory) + declared, "  "), model=model)
    await project.conversation(user_id="ada", variables={"ref": 731, "town": "Bergen"}).send("Hi")
    await project.conversation(user_id="ada").send("Hi")
    return context(model.prompts[-1])


APPEND = "{value: %s, target: user.last, operation: append}"
DECLARED = "persistent:\n  - user.last\n"


@pytest.mark.parametrize("declared", ["", DECLARED])
@pytest.mark.parametrize(
    ("store", "known"),
    [
        ("ref -> user.last", "{}"),
        ("{n: ref, town: town} -> user.last", '{"last": {"town": "Bergen"}}'),
        ('"It was {{ref}}" -> user.last', "{}"),
        ("ref > 5 -> user.last", '{"last": true}'),
        (APPEND % "ref", "{}"),
        (APPEND % "{n: ref, town: town}", '{"last": [{"town": "Bergen"}]}'),
    ],
)
async def test_what_a_rule_remembers_of_it_stays_hidden(load, store, known, declared):
    assert f"- user: {known}\n" in await later_context(load, store, declared)


async def test_a_target_that_is_declared_visible_shows_it(load):
    declared = DECLARED + "    MODEL_VISIBLE: true\n"
    assert '{"last": 731}' in await later_context(load, "ref -> user.last", declared)
