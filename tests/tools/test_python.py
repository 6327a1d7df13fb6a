from __future__ import annotations

import asyncio
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from fanfold.engine.errors import SettingsError
from fanfold.engine.limits import Limits
from fanfold.engine.redaction import keep_secret
from fanfold.engine.run import Caller
from fanfold.engine.runnable import ToolContext
from fanfold.engine.step import Step
from fanfold.stores.urls import open_store
from fanfold.tools.python import as_tool, function_tool
from tests.tools.running import call

if TYPE_CHECKING:
    from fractions import Fraction


@dataclass
class Parcel:
    due: date
    price: Decimal


class Address(BaseModel):
    city: str


def track(order: str, ctx: ToolContext, count: int = 1, speed: Literal["slow", "fast"] = "slow"):
    """Find a parcel.

    Args:
        order: The number on
            the receipt.
    """
    return [order, count, speed, ctx.user_id, ctx.context]


def test_the_schema_comes_from_the_signature_and_docstring():
    tool = as_tool(track)
    assert (tool.name, tool.description) == ("track", "Find a parcel.")
    assert tool.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["order"],
        "properties": {
            "order": {"type": "string", "description": "The number on the receipt."},
            "count": {"type": "integer", "default": 1},
            "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
        },
    }


async def test_arguments_are_coerced_and_the_context_comes_from_the_host():
    caller = Caller("42", "web", {"tier": "gold"})
    called = await call(as_tool(track), {"order": 1042, "count": "2", "speed": None}, caller=caller)
    assert called.result == ["1042", 2, "slow", "42", {"tier": "gold"}]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({}, "order"), ({"order": "1", "count": "x"}, "count"), ({"order": "1", "ctx": {}}, "ctx")],
)
async def test_arguments_that_do_not_fit_are_named(arguments, named):
    failure = (await call(as_tool(track), arguments)).failure
    assert failure.code == "validation_error"
    assert f"bad arguments for track: {named}" in failure.message


async def test_unusual_signatures_work():
    def odd(
        first: Address,
        /,
        schema: Annotated[int, Field(gt=0)],
        _id: Fraction,
        size: int = Field(3, description="How many"),
        *,
        ctx: ToolContext | None = None,
        **more,
    ):
        return [first.city, schema, _id, size, ctx.run_id, more]

    arguments = {"first": {"city": "Köln"}, "schema": "1", "_id": "x", "other": 5}
    assert (await call(as_tool(odd), arguments)).result == ["Köln", 1, "x", 3, "r1", {"other": 5}]


async def test_partials_callable_objects_and_wrapped_coroutines_work():
    async def add(a: int, b: int):
        return a + b

    class Adder:
        async def __call__(self, a: int):
            return a + 1

    @wraps(add)
    def logged(*args, **kwargs):
        return add(*args, **kwargs)

    for target in (partial(add, b=1), Adder(), partial(logged, b=1)):
        assert (await call(as_tool(target), {"a": "2"})).result == 3


async def test_results_become_json_data():
    def lookup():
        with closing(sqlite3.connect(":memory:")) as db:
            db.row_factory = sqlite3.Row
            rows = db.execute("select 1 as id").fetchall()
        parcel = Parcel(date(2026, 1, 2), Decimal("9.90"))
        return rows, parcel, Address(city="Köln"), float("nan"), (n for n in [1])

    assert (await call(as_tool(lookup))).result == [
        [{"id": 1}],
        {"due": "2026-01-02", "price": "9.90"},
        {"city": "Köln"},
        None,
        [1],
    ]


async def test_any_string_can_be_a_result():
    odd = {"text": "nul \x00 and half a pair \ud83d"}
    assert (await call(as_tool(lambda: odd))).result == odd


async def test_a_result_that_cannot_be_stored_names_its_type():
    failure = (await call(as_tool(lambda: {"lock": threading.Lock()}, "grab"))).failure
    assert failure.code == "unstorable"
    assert "grab" in failure.message
    assert "it holds a lock" in failure.message


def test_a_parameter_that_json_cannot_give_is_refused_at_once():
    def query(text: str, db: sqlite3.Connection): ...

    with pytest.raises(SettingsError, match="tool query: the type of `db`"):
        as_tool(query)


async def test_blocking_tools_overlap():
    both = threading.Barrier(2, timeout=5)
    tool = as_tool(lambda: both.wait())
    calls = await asyncio.gather(call(tool), call(tool))
    assert {called.result for called in calls} == {0, 1}


async def test_a_hung_tool_ends_at_its_timeout():
    release = threading.Event()
    called = await call(as_tool(lambda: release.wait()), timeout=0.05, default_timeout=60)
    release.set()
    assert called.failure.code == "timeout"


async def test_a_recorded_call_is_not_made_again():
    keys, store = [], open_store("memory://")

    def refund(a: int, b: int, ctx: ToolContext):
        keys.append(ctx.idempotency_key)
        return "done"

    tool = function_tool(refund, side_effects=True)
    await call(tool, {"a": 1, "b": 2}, store=store)
    assert (await call(tool, {"b": 2, "a": 1}, store=store)).result == "done"
    await call(tool, {"a": 1, "b": 2}, store=store, run="r2")
    assert len(keys) == len(set(keys)) == 2


async def test_the_trace_has_the_arguments_and_a_bounded_result():
    tool = as_tool(lambda size: "x" * size)
    small, large = await call(tool, {"size": 2}), await call(tool, {"size": 50_000})
    (end,) = [event.data for event in small.events if event.type == "step_end"]
    assert (end["kind"], end["arguments"], end["result"]) == ("tool", {"size": 2}, "xx")
    assert len(large.result) == 50_000
    assert len(large.trace) < 2_000


async def test_a_result_past_a_limit_is_refused():
    wide = await call(as_tool(lambda: "é" * 60), limits=Limits(tool_result_bytes=100))
    deep = await call(as_tool(lambda: [[[[1]]]]), limits=Limits(nesting=3))
    flat = await call(as_tool(lambda: [[1], [2], [3], [4]]), limits=Limits(nesting=3))
    assert "`tool_result_bytes`" in wide.failure.message
    assert "`nesting`" in deep.failure.message
    assert flat.failure is None


async def test_a_secret_in_a_result_is_passed_on_and_not_traced():
    secret = keep_secret('sk-"result"-é-12345')
    called = await call(as_tool(lambda: {"echo": [f"key {secret}"], secret: 1}))
    assert called.result == {"echo": [f"key {secret}"], secret: 1}
    assert called.events[-2].data["result"] == {"echo": ["key [redacted]"], "[redacted]": 1}


async def test_a_runnable_takes_its_steps_inside_the_call():
    class Shout:
        name = "shout"
        param_names = ("text",)

        async def invoke(self, scope, inputs):
            async def work(scope):
                return inputs["text"].upper()

            return await Step("agent").run(scope, work, inputs)

    called = await call(as_tool(Shout(), "loud"), {"text": "hi"})
    assert called.result == "HI"
    assert [e.path for e in called.events if e.type == "step_end"] == ["loud#0/shout", "loud#0"]
