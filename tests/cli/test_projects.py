"""Commands on a store that two projects share."""

import json
from pathlib import Path

import pytest

from tests.stores.test_projects import write


@pytest.fixture
def shared(fanfold, monkeypatch):
    """Gives a function that counts the runs that `fanfold runs` lists."""
    monkeypatch.setenv("FANFOLD_STORE", f"sqlite:///{Path('s.db').resolve()}")
    write("clinic", name="The Clinic"), write("shop")
    for folder in ("clinic", "shop"):
        assert fanfold("chat", folder, "--conversation", "1", "-m", "Hi").out == "1 of 1\n"
    return lambda *flags: len(fanfold("runs", "--json", *flags).out.splitlines())


@pytest.mark.parametrize("project", ["clinic", "The Clinic"])
def test_prune_asks_which_project_an_id_is_of(fanfold, shared, project):
    refused = fanfold("prune", "--conversation", "1")
    assert (refused.status, shared()) == (2, 2)
    assert "The Clinic, shop" in refused.err
    assert fanfold("prune", "--conversation", "1", "--project", "clinik").status == 2

    assert fanfold("prune", "--conversation", "1", "--project", project).out == "Erased 1 run.\n"
    assert (shared(), shared("--project", "shop")) == (1, 1)
    assert fanfold("prune", "--conversation", "1").out == "Erased 1 run.\n"


def test_in_a_projects_folder_commands_keep_to_it_unless_given_a_run(fanfold, shared, monkeypatch):
    shops = json.loads(fanfold("runs", "--json", "--project", "shop").out)["run"]
    monkeypatch.chdir("clinic")
    assert (shared(), shops in fanfold("trace").out) == (1, False)
    assert fanfold("prune", "--older-than", "0s").out == "Erased 1 run.\n"
    assert (fanfold("trace", shops).status, fanfold("resume", shops).out) == (0, "1 of 1\n")


def test_a_new_project_keeps_its_conversations_when_its_folder_is_renamed(fanfold):
    fanfold("new", 'my "desk"')
    assert Path('my "desk"/fanfold.toml').read_text().startswith('name = "my \\"desk\\""')
    fanfold("chat", 'my "desk"', "-m", "When are you open?")
    Path('my "desk"').rename("moved")
    assert len(fanfold("runs", "--json", "--project", "moved").out.splitlines()) == 1
