import pytest

from fanfold import Project
from fanfold.project.starter import write_starter


@pytest.fixture
def folder(tmp_path):
    """The starter, whose articles tell of gift cards, ways to pay and accounts."""
    write_starter(tmp_path / "desk")
    return tmp_path / "desk"


@pytest.fixture
async def load(folder):
    projects = []

    def load(**settings):
        projects.append(Project.load(folder, **settings))
        return projects[-1]

    yield load
    for project in projects:
        await project.aclose()
