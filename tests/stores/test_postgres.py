import asyncio
import socket
import sys
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from fanfold.engine.errors import RunBusy, SettingsError, StoreError
from fanfold.engine.journal import (
    Batch,
    ConversationInfo,
    ConversationUpdate,
    Ending,
    Record,
    RunSpec,
    StoredEvent,
    StoredMessage,
)
from fanfold.stores import schema
from fanfold.stores.postgres.server import _ANSWER_SECONDS
from fanfold.stores.urls import open_store
from tests.server.serving import until
from tests.services import sql, stopped

services = pytest.mark.services
STEP = Record("a", "ok", "d", "1", None)


def spec(run="r"):
    return RunSpec(run, "turn", "desk", "0", conversation=run)


@pytest.fixture
async def stores():
    """Opens stores, and closes them afterwards."""
    opened = []
    yield lambda url: opened.append(open_store(url)) or opened[-1]
    await asyncio.gather(*(store.aclose() for store in opened))


@services
async def test_stores_that_start_together_migrate_once(database, stores):
    await asyncio.gather(*(stores(database).claim(spec(str(n))) for n in range(5)))
    assert len(await stores(database).runs(status=["running"])) == 5
    assert await sql(database, "SELECT * FROM format") == [(schema.FORMAT,)]


@services
async def test_a_migration_that_fails_changes_nothing(database, stores, monkeypatch):
    await stores(database).claim(spec())
    broken = ("ALTER TABLE runs ADD COLUMN novel TEXT", "SELECT 1 / 0")
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, broken))
    monkeypatch.setattr(schema, "FORMAT", schema.FORMAT + 1)
    with pytest.raises(StoreError, match="division"):
        await stores(database).runs()
    assert await sql(database, "SELECT 1 FROM pg_attribute WHERE attname = 'novel'") == []
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS[:-1], broken[:1]))
    assert len(await stores(database).runs()) == 1
    assert await sql(database, "SELECT version, novel FROM format, runs") == [(schema.FORMAT, None)]


@services
@pytest.mark.parametrize(
    ("change", "says"),
    [("UPDATE format SET version = 99", "newer"), ("DROP TABLE format", "another")],
)
async def test_an_unusable_store_is_named_and_left_untouched(database, stores, change, says):
    await stores(database).claim(spec())
    await sql(database, change)
    before = await sql(database, "SELECT * FROM runs, receipts")
    with pytest.raises(StoreError, match=rf"127.0.0.1.*{says}"):
        await stores(database).claim(spec("other"))
    assert await sql(database, "SELECT * FROM runs, receipts") == before


@services
async def test_appends_made_together_share_commits(database, stores):
    store = stores(database)
    claims = [await store.claim(spec(str(n))) for n in range(20)]
    batches = [Batch([STEP._replace(path=str(n))]) for n in range(25)]
    await asyncio.gather(*(store.append(claim, batch) for claim in claims for batch in batches))
    ((rows, commits),) = await sql(
        database, "SELECT count(*), count(DISTINCT xmin::text) FROM records"
    )
    assert (rows, commits < 100) == (500, True)


@services
async def test_a_run_is_interrupted_once_its_process_is_killed(database, stores):
    script = (
        "import asyncio, sys; from fanfold.stores.urls import open_store\n"
        "from fanfold.engine.journal import RunSpec; store = open_store(sys.argv[1])\n"
        "asyncio.run(store.claim(RunSpec('r', 'turn', 'desk', '0', conversation='r')))\n"
        "print(flush=True); input()"
    )
    pipe, store = asyncio.subprocess.PIPE, stores(database)
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, database, stdin=pipe, stdout=pipe
    )
    try:
        await owner.stdout.readline()
        with pytest.raises(RunBusy):
            await store.claim(spec())
    finally:
        owner.kill()
        await owner.wait()
    await until(lambda: store.runs(status=["interrupted"]))
    assert (await store.claim(spec())).previous == "interrupted"


@services
async def test_a_run_outlasts_a_restart_of_the_server(database, stores):
    store, other = stores(database), stores(database)
    claim = await store.claim(spec())
    async with stopped("postgres"):
        appending = asyncio.create_task(store.append(claim, Batch([STEP])))
        with pytest.raises(StoreError, match="cannot be reached"):
            await other.runs()
    await appending
    assert await other.records("r") == [STEP]
    await until(lambda: other.runs(status=["running"]))


@asynccontextmanager
async def meddled_with(url, meddle):
    """A way to the server whose answers go through `meddle`. None cuts the connection."""
    place = urlsplit(url)

    async def pipe(reader, writer, meddle=bytes):
        with suppress(OSError):
            while (data := await reader.read(65536)) and (data := meddle(data)) is not None:
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        up_reader, up_writer = await asyncio.open_connection(place.hostname, place.port)
        await asyncio.gather(pipe(reader, up_writer), pipe(up_reader, writer, meddle))

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    yield url.replace(f":{place.port}/", f":{server.sockets[0].getsockname()[1]}/")
    server.close()


@services
async def test_a_server_that_falls_silent_is_an_error_and_leaves_no_run_busy(database, monkeypatch):
    monkeypatch.setattr("fanfold.stores.postgres.server.PATIENCE", 0)
    mute = False

    def swallow_commits(data):
        return b"" if mute and b"COMMIT\0" in data else data

    async with meddled_with(database, swallow_commits) as url:
        store = open_store(url)
        await store.claim(spec("warm"))
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="in time"):
            patch.setitem(_ANSWER_SECONDS, "write", 1)
            mute = True
            await store.claim(spec())
        mute = False
        assert (await store.claim(spec())).previous == "interrupted"
        await store.aclose()


@services
async def test_a_write_whose_answer_is_lost_takes_effect_once(database, stores):
    said, event = StoredMessage("user", '"hi"', "r", 1.0), StoredEvent(1, None, "x", 0, "", "1")
    lost = []

    def lose_every_other_commit(data):
        if b"COMMIT\0" not in data or len(lost) == 10:
            return data
        lost.append(len(lost) % 2 == 0)
        return None if lost[-1] else data

    async with meddled_with(database, lose_every_other_commit) as url:
        store = stores(url)
        claim = await store.claim(spec())
        await store.append(claim, Batch([STEP], [event], ['"x"']))
        ending = Ending("completed", "1", conversation=ConversationUpdate("active", "{}", [said]))
        assert await store.finish(claim, Batch(), ending) == await store.run("r")
        assert (await store.events("r"), await store.messages("r")) == ([event], [said])
        assert (await store.sensitive("r"), await store.erase_run("r")) == (['"x"'], True)
        assert sum(lost) == 5
        await store.aclose()


@services
@pytest.mark.parametrize(
    ("user", "path", "says"),
    [("fanfold:hunter2", "/postgres", "password in"), (None, "/absent", "create that")],
)
async def test_a_refusal_says_what_to_do(database, stores, user, path, says):
    place = urlsplit(database)
    host = place.netloc.replace(f"fanfold:{place.password}", user) if user else place.netloc
    with pytest.raises(StoreError, match=says) as refused:
        await stores(f"postgresql://{host}{path}").runs()
    assert "hunter2" not in str(refused.value)
    assert place.password not in str(refused.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/x",
        "postgres://127.0.0.1:{port}/x?password=a@hunter2",
        "postgresql://me:hunter2/x@127.0.0.1:{port}/x",
    ],
)
@pytest.mark.parametrize("silent", [False, True])
async def test_a_server_that_is_away_is_an_error_without_the_password(
    stores, monkeypatch, url, silent
):
    monkeypatch.setattr("fanfold.stores.postgres.server.PATIENCE", 0)
    monkeypatch.setattr("fanfold.stores.postgres.connecting.CONNECT_SECONDS", 0.1)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if silent:
            own.listen()
        with pytest.raises((StoreError, SettingsError), match=r"cannot be rea") as refused:
            await stores(url.format(port=own.getsockname()[1])).claim(spec())
    assert "hunter2" not in str(refused.value)


@services
@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("connect_timeout=5", '"connect_timeout".*out of the URL'),
        ("channel_binding=require", '"channel_binding".*out of the URL'),
        ("sslmode=verify-full", "add sslrootcert"),
        ("sslmode=verify-full&sslrootcert=system", "`sslrootcert`.*names no file"),
        ("sslmode=require&sslcert=absent.pem", "`sslcert`.*names no file"),
        ("sslmode=on", "`sslmode`.*one of"),
    ],
)
async def test_an_option_that_cannot_be_used_is_named(
    database, stores, options, says, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(SettingsError, match=says):
        await stores(f"{database}?{options}").runs()


def test_a_missing_extra_is_named(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("fanfold.stores.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(SettingsError, match=r"\.\[postgres\].. in your clone"):
        open_store("postgresql:///x")


@services
async def test_processes_that_change_one_profile_lose_no_change(database, stores):
    several = [stores(database) for _ in range(4)]
    await several[0].open_conversation(ConversationInfo("c", None, "0"))
    await asyncio.gather(
        *(each.change_profile("c", lambda n: str(int(n) + 1)) for each in several * 10)
    )
    assert (await several[0].conversation("c")).profile == "40"
