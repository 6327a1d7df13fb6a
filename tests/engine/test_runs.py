import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import date

import pytest

from fanfold.engine.codec import codec_for
from fanfold.engine.dispatch import Job, LocalDispatcher
from fanfold.engine.errors import ChangedRun, Fenced, RunBusy
from fanfold.engine.events import Listener
from fanfold.engine.fanout import fan_out
from fanfold.engine.journal import Ending, RunSpec
from fanfold.engine.limits import Limits
from fanfold.engine.redaction import keep_secret
from fanfold.engine.retry import RetryPolicy
from fanfold.engine.run import Rules
from fanfold.engine.slots import Slots
from fanfold.engine.step import Step
from fanfold.engine.store import read_events
from fanfold.engine.threads import in_thread
from fanfold.engine.usage import Usage
from fanfold.stores.sqlite import SqliteStore

TOOL = Step("tool")


@pytest.fixture
async def store():
    opened = SqliteStore("s.db")
    yield opened
    await opened.aclose()


async def execute(store, body, heard=None, **rules):
    results = []

    async def whole(scope):
        results.append(await body(scope))
        return Ending("completed", "null")

    job = Job(RunSpec("r", "pipeline", "p", "0"), whole, rules=Rules(**rules), reopen=["completed"])
    await LocalDispatcher(store).dispatch(job, [] if heard is None else [Listener(heard.append)])
    return results[0]


def giving(value):
    return lambda _: asyncio.sleep(0, value)


@dataclass
class Note:
    text: str
    tags: dict[str, int]


@pytest.mark.parametrize("text", ["a\0b", "\ud800", "é🙂"])
@pytest.mark.parametrize("typed", [False, True])
async def test_any_string_is_replayed_and_no_event_is_sent_twice(store, text, typed):
    step, value = (Step("tool", codec_for(Note)), Note(text, {"n": 1})) if typed else (TOOL, text)
    heard = []
    for work in (giving(value), giving("again")):
        body = lambda s, work=work: step.run(s.child(text), work, value)  # noqa: E731
        assert await execute(store, body, heard) == value
    assert [e.type for e in heard] == ["run_start", "step_start", "step_end", "run_end", "run_end"]


async def test_each_branch_has_its_own_outcome_in_order(store):
    async def broken(_):
        raise ValueError("no")

    async def body(scope):
        works = [lambda _: asyncio.sleep(60), broken, giving(1)]
        step = Step("tool", timeout=0.05, retry=RetryPolicy(2, base_delay=0))
        return await fan_out(range(3), lambda n: step.run(scope.child(str(n)), works[n], n))

    hung, raised, answered = first = await execute(store, body)
    assert (hung.code, raised.message, raised.attempts, answered.value) == ("timeout", "no", 2, 1)
    assert await execute(store, body) == first


async def test_a_branch_that_cancels_itself_fails_alone():
    async def work(n):
        if n == 0:
            raise asyncio.CancelledError
        return n

    failed, answered = await fan_out([0, 1], work, limit=1)
    assert (failed.code, answered.value) == ("error", 1)


async def test_changed_inputs_never_get_a_stale_result(store):
    await execute(store, lambda s: TOOL.run(s.child("a"), giving(1), 1))
    with pytest.raises(ChangedRun):
        await execute(store, lambda s: TOOL.run(s.child("a"), giving(2), 2), on_change="refuse")
    assert (await store.run("r")).status == "completed"
    assert await execute(store, lambda s: TOOL.run(s.child("a"), giving(2), 2)) == 2


async def test_a_store_error_is_not_a_failure_of_the_step(store):
    def branch(scope):
        return TOOL.run(scope, lambda _: store.erase_run("r"), 0)

    with pytest.raises(Fenced):
        await execute(store, lambda s: fan_out([s.child("a")], branch))


async def test_waiting_for_a_slot_uses_no_timeout(store):
    async def call(scope):
        async with scope.model_slot():
            await asyncio.sleep(0.03)
            return "ok"

    def branch(scope):
        return Step("model", timeout=0.3).run(scope, call, 0)

    outcomes = await execute(
        store, lambda s: fan_out([s.next("m") for _ in range(15)], branch), model_slots=1
    )
    assert [each.value for each in outcomes] == ["ok"] * 15


async def test_a_wide_run_does_not_starve_another():
    slots, order = Slots(1), []

    async def use(owner):
        await slots.acquire(owner)
        order.append(owner)
        await asyncio.sleep(0)
        slots.release()

    await asyncio.gather(*map(use, "aaaab"))
    assert "".join(order) == "aabaa"


async def test_secrets_are_not_stored_and_sensitive_values_are_not_read_out(store):
    async def body(scope):
        scope.add_event("said", {"text": "card 4111-1111"})
        scope.hide("4111-1111")
        await TOOL.run(scope.child("a"), giving(keep_secret("sk-engine-test")), 0)

    await execute(store, body)
    assert (await read_events(store, "r"))[1].data == {"text": "card [redacted]"}
    assert (await store.records("r"))[0].value.startswith('"[redacted:')


@pytest.mark.parametrize("delay", [0, 0.0005, 0.002, 0.005, 0.03])
async def test_cancelling_at_any_point_leaves_no_task(store, delay):
    async def branch(scope):
        for n in range(10**6):
            await TOOL.run(scope.next("a"), giving(n), n)

    await store.runs()
    task = asyncio.create_task(
        execute(store, lambda s: fan_out([s.child("x"), s.child("y")], branch))
    )
    await asyncio.sleep(delay)
    task.cancel()
    await asyncio.wait([task])
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert (await store.run("r")).status == "cancelled"


VICTIM = """
import asyncio, time
from fanfold.engine.dispatch import Job, LocalDispatcher
from fanfold.engine.journal import RunSpec
from fanfold.engine.step import Step
from fanfold.stores.sqlite import SqliteStore

async def act(scope):
    print(flush=True)
    time.sleep(60)

async def body(scope):
    await Step("tool").run(scope.child("a"), lambda _: asyncio.sleep(0, "first"), 0)
    await Step("tool", side_effects=True).run(scope.child("b"), act, 0)

job = Job(RunSpec("r", "pipeline", "p", "0"), body)
asyncio.run(LocalDispatcher(SqliteStore("s.db")).dispatch(job))
"""


@pytest.mark.parametrize("idempotent", [False, True])
async def test_after_a_kill_only_what_is_left_and_safe_runs(store, idempotent):
    steps = {"a": TOOL, "b": Step("tool", side_effects=True, idempotent=idempotent)}

    def body(scope):
        return fan_out("ab", lambda name: steps[name].run(scope.child(name), giving("second"), 0))

    with subprocess.Popen([sys.executable, "-c", VICTIM], stdout=subprocess.PIPE) as victim:
        try:
            victim.stdout.readline()
            with pytest.raises(RunBusy):
                await execute(store, body)
        finally:
            victim.kill()
    assert (await store.run("r")).status == "interrupted"
    done, cut_off = await execute(store, body)
    assert done.value == "first"
    assert cut_off.value == "second" if idempotent else cut_off.code == "in_doubt"


def test_an_abandoned_thread_does_not_delay_the_exit():
    script = (
        "import asyncio, time; from fanfold.engine.threads import in_thread\n"
        "asyncio.run(asyncio.wait_for(in_thread(lambda: time.sleep(600)), 0.05))"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30)
    assert b"TimeoutError" in ended.stderr


async def test_a_branch_starts_when_its_own_needs_are_met():
    second_started = asyncio.Event()

    async def work(name):
        if name == "slow":
            await second_started.wait()
        if name == "second":
            second_started.set()
        return name

    names = ["slow", "first", "second", "join"]
    outcomes = await asyncio.wait_for(fan_out(names, work, needs={2: [1], 3: [0, 2]}), 5)
    assert [each.value for each in outcomes] == names


async def test_blocking_calls_overlap():
    meet = threading.Barrier(50, timeout=5)
    outcomes = await fan_out(range(50), lambda _: in_thread(meet.wait))
    assert sorted(each.value for each in outcomes) == list(range(50))


async def test_branches_share_the_limit_on_model_calls(store):
    async def call(scope):
        async with scope.model_slot():
            await asyncio.sleep(0)
            scope.charge(Usage.of_call("m", 10, 1))

    async def body(scope):
        await fan_out([scope.next("m") for _ in range(8)], lambda s: TOOL.run(s, call, 0))
        return scope.run.usage.input_tokens

    rules = {"count_model_calls": True, "limits": Limits(model_calls_per_turn=5)}
    assert [await execute(store, body, **rules) for _ in range(2)] == [50, 50]


async def test_an_event_is_stored_before_it_is_heard(store):
    class Checking(list):
        def append(self, event):
            with closing(sqlite3.connect("s.db")) as db:
                found = db.execute("SELECT type FROM events WHERE id = ?", (event.id,)).fetchall()
            super().append(found == [(event.type,)])

    stored = Checking()
    await execute(store, lambda s: TOOL.run(s.child("a"), giving(1), 0), stored)
    assert stored == [True] * 4


@pytest.mark.parametrize("key", [(1, 2), date(2030, 1, 2)])
async def test_events_and_inputs_may_have_keys_that_json_lacks(store, key):
    def body(scope):
        scope.add_event("seen", {"rows": [{key: 1}]})
        return TOOL.run(scope.child("a"), giving(1), {key: 1})

    assert await execute(store, body) == 1
    assert (await read_events(store, "r"))[1].data == {"rows": [{str(key): 1}]}
