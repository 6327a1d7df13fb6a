import signal
from pathlib import Path

import pytest

from fanfold.testing import ScriptedEndpoint, tool_call
from tests.cli.commands import BOTH, append, finish, wait_until

HELD = """
import time
from pathlib import Path

def noted(name):
    with open("calls", "a") as calls:
        print(name, file=calls)

def hold():
    while not Path("go").exists():
        time.sleep(0.02)
"""
TOOLS = """
def check_refund(order_id):
    noted("refund")
    return {"refundable": True, "reason": "it is new"}

def track_order(order_id):
    noted("track")
    hold()
    return {"found": True, "status": "here"}
"""
PIPELINE = """
from fanfold import parallel, step

@step
def quick(n: int) -> int:
    noted("quick")
    return n + 1

@step
def slow(n: int) -> int:
    noted("slow")
    hold()
    return n * 10

@step
def total(quick: int, slow: int) -> int:
    return quick + slow

job = parallel(quick, slow) >> total
"""


def calls():
    return sorted(Path("calls").read_text().split())


@pytest.fixture
def held_desk(desk):
    append(desk / "tools.py", HELD + TOOLS)
    return desk


@pytest.fixture
def await_half(fanfold):
    """Waits until the step at one path has been stored, while the other is held."""

    def wait(path, *store):
        def is_stored():
            events = fanfold("trace", "--json", *store).values
            return any(e["type"] == "step_end" and e["path"] == path for e in events)

        wait_until(lambda: Path("calls").exists() and len(calls()) == 2 and is_stored())

    return wait


def test_a_killed_turn_repeats_neither_a_finished_branch_nor_the_routing_call(
    fanfold, spawn, held_desk, await_half, monkeypatch
):
    routed = []

    def model(prompt):
        if prompt.messages[-1].role == "tool":
            return "Refundable, and here."
        if not prompt.tools:
            return {}
        routed.append(prompt)
        targets = ("Refund_Checker", "Order_Tracker")
        return [tool_call(f"delegate_to_{to}", request=to) for to in targets]

    with ScriptedEndpoint(model) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        process = spawn("chat", held_desk, "-m", BOTH, "--model", "openai/x")
        await_half("fan_out/Refund_Checker")
        process.kill()
        process.wait()
        (run,) = fanfold("runs", "--json").values
        assert run["status"] == "interrupted"
        assert f"fanfold resume {run['run']}" in fanfold("trace").out
        Path("go").touch()

        both = "Order 1042 can be refunded: it is new.\n\nOrder 1042 is here.\n"
        assert finish(spawn("resume", run["run"])) == (0, both, "")

    assert (calls(), len(routed)) == (["refund", "track", "track"], 1)
    assert "was resumed" in fanfold("trace").out


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_turn_and_says_how_to_resume_it(
    fanfold, spawn, held_desk, await_half, stop
):
    store = ["--store", "sqlite:///other.db"]
    process = spawn("chat", held_desk, "-m", BOTH, *store)
    await_half("fan_out/Refund_Checker", *store)

    process.send_signal(stop)
    ended = finish(process)
    Path("go").touch()
    resumed = fanfold(*ended.err.partition("to go on: fanfold ")[2].split())

    assert (ended.status, ended.out) == (130, "")
    assert len(ended.err.strip().splitlines()) == 1
    assert resumed.out == "Order 1042 can be refunded: it is new.\n\nOrder 1042 is here.\n"
    assert calls() == ["refund", "track", "track"]


def test_a_second_process_is_refused_while_the_first_has_the_conversation(
    fanfold, spawn, held_desk, await_half
):
    first = spawn("chat", held_desk, "-m", BOTH, "--conversation", "c1")
    await_half("fan_out/Refund_Checker")

    second = fanfold("chat", held_desk, "-m", "When do you open?", "--conversation", "c1")
    third = fanfold("resume", fanfold("runs", "--json").values[0]["run"])
    Path("go").touch()

    assert (second.status, third.status) == (1, 1)
    assert "c1 is busy" in second.err and "is busy" in third.err
    assert "Order 1042 is here." in finish(first).out


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_pipeline_resumes_from_its_origin(fanfold, spawn, await_half, stop, status):
    Path("jobs.py").write_text(HELD + PIPELINE)
    process = spawn("run", "jobs.py:job", "--input", "n=4", "--run-id", "n7")
    await_half("parallel#0/quick")

    process.send_signal(stop)
    assert finish(process).status == status
    Path("go").touch()

    (result,) = fanfold("resume", "n7", "--json").values
    assert (result["run_id"], result["output"]) == ("n7", 45)
    assert calls() == ["quick", "slow", "slow"]
