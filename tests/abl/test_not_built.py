"""What fanfold does not run is an error where it would protect something, else a warning."""

import pytest

from tests.abl.compiling import compiled

TOOL = "TOOLS:\n  look(card: string) -> object\n"
FIELD = 'GATHER:\n  card:\n    prompt: "Which card?"\n'
HTTP = TOOL + '    endpoint: "https://bikes.example"\n    method: get\n    auth_config:\n'
BUTTON = 'ON_START:\n  RESPOND: "Pick"\n    ACTIONS:\n      - ID: one\n'
FLOW = "FLOW:\n  only:\n    REASONING: false\n"
HANDLER = "RETURN_HANDLERS:\n  back:\n"


def on_last_line(text):
    last = text.count("\n") + 3
    return [(d.severity, d.code) for d in compiled(text).diagnostics if d.line == last]


@pytest.mark.parametrize(
    "text",
    [
        TOOL + "    pii_access: tools",
        TOOL + "    process: {before: {require: params.card IS SET}}",
        TOOL + "    identity_tier_required: 2",
        TOOL + "    parameters:\n      card:\n        sensitive: true",
        FIELD + "    pii_type: credit_card",
        FIELD + "CONSTRAINTS:\n  - REQUIRE card IS SET\n    ON_FAIL: REDACT",
    ],
)
def test_a_protection_that_would_not_run_is_an_error(text):
    assert on_last_line(text) == [("error", "FF_INEFFECTIVE_GUARD")]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (FIELD + "    sensitive: true\n    pii_type: credit_card", "FF_UNSUPPORTED"),
        (FIELD + "    type: number\n    validate: min(1)", "FF_REJECTS_EVERY_VALUE"),
        (FIELD + '    type: integer\n    validate: "^[0-9]$"', "FF_REJECTS_EVERY_VALUE"),
        (FLOW + FIELD + "    prompt_mode: extract_only", "FF_UNSUPPORTED"),
        (HTTP + "      audience: shop", "FF_UNKNOWN_KEY"),
        (BUTTON + "        TYPE: select", "FF_UNSUPPORTED"),
        (HANDLER + "    CONTINUE: false", "FF_UNSUPPORTED"),
    ],
)
def test_a_value_without_effect_is_a_warning(text, code):
    assert on_last_line(text) == [("warning", code)]


@pytest.mark.parametrize(
    "text",
    [
        TOOL + "    parameters:\n      card:\n        sensitive: false",
        HTTP + "      headerName: X-Key",
        BUTTON + "        TYPE: button",
        HANDLER + "    CONTINUE: true",
    ],
)
def test_a_value_that_holds_anyway_gets_no_diagnostic(text):
    assert on_last_line(text) == []
