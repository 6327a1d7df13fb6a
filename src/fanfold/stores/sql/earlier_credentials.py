"""Encrypting the credentials that format 1 stored in the clear.

The migration only marks the rows, since it takes a project's key and tools to do this.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from fanfold.engine.codec import dumps
from fanfold.engine.journal import JsonText
from fanfold.engine.redaction import run_secrets, scrub, scrub_json
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.store import EncryptContext
from fanfold.stores.schema import TABLES
from fanfold.stores.sql.db import Backend, Db, Operation, Row

_PIECE = 50


async def encrypt_earlier(
    backend: Backend, project: str | None, encrypt_context: EncryptContext | None
) -> None:
    """Encrypt those of the project's pipeline runs and, with `encrypt_context`, conversations."""
    # A tab marks a run that no project has been given yet.
    whose = "project IN ('', ?)" if project else "substr(project, 1, 1) IN ('', ?)"
    await _each(backend, f"seq FROM runs WHERE {whose}", project or "\t", _runs)
    if project and encrypt_context:
        await _each(
            backend,
            "id, user_id FROM conversations WHERE project = ?",
            project,
            lambda rows: _conversations(project, encrypt_context, rows),
        )


async def _each(
    backend: Backend, chosen: str, project: str, encrypt: Callable[[list[Row]], Operation[None]]
) -> None:
    query = f"SELECT {chosen} AND unencrypted = 1 LIMIT {_PIECE}"
    while rows := await backend.ask("read", lambda db: db.rows(query, project)):
        # As an erasure, so that a compaction clears the old bytes.
        await backend.ask("erase", encrypt(list(rows)), "unencrypted")


def _runs(rows: list[Row]) -> Operation[None]:
    async def encrypt(db: Db) -> None:
        for (seq,) in rows:
            await db.change("UPDATE runs SET unencrypted = 0 WHERE seq = ?", seq)
            if await _change(db, "runs.input", _restorable, "seq = ?", seq):
                await _in_runs(db, "seq = ?", seq)

    return encrypt


def _conversations(project: str, encrypt: EncryptContext, rows: list[Row]) -> Operation[None]:
    async def encrypt_all(db: Db) -> None:
        for conversation, user_id in rows:
            with run_secrets():
                await _in_conversation(db, project, conversation, user_id, encrypt)

    return encrypt_all


async def _in_conversation(
    db: Db, project: str, conversation: str, user_id: str | None, encrypt: EncryptContext
) -> None:
    def learn(text: JsonText) -> JsonText:
        encrypt(_context(text))
        return text

    own, its = "id = ? AND project = ?", "conversation = ? AND project = ?"
    values = conversation, project
    await db.change(f"UPDATE conversations SET unencrypted = 0 WHERE {own}", *values)
    found = 0
    # The contexts first, which make known the credentials whose copies are then looked for.
    for change in (learn, partial(_with_context, encrypt)):
        found += await _change(db, "conversations.profile", change, own, *values)
        found += await _change(db, "runs.input", change, its, *values)
    found += await _change(db, "conversations.state", _restorable, own, *values)
    found += await _change(db, "messages.text", scrub_json, its, *values)
    if found:
        await _in_runs(db, its, *values)
        owned = "scope = ? AND owner = ? AND project = ?"
        await _change(db, "sensitive.value", scrub_json, owned, "conversation", *values)
        for owner in (("conversation", conversation), ("user", user_id), ("project", "")):
            await _change(db, "memory.value", _restorable, owned, *owner, project)


async def _in_runs(db: Db, where: str, *values: object) -> None:
    theirs = f"run IN (SELECT seq FROM runs WHERE {where})"
    await _change(db, "runs.result", scrub_json, where, *values)
    await _change(db, "records.value", _restorable, f"status = 'ok' AND {theirs}", *values)
    await _change(db, "records.value", scrub_json, f"status != 'ok' AND {theirs}", *values)
    await _change(db, "events.data", scrub_json, theirs, *values)
    await _change(db, "inbox.value", scrub_json, theirs, *values)


def _context(text: JsonText) -> dict[str, Any]:
    return json.loads(text).get("context") or {}


def _with_context(encrypt: EncryptContext, text: JsonText) -> JsonText:
    """Encrypt a profile or a turn's input. In its context even a short credential is encrypted."""
    entries, text = encrypt(_context(text)), _restorable(text)
    return dumps(json.loads(text) | {"context": _context(text) | entries}) if entries else text


def _restorable(text: JsonText) -> JsonText:
    """Encrypt data that a run resumes with.

    Conversations share memory, so it may have references.
    """
    return text if scrub(text) == text else to_stored(dumps(from_stored(text)))


async def _change(
    db: Db, place: str, change: Callable[[JsonText], JsonText], where: str, *values: object
) -> int:
    """Rewrite rows, and return how many changed."""
    table, _, column = place.partition(".")
    key = TABLES[table]
    rows = await db.rows(f"SELECT {column}, {key} FROM {table} WHERE {where} {db.locking}", *values)
    changed = [(new, *row) for text, *row in rows if text and (new := change(text)) != text]
    same_key = " AND ".join(f"{name} = ?" for name in key.split(", "))
    await db.many(f"UPDATE {table} SET {column} = ? WHERE {same_key}", changed)
    return len(changed)
