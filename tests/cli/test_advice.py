"""What a message tells its reader to do has to work."""

import re
from pathlib import Path

from tests.cli.commands import replace

DESK = """
SUPERVISOR: Desk
GOAL: "Help travellers"
MULTI_INTENT:
  strategy: parallel
DELEGATE:
  - TO: Hotels
    PURPOSE: "Book a room"
"""
HOTELS = """
AGENT: Hotels
GOAL: "Book a room"
FLOW:
  ask:
    REASONING: false
    GATHER:
      - nights:
          prompt: "How many nights?"
    THEN: COMPLETE
"""


def test_a_specialist_that_cannot_ask_is_told_how_it_may(fanfold):
    def advice():
        found = fanfold("check", ".", "--json").values
        return [each["help"] for each in found if each["code"] == "FF_BRANCH_MUST_ASK"]

    Path("agents").mkdir()
    Path("agents/desk.abl").write_text(DESK)
    Path("agents/hotels.abl").write_text(HOTELS)
    assert re.search("HANDOFF with `RETURN: true`.*branch_questions", advice()[0])

    replace(Path("agents/desk.abl"), "DELEGATE", "HANDOFF")
    replace(Path("agents/desk.abl"), 'PURPOSE: "Book a room"', "RETURN: true")
    assert "HANDOFF" not in advice()[0]

    Path("fanfold.toml").write_text('[runtime]\nbranch_questions = "ask"\n')
    assert advice() == []


def test_a_delegate_that_may_ask_is_told_to_gather_in_a_step(fanfold):
    Path("agents").mkdir()
    Path("agents/desk.abl").write_text(DESK)
    Path("agents/hotels.abl").write_text(
        'AGENT: Hotels\nGOAL: "Book a room"\nGATHER:\n  nights:\n    prompt: "How many nights?"\n'
        "COMPLETE:\n  - WHEN: nights IS SET\n"
    )
    Path("fanfold.toml").write_text('[runtime]\nbranch_questions = "ask"\n')
    [fault] = fanfold("check", ".", "--json").values
    assert fault["help"].endswith("move the field to the GATHER of a step in its flow")

    Path("agents/hotels.abl").write_text(HOTELS)
    assert fanfold("check", ".").status == 0


def test_a_changed_pipeline_names_the_command_that_resumes_it(fanfold, spawn):
    job = Path("job.py")
    job.write_text("from fanfold import step\n@step\ndef first(): return 1\njob = first\n")
    fanfold("run", "job.py:job", "--run-id", "r")
    replace(job, "first", "second")

    command = re.search("`fanfold (.*)`", spawn("resume", "r", "job.py:job").stderr.read())[1]

    assert spawn(*command.split(), "job.py:job").wait() == 0
