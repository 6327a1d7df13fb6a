import pytest

from fanfold import Project
from fanfold.project.starter import write_starter


@pytest.fixture
def folder(tmp_path):
    """The starter, whose articles tell of ways to pay and accounts, with one on gift cards."""
    write_starter(tmp_path / "desk")
    (tmp_path / "desk/help/gift-cards.md").write_text(
        "# Gift cards\n\nWe sell digital gift cards from $10 to $200. They arrive by email within "
        "an hour, and are valid for\ntwo years.\n"
    )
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
