"""The record of turns and requests: written as a turn ends, and read a batch at a time."""

import json
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from fanfold.engine.codec import dumps
from fanfold.engine.journal import RunSpec
from fanfold.engine.sensitive import redactors_by_run
from fanfold.engine.traffic import (
    UNSURE_BELOW,
    RequestCount,
    RequestEntry,
    RequestKind,
    StoredRequest,
    StoredTurn,
    TurnEntry,
)
from fanfold.stores.sql import reads
from fanfold.stores.sql.db import Db, Row
from fanfold.stores.sql.listing import Read
from fanfold.stores.sql.projects import owned_by

_BATCH = 5_000  # writes can pass between two batches
_TURN_COLUMNS = ("status", "latency_ms", "model_calls", "cost_usd", "escalated", "failed_tools")
_PLACING = ("intent", "target", "confidence", "sure", "placed_by", "agent", "missed")
_ADD_TURN = (
    f"INSERT INTO turns (conversation, project, run, at, {', '.join(_TURN_COLUMNS)})"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (conversation, project, run) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in _TURN_COLUMNS)
)
ADD_REQUEST = (
    "INSERT INTO requests (conversation, project, key, run, last_run, at, status,"
    f" {', '.join(_PLACING)}, text) VALUES ({', '.join('?' * 15)})"
    " ON CONFLICT (conversation, project, key) DO "
)
_UPDATE = "UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("last_run", "status", *_PLACING)
)
_ANONYMOUS = """EXISTS (SELECT 1 FROM conversations c
    WHERE c.id = r.conversation AND c.project = r.project AND c.anonymous = 1)"""
_UNHELPFUL = """EXISTS (SELECT 1 FROM feedback f WHERE f.conversation = r.conversation
    AND f.project = r.project AND f.helpful = 0 AND (f.run = r.run OR f.run = r.last_run))"""
_KINDS: dict[RequestKind, str] = {
    "all": "",
    "missed": "AND missed = 1",
    "doubtful": f"""AND (missed = 1 OR {_UNHELPFUL} OR (placed_by = 'pick' AND {_ANONYMOUS})
        OR (placed_by IN ('local', 'model') AND sure = 0 AND confidence < {UNSURE_BELOW}))""",
}


async def add(db: Db, spec: RunSpec, at: float, turn: TurnEntry) -> None:
    """Record a turn and its requests. A turn that is executed again replaces its own rows."""
    own = spec.conversation, spec.project
    await db.change(
        _ADD_TURN,
        *(*own, spec.id, at, turn.status, turn.latency_ms, turn.model_calls, turn.cost_usd),
        *(int(turn.escalated), " ".join(turn.failed_tools) or None),
    )
    await db.many(
        "UPDATE requests SET status = ?, last_run = ?"
        " WHERE conversation = ? AND project = ? AND key = ?",
        [(status, spec.id, *own, key) for key, status in turn.statuses],
    )
    await db.many(
        ADD_REQUEST + _UPDATE,
        [request_row(*own, spec.id, spec.id, at, each) for each in turn.requests],
    )


def request_row(
    conversation: str | None, project: str, run: str, last_run: str, at: float, entry: RequestEntry
) -> Row:
    return (
        *(conversation, project, entry.key, run, last_run, at, entry.status, entry.intent),
        *(entry.target, entry.confidence, int(entry.sure), entry.placed_by, entry.agent),
        *(int(entry.missed), dumps(entry.text)),
    )


async def turns(
    read: Read, project: str | None, since: float
) -> AsyncIterator[Sequence[StoredTurn]]:
    query = (
        "SELECT at, latency_ms, model_calls, cost_usd, escalated, conversation, failed_tools"
        f" FROM turns WHERE {owned_by(project)} AND at >= ? AND at < ? ORDER BY at"
    )
    for span in await read(lambda db: _spans(db, "turns", project, since)):
        if rows := await read(partial(_rows, query, (project, *span))):
            yield list(map(StoredTurn._make, rows))


async def requests(
    read: Read, project: str | None, since: float, kind: RequestKind
) -> AsyncIterator[Sequence[StoredRequest]]:
    for span in reversed(await read(lambda db: _spans(db, "requests", project, since))):
        if found := await read(partial(_requests, project, span, kind)):
            yield found


async def request_counts(db: Db, project: str | None, since: float) -> list[RequestCount]:
    rows = await db.rows(
        "SELECT CASE WHEN missed = 0 THEN coalesce(intent, target) END, status, count(*)"
        f" FROM requests WHERE {owned_by(project)} AND at >= ? GROUP BY 1, 2",
        *(project, since),
    )
    return list(map(RequestCount._make, rows))


async def _spans(
    db: Db, table: str, project: str | None, since: float
) -> list[tuple[float, float]]:
    """Return time ranges that hold about a batch each. Rows of one instant are never split."""
    query = (
        f"SELECT at FROM {table} WHERE {owned_by(project)} AND at > ? ORDER BY at LIMIT 1 OFFSET ?"
    )
    starts = [since]
    while rows := await db.rows(query, project, starts[-1], _BATCH):
        starts.append(rows[0][0])
    return list(zip(starts, [*starts[1:], float("inf")], strict=True))


async def _rows(query: str, values: Sequence[Any], db: Db) -> Sequence[Row]:
    return await db.rows(query, *values)


async def _requests(
    project: str | None, span: tuple[float, float], kind: RequestKind, db: Db
) -> list[StoredRequest]:
    rows = await db.rows(
        f"SELECT conversation, key, run, at, text, status, {', '.join(_PLACING)}, {_ANONYMOUS},"
        f" {_UNHELPFUL} FROM requests r WHERE {owned_by(project)} AND at >= ? AND at < ?"
        f" {_KINDS[kind]} ORDER BY at DESC",
        *(project, *span),
    )
    hidden = await reads.sensitive_by_conversation(db, project, list({row[0] for row in rows}))
    redactors = {conversation: redactors_by_run(values) for conversation, values in hidden.items()}
    texts = json.loads(f"[{','.join(row[4] for row in rows)}]")  # one call is several times quicker
    found = []
    for (conversation, key, run, at, _, *rest), text in zip(rows, texts, strict=True):
        if conversation in redactors:
            text = redactors[conversation](run)(text)
        status, intent, target, confidence, sure, placed_by, agent, *marks = rest
        placing = intent, target, confidence, bool(sure), placed_by, agent, *map(bool, marks)
        found.append(StoredRequest._make((conversation, key, run, at, text, status, *placing)))
    return found
