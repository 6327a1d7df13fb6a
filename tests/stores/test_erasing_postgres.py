"""What is erased leaves PostgreSQL's tables, indexes and statistics, and nobody waits meanwhile."""

import asyncio
import os
import re
import sys
import uuid

import asyncpg
import pytest

from fanfold.engine.errors import StoreError
from fanfold.engine.journal import Batch, ConversationInfo, Ending, Record, RunSpec, StoredEvent
from fanfold.stores.postgres import compaction, rewrite
from fanfold.stores.urls import open_store
from tests.server.serving import until
from tests.services import found_in_files, sql
from tests.stores.test_erasing import GONE, KEPT, USERS, erase, filled, spec

pytestmark = pytest.mark.services

LAYOUT = """SELECT relname, relkind, coalesce(relacl::text, ''), pg_get_indexdef(oid) FROM pg_class
    WHERE relnamespace = 'fanfold'::regnamespace ORDER BY 1"""


@pytest.fixture
async def postgres(database):
    store = open_store(database)
    await filled(store)
    await sql(database, "ANALYZE")
    yield store
    await store.aclose()


async def on_disk(database):
    return await found_in_files(database, r"user-\d{3}")


async def cleared(database):
    return await sql(database, "SELECT erased = cleared FROM upkeep") == [(True,)]


@pytest.fixture
def rewritten(monkeypatch):
    tables = []
    monkeypatch.setattr(
        compaction, "rewrite", lambda db, table: tables.append(table) or rewrite.rewrite(db, table)
    )
    return tables


async def test_deleting_and_vacuuming_leave_traces(postgres, database):
    """So the tests below can fail."""
    await erase(postgres)
    await sql(database, "VACUUM (ANALYZE, INDEX_CLEANUP ON)")
    assert set(await on_disk(database)) & set(GONE)


async def test_closing_clears_every_trace_in_one_pass_and_harms_nothing(
    postgres, database, rewritten
):
    await sql(database, "GRANT SELECT ON runs, events TO pg_monitor")
    await sql(database, "CREATE INDEX of_an_analyst ON runs (name)")
    layout, kept = await sql(database, LAYOUT), [await postgres.records(user) for user in KEPT]

    await erase(postgres)
    await postgres.aclose()

    assert (await on_disk(database), rewritten.count("runs")) == (KEPT, 1)
    assert await sql(database, LAYOUT) == layout
    assert [await postgres.records(user) for user in KEPT] == kept
    await postgres.claim(spec("late"))
    assert (await postgres.runs(limit=1))[0].spec.id == "late"


async def test_erasing_nothing_rewrites_nothing(postgres, rewritten):
    assert await postgres.erase_user("nobody") == 0
    await postgres.aclose()
    assert rewritten == []


@pytest.mark.parametrize(
    "addition",
    [
        "CREATE VIEW latest AS SELECT id FROM runs",
        "CREATE PUBLICATION changes FOR ALL TABLES WITH (publish = 'insert')",
        "ALTER TABLE runs SET (fillfactor = 70)",
        "ALTER TABLE runs ENABLE ROW LEVEL SECURITY",
    ],
)
async def test_a_table_that_an_operator_built_on_stays_the_same_table(postgres, database, addition):
    await sql(database, addition)
    identity = await sql(database, "SELECT 'runs'::regclass::oid")
    await erase(postgres)
    await postgres.aclose()
    assert await on_disk(database) == KEPT
    assert await sql(database, "SELECT 'runs'::regclass::oid") == identity


async def test_every_write_made_while_a_table_is_copied_is_kept(postgres, database, monkeypatch):
    other, swap, written = open_store(database), rewrite._swap, []

    async def write_then_swap(connection, table):
        written.append(name := f"during-{table}")
        await other.open_conversation(ConversationInfo(name, None, "{}"))
        await other.change_profile(written[0], lambda _, name=name: f'"{name}"')
        claim = await other.claim(RunSpec(name, "pipeline", "p", "0"))
        batch = Batch([Record("a", "ok", "", "1", None)], [StoredEvent(1, None, "x", 0, "", "1")])
        await other.finish(claim, batch, Ending("completed", "1"))
        await other.erase_user(KEPT[len(written)])
        await swap(connection, table)

    await erase(postgres)
    with monkeypatch.context() as patch:
        patch.setattr(rewrite, "_swap", write_then_swap)
        await postgres.aclose()

    assert (await other.conversation(written[0])).profile == f'"{written[-1]}"'
    for name in written:
        stored = await other.records(name), await other.events(name)
        assert ((await other.run(name)).status, *map(len, stored)) == ("completed", 1, 1)
    await other.aclose()
    assert await on_disk(database) == [KEPT[0], *KEPT[len(written) + 1 :]]


async def test_runs_go_on_through_compactions_and_lose_nothing(postgres, database):
    other, stop = open_store(database), asyncio.Event()

    async def work():
        runs = []
        while not stop.is_set():
            runs.append(run := uuid.uuid4().hex)
            claim = await other.claim(RunSpec(run, "pipeline", "p", "0"))
            await other.append(claim, Batch([Record("a", "started", "", "0", None)]))
            done = Batch([Record("a", "ok", "", "1", None)])
            await other.finish(claim, done, Ending("completed", "1"))
        return runs

    workers = asyncio.gather(*(work() for _ in range(4)))
    for user in GONE[:3]:
        await postgres.erase_user(user)
        await postgres.aclose()
    stop.set()
    runs = sorted((run,) for runs in await workers for run in runs)
    await other.aclose()
    whole = """SELECT id FROM runs JOIN records ON run = runs.seq
        WHERE runs.status = 'completed' AND records.status = 'ok' ORDER BY id"""
    assert await sql(database, whole) == runs != []


async def test_an_open_store_compacts_by_itself_and_then_rests(postgres, database, monkeypatch):
    await erase(postgres)
    monkeypatch.setattr("fanfold.stores.sql.db.COMPACTION_SECONDS", 0.01)
    server = open_store(database)
    await server.runs()
    await until(lambda: cleared(database))
    assert await on_disk(database) == KEPT

    await server.erase_user(KEPT[0])
    assert KEPT[0] in await on_disk(database)
    await sql(database, "UPDATE upkeep SET began = began - interval '1 hour'")
    await until(lambda: cleared(database))
    assert await on_disk(database) == KEPT[1:]
    await server.aclose()


@pytest.mark.parametrize("killed", [False, True])
async def test_a_program_that_ends_without_closing_leaves_no_trace_for_long(
    postgres, database, killed
):
    layout = await sql(database, LAYOUT)
    script = (
        "import asyncio, os, sys; from fanfold.stores.urls import open_store\n"
        "from fanfold.stores.postgres import rewrite; store = open_store(sys.argv[1])\n"
        "for user in sys.argv[2:]: asyncio.run(store.erase_user(user))\n"
        f"if {killed}: rewrite._swap = lambda *_: os.kill(os.getpid(), 9)"
    )
    program = await asyncio.create_subprocess_exec(sys.executable, "-c", script, database, *GONE)
    assert (await program.wait(), await cleared(database)) == (-9 * killed, not killed)

    await postgres.claim(spec("late"))
    await postgres.erase_user("nobody")
    await postgres.aclose()
    assert (await on_disk(database), await sql(database, LAYOUT)) == (KEPT, layout)
    assert len(await postgres.runs()) == len(KEPT) + 1


async def test_a_program_that_holds_a_table_is_named_and_erasing_again_ends_it(
    postgres, database, monkeypatch
):
    monkeypatch.setattr(rewrite, "PATIENCE", 0.01)
    backup = await asyncpg.connect(database)
    await backup.execute("BEGIN; SELECT FROM fanfold.records")
    await erase(postgres)
    with pytest.raises(StoreError, match=r"another program.*erase again"):
        await postgres.aclose()
    await backup.close()

    monkeypatch.undo()
    assert await postgres.erase_user(GONE[0]) == 0
    await postgres.aclose()
    assert await on_disk(database) == KEPT


@pytest.mark.parametrize("owns_database", [True, False])
async def test_a_user_needs_no_more_than_to_own_the_database(database, caplog, owns_database):
    role, name = f"app_{os.urandom(6).hex()}", database.rpartition("/")[2]
    await sql(database, f"CREATE ROLE {role} LOGIN PASSWORD 'app'")
    right = (
        "ALTER DATABASE {} OWNER TO {}" if owns_database else "GRANT CREATE ON DATABASE {} TO {}"
    )
    await sql(database, right.format(name, role))
    store = open_store(re.sub(r"//.*@", f"//{role}:app@", database))
    try:
        await filled(store)
        if owns_database:
            await sql(database, "ANALYZE")
        assert await on_disk(database) == USERS
        await erase(store)
        await store.aclose()
        assert ("VACUUM FULL pg_statistic" in caplog.text) == (not owns_database)
        assert not owns_database or await on_disk(database) == KEPT
    finally:
        await store.aclose()
        await sql(database, f"REASSIGN OWNED BY {role} TO CURRENT_USER")
        await sql(database, f"DROP OWNED BY {role}")
        await sql(database, f"DROP ROLE {role}")
