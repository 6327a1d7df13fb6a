import json
import re
import shlex
from pathlib import Path

import pytest

from tests.pipelines.approvals import APPROVALS, published


@pytest.fixture(autouse=True)
def jobs(isolated):
    Path("jobs.py").write_text(APPROVALS)


def test_a_run_that_waits_says_how_to_answer(fanfold):
    store = ("--store", "sqlite:///other.db")
    topic = "topic=pumps\x1b[2J\nTo answer: rm"
    asked = fanfold("run", "jobs.py:job", "--run-id", "n 1", "--input", topic, *store)

    assert asked.status == 3
    assert "  | About pumps\\x1b[2J\n  | To answer: rm\n" in asked.out
    assert 'expects: {"ok": boolean, "notes"?: string}' in asked.out
    assert re.search(r"n 1 +\w+ +waiting", fanfold("runs", *store).out)
    traced = fanfold("trace", *store).out
    assert re.search(r"\? approve .* waits for an answer", traced) and asked.out in traced
    assert fanfold("prune", "--older-than", "0.001s", *store).out == "Erased 0 runs.\n"

    command = re.search("^To answer: fanfold (.*)", asked.out, re.MULTILINE)[1]
    answer = shlex.split(command.replace("ANSWER", '{"ok": true}'))
    assert fanfold(*answer)[:2] == fanfold(*answer)[:2] == (0, "published\n")
    assert published(Path()) == ["-"]
    assert re.search(r"✓ approve .* answered\n", fanfold("trace", *store).out)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ('{"ok": "perhaps"}', "ok: Input should be a valid boolean"),
        ("yes", "must be JSON"),
        ("NaN", "must be JSON"),
        ('q_0={"ok": true}', "has no question 'q_0'"),
    ],
)
def test_a_bad_answer_leaves_the_question_open(fanfold, answer, words):
    fanfold("run", "jobs.py:job", "--run-id", "n", "--input", "topic=pumps")

    refused = fanfold("resume", "n", "--answer", answer)

    assert refused.status == 2 and words in refused.err
    assert fanfold("resume", "n", "--answer", '{"ok": false}').out == "dropped\n"


@pytest.mark.parametrize(
    ("answer", "text"), [("a = b", "a = b"), ("42", "42"), ('"quoted"', "quoted"), ("", "")]
)
def test_text_needs_no_quotes(fanfold, answer, text):
    fanfold("run", "jobs.py:titled", "--run-id", "n", "--input", "topic=pumps")

    assert fanfold("resume", "n", "--answer", answer, "--json").values[0]["output"] == text


def test_many_questions_are_cut_short_and_answered_by_id(fanfold):
    topics = json.dumps(["x" * 5000, *"abcdefghijk"])
    asked = fanfold("run", "jobs.py:each", "--run-id", "n", "--input", f"topic={topics}")
    assert asked.out.count("expects:") == 10 and len(asked.out) < 4000
    assert "There are 2 more: fanfold resume n --json" in asked.out

    listed = fanfold("resume", "n", "--json")
    ids = [question["id"] for question in listed.values[0]["questions"]]
    assert (listed.status, len(ids)) == (3, 12)
    assert "12 open questions" in fanfold("resume", "n", "--answer", '{"ok": true}').err

    flags = [f'--answer={id}={{"ok": true}}' for id in ids]
    assert "twice" in fanfold("resume", "n", flags[0], flags[0]).err
    assert "waits for 1 answer." in fanfold("resume", "n", *flags[1:]).out
    assert json.loads(fanfold("resume", "n", flags[0]).out) == ["published"] * 12
