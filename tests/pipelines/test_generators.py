"""Generators in results are read into lists, and no further than the limit."""

import itertools
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from pydantic import BaseModel

from fanfold import PipelineFailure, configure, run, step
from fanfold.testing import tool_call
from tests.pipelines.helpers import make

LIMIT = 1000
DAY = date(2026, 1, 2)


@dataclass(frozen=True)
class Page:
    rows: Any


class Report(BaseModel):
    rows: Iterable[str]


class Rows:
    def __init__(self, rows):
        self._rows = rows

    def __iter__(self):
        return self._rows


def sync(rows):
    yield from rows


async def later(rows):
    for row in rows:
        yield row


async def awaited(rows):
    return rows


SHAPES = {
    "generator": sync,
    "async generator": later,
    "awaited": awaited,
    "iterator": lambda rows: map(str, rows),
    "nested": lambda rows: {"pages": [(1, rows)]},
    "generator of generators": lambda rows: (itertools.islice(rows, 2) for _ in itertools.count()),
    "dataclass": Page,
    "model": lambda rows: Report(rows=rows),
}


def as_tool(fetch):
    asker = make("asker", tools=[fetch], script=[tool_call("fetch"), "Done."])
    run(asker)
    return asker.model.prompts[-1].messages[-1].text


def as_step(fetch):
    try:
        return run(step(fetch)).output
    except PipelineFailure as failure:
        return str(failure)


@pytest.mark.parametrize(
    ("shape", "use", "setting"),
    [
        *((shape, as_tool, "tool_result_bytes") for shape in [*SHAPES.values(), Rows]),
        *((shape, as_step, "step_result_bytes") for shape in SHAPES.values()),
    ],
)
def test_an_endless_one_stops_at_the_limit(shape, use, setting):
    configure(limits={setting: LIMIT})
    drawn = itertools.count()

    def fetch():
        return shape("x" * 100 for _ in drawn)

    assert f"`{setting}`" in use(fetch)
    assert next(drawn) <= LIMIT // 100 + 1


@pytest.mark.parametrize("shape", [Page, lambda rows: Report(rows=rows)])
def test_one_within_the_limit_is_whole(shape):
    def fetch():
        return shape(sync("ab"))

    assert as_tool(fetch) == '{"rows": ["a", "b"]}'


def test_a_steps_items_are_restored_to_their_type():
    def days() -> Iterator[date]:
        yield DAY

    async def async_days() -> AsyncIterator[date]:
        yield DAY

    def listed() -> list[date]:
        yield DAY

    assert [as_step(each) for each in (days, async_days, listed)] == [[DAY]] * 3


def test_one_that_has_timed_out_is_closed_at_its_next_item():
    release, closed, drawn = threading.Event(), threading.Event(), []

    @step(timeout=0.05, retry=1)
    def slow():
        try:
            while release.wait():
                drawn.append(1)
                yield 1
        finally:
            closed.set()

    with pytest.raises(PipelineFailure, match="timed out"):
        run(slow)
    release.set()
    assert (closed.wait(30), drawn) == (True, [1])
