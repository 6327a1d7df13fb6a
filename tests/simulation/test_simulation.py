from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from fanfold.conversation import buttons, delivery, handle, intake, runner
from fanfold.conversation.agent import actions, moves, routing_tools, tool_calls, tool_round
from fanfold.conversation.rules import constraints, guardrails
from fanfold.engine import step
from fanfold.engine.side_effects import SideEffects
from fanfold.engine.slots import Slots
from tests.simulation import approvals, payments
from tests.simulation.simulate import simulate

SEEDS = 140


def as_when_found(monkeypatch):
    """A seed's story depends on when writes happen, and most rare ones were found so."""
    monkeypatch.setattr("fanfold.engine.writer._UNWATCHED_DELAY", 0.02)


@pytest.mark.timeout(600)
def test_no_crash_fault_or_cancellation_loses_or_repeats_work():
    seen = simulate(range(SEEDS))
    met = ("answered", "failed", "timed_out", "waiting", "crashes", "in doubt", "cancellations")
    met += ("own values", "corrected", "finished later")
    assert all(seen[each] for each in met), seen


def test_rare_dialogues_give_each_request_one_fate_and_its_own_values(monkeypatch):
    as_when_found(monkeypatch)
    seen = simulate(
        [152, 249, 404, 447, 653, 702, 945, 996, 1397, 1562, 2361, 3667, 4785], crashes=1
    )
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
    set_aside_waiting = moves.set_aside_waiting

    def forgetful(ctx):
        set_aside_waiting(ctx)
        ctx.agenda.suspended.clear()

    monkeypatch.setattr(moves, "set_aside_waiting", forgetful)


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


def test_a_customer_who_asks_until_there_is_a_receipt_pays_once(monkeypatch):
    as_when_found(monkeypatch)
    seen = payments.simulate([*range(56), 71, 111, 217, 308, 368, 643, 864, 1124])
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


def test_a_customer_on_a_bad_line_gets_what_they_approved_once_and_nothing_else(monkeypatch):
    rare = [301, 446, 914, 1488, 3889, 4805, 10116, 10239, 11122, 14218]
    seen = approvals.simulate([*range(38), 1241])
    as_when_found(monkeypatch)
    seen += approvals.simulate(rare, [None])
    met = ("crash", "cancel", "double click", "repeats", "old buttons", "reused ids")
    assert all(seen[each] for each in (*met, "done", "not done", "too much", "fraud")), seen


def forget_what_a_failed_agent_did(monkeypatch):
    monkeypatch.setattr(SideEffects, "failed", lambda *_: [])


def read_a_stale_button_as_its_label(monkeypatch):
    send = handle.Conversation.send

    def careless(self, text, *, reply_to=None, **options):
        return send(self, text, reply_to=None if text == "Yes" else reply_to, **options)

    monkeypatch.setattr(handle.Conversation, "send", careless)


def give_every_offer_the_same_buttons(monkeypatch):
    monkeypatch.setattr(buttons, "_host_id", lambda _, button: button.id)


def let_a_yes_answer_what_was_never_shown(monkeypatch):
    monkeypatch.setattr(delivery, "unanswerable_confirmations", lambda *_: frozenset())


def let_a_message_id_be_reused(monkeypatch):
    for module in (intake, runner):
        monkeypatch.setattr(module, "refuse_other_message", lambda *_: None)


def judge_the_variable_and_not_the_argument(monkeypatch):
    def careless(ctx, tool, arguments, **options):
        amount = float(ctx.thread.variables.get("amount") or 0)
        return constraints.check_before_call(ctx, tool, {"amount": amount}, **options)

    for module in (actions, tool_calls, tool_round):
        monkeypatch.setattr(module, "check_before_call", careless)


def pass_what_got_no_verdict(monkeypatch):
    monkeypatch.setattr(
        guardrails.GuardrailTest, "_judged", lambda _, said: said.get("violation") is True
    )


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (forget_what_a_failed_agent_did, "an effect happened twice"),
        (read_a_stale_button_as_its_label, "a stale button|without its own approval"),
        (give_every_offer_the_same_buttons, "a stale button"),
        (let_a_yes_answer_what_was_never_shown, "without its own approval"),
        (let_a_message_id_be_reused, "under the id of another"),
        (judge_the_variable_and_not_the_argument, "a call broke a constraint"),
        (pass_what_got_no_verdict, "a call got past a guardrail"),
    ],
)
def test_the_approvals_catch_a_planted_bug(monkeypatch, plant, finding):
    as_when_found(monkeypatch)
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        approvals.simulate(range(SEEDS))
