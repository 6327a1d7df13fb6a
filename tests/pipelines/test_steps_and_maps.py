import asyncio
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import pytest

from fanfold import (
    Failure,
    PipelineFailure,
    ToolContext,
    agent,
    arun,
    configure,
    resume,
    run,
    step,
)
from fanfold.testing import ScriptedEndpoint
from tests.pipelines.helpers import make, text_of


@dataclass
class Order:
    id: int
    due: date


@step
async def double(n: int) -> int:
    return n * 2


def test_a_step_runs_its_body_and_stays_a_plain_function():
    @step
    def order(id: int, /, due: date = date(2030, 1, 2)) -> Order:
        return Order(id, due)

    assert run(order, id=7).output == order(7) == Order(7, date(2030, 1, 2))


def test_blocking_steps_overlap():
    both_started = threading.Barrier(2, timeout=20)

    @step(retry=1)
    def wait(n: int) -> int:
        both_started.wait()
        return n

    assert run(wait.map(), n=[1, 2]).output == [1, 2]


def test_a_step_lacking_an_input_says_what_to_pass():
    with pytest.warns(UserWarning), pytest.raises(PipelineFailure, match="pass n= to run"):
        run(double)


def test_a_result_that_cannot_be_stored_names_its_step_and_type():
    @step
    def connect() -> threading.Event:
        return threading.Event()

    with pytest.raises(PipelineFailure, match="result of connect, a Event, cannot be stored"):
        run(connect)


@pytest.mark.parametrize(("idempotent", "attempts"), [(False, 1), (True, 3)])
def test_side_effects_are_repeated_only_if_idempotent_and_under_one_key(idempotent, attempts):
    keys = []

    @step(side_effects=True, idempotent=idempotent)
    def refund(order: str, ctx: ToolContext) -> dict:
        keys.append(ctx.idempotency_key)
        raise ConnectionError

    with pytest.raises(PipelineFailure):
        run(refund, order="1")
    assert (len(keys), len(set(keys)), refund.param_names) == (attempts, 1, ["order"])


def test_a_step_can_be_the_fallback_of_an_agent():
    @step
    def canned(anything: str) -> str:
        return f"sorry about {anything}"

    assert make("a", "x", script=[ValueError()], retry=1, fallback=canned)(x=1) == "sorry about 1"


def test_a_map_takes_the_previous_list_and_is_found_by_name():
    @step
    def load(path: str) -> Iterator[str]:
        yield from path.split()

    @step
    def report(summarize: list[str], path: str) -> str:
        return f"{path}: {' '.join(summarize)}"

    flow = load >> make("summarize", "text").map() >> report
    assert run(flow, path="p q").output == "p q: summarize(p) summarize(q)"


@pytest.mark.parametrize("items", [[1, 2], (1, 2), range(1, 3), {2, 1}, iter([1, 2])])
def test_a_first_map_takes_the_input_named_like_its_parameter(items):
    assert run(double.map(), n=items, run_id="r").output == [2, 4]
    assert resume(double.map(), "r").output == [2, 4]


def test_a_map_of_nothing_is_nothing():
    assert run(double.map(), n=[]).output == []


def test_chains_groups_and_maps_can_be_mapped():
    both = make("both", "n", "unit")
    assert run((double >> double).map(), n=[1, 2]).output == [4, 8]
    assert run(double.map().map(), n=[[1], [2, 3]]).output == [[2], [4, 6]]
    assert run((double | both).map(), n=[1], unit="kg").output == [
        {"double": 2, "both": 'both({"n": 1, "unit": "kg"})'}
    ]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"n": "123"}, "needs a list, got str"), ({}, "has no list"), ({"n": range(4)}, "map_items")],
)
def test_a_map_refuses_what_is_no_list_or_too_long(inputs, message):
    configure(limits={"map_items": 3})
    with pytest.raises(PipelineFailure, match=message):
        run(double.map(), **inputs)


async def test_a_map_holds_tasks_only_for_the_items_under_way():
    @step
    async def tasks(n: int) -> int:
        return len(asyncio.all_tasks())

    result = await arun(tasks.map(max_concurrency=20), n=range(500))
    assert 20 <= max(result.output) < 30


def test_a_failed_item_stops_the_items_that_have_not_started():
    @step(retry=1)
    async def invert(n: int) -> float:
        return 1 / n

    with pytest.raises(PipelineFailure) as caught:
        run(invert.map(max_concurrency=1), n=[1, 0, 2])
    assert (caught.value.partial, list(caught.value.failures)) == ({0: 1.0}, [1])
    assert run(invert.map(on_error="collect"), n=[1, 0, 2]).output == [
        1.0,
        Failure("invert#0/1", "error", "ZeroDivisionError", "division by zero"),
        0.5,
    ]


def test_a_map_finishes_against_a_rate_limit_with_no_retries_to_spend(monkeypatch):
    @agent("openai/any", retry=1)
    def echo(text: str) -> str: ...

    items = [str(n) for n in range(250)]
    with ScriptedEndpoint(text_of, requests_per_second=100) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        result = run(echo.map(), text=items)
    assert result.output == items
    assert len(endpoint.requests) > result.usage["model_calls"] == 250
