from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from fanfold.conversation.agent import moves, routing_tools
from fanfold.engine import step
from fanfold.engine.side_effects import SideEffects
from fanfold.engine.slots import Slots
from tests.simulation import payments
from tests.simulation.simulate import simulate

SEEDS = 140


@pytest.mark.timeout(600)
def test_no_crash_fault_or_cancellation_loses_or_repeats_work():
    seen = simulate(range(SEEDS))
    met = ("answered", "failed", "timed_out", "waiting", "crashes", "in doubt", "cancellations")
    met += ("own values", "corrected", "finished later")
    assert all(seen[each] for each in met), seen


def test_rare_dialogues_give_each_request_one_fate_and_its_own_values():
    seen = simulate([152, 249, 404, 945, 996, 1397, 1562, 2361, 3667, 4785], crashes=1)
    assert seen["own values"]


def forget_tool_results(monkeypatch):
    replay = step._Execution.replay

    async def forgetful(self, record):
        forget = self.step.kind == "tool" and record.status == "ok"
        return None if forget else await replay(self, record)

    monkeypatch.setattr(step._Execution, "replay", forgetful)


def repeat_what_is_in_doubt(monkeypatch):
    monkeypatch.setattr(step._Execution, "recall", AsyncMock(return_value=None))


def lose_a_request(monkeypatch):
    execute_plan = routing_tools.execute_plan

    async def careless(ctx, found, plan, lead=""):
        executed = await execute_plan(ctx, found, replace(plan, queued=plan.queued[1:]), lead)
        ctx.ledger.remove(ctx.ledger.having(None))
        return executed

    monkeypatch.setattr(routing_tools, "execute_plan", careless)


def ignore_the_model_call_limit(monkeypatch):
    monkeypatch.setattr("fanfold.engine.run.Slots", lambda size: Slots(size + 1))


def forget_what_a_side_question_interrupts(monkeypatch):
    make_way = moves.make_way

    def forgetful(ctx):
        make_way(ctx)
        ctx.agenda.suspended.clear()

    monkeypatch.setattr(moves, "make_way", forgetful)


def give_all_requests_one_value(monkeypatch):
    execute_plan = routing_tools.execute_plan

    async def careless(ctx, found, plan, lead=""):
        for request in found.requests:
            request.values.update(found.requests[0].values)
        return await execute_plan(ctx, found, plan, lead)

    monkeypatch.setattr(routing_tools, "execute_plan", careless)


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (forget_tool_results, "journaled steps ran twice"),
        (repeat_what_is_in_doubt, "a side effect was repeated"),
        (lose_a_request, "missing from the ledger"),
        (ignore_the_model_call_limit, "the model call limit was passed"),
        (forget_what_a_side_question_interrupts, "a request vanished"),
        (give_all_requests_one_value, "another's value"),
    ],
)
def test_the_simulation_catches_a_planted_bug(monkeypatch, plant, finding):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        simulate(range(SEEDS))


def test_a_customer_who_asks_until_there_is_a_receipt_pays_once():
    seen = payments.simulate([*range(56), 71, 111, 217, 1124])
    assert all(seen[each] for each in ("repeats", "crash", "cancel", "done", "not done")), seen


@pytest.mark.parametrize(
    ("method", "answer", "finding"),
    [
        ("in_doubt", [], "happened twice"),
        ("failed", [], "happened twice"),
        ("told", [], "never took effect"),
    ],
)
def test_the_payments_catch_a_planted_bug(monkeypatch, method, answer, finding):
    monkeypatch.setattr(SideEffects, method, lambda *_: answer)
    with pytest.raises(AssertionError, match=finding):
        payments.simulate(range(SEEDS))
