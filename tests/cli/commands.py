"""Running the command, and reading how it ended."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
BOTH = "Is order 1042 refundable, and where is it?"


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def values(self):
        return [json.loads(line) for line in self.out.splitlines()]


def start(*arguments, env=None, **streams):
    return subprocess.Popen(
        [sys.executable, "-m", "fanfold", *arguments],
        env=os.environ | (env or {}),
        encoding="utf-8",
        **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        | streams,
    )


def finish(process):
    out, err = process.communicate(timeout=90)
    return Ended(process.returncode, out, err)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def append(path, text):
    path.write_text(f"{path.read_text()}\n{text}\n")


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
