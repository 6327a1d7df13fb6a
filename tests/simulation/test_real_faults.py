import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation import kills

ROOT = Path(__file__).parents[2]
FILL_UP = """
import asyncio, resource, sys
from pathlib import Path
from fanfold import FanfoldError
from tests.simulation.kills import talk

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]), resource.RLIM_INFINITY))
try:
    asyncio.run(talk(Path(sys.argv[1])))
except FanfoldError as error:
    print(error)
"""


def test_processes_killed_at_random_lose_and_repeat_nothing():
    command = [sys.executable, "-m", "tests.simulation.kills", "10"]
    assert "'active'" in subprocess.check_output(command, cwd=ROOT, text=True)


@pytest.mark.parametrize("room", [300_000, 1_000_000])
def test_a_disk_that_fills_up_stops_with_its_cause_and_loses_nothing(tmp_path, room):
    kills.write_project(tmp_path)
    (tmp_path / "acts").touch()
    command = [sys.executable, "-c", FILL_UP, tmp_path, str(room)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)

    assert ("disk is full" in ended.stdout, ended.stderr) == (True, "")
    assert asyncio.run(kills.check(tmp_path))["active"] >= kills.GUESTS
