"""Reading records, events, conversations and memory."""

import json
import time
from collections.abc import Sequence

from fanfold.engine.journal import (
    ConversationInfo,
    JsonText,
    MemoryKey,
    Record,
    StoredEvent,
    StoredMessage,
)
from fanfold.engine.usage import Usage
from fanfold.stores.sql.db import NO_LIMIT, Db, one, rows_for
from fanfold.stores.sql.projects import owned_by

CONVERSATION = "id, user_id, profile, status, state, updated, key, escalated, opened"


async def records(db: Db, run_id: str) -> list[Record]:
    rows = await db.rows(
        "SELECT path, status, digest, value, usage FROM records"
        " WHERE run = (SELECT seq FROM runs WHERE id = ?) ORDER BY seq",
        run_id,
    )
    return [Record._make(row) for row in rows]


async def records_at(db: Db, run_id: str, paths: Sequence[str]) -> list[Record]:
    query = (
        "SELECT path, status, digest, value, usage FROM records"
        " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND path IN ({})"
    )
    return [Record._make(row) for row in await rows_for(db, query, run_id, each=paths)]


async def usage_by_path(
    db: Db, run_id: str, after: str, limit: int
) -> list[tuple[str, JsonText | None]]:
    rows = await db.rows(
        "SELECT path, usage FROM records"
        " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND path > ? ORDER BY path LIMIT ?",
        *(run_id, after, limit),
    )
    return [(path, used) for path, used in rows]


async def usage(db: Db, run_ids: Sequence[str]) -> dict[str, Usage]:
    found = {run_id: Usage() for run_id in run_ids}
    query = (
        "SELECT runs.id, records.usage FROM runs JOIN records ON records.run = runs.seq"
        " WHERE runs.id IN ({}) AND records.usage IS NOT NULL"
    )
    for run_id, used in await rows_for(db, query, each=run_ids):
        found[run_id].add(Usage.from_dict(json.loads(used)))
    return found


async def events(db: Db, run_id: str, after: int, limit: int | None) -> list[StoredEvent]:
    rows = await db.rows(
        "SELECT id, key, type, at_ms, path, data FROM events"
        " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND id > ? ORDER BY id LIMIT ?",
        run_id,
        after,
        NO_LIMIT if limit is None else limit,
    )
    return [StoredEvent._make(row) for row in rows]


async def sensitive(db: Db, project: str | None, scope: str, owner: str) -> list[JsonText]:
    query = f"SELECT value FROM sensitive WHERE scope = ? AND owner = ? AND {owned_by(project)}"
    return [value for (value,) in await db.rows(query, scope, owner, project)]


async def sensitive_by_conversation(
    db: Db, project: str | None, ids: Sequence[str]
) -> dict[str, list[JsonText]]:
    query = (
        f"SELECT owner, value FROM sensitive WHERE {owned_by(project)}"
        " AND scope = 'conversation' AND owner IN ({})"
    )
    found: dict[str, list[JsonText]] = {}
    for owner, value in await rows_for(db, query, project, each=ids):
        found.setdefault(owner, []).append(value)
    return found


async def sensitive_of_run(db: Db, run_id: str) -> list[JsonText]:
    row = await one(db, "SELECT conversation, project FROM runs WHERE id = ?", run_id)
    if row is None or row[0] is None:
        return await sensitive(db, None, "run", run_id)
    return await sensitive(db, row[1], "conversation", row[0])


async def conversation(
    db: Db, project: str | None, conversation_id: str | None
) -> ConversationInfo | None:
    query = f"SELECT {CONVERSATION} FROM conversations WHERE id = ? AND {owned_by(project)}"
    row = await one(db, query, conversation_id, project)
    return None if row is None else ConversationInfo(*row)


async def conversations(db: Db, project: str | None, ids: Sequence[str]) -> list[ConversationInfo]:
    """Those that exist, in the order of `ids`."""
    query = f"SELECT {CONVERSATION} FROM conversations WHERE {owned_by(project)} AND id IN ({{}})"
    places = {id: place for place, id in enumerate(ids)}
    rows = await rows_for(db, query, project, each=list(places))
    return [ConversationInfo(*row) for row in sorted(rows, key=lambda row: places[row[0]])]


async def messages(
    db: Db, project: str | None, conversation_id: str, after: int
) -> list[StoredMessage]:
    rows = await db.rows(
        "SELECT role, text, run, at, message_id, author, content FROM messages"
        f" WHERE conversation = ? AND {owned_by(project)} ORDER BY seq LIMIT ? OFFSET ?",
        *(conversation_id, project, NO_LIMIT, after),
    )
    return [StoredMessage._make(row) for row in rows]


async def recall(
    db: Db, project: str | None, keys: Sequence[MemoryKey]
) -> dict[MemoryKey, JsonText]:
    query = (
        "SELECT value FROM memory WHERE scope = ? AND owner = ? AND path = ?"
        f" AND {owned_by(project)} AND (expires IS NULL OR expires > ?)"
    )
    now = time.time()
    return {key: value for key in keys for (value,) in await db.rows(query, *key, project, now)}
