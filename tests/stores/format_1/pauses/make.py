"""Writes `store.db`. It was run at commit 297f4d8, and is never run again.

The store stands for what users of that release have on disk: a conversation at each kind of
pause, and turns that were cut off after they had acted.
"""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from fanfold.engine.errors import Interrupted
from tests.server.serving import until
from tests.stores.format_1.pauses.inn import (
    CUT_OFF,
    HERE,
    INTERRUPTED,
    PAUSED,
    WRITTEN,
    Inn,
    clock_at,
)


async def begin(file, name, messages, stuck=None):
    inn = Inn(file, name, stuck)
    inn.project._turns.origin = '{"project":"inn","model":null}'
    for message in messages:
        print(f"{name}: {message!r} -> {(await inn.chat.send(message)).reply!r}")
    return inn


async def cut_off(file, name, messages, stuck):
    inn = await begin(file, name, messages[:-1], stuck)
    sending = asyncio.create_task(inn.chat.send(messages[-1], message_id=CUT_OFF))

    async def is_stuck():
        return stuck in dict(inn.calls)

    await until(is_stuck)
    await asyncio.sleep(0.5)  # for a branch beside it to finish
    await inn.project.aclose()
    with suppress(Interrupted):
        await sending
    print(f"{name}: {messages[-1]!r} was cut off after {inn.calls}")


async def main():
    time.time = clock_at(WRITTEN)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "store.db")
        for name, (_, messages) in PAUSED.items():
            await (await begin(file, name, messages)).project.aclose()
        for name, (_, messages, stuck) in INTERRUPTED.items():
            await cut_off(file, name, messages, stuck)
        with closing(sqlite3.connect(file)) as db:
            db.execute("VACUUM")
        stored = file.read_bytes()
    assert time.time() < WRITTEN + 60
    assert not any(bytes(path) in stored for path in (HERE.parents[3], Path(folder), Path.home()))
    (HERE / "store.db").write_bytes(stored)
    print(f"Wrote store.db, {len(stored):,} bytes")


if __name__ == "__main__":
    asyncio.run(main())
