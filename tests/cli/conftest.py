import io
import sys
from pathlib import Path

import pytest

from fanfold.cli.app import invoke
from fanfold.pipelines import configuration
from fanfold.project.starter import write_starter
from tests.cli.commands import Ended, start


@pytest.fixture
def fanfold(capfd, monkeypatch):
    """Runs a command line in this process."""
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(configuration, "defaults", configuration.Defaults())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = invoke([str(each) for each in arguments])
        return Ended(status, *capfd.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts the real command, and sees to it that it is gone afterwards."""
    started = []

    def run(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def desk():
    """The starter project, in the working directory."""
    write_starter(Path("desk"))
    return Path("desk")
