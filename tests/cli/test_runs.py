import re
from datetime import datetime
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.cli.commands import BOTH, EXAMPLES

WIDE = """
from pathlib import Path
from fanfold import step

@step(retry=1)
def half(numbers: int) -> int:
    if numbers == 77 and not Path("mended").exists():
        raise ValueError("seventy-seven")
    return numbers // 2

job = half.map(on_error="collect")
strict = half.map()
"""
NUMBERS = f"numbers={list(range(200))}"


def test_the_example_pipeline_runs_and_is_traced(fanfold):
    target = f"{EXAMPLES}/pipelines/signals.py:briefing"

    ended = fanfold("run", target, "--input", "query=heat pumps")

    assert ended.status == 0 and "heat pumps" in ended.out
    assert re.search(r"├ scrape_news +█.* tokens", fanfold("trace").out)


def test_a_wide_map_is_summarised_around_its_failures(fanfold):
    Path("jobs.py").write_text(WIDE)
    fanfold("run", "jobs.py:job", "--input", NUMBERS, "--run-id", "w")

    traced = fanfold("trace", "w").out

    assert "half[77]" in traced and "seventy-seven" in traced and re.search(r"19\d more", traced)
    assert len(traced.splitlines()) < 20
    assert fanfold("trace", "w", "--all").out.count("half[") == 200


def test_collected_failures_are_tried_again_on_request(fanfold):
    Path("jobs.py").write_text(WIDE)
    first = fanfold("run", "jobs.py:job", "--input", NUMBERS, "--run-id", "w")
    assert first.status == 0 and "fanfold resume w --retry-failed" in first.err
    Path("mended").touch()

    (result,) = fanfold("resume", "w", "--retry-failed", "--json").values

    assert result["output"] == [number // 2 for number in range(200)]


def test_a_failed_pipeline_says_where_and_how_to_go_on(fanfold):
    Path("jobs.py").write_text(WIDE)

    ended = fanfold("run", "jobs.py:strict", "--input", "numbers=[77]", "--run-id", "s")

    assert (ended.status, ended.out) == (1, "")
    assert "seventy-seven" in ended.err and "fanfold resume s" in ended.err


@pytest.mark.parametrize(
    ("extra", "inputs", "status", "words"),
    [
        ("", ["--input", "number=[1]"], 2, "`numbers`"),
        ("", ["--input", "numbers=one"], 2, "numbers"),
        ("", [], 1, "numbers"),
        ("import fanfold\nfanfold.run(job, numbers=[1])", [], 2, "__main__"),
    ],
)
def test_a_pipeline_that_cannot_start_says_why(fanfold, extra, inputs, status, words):
    Path("jobs.py").write_text(WIDE + extra)

    ended = fanfold("run", "jobs.py:job", *inputs)

    assert ended.status == status and words in ended.err


def test_runs_are_listed_newest_first_from_the_store_that_is_set(fanfold, desk, monkeypatch):
    monkeypatch.setenv("FANFOLD_STORE", "sqlite:///set.db")
    turns = fanfold("chat", desk, "-m", BOTH, "-m", BOTH, "--conversation", "c", "--json").values
    monkeypatch.delenv("FANFOLD_STORE")
    assert fanfold("runs", "--json").values == []
    Path("fanfold.toml").write_text('store = "sqlite:///set.db"')

    newest, oldest = fanfold("runs", "--json").values

    assert datetime.fromisoformat(newest.pop("started")).tzinfo is not None
    assert newest == {
        "run": turns[1]["run"],
        "name": "Front_Desk",
        "conversation": "c",
        "status": "completed",
        "failed": False,
        "cost_usd": 0,
    }
    assert oldest["run"] not in fanfold("runs", "--limit", "1").out
    assert fanfold("trace", "--json").values == turns[1]["events"]


def test_a_trace_says_why_each_request_went_where_it_did(fanfold, desk):
    message = "Is order 1042 refundable, where is it, and who won the football?"
    fanfold("chat", desk, "-m", message, "--set", "refunds_paused=true")

    traced = " ".join(fanfold("trace").out.split())

    assert "The plan was to run each as soon as those that it needs have ended" in traced
    assert re.search(
        r"goes to Refund_Checker\.( Its values: \S+ = \d+\.)? It was refused: .*refunds_paused",
        traced,
    )
    assert re.search(r"goes to Order_Tracker\. Its guard held: .* It was answered\.", traced)
    assert "It was dropped, because it fits none of the intents." in traced


def test_a_trace_shows_each_requests_own_values(fanfold, desk):
    fanfold("chat", desk, "-m", "Where is order 1001, and can I return order 1002?")

    traced = " ".join(fanfold("trace").out.split())

    shown = re.findall(r"goes to (\w+)\..*?Its values: (.*?)\.", traced)
    assert shown == [("Order_Tracker", "order_id = 1001"), ("Refund_Checker", "order_id = 1002")]


@pytest.mark.parametrize("columns", [30, 50, 80, 160])
def test_a_trace_fits_the_terminal(fanfold, desk, monkeypatch, columns):
    fanfold("chat", desk, "-m", BOTH)
    monkeypatch.setenv("COLUMNS", str(columns))

    rows = fanfold("trace").out.splitlines()

    assert max(map(cell_len, rows)) <= columns
    assert len([row for row in rows if re.match(r"✓ .*█.* m?s", row)]) == 5


def test_prune_erases_only_what_is_named(fanfold, desk):
    for conversation, user in (("a", "ann"), ("b", "bo"), ("c", "bo"), ("d", "di")):
        fanfold("chat", desk, "-m", "hello", "--conversation", conversation, "--user", user)

    assert fanfold("prune", "--older-than", "2 Hours").out == "Erased 0 runs.\n"
    assert fanfold("prune", "--user", "bo").out == "Erased 2 runs.\n"
    assert fanfold("prune", "--conversation", "a").out == "Erased 1 run.\n"
    assert [run["conversation"] for run in fanfold("runs", "--json").values] == ["d"]
    assert fanfold("prune", "--older-than", "0s").out == "Erased 1 run.\n"


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_trace_keeps_its_shape_in_a_terminal_without_drawing_characters(fanfold, spawn, encoding):
    Path("wide.py").write_text(WIDE)
    fanfold("run", "wide.py:job", "--input", NUMBERS)
    usual = fanfold("trace").out

    process = spawn("trace", env={"PYTHONIOENCODING": encoding})
    plain = process.stdout.buffer.read().decode(encoding)

    assert "#" in plain
    assert [len(row) for row in plain.splitlines()] == [len(row) for row in usual.splitlines()]
