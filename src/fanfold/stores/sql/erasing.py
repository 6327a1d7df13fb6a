"""Deleting. Each operation returns the number of runs that it erased."""

import time

from fanfold.stores.sql.db import Db


async def conversation(db: Db, conversation_id: str) -> int:
    erased = await _runs(db, "conversation = ?", conversation_id)
    for rows in (
        "conversations WHERE id",
        "messages WHERE conversation",
        "memory WHERE scope = 'conversation' AND owner",
        "sensitive WHERE scope = 'conversation' AND owner",
    ):
        await db.change(f"DELETE FROM {rows} = ?", conversation_id)
    return erased


async def user(db: Db, user_id: str) -> int:
    theirs = await db.rows(
        "SELECT id FROM conversations WHERE user_id = ?"
        " UNION SELECT conversation FROM runs WHERE user_id = ?",
        user_id,
        user_id,
    )
    erased = sum([await conversation(db, each) for (each,) in theirs if each is not None])
    erased += await _runs(db, "user_id = ?", user_id)
    await db.change("DELETE FROM memory WHERE scope = 'user' AND owner = ?", user_id)
    return erased


async def run(db: Db, run_id: str) -> int:
    erased = await _runs(db, "id = ?", run_id)
    return erased + await _runs(db, "parent = ?", run_id)


async def old_runs(db: Db, ended_before: float) -> int:
    await db.change("DELETE FROM memory WHERE expires <= ?", time.time())
    # The `|| ''` keeps SQLite on the index of end times.
    ended = "ended < ? AND status || '' IN ('completed', 'failed', 'cancelled')"
    return await _runs(db, ended, ended_before)


async def _runs(db: Db, where: str, value: str | float) -> int:
    """Locks them first, so that a write under way is erased too, and a later one fenced."""
    chosen = f"FROM runs WHERE {where}"
    await db.rows(f"SELECT count(*) FROM (SELECT 1 {chosen} ORDER BY seq {db.locking}) held", value)
    for rows in (
        "records WHERE run IN (SELECT seq",
        "events WHERE run IN (SELECT seq",
        "inbox WHERE run IN (SELECT seq",
        "sensitive WHERE scope = 'run' AND owner IN (SELECT id",
    ):
        await db.change(f"DELETE FROM {rows} {chosen})", value)
    return await db.change(f"DELETE {chosen}", value)
