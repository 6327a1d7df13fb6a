"""The PostgreSQL store behind a real PgBouncer."""

import asyncio
from urllib.parse import urlsplit

import asyncpg
import pytest

from fanfold.engine.errors import RunBusy, SettingsError, StoreError
from fanfold.engine.journal import Batch, Ending, Record, RunSpec
from fanfold.stores.urls import open_store
from tests.server.serving import until
from tests.services import address, sql, through_pgbouncer

pytestmark = pytest.mark.services

RUN = RunSpec("r", "turn", "desk", "0", conversation="c")
STEP = Record("a", "ok", "d", "1", None)
OURS = "datname = current_database() AND application_name = 'fanfold'"


@pytest.fixture
async def stores():
    opened = []
    yield lambda url: opened.append(open_store(through_pgbouncer(url))) or opened[-1]
    await asyncio.gather(*(store.aclose() for store in opened))


def named(database):
    return f"{address('TEST_POSTGRES_URL').rpartition('/')[0]}/{database}"


async def test_locks_and_notices_hold_and_are_back_after_a_reconnection(database, stores):
    owner, other = stores(database), stores(database)
    claim = await owner.claim(RUN)
    with pytest.raises(RunBusy):
        await other.claim(RUN)

    await sql(
        database, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {OURS}"
    )
    await owner.append(claim, Batch([STEP]))
    await until(lambda: other.runs(status=["running"]))
    with owner.notices.subscribe("news") as inbox:
        await owner.notices.listening()
        other.notices.send("news", "hello")
        assert await inbox.get() == "hello"

    await owner.aclose()
    taken = await other.claim(RUN)
    assert (taken.previous, taken.records) == ("interrupted", {"a": STEP})


async def test_a_compaction_lets_go_of_its_lock_though_the_pooler_keeps_the_session(
    database, stores
):
    for _ in range(2):  # the second store is given the first one's sessions
        store = stores(database)
        await store.finish(await store.claim(RUN), Batch([STEP]), Ending("completed", "1"))
        assert await store.erase_run("r")
        await store.aclose()
    assert await sql(database, "SELECT erased, cleared FROM upkeep") == [(2, 2)]


async def test_transaction_mode_is_refused_and_its_sessions_are_left_as_they_were(stores):
    url = named("in_transaction_mode")
    with pytest.raises(SettingsError, match="pool_mode = session"):
        await stores(url).runs()
    neighbour = await asyncpg.connect(through_pgbouncer(url), statement_cache_size=0)
    left = await neighbour.fetchval("SELECT count(*) FROM pg_prepared_statements")
    path = await neighbour.fetchval("SHOW search_path")
    await neighbour.close()
    assert (left, path) == (0, '"$user", public')


async def test_a_pool_that_is_too_small_is_named(stores, monkeypatch):
    monkeypatch.setattr("fanfold.stores.postgres.server.PATIENCE", 0)
    monkeypatch.setattr("fanfold.stores.postgres.connecting.CONNECT_SECONDS", 2)
    with pytest.raises(StoreError, match="a pool of 9"):
        await stores(named("too_small")).runs()


async def test_the_poolers_refusals_say_what_to_do(stores):
    url = named("postgres")
    with pytest.raises(StoreError, match="check the user and password") as refused:
        await stores(url.replace(urlsplit(url).password, "hunter2")).runs()
    assert "hunter2" not in str(refused.value)
    with pytest.raises(StoreError, match=r"connect_timeout.*out of the URL"):
        await stores(f"{url}?connect_timeout=5").runs()
