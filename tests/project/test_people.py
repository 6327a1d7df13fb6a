"""Reaching a person with no model, in the projects that are shipped and in ones made from them."""

import shutil
from pathlib import Path

import pytest

from fanfold import Project
from fanfold.project import starter
from fanfold.project.check import check_paths

STARTER = Path(starter.__file__).parent / "files"
EXAMPLE = Path(__file__).parents[2] / "examples" / "support-desk"


def starter_with_trigger_on(intent):
    """It has no INTENTS, so the local detector knows only its routes."""
    folder = Path(shutil.copytree(STARTER, "desk"))
    (folder / "examples.jsonl").unlink()
    file = folder / "agents" / "front-desk.agent.abl"
    before, _, rest = file.read_text().partition("INTENTS:")
    file.write_text(before + rest.partition("\n\n")[2].replace('"person"', f'"{intent}"'))
    return folder


def warnings_of(folder):
    return [each for each in check_paths([folder]).diagnostics if each.severity == "warning"]


@pytest.mark.parametrize("source", [STARTER, EXAMPLE, None], ids=["starter", "example", "built in"])
async def test_a_customer_who_asks_for_a_person_gets_one(source):
    folder = shutil.copytree(source, "desk") if source else starter_with_trigger_on("escalation")
    assert warnings_of(folder) == []
    async with Project.load(folder, store="memory://") as project:
        for words in ("I want to talk to a person", "I want to talk to a person about my refund"):
            turn = await project.conversation().send(words)
            assert (turn.status, turn.reply) == ("escalated", "I'm passing this to a person.")


def test_check_tells_of_a_trigger_that_the_local_detector_cannot_fire():
    folder = starter_with_trigger_on("complaint")
    (found,) = warnings_of(folder)
    assert (found.code, "`complaint`" in found.message) == ("FF_TRIGGER_NOT_DETECTED", True)
    settings = folder / "fanfold.toml"
    settings.write_text(f'model = "openai/x"\n{settings.read_text()}')
    assert warnings_of(folder) == []
