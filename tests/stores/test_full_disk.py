"""Runs the tests of `on_small_disk.py` where they may mount a disk, which ends with them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.parametrize(
    "chosen", ["not services", pytest.param("services", marks=pytest.mark.services)]
)
def test_on_a_disk_that_is_really_full(chosen, tmp_path):
    mount = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    tests = Path(__file__).with_name("on_small_disk.py")
    options = ["-m", chosen, f"--basetemp={tmp_path / 'inner'}", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*UNSHARE, sys.executable, "-m", "pytest", tests, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
