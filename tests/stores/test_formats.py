"""Stores that the first release wrote: every later one opens them, and carries on."""

import asyncio
import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing

import asyncpg
import pytest

from fanfold.engine.errors import FanfoldError
from fanfold.engine.journal import RunSpec
from fanfold.engine.listing import ConversationQuery
from fanfold.stores import copying, schema
from fanfold.stores.copying import copy_store
from fanfold.stores.urls import open_store
from tests.services import new_database
from tests.stores.format_1.hotel import HERE, MERGED, Hotel


@pytest.fixture
async def old_file():
    shutil.copy(HERE / "store.db", "old.db")
    store = open_store("sqlite:///old.db")
    yield store
    await store.aclose()


async def carries_on(store, monkeypatch):
    # Queued requests expire, so the clock is put back to when the store was written.
    (latest,) = await store.runs(limit=1)
    clock, since = time.time, time.time() - latest.started - 1
    monkeypatch.setattr(time, "time", lambda: clock() - since)
    hotel = Hotel(store)
    chat = hotel.project.conversation

    finished = await chat("finished").send("A massage and a cab", message_id="m1")
    assert (finished.reply, finished.events[-1].type) == (MERGED, "run_end")
    assert [json.loads(each.text) for each in await store.messages("finished")] == [
        "A massage and a cab",
        MERGED,
    ]
    assert (await hotel.runner.resume(hotel.sums, "completed")).output == 14
    assert hotel.calls == []

    assert (await hotel.runner.resume(hotel.sums, "failed")).output == 41
    assert latest.status == "interrupted"
    assert (await hotel.project.resume(latest.spec.id)).reply == MERGED
    assert hotel.calls == ["total", "spa"]

    assert (await chat("paused").send("12")).reply == "We will call at room 12."
    assert (await chat("queue").send("yes")).reply == "Which room?"
    assert (await chat("new", user_id="ann").send("Count me")).reply == "Visit 2."

    # Earlier turns are in the record of traffic, and a request that they left open is there once.
    requests = [each async for batch in store.requests() for each in batch]
    left_open = [(r.conversation, r.status) for r in requests if r.target == "Laundry"]
    assert sorted(left_open) == [("paused", "answered"), ("queue", "waiting")]
    ended = [run for run in await store.runs() if run.spec.kind == "turn" and run.ended]
    assert sum([len(batch) async for batch in store.turns()]) == len(ended)
    await hotel.project.aclose()


async def test_a_file_of_format_1_carries_on(old_file, monkeypatch):
    await carries_on(old_file, monkeypatch)


@pytest.mark.services
async def test_a_dump_of_format_1_carries_on(database, monkeypatch):
    connection = await asyncpg.connect(database)
    await connection.execute((HERE / "postgres.sql").read_text(encoding="utf-8"))
    await connection.close()
    await carries_on(open_store(database), monkeypatch)


async def test_a_file_of_format_1_is_migrated_to_the_tables_of_a_new_one(old_file):
    new = open_store("sqlite:///new.db")
    await new.claim(RunSpec("r", "pipeline", "p", "0"))
    await asyncio.gather(old_file.runs(), new.aclose())

    def layout(file):
        with closing(sqlite3.connect(file)) as db:
            return db.execute("SELECT type, name, sql FROM sqlite_master ORDER BY name").fetchall()

    assert layout("old.db") == layout("new.db")
    tables = {name for kind, name, _ in layout("new.db") if kind == "table"}
    assert tables == {*schema.TABLES, "upkeep"}


async def test_a_copy_carries_on_and_is_not_copied_over(old_file, store, monkeypatch):
    monkeypatch.setattr(copying, "_PAGE", 3)
    await copy_store(old_file, store)
    assert await store.runs() == await old_file.runs()
    with pytest.raises(FanfoldError, match="not empty"):
        await copy_store(old_file, store)
    await carries_on(store, monkeypatch)


async def test_a_store_that_is_blank_or_in_use_is_not_copied(old_file, store, monkeypatch):
    with pytest.raises(FanfoldError, match="does not exist"):
        await copy_store(open_store("sqlite:///absent.db"), store)
    page = copying._page

    def written_meanwhile(table, *place):
        with closing(sqlite3.connect("old.db")) as db, db:
            db.execute("DELETE FROM memory")
        return page(table, *place)

    monkeypatch.setattr(copying, "_page", written_meanwhile)
    with pytest.raises(FanfoldError, match="written to while"):
        await copy_store(old_file, store)
    await old_file.claim(RunSpec("r", "pipeline", "p", "0"))
    with pytest.raises(FanfoldError, match="under way"):
        await copy_store(old_file, store)
    assert (await store.runs(), await store.conversations(ConversationQuery())) == (
        [],
        ([], None, 0),
    )


@pytest.mark.services
async def test_the_command_copies_to_postgresql_and_back(old_file, monkeypatch):
    async with new_database() as url:
        for urls in (("sqlite:///old.db", url), (url, "sqlite:///back.db")):
            command = await asyncio.create_subprocess_exec(
                sys.executable,
                "-m",
                "fanfold",
                "store",
                "copy",
                *urls,
                stdout=asyncio.subprocess.PIPE,
            )
            assert (await command.communicate())[0] == b"Copied 6 runs and 4 conversations.\n"
    await carries_on(open_store("sqlite:///back.db"), monkeypatch)
