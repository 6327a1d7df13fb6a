"""A full disk is reported, and erasing cures it. `test_full_disk.py` runs these."""

import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from fanfold.engine.errors import StoreError
from fanfold.engine.journal import Batch, Ending, Record, RunSpec
from fanfold.stores.urls import open_store
from tests.server.serving import Server, until
from tests.services import address

URL = "sqlite:///small/s.db"
AGENT = """
AGENT: Clock
GOAL: "Tell the time"
FLOW:
  tell:
    REASONING: false
    RESPOND: "Noon."
    THEN: COMPLETE
"""


def mount(megabytes):
    Path("small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", f"-osize={megabytes}m", "tmpfs", "small"], check=True)


def fill_the_rest():
    """As another program would, to the last byte."""
    with suppress(OSError), Path("small/other").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


async def add(store, number, size):
    user = f"user-{number:05}"
    claim = await store.claim(RunSpec(user, "pipeline", "p", "0", user_id=user))
    record = Record("step", "ok", "", user + os.urandom(size // 2).hex(), None)
    await store.finish(claim, Batch([record]), Ending("completed", "1"))


async def fill(store, size):
    with pytest.raises(StoreError, match=r"disk is full|No space left"):
        for number in range(99_999):
            await add(store, number, size)


def prune(url, *flags):
    command = [sys.executable, "-m", "fanfold", "prune", "--store", url, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def on_disk():
    stored = subprocess.run("cat small/s.db small/s.db-wal", shell=True, capture_output=True).stdout
    return set(re.findall(rb"user-\d{5}", stored))


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize(("megabytes", "size"), [(4, 2000), (30, 60_000), (40, 5_000_000)])
async def test_prune_makes_room(megabytes, size, closed):
    mount(megabytes)
    store = open_store(URL)
    await fill(store, size)
    if closed:
        await store.aclose()
    fill_the_rest()
    assert not await store.has_room()
    if closed:
        await store.aclose()

    assert prune(URL, "--user", "user-00000") == "Erased 1 run.\n"
    assert (b"user-00000" in on_disk(), b"user-00001" in on_disk()) == (False, True)
    if closed:
        fill_the_rest()
    prune(URL, "--older-than", "0s")

    assert len(on_disk()) <= 1  # the run that met the full disk has not ended
    Path("small/other").unlink()
    assert await store.has_room()
    await add(store, 0, size)
    await store.aclose()


async def test_a_server_reports_a_full_disk_erases_and_goes_on(tmp_path):
    mount(8)
    (folder := tmp_path / "clock").mkdir()
    (folder / "clock.agent.abl").write_text(AGENT)
    server = Server(folder, "--store", URL)

    async def say(number):
        await server.call(
            "POST", "/v1/conversations", {"id": f"c{number}", "user_id": f"u{number}"}
        )
        message = {"text": os.urandom(15_000).hex()}
        return (await server.call("POST", f"/v1/conversations/c{number}/messages", message)).status

    try:
        await server.ready()
        number = 0
        while await say(number) == 200:
            number += 1
        health = await server.call("GET", "/healthz")
        assert (health.status, health.body["code"]) == (503, "disk_full")

        fill_the_rest()
        assert (await server.call("DELETE", "/v1/users/u0")).status == 204
        assert (await server.call("DELETE", "/v1/conversations/c1")).status == 204
        prune(URL, "--older-than", "0s")
        assert (await server.get("/healthz"), await say("new")) == ({"status": "ok"}, 200)
    finally:
        server.kill()


@pytest.fixture
def small_postgres(tmp_path):
    """A server of its own, with its tables on the small disk and its log elsewhere."""
    mount(48)
    programs = Path(address("TEST_PG_DUMP")).parent
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def run(program, *flags):
        unprivileged = ["unshare", "--map-user=1", "--map-group=1"]
        subprocess.run([*unprivileged, programs / program, "-D", "small/data", *flags], check=True)

    run("initdb", "--username=fanfold", "--no-sync", f"--waldir={tmp_path / 'wal'}")
    run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -c unix_socket_directories=")
    yield f"postgresql://fanfold@127.0.0.1:{port}/postgres"
    run("pg_ctl", "stop", "--mode=immediate")


@pytest.mark.services
async def test_postgresql_is_reported_full_and_pruned(small_postgres):
    store = open_store(small_postgres)
    await fill(store, 500_000)
    fill_the_rest()
    with pytest.raises(StoreError):  # until not even the receipt of a write fits
        for _ in range(99_999):
            await store.expect("no such run", "key", "ticket")
    assert not await store.has_room()

    assert prune(small_postgres, "--user", "user-00000") == "Erased 1 run.\n"
    prune(small_postgres, "--older-than", "0s")
    await until(store.has_room)
    await add(store, 0, 500_000)
    await store.aclose()
