"""CPU of a turn of three requests with no model, beside another checkout in the same run.

    python benchmarks/local_turn.py OTHER_CHECKOUT

The other checkout needs its own `.venv`. Both play the same messages on this checkout's support
desk, in turns, and store to SQLite.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

DESK = Path(__file__).resolve().parents[1] / "examples" / "support-desk"
MESSAGES = [
    "Is order 1042 refundable, where is it, and is it still under warranty?",
    "Where is order 1038, can I get a refund for it, and what was I charged?",
    "Has order 1042 shipped? How much did I pay? Is it covered by the warranty?",
    "I was charged twice for order 1038, can I return it, and when will it arrive?",
]
ROUNDS = 60


async def serve():
    """Play every message once for each line of input, and print the mean CPU time in ms."""
    from fanfold import Project

    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        async with Project.load(DESK, store=f"sqlite:///{folder}/store.db") as project:
            for _ in sys.stdin:
                began = time.process_time()
                turns = [await project.conversation().send(message) for message in MESSAGES]
                took = (time.process_time() - began) * 1000 / len(MESSAGES)
                for turn in turns:
                    assert [each.status for each in turn.requests] == ["answered"] * 3, turn
                print(took, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    pythons = {
        "this checkout": sys.executable,
        "the other": parser.parse_args().other / ".venv/bin/python",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = {
        name: subprocess.Popen([python, __file__, "--serve"], **pipes)
        for name, python in pythons.items()
    }
    times = {name: [] for name in workers}
    for _ in range(1 + ROUNDS):  # the first warms up
        for name, worker in workers.items():
            worker.stdin.write("\n")
            times[name].append(float(worker.stdout.readline()))
    for name, worker in workers.items():
        worker.communicate()
        print(f"{name}: {median(times[name][1:]):.1f} ms a turn")
    ratios = [ours / theirs for ours, theirs in zip(*times.values(), strict=True)]
    print(f"ratio: {median(ratios[1:]):.2f}")


if __name__ == "__main__":
    asyncio.run(serve()) if sys.argv[1:] == ["--serve"] else main()
