import pytest

from fanfold.project.starter import write_starter
from tests.scenarios.recording import Studio


@pytest.fixture
def desk(tmp_path):
    write_starter(tmp_path / "desk")
    return tmp_path / "desk"


@pytest.fixture
def studio(tmp_path, capfd):
    """For a project that the test writes."""
    return Studio(tmp_path / "own", capfd)


@pytest.fixture
def shop(desk, capfd):
    """For the project that `fanfold new` writes."""
    return Studio(desk, capfd)
