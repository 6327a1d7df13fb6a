import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fanfold.engine.errors import SettingsError, StoreError
from fanfold.engine.journal import Batch, ConversationUpdate, Ending, Record, RunSpec, StoredMessage
from fanfold.stores.sqlite import SqliteStore
from fanfold.stores.urls import open_store


def spec(run="r"):
    return RunSpec(run, "pipeline", "p", "0", user_id=run)


async def test_reading_creates_nothing_and_writing_creates_private_files(tmp_path):
    store = open_store()
    assert (await store.runs(), await store.erase_user("u")) == ([], 0)
    assert list(tmp_path.iterdir()) == []
    await store.claim(spec())
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


async def test_stores_that_start_together_share_one_file():
    stores = [SqliteStore("s.db") for _ in range(6)]
    await asyncio.gather(*(store.claim(spec(str(n))) for n, store in enumerate(stores)))
    assert len(await stores[0].runs(status=["running"])) == 6


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ("PRAGMA user_version = 99", "newer"),
        ("PRAGMA application_id = 7", "another"),
        ("", "damaged"),
    ],
)
async def test_an_unusable_store_is_named_and_left_untouched(change, says):
    store, path = SqliteStore("s.db"), Path("s.db")
    await store.claim(spec())
    await store.aclose()
    with closing(sqlite3.connect(path)) as db:
        db.execute(change)
    if not change:
        path.write_text("not a database\n" * 100)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=rf"s\.db.*{says}"):
        await store.claim(spec("other"))
    assert path.read_bytes() == before


async def test_a_locked_store_says_so_and_a_run_given_up_meanwhile_is_interrupted(monkeypatch):
    monkeypatch.setattr("fanfold.stores.sqlite.connections.LOCK_WAIT", 0.05)
    store = SqliteStore("s.db")
    claim = await store.claim(spec())
    with closing(sqlite3.connect("s.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            await store.append(claim, Batch())
        await store.release(claim)
        assert (await store.run("r")).status == "interrupted"
    assert (await store.claim(spec())).previous == "interrupted"


@pytest.mark.parametrize("url", ["mysql://me:hunter2@db/x", "sqlite://me:hunter2@x", "hunter2"])
def test_an_unknown_url_is_refused_without_showing_it(url):
    with pytest.raises(SettingsError, match="memory://") as refused:
        open_store(url)
    assert "hunter2" not in str(refused.value)


async def test_a_full_store_says_so_and_keeps_what_it_had():
    store = SqliteStore("s.db")
    claim = await store.claim(spec())
    await store._read(lambda db: db.rows("PRAGMA max_page_count = 100"))
    small, large = Record("a", "ok", "", "1", None), Record("b", "ok", "", "1" * 10**6, None)
    appends = [store.append(claim, Batch([record])) for record in (small, large)]
    _, refused = await asyncio.gather(*appends, return_exceptions=True)
    assert "disk is full" in str(refused)
    assert await store.records("r") == [small]


async def test_a_turn_writes_no_more_as_its_conversation_grows():
    store, log = SqliteStore("s.db"), Path("s.db-wal")

    async def written(turns):
        await store.aclose()
        for n in turns:
            claim = await store.claim(RunSpec(f"r{n}", "turn", "desk", "0", conversation="c"))
            update = ConversationUpdate("active", "{}", [StoredMessage("user", "1" * 200, "r", 0)])
            await store.finish(claim, Batch(), Ending("completed", "1", conversation=update))
        return log.stat().st_size

    await written(range(100))
    early = await written(range(100, 130))
    await written(range(130, 1000))
    assert await written(range(1000, 1030)) < early * 1.3


def test_a_forked_child_is_told_instead_of_hanging():
    script = (
        "import asyncio, os; from fanfold.stores.urls import open_store\n"
        "store = open_store(); asyncio.run(store.runs())\n"
        "os.wait() if os.fork() else asyncio.run(store.runs())"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30)
    assert b"was forked" in ended.stderr


@pytest.mark.parametrize("url", ["memory://", "sqlite:///unwritten.db"])
def test_a_store_that_is_dropped_leaves_no_connection_open(url):
    script = (
        "import asyncio, gc; from fanfold.stores.urls import open_store\n"
        "async def use(store): await store.run('r'); await store.aclose()\n"
        f"asyncio.run(use(open_store({url!r}))); gc.collect()"
    )
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", script]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
