import asyncio
from datetime import date

import pytest
from pydantic import BaseModel

from fanfold import (
    Failure,
    FanfoldError,
    PipelineFailure,
    aresume,
    arun,
    parallel,
    resume,
    run,
    step,
)
from fanfold.engine.dispatch import LocalDispatcher
from fanfold.pipelines.configuration import current_runner
from tests.pipelines.helpers import asked, broken, make, text_of


class Verdict(BaseModel):
    score: int


class Handle:
    def __str__(self):
        return "a handle"


def failing_once(name, *params, **options):
    return make(name, *params, script=[ValueError("boom"), "mended"], retry=1, **options)


def test_a_resume_runs_only_what_is_left_and_restores_types():
    judge = make("judge", "x", script='{"score": 3}', returns=Verdict)
    group = judge | failing_once("flaky", "x")
    with pytest.raises(PipelineFailure):
        run(group, x="in", run_id="r", tags=["t"])

    result = resume(group, "r")

    assert result.output == {"judge": Verdict(score=3), "flaky": "mended"}
    assert (asked(judge), result.tags, result.usage["model_calls"]) == (["in"], ["t"], 2)
    assert [trace.name for trace in result.agent_traces] == ["flaky"]


async def test_a_finished_run_returns_its_result_and_writes_nothing():
    judge = make("judge", "x", script='{"score": 3}', returns=Verdict)
    flow = parallel(judge, make("bad", script=broken), on_error="collect")
    first = await arun(flow, x="in", run_id="r")
    events = await current_runner().store.events("r")

    again = await asyncio.gather(arun(flow, x="in", run_id="r"), aresume(flow, "r"))

    assert again == [first, first]
    assert asked(judge) == ["in"]
    assert await current_runner().store.events("r") == events


def test_retry_failed_costs_only_the_failed_items_and_what_follows():
    down = {"3", "7"}
    item = make("item", "x", retry=1, script=lambda p: broken(p) if text_of(p) in down else "ok")

    @step
    def count(results: list) -> int:
        return sum(isinstance(each, Failure) for each in results)

    flow = item.map(on_error="collect") >> count
    assert run(flow, x=range(20), run_id="r").output == 2
    down.clear()
    assert resume(flow, "r").output == 2
    assert resume(flow, "r", retry_failed=True).output == 0
    assert asked(item)[20:] == ["3", "7"]


def test_collected_failures_and_fallbacks_stand_when_a_later_step_is_resumed():
    bad, primary = failing_once("bad"), failing_once("primary", fallback=make("spare"))
    middle = make("middle", "bad", "primary")
    flow = parallel(bad, primary, on_error="collect") >> middle >> failing_once("end", "x")
    with pytest.raises(PipelineFailure):
        run(flow, run_id="r")
    assert resume(flow, "r").output == "mended"
    assert [len(asked(node)) for node in (bad, primary, middle)] == [1, 1, 1]


def test_a_mended_last_prompt_is_refused_and_then_costs_one_call():
    first, last = make("first", "x"), make("last", "x", prompt="Old.")
    mended = make("last", "x", script="new", prompt="New.")
    before = run(first >> last, x="in", run_id="r")

    with pytest.raises(FanfoldError, match=r"pipeline has changed \(last\).*allow_changes"):
        resume(first >> mended, "r")
    assert resume(first >> last, "r") == before
    assert resume(first >> mended, "r", allow_changes=True).output == "new"
    assert (asked(first), asked(mended)) == (["in"], ["first(in)"])


@pytest.mark.parametrize("change", ["add", "drop", "swap", "inputs"])
def test_any_change_is_refused_and_the_stored_run_stays_whole(change):
    a, b, c = make("a", "x"), make("b", "x"), failing_once("c", "x")
    with pytest.raises(PipelineFailure):
        run(a >> b >> c, x="in", run_id="r")
    stored = asyncio.run(current_runner().store.run("r"))
    flows = {"add": a >> b >> c >> a, "drop": a >> b, "swap": b >> a >> c}

    with pytest.raises(FanfoldError, match="was not resumed"):
        run(flows.get(change, a >> b >> c), x="other" if change == "inputs" else "in", run_id="r")

    assert asyncio.run(current_runner().store.run("r")) == stored
    assert run(a >> b >> c, x="in", run_id="r").output == "mended"
    assert len(asked(a)) == len(asked(b)) == 1


def test_an_allowed_change_that_fails_can_be_resumed_plainly():
    end = make("end", "x")
    run(make("a", prompt="Old.") >> end, run_id="r")
    flow = failing_once("a", prompt="New.") >> end
    with pytest.raises(PipelineFailure):
        resume(flow, "r", allow_changes=True)
    assert resume(flow, "r").output == "end(mended)"


def test_inputs_are_restored_to_their_types_and_json_data_is_left_as_given():
    @step
    def show(verdict: Verdict, day: date, pair: tuple[int, int], loose: int, flaky: str) -> str:
        return repr((verdict, day, pair, loose))

    flow = failing_once("flaky") >> show
    inputs = {"verdict": Verdict(score=1), "day": date.min, "pair": (1, 2), "loose": "5"}
    with pytest.raises(PipelineFailure):
        run(flow, run_id="r", **inputs)
    assert resume(flow, "r").output == repr(tuple(inputs.values()))


def test_any_object_is_an_input_and_a_step_that_needs_it_asks_for_it_again():
    @step
    def use(handle, flaky) -> str:
        return type(handle).__name__

    loop = []
    loop.append(loop)
    first = make("first", "handle")
    flow = first >> failing_once("flaky", "handle", "first") >> use
    with pytest.raises(PipelineFailure):
        run(flow, handle=Handle(), odd={(1, 2): b"\xff"}, loop=loop, run_id="r")
    with pytest.raises(PipelineFailure, match="pass handle= to resume"):
        resume(flow, "r")
    assert resume(flow, "r", handle=Handle()).output == "Handle"
    assert asked(first) == ["a handle"]


async def test_a_cancelled_side_effect_is_reported_and_not_repeated():
    acted = asyncio.Queue()

    @step(side_effects=True)
    async def refund() -> None:
        acted.put_nowait(True)
        await asyncio.Event().wait()

    running = asyncio.create_task(arun(refund, run_id="r"))
    await acted.get()
    with pytest.raises(FanfoldError, match="busy"):
        await aresume(refund, "r")
    running.cancel()
    await asyncio.wait([running])
    with pytest.raises(PipelineFailure, match="in doubt"):
        await aresume(refund, "r")
    assert acted.empty()


async def test_a_job_is_rebuilt_from_the_stored_run_alone():
    flow = make("a", "x") >> failing_once("b", "x")
    with pytest.raises(PipelineFailure):
        await arun(flow, x="in", run_id="r")
    runner = current_runner()
    job = runner.job(flow, (await runner.store.run("r")).spec)
    assert (await LocalDispatcher(runner.store).dispatch(job)).status == "completed"
    assert (await aresume(flow, "r")).output == "mended"


def test_an_unknown_or_blank_run_id_is_refused():
    with pytest.raises(FanfoldError, match="no run 'nope'"):
        resume(make("a"), "nope")
    with pytest.raises(ValueError, match="run_id"):
        run(make("a"), run_id=" ")
