"""The example is killed at each of its stages, and pays for no finished call twice."""

import asyncio
import csv
import io
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fanfold.pipelines.configuration import current_runner
from tests.pipelines.helpers import write

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/pipelines/invoices.py"
CALLS, AT_ONCE = 2200, 20
# Runs the example as it is, logs its model's calls, and kills it at the nth call of a function.
KILLER = """
    import os, runpy, sys
    from itertools import count
    from fanfold import File
    from fanfold.pipelines.asking import Ask
    from fanfold.pipelines.functions import FunctionStep
    from fanfold.testing import ScriptedModel

    _, stage, nth, *sys.argv = sys.argv
    log, passes = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT), count(1)

    def watch(owner, name, stage_of):
        original = getattr(owner, name)

        def watched(*args, **kwargs):
            if stage_of(*args) == stage and next(passes) == int(nth):
                os.kill(os.getpid(), 9)
            if owner is ScriptedModel:
                os.write(log, b".")
            return original(*args, **kwargs)

        setattr(owner, name, watched)

    def model_stage(_, prompt, *rest):
        again = "not net plus tax" in prompt.messages[0].text
        return "revising" if again else "reading" if prompt.files else "checking"

    watch(File, "read", lambda path: "loading")
    watch(ScriptedModel, "complete", model_stage)
    watch(Ask, "_step", lambda *_: "asking")
    watch(FunctionStep, "_step", lambda step, *_: step.name)
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def play(stage, nth, *arguments):
    """The ended process, how many calls it made, and how many answers it added to the store."""

    def counts():
        records = asyncio.run(current_runner().store.records("invoices"))
        answers = sum(each.usage is not None for each in records)
        return Path("calls").stat().st_size if Path("calls").exists() else 0, answers

    before = counts()
    command = [sys.executable, write("killer.py", KILLER), stage, str(nth), EXAMPLE, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done, *(now - then for now, then in zip(counts(), before, strict=True))


@pytest.mark.timeout(900)
def test_it_is_killed_at_each_stage_and_repeats_only_the_calls_that_were_under_way():
    for stage, nth in [("loading", 500), ("reading", 200), ("checking", 200), ("revising", 20)]:
        done, made, stored = play(stage, nth)
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert stored <= made <= stored + AT_ONCE
    done, made, stored = play("asking", 1)
    assert (done.returncode, made) == (-signal.SIGKILL, stored)

    done, made, _ = play("never", 1)
    assert (done.stdout.partition("?")[0], made) == ("Pay 1,000 invoices, 3,003,000.00 in all", 0)
    done, made, _ = play("pay", 1, "approve")
    assert (done.returncode, made, Path("payments.txt").exists()) == (-signal.SIGKILL, 0, False)
    for _ in range(2):  # the answer has outlived the kill, so it is not given again
        done, made, _ = play("never", 1)
        assert (done.stdout.partition(" cost")[0], made) == (f"Paid. {CALLS:,} model calls", 0)
    assert len(Path("payments.txt").read_text().splitlines()) == 1

    export = [sys.executable, "-m", "fanfold", "export", "invoices", "--format", "csv"]
    with subprocess.Popen(export, stdout=subprocess.PIPE) as cut_short:
        assert cut_short.stdout.readline()
        cut_short.kill()
    rows = list(csv.DictReader(io.StringIO(subprocess.check_output(export).decode("utf-8-sig"))))
    assert [float(row["output.total"]) for row in rows] == [6 * n for n in range(1, 1001)]
    assert all(float(row["cost_usd"]) > 0 for row in rows)
