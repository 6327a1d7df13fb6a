"""A run makes no call again that may have acted, until an operator has settled it."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from pydantic import BaseModel

from fanfold import PipelineFailure, agent, resume, run, step
from fanfold.cli.app import invoke
from fanfold.testing import ScriptedModel, http_error, tool_call


class Receipt(BaseModel):
    number: int


@pytest.fixture
def doubts(capfd):
    def listed():
        capfd.readouterr()
        assert invoke(["doubts", "--json"]) == 0
        return [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    return listed


def charging(calls, *, hangs=1, **options):
    @step(side_effects=True, timeout=0.2, **options)
    async def charge(amount: int) -> Receipt:
        """Charge the card."""
        calls.append(amount)
        if len(calls) <= hangs:
            await asyncio.Event().wait()
        return Receipt(number=len(calls))

    return charge


@pytest.mark.parametrize("idempotent", [False, True])
def test_no_fallback_stands_in_for_a_step_that_may_have_acted(idempotent):
    @step
    def other_bank(amount: int) -> Receipt:
        calls.append("other")
        return Receipt(number=0)

    calls = []
    with pytest.raises(PipelineFailure, match="timed out"):
        run(charging(calls, fallback=other_bank, idempotent=idempotent, retry=1), amount=40)
    assert calls == [40]


@pytest.mark.parametrize("marked", [False, True])
def test_a_side_effect_that_cannot_be_journaled_is_not_made_in_a_step_that_may_run_again(marked):
    @step(side_effects=True)
    def charge(amount: int) -> None:
        calls.append(amount)

    async def checkout(amount: int) -> None:
        charge(amount)  # on the run's own loop, where it cannot wait for the store
        raise ValueError("no receipt")

    calls, outer = [], step(side_effects=marked)(checkout)
    with pytest.raises(PipelineFailure, match="in doubt" if marked else "mark checkout"):
        run(outer, amount=40)
    assert calls == [40] * marked
    charge(1)
    assert calls[-1] == 1


def test_a_side_effect_is_not_made_inside_a_plain_tool():
    def pay(amount: int) -> Receipt:
        """Pay."""
        return charging(calls)(amount)

    @agent(tools=[pay], model=ScriptedModel([tool_call("pay", amount=40), "No luck."]))
    def clerk(request: str) -> str:
        """Serve."""

    calls = []
    assert (run(clerk, request="Pay").output, calls) == ("No luck.", [])
    assert "mark pay with side_effects" in clerk.model.prompts[-1].messages[-1].text


def test_a_step_whose_result_cannot_be_stored_does_not_run_on_each_resume(doubts):
    @step(side_effects=True)
    def stamp(text: str) -> dict:
        calls.append(text)
        return {"day": date.today()}

    calls = []
    for _ in range(3):
        with pytest.raises(PipelineFailure, match="in doubt"):
            run(stamp, run_id="r", text="a")
    assert calls == ["a"]
    assert [(each["run"], each["arguments"]) for each in doubts()] == [("r", {"text": "a"})]
    assert invoke(["prune", "--older-than", "0s"]) == 0
    assert doubts() == []


@pytest.mark.parametrize(
    ("settlement", "number", "made"),
    [(["not-done"], 2, 2), (["done", "--result", '{"number": 77}'], 77, 1)],
)
def test_a_run_goes_on_once_its_call_is_settled(doubts, settlement, number, made):
    charge = charging(calls := [])
    with pytest.raises(PipelineFailure):
        run(charge, run_id="r", amount=40)
    with pytest.raises(PipelineFailure, match="fanfold settle"):
        resume(charge, "r", retry_failed=True, allow_changes=True, amount=41)
    assert invoke(["settle", doubts()[0]["key"], *settlement]) == 0
    assert resume(charge, "r", allow_changes=True, amount=40).output == Receipt(number=number)
    assert (len(calls), doubts()) == (made, [])


def test_a_settlement_whose_result_does_not_fit_can_be_given_again(doubts):
    charge = charging(calls := [])
    with pytest.raises(PipelineFailure):
        run(charge, run_id="r", amount=40)
    invoke(["settle", doubts()[0]["key"], "done"])
    with pytest.raises(PipelineFailure, match="no result that fits"):
        resume(charge, "r")
    invoke(["settle", doubts()[0]["key"], "done", "--result", '{"number": 5}'])
    assert (resume(charge, "r").output, calls) == (Receipt(number=5), [40])


@pytest.mark.parametrize(
    "left", ["status = 'started'", "value = replace(value, 'in_doubt', 'timeout')"]
)
def test_a_call_of_which_an_earlier_release_left_only_a_record_can_be_settled(doubts, left):
    charge = charging(calls := [])
    with pytest.raises(PipelineFailure):
        run(charge, run_id="r", amount=40)
    with closing(sqlite3.connect(".fanfold/store.db")) as db:
        db.executescript(f"DELETE FROM side_effects; UPDATE records SET {left}")
    with pytest.raises(PipelineFailure, match="in doubt"):
        resume(charge, "r")
    invoke(["settle", doubts()[0]["key"], "not-done"])
    assert (resume(charge, "r").output, calls) == (Receipt(number=2), [40, 40])


def test_equal_items_of_a_map_each_act():
    charge = charging(calls := [], hangs=0)
    run(charge.map(), amount=[40, 40, 40])
    assert calls == [40, 40, 40]


def test_an_agent_does_not_repeat_a_call_in_doubt(doubts):
    model = ScriptedModel([tool_call("charge", amount=40)] * 3 + ["Nobody knows."])

    @agent(model, tools=[charging(calls := [])])
    def clerk(ticket: str) -> str: ...

    assert run(clerk, ticket="pay").output == "Nobody knows."
    assert (calls, len(doubts())) == ([40], 1)


def test_an_agent_that_repeats_a_call_in_one_round_acts_once():
    same, other = tool_call("charge", amount=40), tool_call("charge", amount=5)

    @agent(ScriptedModel([[same, other, same], "Paid."]), tools=[charging(calls := [], hangs=0)])
    def clerk(ticket: str) -> str: ...

    run(clerk, ticket="pay")
    assert sorted(calls) == [5, 40]


def clerks(charge, spare_model):
    @agent(spare_model, tools=[charge], retry=1)
    def spare(ticket: str) -> str: ...

    model = ScriptedModel([tool_call("charge", amount=40), *[http_error(400)] * 2])

    @agent(model, tools=[charge], fallback=spare)
    def clerk(ticket: str) -> str: ...

    return clerk


def test_a_fallback_is_told_what_was_done_and_does_not_do_it_again():
    spare = ScriptedModel([tool_call("charge", amount=40), http_error(400), "Paid."])
    clerk = clerks(charging(calls := [], hangs=0), spare)
    with pytest.raises(PipelineFailure):
        run(clerk, run_id="r", ticket="pay")
    assert (resume(clerk, "r").output, calls) == ("Paid.", [40])
    assert all(
        'it went through, and gave {"number":1}' in each.messages[0].text for each in spare.prompts
    )


def test_no_fallback_stands_in_for_an_agent_with_a_call_in_doubt():
    with pytest.raises(PipelineFailure):
        run(clerks(charging([]), spare := ScriptedModel("Paid.")), ticket="pay")
    assert spare.prompts == []


@pytest.mark.parametrize("in_one_round", [False, True])
@pytest.mark.parametrize(
    "again",
    [
        {"amount": 40.0, "to": {"a": 1, "b": 2}},
        {"amount": "40", "to": {"a": 1, "b": 2}},
        {"amount": 40, "to": {"b": 2, "a": 1.0}},
        {"amount": 40, "to": {"a": 1, "b": 2}, "currency": "EUR"},
        {"amount": 40, "to": {"a": 1, "b": 2}, "currency": None},
    ],
)
def test_a_call_is_the_same_however_it_is_written(again, in_one_round):
    calls = []

    @step(side_effects=True)
    def pay(amount: float, to: dict, currency: str = "EUR") -> str:
        calls.append(currency)
        raise TimeoutError

    first = {"amount": 40, "to": {"a": 1, "b": 2}}
    tries = [tool_call("pay", **each) for each in (first, again, first | {"currency": "USD"})]

    @agent(ScriptedModel([*([tries] if in_one_round else tries), "Nobody knows."]), tools=[pay])
    def clerk(ticket: str) -> str: ...

    run(clerk, ticket="pay")
    assert sorted(calls) == ["EUR", "USD"]
