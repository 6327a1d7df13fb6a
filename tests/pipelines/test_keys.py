"""The next step gets a dict with the keys that it had, on a first run and on a resume."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from pydantic import BaseModel

from fanfold import PipelineFailure, resume, run, step
from fanfold.engine.codec import codec_for

DAY = date(2026, 1, 2)


class Names(BaseModel):
    by_id: dict


@dataclass
class Rows:
    rows: list[dict[Any, str]]


def giving(value, returns):
    def give():
        return value

    give.__annotations__["return"] = returns
    return step(retry=1)(give)


def failing_once(seen):
    @step(retry=1)
    def take(given) -> None:
        seen.append(given)
        if len(seen) == 1:
            raise ValueError("not yet")

    return take


@pytest.mark.parametrize(
    ("returns", "value"),
    [
        (dict, {1: "Ada", "1": "text", None: 0, 2.5: [{False: 1}], (1, ("a", 2)): {}}),
        (dict, {"\0packed": {"pairs": []}}),
        (Any, [{"a": {1: "Ada"}}]),
        (list[dict], [{1: "Ada"}]),
        (dict | None, {1: "Ada"}),
        (dict[str, Any], {"names": {1: "Ada"}}),
        (dict[int | str, str], {1: "Ada", "2": "Bo"}),
        (dict[tuple[int, int], date], {(1, 2): DAY}),
        (dict[date, dict], {DAY: {1: "Ada"}}),
        (Names, Names(by_id={1: "Ada"})),
        (Rows, Rows([{1: "Ada"}])),
    ],
)
def test_a_result_keeps_its_keys(returns, value):
    seen = []
    flow = giving(value, returns) >> failing_once(seen)
    with pytest.raises(PipelineFailure, match="not yet"):
        run(flow, run_id="r")
    resume(flow, "r")
    assert seen == [value, value]


@pytest.mark.parametrize(
    ("returns", "value"),
    [
        (dict, {DAY: 1}),
        (list[dict], [{DAY: 1}]),
        (dict[str, str], {1: "Ada"}),
        (list[dict], [{1: "Ada", "1": "Bo"}]),
        (dict[str, int], {"half \ud800": 1}),
    ],
)
def test_keys_that_would_change_fail_the_step(returns, value):
    with pytest.raises(PipelineFailure, match=r"the result of give, a \w+, cannot be stored"):
        run(giving(value, returns))


def test_an_input_keeps_its_keys():
    seen, names = [], {1: "Ada", (2, 3): [{None: "Bo"}]}
    take = failing_once(seen)
    with pytest.raises(PipelineFailure, match="not yet"):
        run(take, run_id="r", given=names)
    resume(take, "r")
    run(take, run_id="r", given=names)
    assert seen == [names, names]


@pytest.mark.parametrize("annotation", [set[str], frozenset[str]])
def test_a_set_is_stored_in_the_order_in_which_a_map_takes_it(annotation):
    words = [f"word {n:02}" for n in range(30)]
    assert codec_for(annotation, keep_keys=True).dump(annotation(words)) == words
