"""What calls cost, from the price to each place that shows it."""

from pathlib import Path

import pytest

from fanfold import PipelineFailure, Project, agent, run
from fanfold.engine.usage import Usage
from fanfold.models import Reply
from fanfold.models.prices import Price
from fanfold.testing import ScriptedEndpoint
from tests.cli.commands import finish, start
from tests.models.support import HELLO, model_at, said, serving

USED = Usage.of_call("x", 100_000, 10_000, cached_input_tokens=60_000, cache_write_tokens=20_000)


@pytest.mark.parametrize(
    ("name", "price", "cost"),
    [
        ("claude-haiku-4-5", None, 0.02 + 0.006 + 0.025 + 0.05),
        ("openai/gpt-4o-mini", None, 0.006 + 0.0045 + 0.006),
        ("claude-haiku-4-5", Price(2, 10), 0.3),
        ("anthropic/mine", Price(2, 10, cached_input=0, cache_write=4), 0.22),
        ("openai/mine", None, None),
        ("ollama/gpt-4o-mini", None, None),
    ],
)
async def test_cached_tokens_have_their_own_price(name, price, cost):
    with ScriptedEndpoint([Reply("ok", usage=USED)]) as endpoint:
        usage = (await model_at(endpoint.url, name, price=price).complete(HELLO)).usage
    assert usage.to_dict()["cost_usd"] == (cost and pytest.approx(cost))


@pytest.mark.parametrize(("price", "cost"), [(Price(1, 1), None), (Price(0, 0), 0)])
async def test_a_call_that_was_not_counted_is_not_taken_for_free(price, cost):
    async with serving(said({"content": "ok"})) as server:
        assert (await model_at(server.url, price=price).complete(HELLO)).usage.cost_usd == cost


@pytest.fixture
def priced():
    """A project whose model `own` costs $0.11 a call, and whose `other` has no price."""
    with ScriptedEndpoint(lambda _: Reply("ok", usage=USED)) as endpoint:
        Path("fanfold.toml").write_text(
            f'model = "own"\n[models.other]\nmodel = "openai/other"\nbase_url = "{endpoint.url}"\n'
            f'[models.own]\nmodel = "openai/own"\nbase_url = "{endpoint.url}"\n'
            "price = { input = 1, output = 1 }\n"
        )
        yield


def speaker(name, model, returns=str):
    def speak(text: str) -> returns:
        """Speak."""

    speak.__name__ = name
    return agent(model, retry=1)(speak)


def test_a_run_adds_up_its_calls_and_is_listed_with_them_though_it_failed(priced):
    usage = run(speaker("a", "own") >> speaker("b", "own"), run_id="known", text="Hi").usage
    assert usage["cost_usd"] == usage["by_model"]["own"]["cost_usd"] == 0.22
    mixed = run(speaker("a", "own") >> speaker("b", "other"), run_id="mixed", text="Hi").usage
    assert (mixed["cost_usd"], mixed["by_model"]["own"]["cost_usd"]) == (None, 0.11)
    with pytest.raises(PipelineFailure):
        run(speaker("a", "own", int), run_id="failed", text="Hi")
    listed = {each["run"]: each["cost_usd"] for each in finish(start("runs", "--json")).values}
    assert listed == {"known": 0.22, "mixed": None, "failed": 0.11}
    table = finish(start("runs")).out
    assert ("$0.22" in table, "unknown" in table) == (True, True)
    assert "$0.11" in finish(start("trace", "failed")).out


async def test_a_turn_has_its_cost(priced):
    Path("a.agent.abl").write_text('AGENT: Help\nGOAL: "Answer"\n')
    async with Project.load(".") as project:
        turn = await project.conversation().send("Any offers?")
    assert turn.usage.cost_usd == turn.to_dict()["usage"]["cost_usd"] == 0.11
