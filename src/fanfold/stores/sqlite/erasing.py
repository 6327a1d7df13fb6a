"""Deleting. Each operation returns the number of runs that it erased."""

import time
from sqlite3 import Connection


def conversation(db: Connection, conversation_id: str) -> int:
    owner = (conversation_id,)
    db.execute("DELETE FROM conversations WHERE id = ?", owner)
    db.execute("DELETE FROM messages WHERE conversation = ?", owner)
    db.execute("DELETE FROM memory WHERE scope = 'conversation' AND owner = ?", owner)
    db.execute("DELETE FROM sensitive WHERE scope = 'conversation' AND owner = ?", owner)
    return _runs(db, "conversation = ?", conversation_id)


def user(db: Connection, user_id: str) -> int:
    theirs = db.execute(
        "SELECT id FROM conversations WHERE user_id = :user"
        " UNION SELECT conversation FROM runs WHERE user_id = :user",
        {"user": user_id},
    ).fetchall()
    db.execute("DELETE FROM memory WHERE scope = 'user' AND owner = ?", (user_id,))
    turns = sum(conversation(db, each) for (each,) in theirs if each is not None)
    return turns + _runs(db, "user_id = ?", user_id)


def run(db: Connection, run_id: str) -> int:
    return _runs(db, "id = ?", run_id)


def old_runs(db: Connection, ended_before: float) -> int:
    db.execute("DELETE FROM memory WHERE expires <= ?", (time.time(),))
    # The "+" keeps SQLite on the index of end times.
    return _runs(db, "ended < ? AND +status IN ('completed', 'failed', 'cancelled')", ended_before)


def _runs(db: Connection, where: str, value: str | float) -> int:
    for rows in (
        "records WHERE run IN (SELECT seq",
        "events WHERE run IN (SELECT seq",
        "sensitive WHERE scope = 'run' AND owner IN (SELECT id",
    ):
        db.execute(f"DELETE FROM {rows} FROM runs WHERE {where})", (value,))
    return db.execute(f"DELETE FROM runs WHERE {where}", (value,)).rowcount
