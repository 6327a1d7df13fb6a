"""A turn that has ended is stored compressed, and reads as it did before."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fanfold.engine.errors import StoreError
from fanfold.engine.journal import Batch, ConversationUpdate, Ending, Record, RunSpec, StoredEvent
from fanfold.engine.usage import Usage
from fanfold.stores.sqlite import SqliteStore
from tests.store_bytes import packed_values, raw, readable

PAID = json.dumps(Usage(model_calls=1, input_tokens=7).to_dict())
RECORDS = [Record("b/é", "ok", "d", '"\\u0000 heron"', PAID), Record("a", "failed", "", "{}", None)]
EVENTS = [StoredEvent(n, None if n % 2 else f"k{n}", "x", n / 4, "b/é", "{}") for n in range(1, 6)]
STATE = json.dumps({"notes": "kestrel " * 50})


def turn(run):
    return RunSpec(run, "turn", "desk", "0", conversation="c", user_id="u")


def ending(status="completed", state=STATE):
    return Ending(status, "1", conversation=ConversationUpdate("active", state, []))


async def journal_of(store, run):
    return (
        await store.records(run),
        await store.records_at(run, ["a", "none"]),
        await store.usage_by_path(run, after="a", limit=5),
        (await store.usage([run, "other"]))[run].to_dict(),
        await store.events(run),
        await store.events(run, after=2, limit=2),
        await store.events(run, after=5),
    )


@pytest.fixture
async def file():
    store = SqliteStore("s.db")
    yield store
    await store.aclose()


def rows(table):
    with closing(sqlite3.connect("s.db")) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled", "waiting"])
async def test_it_reads_the_same_before_and_after_it_ends(store, status):
    claim = await store.claim(turn("r"))
    await store.append(claim, Batch(RECORDS, EVENTS))
    before = await journal_of(store, "r")
    await store.finish(claim, Batch(), ending(status))
    assert (before[0], before[4]) == (RECORDS, EVENTS)
    assert await journal_of(store, "r") == before
    assert (await store.conversation("c")).state == STATE


@pytest.mark.parametrize(
    ("status", "size", "left"),
    [("completed", 1, 0), ("waiting", 1, 1), ("completed", 3_000_000, 1)],
)
async def test_one_that_waits_or_is_very_large_stays_as_rows(file, status, size, left):
    record = Record("a", "ok", "", "1" * size, None)
    await file.finish(await file.claim(turn("r")), Batch([record], EVENTS[:1]), ending(status))
    assert (rows("records"), rows("events"), await file.records("r")) == (left, left, [record])


async def test_erasing_leaves_no_piece_of_what_was_compressed(file):
    noise = json.dumps(random.Random(0).randbytes(20_000).hex())
    batch = Batch([*RECORDS, Record("c", "ok", "", noise, None)], EVENTS)
    await file.finish(await file.claim(turn("r")), batch, ending(state=noise))
    await file.aclose()
    values = packed_values(Path("s.db"))
    pieces = [value[at : at + 16] for value in values for at in range(0, len(value) - 16, 500)]

    def left():
        stored = b"".join(raw(each) for each in Path().glob("s.db*") if each.is_file())
        return sum(piece in stored for piece in pieces)

    assert (b"heron" in readable(Path().glob("s.db*")), left() > 0.9 * len(pieces)) == (True, True)
    await file.erase_user("u")
    await file.aclose()
    assert left() == 0


async def test_a_damaged_value_is_named_as_damage(file):
    await file.finish(await file.claim(turn("r")), Batch(RECORDS, EVENTS), ending())
    await file.aclose()
    with closing(sqlite3.connect("s.db")) as db, db:
        db.execute("UPDATE runs SET journal = substr(journal, 1, 20)")
    with pytest.raises(StoreError, match="is damaged"):
        await file.events("r")
