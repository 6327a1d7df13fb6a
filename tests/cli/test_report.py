"""`fanfold report`."""

import json
import time
from datetime import datetime

import pytest

from fanfold.testing import ScriptedEndpoint
from tests.cli.commands import BOTH, replace

MISS = "Who won the \x1b[31m[bold]world cup?"


def chat(fanfold, *messages):
    assert fanfold("chat", "desk", *(f"-m{each}" for each in messages)).status == 0


def test_it_sums_up_the_stored_turns(fanfold, desk):
    chat(fanfold, BOTH, MISS)
    chat(fanfold, "Where is my parcel?", "1042")
    chat(fanfold, MISS.upper(), "I want to talk to a person", "Hello?")

    (report,) = fanfold("report", desk, "--json").values
    series, latency = report.pop("series"), report.pop("latency_ms")
    assert report == {
        "turns": 7,
        "conversations": 3,
        "requests": {"answered": 3, "dropped": 2, "escalated": 1},
        "intents": {
            "tracking": {"answered": 2},
            "refund": {"answered": 1},
            "person": {"escalated": 1},
        },
        "escalations": 1,
        "tool_failures": {},
        "cost_usd": 0,
        "misses": [{"text": MISS.upper(), "count": 2}],
    }
    assert 0 < latency["p50"] <= latency["p95"]
    assert [sum(each[key] for each in series) for key in ("turns", "escalations")] == [7, 1]

    text = fanfold("report", desk).out
    assert "7 turns in 3 conversations" in text
    assert "2  WHO WON THE \\x1b[31M[BOLD]WORLD CUP?" in text
    assert "\x1b" not in text


def test_since_leaves_out_older_turns_and_the_series_has_no_gaps(fanfold, desk, monkeypatch):
    clock = time.time
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: clock() - 3 * 86_400)
        chat(fanfold, MISS)
    chat(fanfold, "When are you open?")

    (recent,) = fanfold("report", desk, "--since", "1d", "--json").values
    assert (recent["turns"], recent["requests"], recent["misses"]) == (1, {"answered": 1}, [])
    series = fanfold("report", desk, "--since", "7d", "--json").values[0]["series"]
    assert [each["start"] for each in series[1:]] == [each["end"] for each in series[:-1]]
    first, last = (datetime.fromisoformat(each["start"]) for each in series if each["turns"])
    assert ((last - first).days, first.hour) == (3, 0)
    assert series[0]["latency_ms"] == {"p50": None, "p95": None}
    assert fanfold("report", desk, "--since", "999999999w", "--json").values[0]["turns"] == 2


@pytest.mark.parametrize("price", ["", "price = { input = 1, output = 1 }"])
def test_an_unknown_price_is_null(fanfold, desk, monkeypatch, price):
    chat(fanfold, "When are you open?")
    with (desk / "fanfold.toml").open("a") as file:
        file.write(f'\n[models.own]\nmodel = "openai/scripted"\n{price}\n')
    with ScriptedEndpoint(lambda prompt: {} if prompt.output else "Hello.") as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        assert fanfold("chat", desk, "--model", "own", "-m", "Hi").status == 0

    (report,) = fanfold("report", desk, "--json").values
    if price:
        assert report["cost_usd"] > 0
    else:
        assert (report["cost_usd"], report["series"][-1]["cost_usd"]) == (None, None)
        assert "cost         unknown" in fanfold("report", desk).out


def test_it_reads_the_projects_own_store_and_data(fanfold, desk):
    replace(desk / "fanfold.toml", "entry =", 'store = "sqlite:///own.db"\nentry =')
    chat(fanfold, "When are you open?")
    fanfold("new", "other")
    fanfold("chat", "other", "--store", "sqlite:///own.db", "-m", "When are you open?")

    assert json.loads(fanfold("report", desk, "--json").out)["turns"] == 1
    assert fanfold("report", "--store", "sqlite:///own.db", "--json").values[0]["turns"] == 2


def test_an_empty_store_and_a_bad_age_are_explained(fanfold, desk):
    assert "No turns are stored" in fanfold("report", desk).err
    assert fanfold("report", desk, "--json").values[0]["series"] == []
    ended = fanfold("report", desk, "--since", "lately")
    assert (ended.status, "--since takes a number and a unit" in ended.err) == (2, True)
