"""Any text gives a program or diagnostics: never an exception, and never a hang."""

import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.abl import compile_sources, render
from fanfold.abl.expressions.functions import FUNCTIONS
from fanfold.abl.program import Env
from tests.abl.compiling import HEADER, codes, compiled, condition, template, value

ROWS = Path(__file__).with_name("rental.abl").read_text(encoding="utf-8").splitlines()
KEYS = sorted({row.strip(" -").partition(":")[0] for row in ROWS if ":" in row})
VALUES = sorted(
    {row.partition(": ")[2] for row in ROWS} | {"|", "-", "[", "{", '"', "{a}", "1e999"}
)
ENV = Env({"a": 1, "s": "text", "l": [1, {"k": None}], "m": {"k": []}, "input": "\ud800 hi"})
OPERANDS = ["a", "s", "l", "m", "input", "nil", "0", "-1", "2.5", "1e308", '""', '"("', "true"]
TOKENS = [
    *OPERANDS,
    *"+-*/%()[]{},.:?<!|'\"\\=",
    *("==", "!=", ">=", "&&", "||", "//", "{{", "}}"),
    *("NOT", "AND", "IN", "IS SET", "IS", "IMPLIES", "contains", "matches", "abl.", "size("),
    *("{{#if ", "{{/if}}", "{{else}}", "{{#each ", "{{/each}}", "this"),
]
SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def check(text):
    result = compile_sources({"desk.abl": text})
    assert result.program.agents or result.diagnostics or "PROFILE" in text or "TOOLS" in text
    for found in result.diagnostics:
        assert min(found.line, found.column) >= 1
        assert render(found, text).replace("\n", "").isprintable()


def mutated(chance):
    rows = list(ROWS)
    for _ in range(chance.randint(1, 25)):
        at = chance.randrange(len(rows))
        row = rows[at]
        margin = row[: len(row) - len(row.lstrip(" -"))]
        key, _, rest = row[len(margin) :].partition(":")
        rows[at : at + 1] = chance.choice(
            [
                [],
                [row, chance.choice(rows)],
                [row[: chance.randint(0, len(row))]],
                [" " * chance.randint(0, 8) + chance.choice(["", "- ", "- - "]) + row.strip(" -")],
                [f"{margin}{chance.choice(KEYS)}:{rest}"],
                [f"{margin}{key}: {chance.choice(VALUES)}"],
                [row, f"{' ' * len(margin)}{chance.choice(KEYS)}: {chance.choice(VALUES)}"],
                [row, " " * (len(margin) + 2) + "-"],
            ]
        )
    return "\n".join(rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_agent(seed):
    chance = random.Random(seed)
    for _ in range(40):
        check(mutated(chance))


@SEEDED
@given(st.text() | st.text(" \t\r\n-:|>#'\"[]{}aA\x00\x1b"))
def test_any_lines(text):
    check(text)
    check(f"{HEADER}FLOW:\n {text}")


@SEEDED
@given(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=12).map(" ".join))
def test_any_expression_or_template(source):
    value(source).evaluate(ENV)
    assert condition(source).holds(ENV) in (True, False)
    assert isinstance(template("x" + source).render(ENV), str)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not name.startswith("abl.")])
def test_any_arguments(name):
    chance = random.Random(name)
    calls = [f"{name}({', '.join(chance.choices(OPERANDS, k=n % 4))})" for n in range(40)]
    assert isinstance(template("".join(f"{{{{{call}}}}}" for call in calls)).render(ENV), str)


@pytest.mark.parametrize("operator", ["+", "*", "AND", "||", "IMPLIES"])
def test_a_long_chain_of_operators_is_not_nesting(operator):
    source = f" {operator} ".join(["a"] * 3000)
    assert condition(source).holds(ENV)


@pytest.mark.parametrize(
    "nest",
    [
        lambda n: "COMPLETE:\n  - WHEN: " + "(" * n + "true" + ")" * n,
        lambda n: "COMPLETE:\n  - WHEN: " + "NOT " * n + "true",
        lambda n: "ON_START:\n  SET: x = " + "[" * n + "]" * n,
        lambda n: "ON_START:\n  SET: x = l" + "[0]" * n,
        lambda n: "ON_START:\n" + "".join(" " * (2 + i) + "DO:\n" for i in range(n)),
        lambda n: "PERSONA: " + "{{#if a}}" * n + "{{/if}}" * n,
        lambda n: "TOOLS:\n  f() -> " + "{a: " * n + "string" + "}" * n,
        lambda n: "ON_START:\n  SET:\n" + "".join(" " * (4 + i) + "a:\n" for i in range(n)),
    ],
)
def test_nesting_is_refused_past_its_limit(nest):
    assert codes(nest(60)) == []
    assert codes(nest(70)) == codes(nest(1000)) == ["FF_LIMIT"]
    assert codes(nest(70), max_depth=100) == []
    assert set(codes(nest(1000), max_depth=5000)) <= {"FF_LIMIT"}


def test_a_file_past_the_size_limit_is_refused():
    (found,) = compiled("#" * 1_000_000).diagnostics
    assert (found.code, "1,000,000" in found.message) == ("FF_LIMIT", True)
    assert codes("#" * 1_000_000, max_bytes=2_000_000) == []
