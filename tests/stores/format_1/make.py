"""Writes `store.db` and `postgres.sql`. Run `scripts/store-fixtures`.

They stand for what users have on disk, so once format 1 is released they are never made again.
"""

import asyncio
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from fanfold import PipelineFailure
from fanfold.engine.errors import Interrupted
from fanfold.stores import schema
from fanfold.stores.urls import open_store
from tests.server.serving import until
from tests.services import address, new_database
from tests.stores.format_1.hotel import HERE, Hotel


async def fill(url):
    store = open_store(url)
    hotel, queueing = Hotel(store), Hotel(store, "primary_queue")
    hotel.project._turns.origin = queueing.project._turns.origin = (
        '{"project":"hotel","model":null}'
    )
    chat = hotel.project.conversation
    await chat("finished").send("A massage and a cab", message_id="m1")
    await chat("paused").send("Wash my shirts")
    await queueing.project.conversation("queue", user_id="ann").send("Count me, and wash my shirts")
    await hotel.runner.start(hotel.sums, {"n": [1, 2, 3]}, run_id="completed")
    hotel.stuck = True
    with suppress(PipelineFailure):
        await hotel.runner.start(hotel.sums, {"n": [4, 5]}, run_id="failed")
    sending = asyncio.create_task(chat("interrupted").send("A massage and a cab"))

    async def taxi_is_stored():
        for run in await store.runs(conversation="interrupted"):
            return any(each.path.endswith("/taxi#0") for each in await store.records(run.spec.id))
        return False

    await until(taxi_is_stored)
    await hotel.project.aclose()
    with suppress(Interrupted):
        await sending


async def main():
    assert schema.FORMAT == 1
    with tempfile.TemporaryDirectory() as folder:
        await fill(f"sqlite:///{folder}/store.db")
        stored = Path(folder, "store.db").read_bytes()
    async with new_database() as url:
        await fill(url)
        options = ["--schema=fanfold", "--inserts", "--no-owner", "--no-privileges"]
        dump = subprocess.check_output([address("TEST_PG_DUMP"), *options, url])
    dump = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # only psql understands these
    for name, content in {"store.db": stored, "postgres.sql": dump}.items():
        assert bytes(HERE.parents[2]) not in content
        (HERE / name).write_bytes(content)
        print(f"Wrote {name}, {len(content):,} bytes")


if __name__ == "__main__":
    asyncio.run(main())
