"""Messages that a connection has yet to accept. Only a conversation's earliest is ever sent."""

import time
from collections.abc import Sequence

from fanfold.engine.journal import Outgoing, RunSpec
from fanfold.stores.sql.db import Db, one, rows_for
from fanfold.stores.sql.projects import owned_by

_IS_EARLIEST = """NOT EXISTS (SELECT 1 FROM outbox earlier WHERE earlier.seq < outbox.seq
    AND earlier.conversation = outbox.conversation AND earlier.project = outbox.project)"""


async def add(db: Db, spec: RunSpec, message: Outgoing) -> None:
    """Queue a message. The customer has written again, so what is ahead is tried at once."""
    now = time.time()
    await db.change(
        "UPDATE outbox SET due = ? WHERE conversation = ? AND project = ? AND owner IS NULL",
        *(now, spec.conversation, spec.project),
    )
    await db.change(
        "INSERT INTO outbox (project, conversation, due, key, connection, payload, attempts)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO NOTHING",
        *(spec.project, spec.conversation, now, *message),
    )


async def counts(db: Db, project: str | None, conversations: Sequence[str]) -> dict[str, int]:
    query = (
        f"SELECT conversation, count(*) FROM outbox WHERE {owned_by(project)}"
        " AND conversation IN ({}) GROUP BY conversation"
    )
    return {row[0]: row[1] for row in await rows_for(db, query, project, each=conversations)}


async def due(db: Db, project: str | None, connection: str, limit: int) -> list[Outgoing] | None:
    """Return the messages that are due. None if the connection has no messages at all."""
    own, now = f"FROM outbox WHERE {owned_by(project)} AND connection = ?", time.time()
    if not await one(db, f"SELECT 1 {own} LIMIT 1", project, connection):
        return None
    query = f"SELECT DISTINCT owner {own} AND owner IS NOT NULL"
    gone = [
        each for (each,) in await db.rows(query, project, connection) if not await db.alive(each)
    ]
    rows = await db.rows(
        f"SELECT key, connection, payload, attempts {own}"
        f" AND (due <= ?{' OR owner = ?' * len(gone)}) AND {_IS_EARLIEST} ORDER BY due LIMIT ?",
        *(project, connection, now, *gone, limit),
    )
    return [Outgoing._make(row) for row in rows]


async def claim(db: Db, message: Outgoing, seconds: float) -> Outgoing | None:
    """Claim a message for sending.

    The count of attempts fences out whoever else has read the message as due.
    """
    claimed = await db.change(
        "UPDATE outbox SET owner = ?, due = ?, attempts = attempts + 1"
        " WHERE key = ? AND attempts = ?",
        *(await db.me(), time.time() + seconds, message.key, message.attempts),
    )
    return message._replace(attempts=message.attempts + 1) if claimed else None


async def release(db: Db, message: Outgoing, seconds: float | None) -> None:
    if seconds is None:
        await db.change("DELETE FROM outbox WHERE key = ?", message.key)
        return
    await db.change(
        "UPDATE outbox SET owner = NULL, due = ? WHERE key = ? AND attempts = ?",
        *(time.time() + seconds, message.key, message.attempts),
    )
