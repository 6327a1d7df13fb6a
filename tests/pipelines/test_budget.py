"""`budget_usd`: a run stops calling models at its limit, and goes on under a higher one."""

import asyncio
import random

import pytest

from fanfold import PipelineFailure, agent, configure, pipeline, resume, run, step
from fanfold.engine.usage import Usage
from fanfold.models.protocol import Reply
from fanfold.testing import ScriptedModel
from tests.pipelines.helpers import asked, make

CENT = 1000
"""Output tokens, at the price below."""


class Bill:
    """A model whose answers have the sizes that `tokens` gives.

    After its first, it gives none until `width` calls have been under way at once.
    """

    def __init__(self, tokens=lambda: CENT, text="1", width=1):
        self.calls, self.spent, self.under_way, self.widest = 0, 0.0, 0, 0

        async def answer(_):
            self.calls, self.under_way = self.calls + 1, self.under_way + 1
            self.widest = max(self.widest, self.under_way)
            await asyncio.sleep(0.01)
            while self.spent and self.widest < width:
                await asyncio.sleep(0.01)
            self.under_way -= 1
            self.spent += (count := tokens()) / CENT / 100
            return Reply(text, usage=Usage.of_call("paid", 0, count))

        price = {"input": 1, "output": 10}
        configure(models={"paid": {"model": ScriptedModel(answer), "price": price}})


@agent("paid")
def count(text: str) -> int:
    """Count."""


def spends(job, **inputs):
    with pytest.raises(PipelineFailure, match="budget") as failure:
        run(job, run_id="r", **inputs)
    assert (failure.value.cause.code, failure.value.node_name) == ("budget", "count")


@pytest.mark.parametrize("sizes", ["equal", "varied", "huge", "first is tiny", "later are long"])
@pytest.mark.parametrize("on_error", ["raise", "collect"])
def test_a_wide_map_stops_near_its_budget_and_finishes_under_a_higher_one(sizes, on_error):
    dice, first = random.Random(1), [1]
    tokens, budget = {
        "equal": (lambda: CENT, 1),
        "varied": (lambda: dice.randrange(10, 4000), 2),
        "huge": (lambda: 1000 * CENT, 200),
        "first is tiny": (lambda: first.pop() if first else 4 * CENT, 2),
        "later are long": (lambda: first.pop() if first else 30 * CENT, 4),
    }[sizes]
    bill, each = Bill(tokens, width=2), count.map(max_concurrency=256, on_error=on_error)
    spends(pipeline(each, budget_usd=budget), text=list(map(str, range(300))))
    assert 0.9 * budget <= bill.spent <= 1.1 * budget
    assert bill.widest > 1

    result = resume(pipeline(each, budget_usd=5000), "r")
    assert (result.output, bill.calls) == ([1] * 300, 300)
    assert result.usage["cost_usd"] == pytest.approx(bill.spent)


def test_calls_with_a_cap_on_their_replies_stay_wide():
    bill, capped = Bill(width=101), agent("paid", max_tokens=CENT)(count.fn)
    spends(pipeline(capped.map(), budget_usd=2), text=list(map(str, range(300))))
    assert (bill.widest > 100, bill.spent <= 2.2) == (True, True)


def test_a_resume_under_the_same_budget_calls_nothing():
    bill, job = Bill(), pipeline(count.map(), budget_usd=0.1)
    for _ in range(2):
        spends(job, text=list("abcdefghijklmnop"))
        assert bill.calls == 10


def test_a_spent_budget_is_not_retried_caught_or_given_to_a_fallback():
    bill, spare, tries = Bill(), step(lambda: 0), []

    @step(fallback=spare)
    def loop() -> int:
        tries.append(1)
        try:
            return sum(count(text=str(n)) for n in range(100))
        except Exception:
            return 0

    spends(pipeline(loop, budget_usd=0.05))
    assert (bill.calls, tries) == (5, [1])


def test_attempts_that_were_paid_for_count_after_a_resume():
    bill = Bill(text="no number")
    for _ in range(3):
        spends(pipeline(count, budget_usd=0.02), text="a")
    assert bill.calls == 2


@pytest.mark.parametrize("as_fallback", [False, True])
def test_a_model_with_no_price_is_refused_before_anything_runs(as_fallback):
    bill, free = Bill(), make("free", "text")
    last = step(fallback=free)(lambda text: text) if as_fallback else free
    with pytest.raises(ValueError, match=r"price = \{ input"):
        run(pipeline(count >> last, budget_usd=1), text="a")
    assert bill.calls == 0


def test_a_model_with_no_price_is_not_called_from_a_step():
    free = make("free", "text")
    with pytest.raises(PipelineFailure, match="needs the price"):
        run(pipeline(step(lambda: free(text="a")), budget_usd=1))
    assert asked(free) == []


def test_a_call_whose_tokens_were_not_counted_stops_the_run():
    bill = Bill(lambda: 0)
    spends(pipeline(count.map(), budget_usd=1), text=list("abc"))
    assert bill.calls == 1


def test_a_budget_is_kept_wherever_its_pipeline_stands_in_the_chain():
    bill = Bill()
    spends(step(lambda text: list(text)) >> pipeline(count.map(), budget_usd=0.02), text="abcd")
    assert bill.calls == 2


def test_the_budget_of_a_pipeline_that_a_step_calls_is_not_ignored():
    bill, inner = Bill(), pipeline(count, budget_usd=1)
    with pytest.raises(PipelineFailure, match="for a whole run"):
        run(step(lambda: run(inner, text="a").output))
    assert bill.calls == 0


@pytest.mark.parametrize("budget", ["20", True, -1, float("nan")])
def test_a_budget_must_be_dollars(budget):
    with pytest.raises((TypeError, ValueError), match="budget_usd must"):
        pipeline(count, budget_usd=budget)
