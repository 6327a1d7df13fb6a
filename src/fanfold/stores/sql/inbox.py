"""Results that reach a run from outside. Each key takes one, and the first wins."""

import time

from fanfold.engine.journal import ENDED, JsonText
from fanfold.stores.sql.db import Db, one


async def expect(db: Db, run_id: str, key: str, ticket: str) -> None:
    await db.change(
        "INSERT INTO inbox (run, ticket, key) SELECT seq, ?, ? FROM runs WHERE id = ?"
        " ON CONFLICT (run, ticket) DO NOTHING",
        *(ticket, key, run_id),
    )


async def deliver(db: Db, run_id: str, ticket: str, value: JsonText | None) -> bool | None:
    run = await one(db, f"SELECT seq, status FROM runs WHERE id = ? {db.locking}", run_id)
    slot = run and await one(
        db, "SELECT key FROM inbox WHERE run = ? AND ticket = ?", run[0], ticket
    )
    if not run or not slot:
        return None
    if value is None or run[1] in ENDED or await received(db, run_id, slot[0]) is not None:
        return False
    await db.change("UPDATE inbox SET value = ? WHERE run = ? AND key = ?", value, run[0], slot[0])
    # `woken` is for an execution under way, which may have looked already: see `finish`.
    await db.change("UPDATE runs SET woken = 1, due = ? WHERE seq = ?", time.time(), run[0])
    return True


async def received(db: Db, run_id: str, key: str) -> JsonText | None:
    row = await one(
        db,
        "SELECT value FROM inbox WHERE run = (SELECT seq FROM runs WHERE id = ?)"
        " AND key = ? AND value IS NOT NULL",
        *(run_id, key),
    )
    return None if row is None else row[0]
