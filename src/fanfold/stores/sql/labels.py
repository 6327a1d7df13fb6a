"""Operators' labels, and the marks of erased conversations."""

import json
from collections.abc import Sequence
from dataclasses import replace

from fanfold.engine.codec import dumps
from fanfold.engine.labels import Label, LabelsVersion
from fanfold.stores.sql.customers import hold_conversation
from fanfold.stores.sql.db import Db, rows_for
from fanfold.stores.sql.projects import owned_by

_TICK = 0.001


async def add(db: Db, project: str, label: Label) -> Label | None:
    if not await hold_conversation(db, project, label.conversation):
        return None
    # Clocks differ between machines, and the latest label must both win and change the version.
    _, latest = await version(db, project)
    label, text = replace(label, at=max(label.at, latest + _TICK)), dumps(label.text)
    await db.change(
        "DELETE FROM labels WHERE conversation = ? AND project = ? AND text = ?",
        *(label.conversation, project, text),
    )
    await db.change(
        "INSERT INTO labels (id, project, conversation, run, at, intents, text)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(label.id, project, label.conversation, label.run, label.at, dumps(label.intents), text),
    )
    return label


async def listed(db: Db, project: str | None) -> list[Label]:
    rows = await db.rows(
        "SELECT id, conversation, run, text, intents, at FROM labels"
        f" WHERE {owned_by(project)} ORDER BY at",
        project,
    )
    return [
        Label(id, conversation, run, json.loads(text), tuple(json.loads(intents)), at)
        for id, conversation, run, text, intents, at in rows
    ]


async def exists(db: Db, project: str | None, label_id: str) -> bool:
    query = f"SELECT 1 FROM labels WHERE id = ? AND {owned_by(project)}"
    return bool(await db.rows(query, label_id, project))


async def erased(db: Db, marks: Sequence[str]) -> set[str]:
    rows = await rows_for(db, "SELECT mark FROM erased WHERE mark IN ({})", each=marks)
    return {mark for (mark,) in rows}


async def version(db: Db, project: str | None) -> LabelsVersion:
    query = f"SELECT count(*), max(at) FROM labels WHERE {owned_by(project)}"
    [(count, latest)] = await db.rows(query, project)
    return count, latest or 0.0
