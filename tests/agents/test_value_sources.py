"""`satisfied_by`, against each way that a value can reach a field."""

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.abl.compiling import codes
from tests.agents.support import events, offered, replies

ASKED = "Which code?"
TOOLS = "TOOLS:\n  fetch() -> {code: string}\n"


def vault(sources, before="", more="", pattern=False):
    """A flow that runs `before`, needs a code from one of `sources`, and then shows it."""
    keys = "".join(f"    {line}\n" for line in before.splitlines())
    shape = '    extraction_pattern: "[A-Z]\\d"\n' * pattern
    return (
        f'AGENT: Vault\nGOAL: "Open the vault"\n{TOOLS}{more}'
        f'GATHER:\n  code:\n    prompt: "{ASKED}"\n    satisfied_by: [{sources}]\n{shape}'
        f"FLOW:\n  first:\n    REASONING: false\n{keys}    THEN: ask\n"
        "  ask:\n    REASONING: false\n    GATHER: [code]\n    THEN: show\n"
        '  show:\n    REASONING: false\n    RESPOND: "={{code}}"\n    THEN: COMPLETE\n'
    )


def fetch():
    return {"code": "T1"}


REMEMBERED = "MEMORY:\n  persistent:\n    - code\n      DEFAULT: T1\n      ACCESS: {}\n"
WAYS = {
    "variables": ("system", {"variables": {"code": "T1"}}, {}),
    "context": ("system", {"context": {"code": "T1"}}, {}),
    "session": ("system", {"context": {"pin": "T1"}}, {"before": "SET: code = session.pin"}),
    "constant": ("system", {}, {"before": 'SET: code = "T1"'}),
    "initial": ("system", {}, {"more": 'MEMORY:\n  session:\n    - code\n      INITIAL: "T1"\n'}),
    "read-only memory": ("system", {}, {"more": REMEMBERED.format("read")}),
    "writable memory": (None, {}, {"more": REMEMBERED.format("readwrite")}),
    "result": ("authoritative_tool", {}, {"before": "CALL: fetch"}),
    "named result": (
        "authoritative_tool",
        {},
        {"before": "DO:\n  - CALL: fetch() AS got\n  - SET: code = got.code"},
    ),
    "input": ("user_input", {}, {"before": "SET: code = turn_input"}),
    "input beside a result": (
        None,
        {},
        {"before": 'DO:\n  - CALL: fetch() AS got\n  - SET: code = got.code == input ? input : ""'},
    ),
}


@pytest.mark.parametrize("allowed", ["user_input", "authoritative_tool", "system"])
@pytest.mark.parametrize("way", WAYS)
async def test_a_value_counts_only_from_a_listed_source(chat_with, way, allowed):
    source, opening, parts = WAYS[way]
    chat = await chat_with(vault(allowed, **parts), tools=[fetch], **opening)
    assert await replies(chat, "T1") == ["=T1" if source == allowed else ASKED]


@pytest.mark.parametrize("way", [way for way in WAYS if way != "input"])
async def test_the_customer_answers_in_place_of_a_refused_value(chat_with, way):
    _, opening, parts = WAYS[way]
    chat = await chat_with(vault("user_input", **parts), tools=[fetch], **opening)
    assert await replies(chat, "hi", "C7") == [ASKED, "=C7"]


async def test_a_refusal_is_traced_without_the_value(chat_with):
    chat = await chat_with(vault("user_input", "CALL: fetch"), tools=[fetch])
    assert events(await chat.send("hi"), "gather_source_refused") == [
        {"agent": "Vault", "field": "code", "sources": ["authoritative_tool"]}
    ]


async def test_a_tool_does_not_replace_what_the_customer_gave(chat_with):
    source = vault("user_input").replace('    RESPOND: "=', '    CALL: fetch\n    RESPOND: "=')
    assert await replies(await chat_with(source, tools=[fetch]), "hi", "C7") == [ASKED, "=C7"]


async def test_an_answer_does_not_fill_a_field_that_is_not_the_customers(chat_with):
    chat = await chat_with(vault("authoritative_tool, system"), tools=[fetch])
    said = await replies(chat, "hi", "C7")
    assert said[-1] == f"I can't take the code from a message.\n\n{ASKED}"


async def test_a_correction_does_not_replace_a_tools_value_even_after_a_restart(load, disk):
    source = vault("authoritative_tool", "CALL: fetch", pattern=True).replace(
        "GATHER: [code]", "GATHER: [code, note]\n    CORRECTIONS: true"
    )
    said = []
    for message in ("hi", "no wait, the code is C7", "none"):
        project = await load(source, tools=[fetch], store=disk)
        said += await replies(project.conversation("c"), message)
    assert "=T1" in said
    assert not any("C7" in reply for reply in said)


async def test_a_model_fills_a_field_only_with_what_the_customer_wrote(chat_with):
    chat = await chat_with(vault("user_input"), model=ScriptedModel(lambda _: {"code": "M9"}))
    said = await replies(chat, "hi", "use my usual one", "I think it was m-9")
    assert said == [ASKED, ASKED, "=M9"]


def thinker(sources, more=""):
    return (
        f'AGENT: Vault\nGOAL: "Open the vault"\nEXECUTION:\n  inline_gather: true\n{TOOLS}{more}'
        f'GATHER:\n  code:\n    prompt: "{ASKED}"\n    satisfied_by: [{sources}]\n'
        'COMPLETE:\n  - WHEN: code IS SET\n    RESPOND: "={{code}}"\n'
    )


@pytest.mark.parametrize("allowed", ["user_input", "authoritative_tool", "system"])
async def test_a_models_own_write_fills_no_such_field(chat_with, allowed):
    model = ScriptedModel([tool_call("record_fields", code="M9"), "Go on."])
    assert await replies(await chat_with(thinker(allowed), model=model), "hi") == ["Go on."]


async def test_a_model_cannot_write_it_by_way_of_another_variable(chat_with):
    more = "MEMORY:\n  session:\n    - guess\nHOOKS:\n  before_turn:\n    SET: code = guess\n"
    model = ScriptedModel([tool_call("__set_context__", guess="M9"), "Go on.", "Go on."])
    chat = await chat_with(thinker("system", more), model=model)
    assert await replies(chat, "hi", "well?") == ["Go on.", "Go on."]


async def test_a_model_may_call_the_tool_that_fills_it(chat_with):
    more = "    on_result:\n      SET:\n        code: result.code\n"
    model = ScriptedModel([tool_call("fetch"), "Done."])
    chat = await chat_with(thinker("authoritative_tool", more), model=model, tools=[fetch])
    assert await replies(chat, "hi") == ["=T1"]
    assert "fetch" in offered(model.prompts[0])


def desk(before, route="HANDOFF:\n  - TO: Vault\n    PASS: [code]\n", then="HANDOFF: Vault"):
    return (
        f'AGENT: Desk\nGOAL: "Help"\n{TOOLS}{route}'
        f"FLOW:\n  first:\n    REASONING: false\n    {before}\n    THEN: second\n"
        f"  second:\n    REASONING: false\n    DO:\n      - {then}\n"
    )


@pytest.mark.parametrize("allowed", ["user_input", "authoritative_tool", "system"])
@pytest.mark.parametrize(
    ("before", "source"), [('SET: code = "T1"', "system"), ("CALL: fetch", "authoritative_tool")]
)
@pytest.mark.parametrize(
    "route",
    [
        ("HANDOFF:\n  - TO: Vault\n    PASS: [code]\n", "HANDOFF: Vault"),
        ("HANDOFF:\n  - TO: Vault\n", "HANDOFF: Vault"),
        ("DELEGATE:\n  - AGENT: Vault\n    INPUT: {code: code}\n", "DELEGATE: Vault"),
    ],
    ids=["passed", "inherited", "input"],
)
async def test_a_passed_value_keeps_its_source(chat_with, route, before, source, allowed):
    chat = await chat_with(desk(before, *route), vault(allowed), tools=[fetch], entry="Desk")
    turn = await chat.send("hi")
    steps = [each["step"] for each in events(turn, "flow_step") if each["agent"] == "Vault"]
    assert ("show" in steps) == (source == allowed)


@pytest.mark.parametrize(("allowed", "reply"), [("authoritative_tool", "=T1"), ("system", ASKED)])
async def test_a_returned_value_keeps_its_source(chat_with, allowed, reply):
    clerk = (
        f'AGENT: Clerk\nGOAL: "Fetch"\n{TOOLS}'
        "FLOW:\n  only:\n    REASONING: false\n    CALL: fetch\n    THEN: COMPLETE\n"
    )
    route = "DELEGATE:\n  - AGENT: Clerk\n    RETURNS: {code: code}\n"
    source = vault(allowed, "DO:\n  - DELEGATE: Clerk\n    RETURN: true", route)
    chat = await chat_with(source, clerk, tools=[fetch], entry="Vault")
    assert await replies(chat, "hi") == [reply]


ROUTER = 'SUPERVISOR: Desk\nGOAL: "Route"\nHANDOFF:\n  - TO: Vault\n    PASS: [code]\n'


def routing(**arguments):
    call = tool_call("handoff_to_Vault", request="open it with M9", **arguments)
    return ScriptedModel(lambda prompt: {} if prompt.output else call)


@pytest.mark.parametrize("allowed", ["user_input", "authoritative_tool", "system"])
async def test_a_routing_call_cannot_supply_it(chat_with, allowed):
    source = vault(allowed, pattern=True).replace("FLOW:\n", "FLOW:\n  entry_point: ask\n")
    chat = await chat_with(ROUTER, source, model=routing(code="M9"))
    assert (await chat.send("open it")).reply.endswith(ASKED)


async def test_a_routing_call_may_relay_what_the_customer_wrote(chat_with):
    source = vault("user_input", pattern=True).replace("FLOW:\n", "FLOW:\n  entry_point: ask\n")
    chat = await chat_with(ROUTER, source, model=routing(code="M9"))
    assert await replies(chat, "open it with M9") == ["=M9"]


async def test_a_routing_call_cannot_supply_the_supervisors_own_field(chat_with):
    own = f'GATHER:\n  code:\n    prompt: "{ASKED}"\n    satisfied_by: [user_input]\n'
    plain = vault("").replace("    satisfied_by: []\n", "")
    chat = await chat_with(ROUTER + own, plain, model=routing(code="M9"))
    assert await replies(chat, "open it", "C7") == [ASKED, "=C7"]


@pytest.mark.parametrize("listed", ["[]", "[user]", "[user_input, tool]"])
def test_an_unknown_source_is_an_error(listed):
    found = codes(f"GATHER:\n  code:\n    required: false\n    satisfied_by: {listed}")
    assert found == ["FF_INVALID_VALUE"]
