"""Reading records, events, conversations and memory."""

import time
from collections.abc import Sequence
from sqlite3 import Connection

from fanfold.engine.journal import (
    ConversationInfo,
    JsonText,
    MemoryKey,
    Record,
    StoredEvent,
    StoredMessage,
)

CONVERSATION = "id, user_id, profile, status, state, updated"
_NO_LIMIT = -1


def records(db: Connection, run_id: str) -> list[Record]:
    rows = db.execute(
        "SELECT path, status, digest, value, usage FROM records"
        " WHERE run = (SELECT seq FROM runs WHERE id = ?) ORDER BY rowid",
        (run_id,),
    )
    return [Record._make(row) for row in rows]


def events(db: Connection, run_id: str, after: int, limit: int | None) -> list[StoredEvent]:
    rows = db.execute(
        "SELECT id, key, type, at_ms, path, data FROM events"
        " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND id > ? ORDER BY id LIMIT ?",
        (run_id, after, _NO_LIMIT if limit is None else limit),
    )
    return [StoredEvent._make(row) for row in rows]


def sensitive(db: Connection, scope: str, owner: str) -> list[JsonText]:
    rows = db.execute("SELECT value FROM sensitive WHERE scope = ? AND owner = ?", (scope, owner))
    return [value for (value,) in rows]


def sensitive_of_run(db: Connection, run_id: str) -> list[JsonText]:
    row = db.execute("SELECT conversation FROM runs WHERE id = ?", (run_id,)).fetchone()
    if row is None or row[0] is None:
        return sensitive(db, "run", run_id)
    return sensitive(db, "conversation", row[0])


def conversation(db: Connection, conversation_id: str | None) -> ConversationInfo | None:
    query = f"SELECT {CONVERSATION} FROM conversations WHERE id = ?"
    row = db.execute(query, (conversation_id,)).fetchone()
    return None if row is None else ConversationInfo(*row)


def conversations(db: Connection, status: str | None, limit: int | None) -> list[ConversationInfo]:
    where = "" if status is None else "WHERE status = :status"
    rows = db.execute(
        f"SELECT {CONVERSATION} FROM conversations {where} ORDER BY updated DESC LIMIT :limit",
        {"status": status, "limit": _NO_LIMIT if limit is None else limit},
    )
    return [ConversationInfo(*row) for row in rows]


def messages(db: Connection, conversation_id: str) -> list[StoredMessage]:
    query = "SELECT role, text, run, at FROM messages WHERE conversation = ? ORDER BY seq"
    return [StoredMessage._make(row) for row in db.execute(query, (conversation_id,))]


def recall(db: Connection, keys: Sequence[MemoryKey]) -> dict[MemoryKey, JsonText]:
    query = (
        "SELECT value FROM memory WHERE scope = ? AND owner = ? AND path = ?"
        " AND (expires IS NULL OR expires > ?)"
    )
    now = time.time()
    return {key: value for key in keys for (value,) in db.execute(query, (*key, now))}
