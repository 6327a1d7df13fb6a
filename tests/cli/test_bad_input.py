import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fanfold.cli.app import COMMANDS
from fanfold.testing import ScriptedEndpoint, http_error
from tests.cli.commands import BOTH, append, finish, replace


def refused(ended, status, *words):
    """One message on standard error, with the words in it, and nothing else."""
    assert (ended.status, ended.out) == (status, "")
    assert [line.startswith("error") for line in ended.err.splitlines()].count(True) == 1
    assert "Traceback" not in ended.err
    for word in words:
        assert word in ended.err


@pytest.fixture
def unreachable():
    """A port of ours that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_commands_help_has_an_example(fanfold, command):
    ended = fanfold(command, "--help")

    assert ended.status == 0
    assert f"fanfold {command}" in ended.out.partition("Example:")[2]


def test_the_version_is_told(fanfold):
    from fanfold import __version__

    assert fanfold("--version") == (0, f"fanfold {__version__}\n", "")


def test_help_and_check_load_nothing_heavy(desk):
    script = (
        "import sys; from fanfold.cli.app import invoke\n"
        "assert invoke(['--help']) == invoke(['check', 'desk']) == 0\n"
        "heavy = {'aiohttp', 'anthropic', 'numpy', 'onnxruntime', 'rich', 'sqlite3', 'fastapi'}\n"
        "sys.exit(' '.join(heavy & set(sys.modules)) or 0)"
    )

    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["chat", "nowhere", "-m", "hi"], 2, "nowhere does not exist"),
        (["chat", "desk", "-m", " "], 2, "empty"),
        (["chat", "desk", "-m", "x" * 32_001], 1, "message_chars"),
        (["chat", "desk", "-m", "hi", "--set", "oops"], 2, "NAME=VALUE"),
        (["chat", "desk", "-m", "hi", "--store", "store.db"], 2, "sqlite:///"),
        (["chat", "desk", "-m", "hi", "--model", "openai/gpt-4o-mini"], 2, "OPENAI_API_KEY"),
        (["check", "nowhere"], 2, "no such file"),
        (["run", "pipeline.py"], 2, "FILE.py:NAME"),
        (["run", "nowhere.py:x"], 2, "no such file"),
        (["trace"], 1, "no runs"),
        (["trace", "r_1"], 1, "no run 'r_1'"),
        (["resume", "r_1"], 1, "no run 'r_1'"),
        (["prune"], 2, "exactly one"),
        (["prune", "--user", "a", "--conversation", "b"], 2, "exactly one"),
        (["prune", "--older-than", "30"], 2, "30d"),
        (["prune", "--older-than", "3M"], 2, "30d"),
        (["eval", "desk", "nowhere.jsonl"], 2, "cannot be read"),
    ],
)
def test_wrong_use_is_one_message(fanfold, desk, arguments, status, words):
    refused(fanfold(*arguments), status, words)


def test_a_broken_agent_is_pointed_at(fanfold, desk):
    replace(desk / "agents/front-desk.agent.abl", "TO: Opening_Hours", "TO: Opening_Hour")

    refused(fanfold("chat", desk, "-m", BOTH), 1, "front-desk.agent.abl:", "`Opening_Hours`")
    checked = fanfold("check", desk, "--json")
    assert checked.status == 1
    assert list(checked.values[0]) == "file line column severity code message help".split()  # noqa: SIM905


def test_a_misspelt_setting_is_named(fanfold, desk):
    append(desk / "fanfold.toml", "timout = 3")

    refused(fanfold("chat", desk, "-m", BOTH), 2, "fanfold.toml:", "`timeout`")


@pytest.mark.parametrize("code", ["def broken(:", "import no_such_module", "raise SystemExit"])
def test_a_broken_tools_file_is_named(fanfold, desk, code):
    (desk / "tools.py").write_text(f"\n{code}\n")

    refused(fanfold("chat", desk, "-m", BOTH), 1, "tools.py:2")


def test_an_unbound_tool_is_one_line_of_warning(fanfold, desk):
    replace(desk / "tools.py", "def check_refund", "def other")

    ended = fanfold("chat", desk, "-m", "Where is order 1001?")

    (warning,) = ended.err.splitlines()
    assert ended.status == 0
    assert warning.startswith("warning: ") and "check_refund" in warning


def test_an_unreachable_endpoint_fails_the_turn(fanfold, desk, monkeypatch, unreachable):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{unreachable}/v1")

    ended = fanfold("chat", desk, "-m", BOTH, "--model", "openai/x", "--json")

    assert [turn["status"] for turn in ended.values] == ["failed"]
    refused(ended._replace(out=""), 1, unreachable.removeprefix("http://"))


def test_a_cause_is_told_once_however_many_turns_it_fails(fanfold, desk, monkeypatch):
    with ScriptedEndpoint(lambda _: http_error(401)) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        chatted = fanfold("chat", desk, "-m", BOTH, "-m", BOTH, "--model", "openai/x")
        scored = fanfold("eval", desk, desk / "examples.jsonl", "--model", "openai/x")

    refused(chatted._replace(out=""), 1, "401")
    refused(scored, 1, "401")


def test_a_detector_that_cannot_be_downloaded_says_what_to_do(spawn, desk, unreachable):
    env = {"HF_HOME": "empty", "HF_HUB_CACHE": "empty", "HF_ENDPOINT": unreachable}

    refused(finish(spawn("chat", desk, "-m", BOTH, env=env)), 2, "encoder")


def test_a_damaged_store_is_left_as_it_is(fanfold, desk):
    Path("store.db").write_text("not a database " * 100)

    for command in (["runs"], ["chat", desk, "-m", BOTH]):
        refused(fanfold(*command, "--store", "sqlite:///store.db"), 1, "store.db")
    assert Path("store.db").read_text() == "not a database " * 100


def test_a_newer_store_is_refused(fanfold, desk):
    fanfold("chat", desk, "-m", BOTH)
    with closing(sqlite3.connect(".fanfold/store.db")) as db:
        db.execute("PRAGMA user_version = 999")

    refused(fanfold("chat", desk, "-m", BOTH), 1, "newer")


def test_a_locked_store_is_given_up_on(fanfold, desk, monkeypatch):
    monkeypatch.setattr("fanfold.stores.sqlite.connections.LOCK_WAIT", 0.1)
    fanfold("chat", desk, "-m", BOTH)
    with closing(sqlite3.connect(".fanfold/store.db")) as db:
        db.execute("BEGIN EXCLUSIVE")

        refused(fanfold("chat", desk, "-m", BOTH), 1, "locked")


@pytest.mark.parametrize("arguments", [["trace"], ["trace", "--json"], ["runs"]])
def test_a_reader_that_has_left_is_no_news(fanfold, spawn, desk, arguments):
    fanfold("chat", desk, "-m", BOTH)
    reading, writing = os.pipe()
    os.close(reading)

    process = spawn(*arguments, stdout=writing)
    os.close(writing)

    assert finish(process).err == ""
