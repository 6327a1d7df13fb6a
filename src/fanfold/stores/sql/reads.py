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
from fanfold.stores.sql.db import NO_LIMIT, Db, Row, one, rows_for
from fanfold.stores.sql.packing import EVENT, RECORD, decompress, packed_journal, packed_journals
from fanfold.stores.sql.projects import owned_by

CONVERSATION = "id, user_id, profile, status, state, updated, key, escalated, opened"
_CONVERSATIONS = f"SELECT {CONVERSATION}, packed_state FROM conversations"
_OF_RUN = "run = (SELECT seq FROM runs WHERE id = ?)"


async def records(db: Db, run_id: str) -> list[Record]:
    rows = await db.rows(f"SELECT {RECORD} FROM records WHERE {_OF_RUN} ORDER BY seq", run_id)
    return [Record._make(row) for row in rows] or (await packed_journal(db, run_id)).records


async def records_at(db: Db, run_id: str, paths: Sequence[str]) -> list[Record]:
    query = f"SELECT {RECORD} FROM records WHERE {_OF_RUN} AND path IN ({{}})"
    if rows := await rows_for(db, query, run_id, each=paths):
        return [Record._make(row) for row in rows]
    return [each for each in (await packed_journal(db, run_id)).records if each.path in paths]


async def usage_by_path(
    db: Db, run_id: str, after: str, limit: int
) -> list[tuple[str, JsonText | None]]:
    query = f"SELECT path, usage FROM records WHERE {_OF_RUN} AND path > ? ORDER BY path LIMIT ?"
    if rows := await db.rows(query, run_id, after, limit):
        return [(path, used) for path, used in rows]
    packed = (await packed_journal(db, run_id)).records
    return sorted((each.path, each.usage) for each in packed if each.path > after)[:limit]


async def usage(db: Db, run_ids: Sequence[str]) -> dict[str, Usage]:
    query = (
        "SELECT runs.id, records.usage FROM runs JOIN records ON records.run = runs.seq"
        " WHERE runs.id IN ({}) AND records.usage IS NOT NULL"
    )
    rows = [(run_id, used) for run_id, used in await rows_for(db, query, each=run_ids)]
    others = sorted(set(run_ids) - {run_id for run_id, _ in rows})
    for run_id, packed in (await packed_journals(db, others)).items():
        rows += [(run_id, each.usage) for each in packed.records if each.usage is not None]
    found = {run_id: Usage() for run_id in run_ids}
    for run_id, used in rows:
        found[run_id].add(Usage.from_dict(json.loads(used)))
    return found


async def events(db: Db, run_id: str, after: int, limit: int | None) -> list[StoredEvent]:
    query = f"SELECT {EVENT} FROM events WHERE {_OF_RUN} AND id > ? ORDER BY id LIMIT ?"
    if rows := await db.rows(query, run_id, after, NO_LIMIT if limit is None else limit):
        return [StoredEvent._make(row) for row in rows]
    return [each for each in (await packed_journal(db, run_id)).events if each.id > after][:limit]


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
    query = f"{_CONVERSATIONS} WHERE id = ? AND {owned_by(project)}"
    row = await one(db, query, conversation_id, project)
    return None if row is None else _conversation(row)


async def conversations(db: Db, project: str | None, ids: Sequence[str]) -> list[ConversationInfo]:
    """Return the conversations that exist, in the order of `ids`."""
    query = f"{_CONVERSATIONS} WHERE {owned_by(project)} AND id IN ({{}})"
    places = {id: place for place, id in enumerate(ids)}
    rows = await rows_for(db, query, project, each=list(places))
    return [_conversation(row) for row in sorted(rows, key=lambda row: places[row[0]])]


def _conversation(row: Row) -> ConversationInfo:
    id, user_id, profile, status, state, *rest, packed = row
    state = state if packed is None else decompress(packed)
    return ConversationInfo(id, user_id, profile, status, state, *rest)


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
