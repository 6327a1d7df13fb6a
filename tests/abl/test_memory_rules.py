"""What `check` says of MEMORY."""

from textwrap import indent

import pytest

from tests.abl.compiling import agent, compiled

STORE = "remember:\n  - WHEN: true\n    STORE: 1 -> user.n\n"
BLOCK = "remember:\n  - WHEN: true\n    STORE:\n      value: 1\n      target: user.n\n"
APPEND = BLOCK + "      operation: append\n"
ON = "recall:\n  - ON: session:start\n"
INJECT = ON + "    ACTION: inject_context\n    PATHS: [user.n]\n"
PATH = "persistent:\n  - user.n\n"
VARIABLE = "session:\n  - n\n    INITIAL: 1\n"


def memory(text):
    return "MEMORY:\n" + indent(text, "  ")


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (STORE + "    TTL: 30", "FF_INVALID_VALUE", 7),
        (STORE + "    TTL: 0d", "FF_INVALID_VALUE", 7),
        (PATH + "    TTL: soon", "FF_INVALID_VALUE", 6),
        ("remember:\n  - STORE: 1 -> user.n", "FF_MISSING_KEY", 5),
        ("remember:\n  - WHEN: true", "FF_MISSING_KEY", 5),
        (STORE.replace("->", "to"), "FF_SYNTAX", 6),
        (STORE.replace("user.n", "user n"), "FF_SYNTAX", 6),
        (BLOCK.replace("      value: 1\n", ""), "FF_MISSING_KEY", 6),
        (BLOCK + "      operation: merge", "FF_INVALID_VALUE", 9),
        (BLOCK + "      unique: true", "FF_UNSUPPORTED", 9),
        (STORE + "    unique: true", "FF_UNKNOWN_KEY", 7),
        (APPEND + "      maxSize: 0", "FF_INVALID_VALUE", 10),
        (APPEND + "      maxSize: 1001", "FF_INVALID_VALUE", 10),
        (STORE + PATH + "    ACCESS: read", "FF_INVALID_VALUE", 6),
        (STORE + "persistent:\n  - user", "FF_INVALID_VALUE", 6),
        (APPEND + PATH + "    TYPE: string", "FF_INVALID_VALUE", 6),
        ('recall:\n  - ON_START: "Load it"', "FF_INVALID_VALUE", 5),
        (INJECT.replace("session:start", "ON_START"), "FF_INVALID_VALUE", 5),
        (INJECT.replace("session:start", "tool:stock:before"), "FF_INVALID_VALUE", 5),
        (INJECT.replace("session:start", "step:enter:*"), "FF_INVALID_VALUE", 5),
        (INJECT.replace("inject_context", "inject"), "FF_INVALID_VALUE", 6),
        (INJECT.replace("[user.n]", "[]"), "FF_SYNTAX", 7),
        (INJECT + PATH + "    ACCESS: write", "FF_INVALID_VALUE", 5),
        (INJECT + "    DOMAIN: bikes", "FF_UNSUPPORTED", 8),
        (ON, "FF_MISSING_KEY", 5),
        (ON + "    ACTION: load_memory", "FF_MISSING_KEY", 5),
        (ON + "    ACTION: load_memory\n    DOMAIN:", "FF_MISSING_KEY", 5),
        (ON + "    ACTION: load_memory\n    DOMAIN: bikes", "FF_IDLE_RECALL", 5),
        (INJECT.replace("session:start", "tool:*:after"), "FF_IDLE_RECALL", 5),
        (INJECT.replace("session:start", "agent:Till:after"), "FF_IDLE_RECALL", 5),
        (INJECT.replace("session:start", "step:exit:pay"), "FF_IDLE_RECALL", 5),
        (INJECT.replace("session:start", "entity:bike:extracted"), "FF_IDLE_RECALL", 5),
        ('recall:\n  - ON: session:end\n    INSTRUCTION: "Wave"', "FF_IDLE_RECALL", 5),
        (VARIABLE + "    MODEL_WRITERS: [desk]", "SESSION_MODEL_WRITER_UNKNOWN", 7),
        (VARIABLE + "    MODEL_WRITERS: Desk", "MEMORY_MODEL_WRITERS_INVALID", 7),
        (VARIABLE + "    MODEL_WRITERS: [*]", "MEMORY_MODEL_WRITERS_INVALID", 7),
        (VARIABLE + "    MODEL_WRITERS:", "MEMORY_MODEL_WRITERS_INVALID", 7),
        (VARIABLE + "    MODEL_VISABLE: false", "FF_INEFFECTIVE_GUARD", 7),
        (VARIABLE + "    MODEL_VISIBLE:false", "FF_INEFFECTIVE_GUARD", 7),
        (VARIABLE + "  MODEL_VISIBLE: false", "FF_INEFFECTIVE_GUARD", 7),
        (VARIABLE + "MODEL_WRITERS: []", "FF_INEFFECTIVE_GUARD", 7),
        ("session:\n  - n.*\n    MODEL_VISIBLE: false", "FF_SYNTAX", 5),
        ("reads:\n  - n[0]\n    MODEL_VISIBLE: false", "FF_SYNTAX", 5),
    ],
)
def test_a_fault_is_reported_once_on_its_line(text, code, line):
    found = compiled(memory(text)).diagnostics
    assert [(each.code, each.line) for each in found] == [(code, line)]


def test_writers_may_be_listed_one_a_line_and_are_not_checked_in_a_lone_file():
    desk = agent(memory(VARIABLE + "    model_writers:\n      - Desk\n      - Till"))
    assert list(desk.memory.session["n"].model_writers) == ["Desk", "Till"]


def test_declaring_a_name_again_keeps_its_protections():
    first = "reads:\n  - user.n\n    MODEL_VISIBLE: false\n    MODEL_WRITERS: []\n"
    item = agent(memory(first + "writes:\n  - user.n")).memory.persistent["user.n"]
    assert (item.access, item.model_visible, item.model_writers) == ("readwrite", False, {})


def test_routes_that_copy_a_hidden_value_into_itself_compile():
    route = "DELEGATE:\n  - TO: Till\n    INPUT:\n      m.a: n\n    RETURNS:\n      m: n\n"
    text = memory("session:\n  - n.x\n    MODEL_VISIBLE: false\n") + route
    program = compiled(text + 'AGENT: Till\nGOAL: "Take money"\n').program
    assert {"m.a.x", "m.a.a.x"} <= program.access("Till").hidden


@pytest.mark.parametrize(
    ("kind", "question", "on_result", "warns"),
    [
        ("tool_input", "Is the risk too high?", "", True),
        ("tool_output", "Is the risk too high?", "", True),
        ("tool_output", "Is the score too high?", "risk = result.score", True),
        ("tool_output", "Is it rude?", "risk = result", True),
        ("output", "Does it give away `risk`?", "", True),
        ("output", "Does it give away risk.band?", "", True),
        ("output", "Is there a risk of harm?", "", False),
        ("tool_output", "Is the score too high?", "", False),
    ],
)
def test_an_llm_check_of_a_hidden_value_is_warned_of(kind, question, on_result, warns):
    text = memory("session:\n  - risk\n    MODEL_VISIBLE: false\n")
    text += "TOOLS:\n  rate(risk: number) -> {risk: number, score: number}\n"
    text += f"    on_result:\n      SET: {on_result}\n" if on_result else ""
    text += f'GUARDRAILS:\n  safe:\n    kind: {kind}\n    llm_check: "{question}"\n'
    assert ("FF_BLIND_GUARDRAIL" in [each.code for each in compiled(text).diagnostics]) == warns
