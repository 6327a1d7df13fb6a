import asyncio
import csv
import io
import json
import shutil
import tracemalloc
from pathlib import Path

import pytest

from fanfold import resume, run
from fanfold.engine.journal import Batch, Ending
from fanfold.pipelines import configuration
from fanfold.pipelines.export.rows import export_rows
from fanfold.pipelines.loading import PipelineOrigin
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedEndpoint

JOBS = '''
from decimal import Decimal

from pydantic import BaseModel

from fanfold import File, agent, ask, branch, parallel, step


class Address(BaseModel):
    city: str


class Invoice(BaseModel):
    vendor: str
    total: float
    tax: Decimal = Decimal("-0.50")
    lines: list[str] = ["a"]
    address: Address | None = None


@step
def load(count: int) -> list[int]:
    return list(range(count))


@step(retry=1)
def half(n: int) -> int:
    if n % 2:
        raise ValueError(f"{n} is odd")
    return n // 2


@step(retry=1)
def small(n: int) -> str:
    assert n < 3, "too large"
    return "small"


@step(retry=1, fallback=small)
def even(n: int) -> str:
    assert n % 2 == 0
    return "even"


@step
def shout(text: str) -> str:
    return text.upper()


@step
def echo(value):
    return value


@step(retry=1)
def read(vendor: str) -> Invoice:
    assert vendor, "it is blank"
    address = Address(city="Köln") if "é" in vendor else None
    return Invoice(vendor=vendor, total=-12.5, address=address)


@step
def tally(n: int) -> dict:
    return {n: "seen"}


@step
async def pad(n: int) -> str:
    return f"{n} " + "x" * 20_000


@agent("openai/gpt-4o-mini")
def draft(topic: str) -> str:
    """Write."""


@step
def twice(topic: str) -> str:
    return draft(topic=draft(topic=topic))


@step
def scan(count: int) -> list[File]:
    return [File(b"%PDF-1.7 the secret text", "application/pdf")] * count


scans = scan >> echo.map()
halves = load >> half.map(on_error="collect")
strict = load >> half.map(max_concurrency=1)
chained = load >> (even >> shout).map(on_error="collect") >> echo
two = load >> even.map() >> shout.map()
same = shout.map() >> shout.map()
beside = load >> parallel(half.map(on_error="collect"), even.map())
nested = (load >> half.map(on_error="collect")).map()
grouped = parallel(half, even, on_error="collect").map()
routed = (echo >> branch(a=shout)).map(on_error="collect")
late = half >> load >> echo.map()
rerouted = (echo >> branch(a=shout, default=tally)).map()
doubled = (half >> tally).map(on_error="collect")
approved = (shout >> ask("approve", returns=bool)).map()
invoices = read.map(on_error="collect")
echoes = echo.map()
tallies = load >> tally.map()
padded = load >> pad.map()
drafts = (draft >> twice).map()
'''


@pytest.fixture
def ran(fanfold):
    """Runs a pipeline as `r`, and takes its file away."""

    def run(name, *inputs):
        Path("jobs.py").write_text(JOBS)
        flags = [part for each in inputs for part in ("--input", each)]
        ended = fanfold("run", f"jobs.py:{name}", "--run-id", "r", *flags)
        Path("jobs.py").unlink()
        return ended

    return run


def brief(ended):
    assert ended.status == 0, ended.err
    return [(row["input"], row["output"], row["error"]) for row in ended.values]


def table(ended):
    return list(csv.reader(io.StringIO(ended.out.removeprefix("\ufeff"), newline="")))


def test_each_item_is_a_row_in_order(fanfold, ran):
    ran("halves", "count=250")

    rows = fanfold("export", "r").values

    assert [row["index"] for row in rows] == [row["input"] for row in rows] == list(range(250))
    assert rows[10:12] == [
        {"index": 10, "input": 10, "output": 5, "error": None, "cost_usd": 0},
        {"index": 11, "input": 11, "output": None, "error": "half: 11 is odd", "cost_usd": 0},
    ]


UNFINISHED = "unfinished: the run's status is failed"
NO_ROUTE = "it failed outside any step, as when a branch has no route for it"
CASES = {
    "chained count=4": [
        (0, "EVEN", None),
        (1, "SMALL", None),
        (2, "EVEN", None),
        (3, None, "small: too large"),
    ],
    "strict count=3": [(0, 0, None), (1, None, "half: 1 is odd"), (2, None, UNFINISHED)],
    "nested count=[0,1,2]": [(0, [], None), (1, [0], None), (2, [0, None], "half: 1 is odd")],
    "grouped n=[2,1]": [
        (2, {"half": 1, "even": "even"}, None),
        (1, {"half": None, "even": "small"}, "half: 1 is odd"),
    ],
    'routed value=["a","b"]': [("a", "A", None), ("b", None, NO_ROUTE)],
    "tallies count=1": [(0, {"0": "seen"}, None)],
    "halves count=0": [],
    "half n=4": [({"n": 4}, 2, None)],
    "half n=3": [({"n": 3}, None, "pipeline r failed at node 'half': 3 is odd")],
}


@pytest.mark.parametrize("case", CASES)
def test_any_layout_is_read_from_the_store_alone(fanfold, ran, case):
    ran(*case.split())

    assert brief(fanfold("export", "r")) == CASES[case]


@pytest.mark.parametrize(
    ("job", "names", "rows"),
    [
        ("two count=2", "even, shout", [("even", "EVEN", None), ("small", "SMALL", None)]),
        ("beside count=2", "half, even", [(0, "even", None), (1, "small", None)]),
        ('same text=["a"]', "shout#0, shout#1", [("A", "A", None)]),
    ],
)
def test_one_of_several_maps_is_chosen_by_name(fanfold, ran, job, names, rows):
    ran(*job.split())

    for unclear in (fanfold("export", "r"), fanfold("export", "r", "--step", "other")):
        assert (unclear.status, unclear.out) == (2, "") and f"one of: {names}" in unclear.err
    assert brief(fanfold("export", "r", "--step", names.split()[-1])) == rows


def test_an_item_that_waits_names_its_question(fanfold, ran):
    ran("approved", 'text=["a","b"]')
    Path("jobs.py").write_text(JOBS)
    first, second = fanfold("resume", "r", "--json").values[0]["questions"]
    fanfold("resume", "r", "--answer", f"{first['id']}=true")

    waits = f"waiting: approve has no answer ({second['id']})"
    assert brief(fanfold("export", "r")) == [("a", True, None), ("b", None, waits)]


def test_what_cannot_be_exported_is_a_clear_error(fanfold, ran):
    ran("late", "n=1")

    for arguments, status, words in [
        (["r"], 1, "run r is failed, and has no list for echo.map()"),
        (["nothing"], 1, "nothing"),
        (["r", "--format", "xlsx"], 2, "jsonl"),
    ]:
        ended = fanfold("export", *arguments)
        assert (ended.status, ended.out) == (status, "") and words in ended.err


def test_an_item_costs_all_that_was_paid_under_it(fanfold, ran, monkeypatch):
    with ScriptedEndpoint(lambda request: "A draft") as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        assert ran("drafts", f"topic={['t'] * 12}".replace("'", '"')).status == 0

    costs = [row["cost_usd"] for row in fanfold("export", "r").values]

    (run,) = fanfold("runs", "--json").values
    assert run["cost_usd"] > 0 and costs == [pytest.approx(run["cost_usd"] / 12)] * 12


def test_typed_outputs_are_columns_and_text_stays_text(fanfold, ran):
    ran("invoices", r'vendor=["", "=1+1", " @A1", "-2+3", "Café \"Zoë\",\r\nLtd", "\ud800"]')

    ended = fanfold("export", "r", "--format", "csv")

    head, failed, formula, spaced, sum_, accented, _ = table(ended)
    fields = ["vendor", "total", "tax", "lines", "address.city"]
    assert head == ["index", "input", *(f"output.{name}" for name in fields), "error", "cost_usd"]
    assert failed == ["0", "", "", "", "", "", "", "read: it is blank", "0.0"]
    assert formula == ["1", "'=1+1", "'=1+1", "-12.5", "-0.50", '["a"]', "", "", "0.0"]
    assert (spaced[2], sum_[2]) == ("' @A1", "'-2+3")
    assert accented[2].replace("\r", "") == 'Café "Zoë",\nLtd' and accented[6] == "Köln"
    assert ended.out.startswith("\ufeff")


def test_keys_that_are_data_share_one_column(fanfold, ran):
    ran("tallies", "count=210")

    assert table(fanfold("export", "r", "--format", "csv"))[:2] == [
        ["index", "input", "output", "error", "cost_usd"],
        ["0", "0", '{"0": "seen"}', "", "0.0"],
    ]


def test_a_file_is_its_reference(fanfold, ran):
    ran("scans", "count=1")

    ((given, _, _),) = brief(fanfold("export", "r"))

    assert "application/pdf" in str(given) and "secret text" not in str(given)


def test_credentials_stay_hidden(fanfold, ran):
    ran("echoes", 'value=[{"user": "ann", "password": "hunter2-hunter2"}]')

    hidden = {"user": "ann", "password": "[redacted]"}
    assert brief(fanfold("export", "r")) == [(hidden, hidden, None)]


def test_sensitive_values_stay_hidden_in_rows_and_questions(fanfold, ran):
    ran("approved", 'text=["card 4111-1111"]')

    async def mark_as_sensitive():
        store = open_store("sqlite:///.fanfold/store.db")
        run = await store.run("r")
        claim = await store.claim(run.spec, reopen=["waiting"])
        await store.finish(claim, Batch(sensitive=['"4111-1111"']), Ending("waiting", run.result))
        await store.aclose()

    asyncio.run(mark_as_sensitive())

    assert fanfold("export", "r").values[0]["input"] == "card [redacted]"
    assert "| CARD [redacted]" in fanfold("trace", "r").out


def test_runs_of_the_first_format_are_exported(fanfold):
    shutil.copy(Path(__file__).parents[1] / "stores" / "format_1" / "store.db", "old.db")
    store = ("--store", "sqlite:///old.db")

    assert brief(fanfold("export", "completed", *store)) == [(n, n * n, None) for n in (1, 2, 3)]
    turn = next(run for run in fanfold("runs", "--json", *store).values if run["conversation"])
    assert "is a turn" in fanfold("export", turn["run"], *store).err


def test_it_streams_and_a_reader_may_leave(ran, spawn):
    ran("padded", "count=1000")

    async def largest_use():
        store = open_store("sqlite:///.fanfold/store.db")
        tracemalloc.start()
        size = sum([len(row["output"]) async for row in export_rows(store, "r")])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        await store.aclose()
        return size, peak

    size, peak = asyncio.run(largest_use())
    assert peak < size / 4
    for format in ("jsonl", "csv"):
        process = spawn("export", "r", "--format", format)
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("doubled", ["n=[2, 4]", "n=[3, 4]"], [None, {"2": "seen"}]),
        ("rerouted", ['value=["a"]', 'value=["b"]'], [{"b": "seen"}]),
        ("rerouted", ['value=["b"]', 'value=["a"]', 'value=["b"]'], [{"b": "seen"}]),
        ("rerouted", ['value=["a"]', 'value=["b"]', 'value=["a"]'], ["A"]),
    ],
)
def test_what_a_resume_has_replaced_is_not_exported(monkeypatch, name, inputs, outputs):
    monkeypatch.setattr(configuration, "defaults", configuration.Defaults())
    Path("jobs.py").write_text(JOBS)
    job = PipelineOrigin.parse(f"jobs.py:{name}").load()
    first, *later = ({key: json.loads(text)} for key, text in (each.split("=") for each in inputs))
    run(job, run_id="r", **first)
    for changed in later:
        resume(job, "r", allow_changes=True, **changed)

    async def exported():
        return [
            row["output"] async for row in export_rows(configuration.current_runner().store, "r")
        ]

    assert asyncio.run(exported()) == outputs
