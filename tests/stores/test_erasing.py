"""What is erased leaves no trace, and nobody waits while it goes."""

import asyncio
import random
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from fanfold.engine.errors import Fenced, StoreError
from fanfold.engine.journal import Batch, Record, RunSpec
from fanfold.stores.sql import erasing
from fanfold.stores.sqlite import SqliteStore, compaction
from tests.server.serving import until

USERS = [f"user-{n:03}" for n in range(200)]
GONE, KEPT = USERS[::2], USERS[1::2]


def spec(user):
    return RunSpec(user, "pipeline", "p", "0", user_id=user)


async def write(store, claims, seed, rounds=20):
    """Rows that grow and arrive out of order, so that SQLite moves them between pages."""
    dice = random.Random(seed)
    for _ in range(rounds):
        appends = []
        for claim in dice.sample(claims, len(claims)):
            user, size = claim.spec.id, dice.choice([*range(40), 900])
            record = Record(f"{user}/{dice.randrange(20)}", "ok", "", user * size, None)
            appends.append(store.append(claim, Batch([record])))
        await asyncio.gather(*appends)


async def filled(store):
    claims = {user: await store.claim(spec(user)) for user in USERS}
    await write(store, list(claims.values()), 0)
    return [claims[user] for user in KEPT]


async def erase(store):
    for user in GONE:
        assert await store.erase_user(user) == 1


def on_disk():
    """Read by another process, since closing the file here would drop SQLite's locks on it."""
    files = [file for file in Path().glob("s.db*") if file.is_file()]
    stored = subprocess.run(["cat", *files], capture_output=True).stdout
    return sorted({user.decode() for user in re.findall(rb"user-\d{3}", stored)})


def ask(query):
    with closing(sqlite3.connect("s.db")) as db:
        return db.execute(query).fetchall()


@pytest.fixture
async def file():
    store = SqliteStore("s.db")
    yield store
    await store.aclose()


async def test_deleting_alone_leaves_traces(file, monkeypatch):
    """So the tests below can fail."""
    monkeypatch.setattr(compaction, "clear_gaps", lambda *_: None)
    await filled(file)
    await erase(file)
    await file.aclose()
    assert set(on_disk()) & set(GONE)


@pytest.mark.parametrize("shrinks", [True, False])
async def test_closing_clears_every_trace_in_one_pass_and_harms_nothing(file, monkeypatch, shrinks):
    await filled(file)
    kept = [await file.records(user) for user in KEPT]
    await file.aclose()
    if not shrinks:  # as a file of format 1 that there was no room to rewrite
        monkeypatch.setattr("fanfold.stores.sqlite.file.FileDatabase._let_shrink", lambda *_: None)
        with closing(sqlite3.connect("s.db")) as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    size = file.path.stat().st_size

    await erase(file)
    await file.aclose()

    assert on_disk() == KEPT
    assert ask("SELECT * FROM pragma_integrity_check, (SELECT passes FROM upkeep)") == [("ok", 1)]
    assert (file.path.stat().st_size < size) == shrinks
    assert [await file.records(user) for user in KEPT] == kept


async def test_others_write_during_a_compaction_and_bring_no_trace_back(file, monkeypatch):
    other, loop, clear = SqliteStore("s.db"), asyncio.get_running_loop(), compaction.clear_gaps
    claims = await filled(other)

    def clear_while_others_write(path, numbers=None):
        if numbers is None:
            asyncio.run_coroutine_threadsafe(write(other, claims, 1, 1), loop).result()
        clear(path, numbers)

    monkeypatch.setattr(compaction, "clear_gaps", clear_while_others_write)
    await erase(file)
    await file.aclose()
    assert on_disk() == KEPT

    await write(other, claims, 2, 1)  # from its cache of pages, if it had kept that
    assert on_disk() == KEPT
    assert ask("PRAGMA integrity_check") == [("ok",)]
    await other.aclose()


async def test_an_open_store_compacts_by_itself_and_serves_meanwhile(file, monkeypatch):
    claims = await filled(file)
    await erase(file)
    began, go_on, clear = threading.Event(), threading.Event(), compaction.clear_gaps
    monkeypatch.setattr(compaction, "clear_gaps", lambda *a: (began.set(), go_on.wait(), clear(*a)))
    monkeypatch.setattr("fanfold.stores.sql.db.COMPACTION_SECONDS", 0.01)
    server = SqliteStore("s.db")
    try:
        await server.runs()
        await until(began.is_set)
        await server.claim(spec("late"))
        await write(file, claims, 1, 1)
    finally:
        go_on.set()
    await until(lambda: on_disk() == KEPT)

    # Another program that closes the file takes the log away, unless this one has its lock still.
    look = (
        "import sqlite3; db = sqlite3.connect('s.db'); db.execute('SELECT 1 FROM runs'); db.close()"
    )
    subprocess.run([sys.executable, "-c", look], check=True)
    assert Path("s.db-wal").exists()
    await server.aclose()


KILL = "os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    "end",
    ["", KILL]
    + [f"compaction.{step} = lambda *_: {KILL}" for step in ("clear_gaps", "logged_pages")],
)
async def test_a_program_that_ends_without_closing_leaves_no_trace_for_long(file, monkeypatch, end):
    await filled(file)
    await file.aclose()
    script = (
        "import asyncio, os, sys; from fanfold.stores.sqlite import SqliteStore, compaction\n"
        "store = SqliteStore('s.db')\n"
        f"for user in sys.argv[1:]: asyncio.run(store.erase_user(user))\n{end}"
    )
    subprocess.run([sys.executable, "-c", script, *GONE])
    assert end or on_disk() == KEPT
    assert ask("SELECT erased > cleared FROM upkeep") == [(bool(end),)]

    monkeypatch.setattr("fanfold.stores.sql.db.COMPACTION_SECONDS", 0.01)
    assert len(await file.runs()) == len(KEPT)
    await until(lambda: ask("SELECT erased = cleared FROM upkeep") == [(1,)])
    assert (on_disk(), ask("PRAGMA integrity_check")) == (KEPT, [("ok",)])


async def test_a_program_that_holds_the_file_is_named_and_erasing_again_ends_it(file, monkeypatch):
    monkeypatch.setattr("fanfold.stores.sqlite.connections.LOCK_WAIT", 0.05)
    await filled(file)
    with closing(sqlite3.connect("s.db")) as db:
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM runs").fetchall()
        await erase(file)
        with pytest.raises(StoreError, match=r"another program.*erase again"):
            await file.aclose()
    assert await file.erase_user(GONE[0]) == 0
    await file.aclose()
    assert on_disk() == KEPT


async def test_a_large_erasure_lets_others_pass_and_never_shows_half_a_run(file, monkeypatch):
    claim = await file.claim(spec("large"))
    await file.append(claim, Batch([Record(str(n), "ok", "", "1", None) for n in range(5000)]))
    pieces, next_piece = [], erasing.next_piece

    async def two_pieces(db, erasure):
        if len(pieces) == 2:
            raise StoreError("cut off")
        pieces.append(await next_piece(db, erasure))
        return pieces[-1]

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="cut off"):
        patch.setattr(erasing, "next_piece", two_pieces)
        await file.erase_user("large")
    assert 0 < ask("SELECT count(*) FROM records")[0][0] < 5000
    assert (await file.runs(), await file.run("large")) == ([], None)
    with pytest.raises(Fenced):
        await file.append(claim, Batch())
    assert (await file.claim(spec("large"))).records == {}

    await file.erase_user("somebody else")
    assert ask("SELECT count(*) FROM records UNION ALL SELECT id FROM runs") == [(0,), ("large",)]


async def test_a_slow_reader_costs_another_pass_and_leaves_no_trace(file, monkeypatch):
    await filled(file)
    await erase(file)
    clear, freeze = compaction.clear_gaps, compaction._freeze
    with closing(sqlite3.connect("s.db", check_same_thread=False)) as db:

        def begin_to_read(path):
            monkeypatch.setattr(compaction, "clear_gaps", clear)
            monkeypatch.setattr(compaction, "_freeze", lambda *a: (db.rollback(), freeze(*a)))
            db.executescript("BEGIN; SELECT count(*) FROM runs")
            with closing(sqlite3.connect(path)) as writer, writer:
                writer.execute("UPDATE runs SET name = 'renamed'")

        monkeypatch.setattr(compaction, "clear_gaps", begin_to_read)
        await file.aclose()
    assert (on_disk(), ask("PRAGMA integrity_check")) == (KEPT, [("ok",)])


async def test_a_page_whose_header_is_damaged_is_left_as_it_is(file):
    await filled(file)
    await file.aclose()
    ((root, size),) = ask(
        "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'upkeep'"
    )
    stored, at = bytearray(file.path.read_bytes()), (root - 1) * size
    stored[at + 5 : at + 7] = size.to_bytes(2)  # which says that the page has no cells
    file.path.write_bytes(stored)
    compaction.clear_gaps(file.path, [root])
    assert file.path.read_bytes() == stored


WRITER = """
import asyncio, itertools, sys
from fanfold.engine.journal import Batch, Ending, Record, RunSpec
from fanfold.stores.sqlite import SqliteStore

async def main(store):
    for number in itertools.count():
        run = f"{sys.argv[1]}-{number}"
        claim = await store.claim(RunSpec(run, "pipeline", "p", "0"))
        records = [Record(str(n), "ok", "", run * n**2, None) for n in range(30)]
        await store.finish(claim, Batch(records), Ending("completed", "1"))
        print(run, flush=True)

asyncio.run(main(SqliteStore("s.db")))
"""
KILLED_HALF_WAY = """
import asyncio, itertools, os, sys
from fanfold.stores.sqlite import SqliteStore, pages

clear, count = pages._Pages.clear, itertools.count()
pages._Pages.clear = lambda *a: os.kill(os.getpid(), 9) if next(count) == 200 else clear(*a)
store = SqliteStore("s.db")
asyncio.run(store.erase_user(sys.argv[1]))
asyncio.run(store.aclose())
"""


async def test_processes_that_are_killed_while_one_compacts_lose_nothing(file):
    await filled(file)
    await file.aclose()
    stored = []
    for number, user in enumerate(GONE[:3]):
        command = [sys.executable, "-c", WRITER, f"w{number}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            try:
                stored.append(writer.stdout.readline().strip())
                killed = subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, user])
            finally:
                writer.kill()
            stored += writer.stdout.read().split()
        assert (killed.returncode, ask("PRAGMA integrity_check")) == (-9, [("ok",)])

    for user in GONE:
        await file.erase_user(user)
    await file.aclose()
    for run in stored:
        assert [each.value for each in await file.records(run)] == [run * n**2 for n in range(30)]
    assert on_disk() == KEPT
