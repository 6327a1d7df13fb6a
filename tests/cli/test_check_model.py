"""`fanfold check --model`."""

from pathlib import Path

from fanfold.testing import ScriptedEndpoint, http_error, tool_call
from tests.cli.commands import finish, start


def able(prompt):
    if prompt.output:
        return {"colour": "green"}
    asks = prompt.tools and prompt.messages[-1].role == "user"
    return tool_call(prompt.tools[0].name, number="1042") if asks else "One two three"


def check(script, *arguments):
    with ScriptedEndpoint(script) as endpoint:
        return finish(start("check", "--model", *arguments, env=endpoint.env))


def test_it_says_what_works_what_was_adjusted_and_what_that_cost():
    done = check(able, "openai/gpt-6-astra")
    assert (done.status, done.out.count("✓"), done.err) == (0, 4, "")
    assert "used the Responses API; left out temperature" in done.out
    assert "openai/gpt-6-astra works (5 calls, " in done.out
    assert "$0.00" in done.out


def test_it_says_what_to_change_for_a_model_of_the_project():
    Path("desk").mkdir()
    Path("desk/fanfold.toml").write_text('[models.mine]\nmodel = "openai/small"\n')
    done = check("Just words", "mine", "desk", "--json")
    found = {each["check"]: (each["works"], each["change"]) for each in done.values}
    assert (done.status, [works for works, _ in found.values()]) == (1, [True, False, False, True])
    assert "price" in found["text"][1]
    assert "tool calling" in found["tool"][1]


def test_a_refused_key_ends_it_after_one_call():
    done = check([http_error(401, "Incorrect API key")], "openai/small")
    assert (done.status, done.out.count("✗"), "Set a valid key" in done.out) == (1, 1, True)


def test_a_missing_key_is_named():
    done = finish(start("check", "--model", "claude-sonnet-5"))
    assert (done.status, "set ANTHROPIC_API_KEY" in done.err) == (2, True)
