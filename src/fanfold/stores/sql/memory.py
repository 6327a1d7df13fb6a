"""Writing persistent memory."""

import json
import time

from fanfold.engine.codec import dumps
from fanfold.engine.journal import MemoryAppend, MemoryChanges, MemoryKey, MemoryValue
from fanfold.stores.sql.db import Db

_RECEIPT_SECONDS = 30 * 86400
_ROW = "scope = ? AND owner = ? AND path = ? AND project = ?"
_INSERT = (
    "INSERT INTO memory (scope, owner, path, project, value, expires) VALUES (?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (scope, owner, path, project) DO"
)


async def remember(db: Db, project: str, changes: MemoryChanges, once: str | None = None) -> None:
    if once is not None:
        receipt = MemoryKey("receipt", "", once), MemoryValue("1", time.time() + _RECEIPT_SECONDS)
        if not await db.change(f"{_INSERT} NOTHING", *receipt[0], project, *receipt[1]):
            return
    for key in sorted(changes):  # two writers that lock rows in one order cannot deadlock
        value = changes[key]
        if isinstance(value, MemoryAppend):
            value = await _appended(db, project, key, value)
        if value is None:
            await db.change(f"DELETE FROM memory WHERE {_ROW}", *key, project)
        else:
            update = f"{_INSERT} UPDATE SET value = excluded.value, expires = excluded.expires"
            await db.change(update, *key, project, *value)


async def _appended(db: Db, project: str, key: MemoryKey, append: MemoryAppend) -> MemoryValue:
    # This locks the row, even one that did not exist, until the transaction ends.
    await db.change(f"{_INSERT} UPDATE SET expires = memory.expires", *key, project, "null", None)
    ((text, expires),) = await db.rows(
        f"SELECT value, expires FROM memory WHERE {_ROW}", *key, project
    )
    value = None if expires is not None and expires <= time.time() else json.loads(text)
    for addition in append.additions:
        value = addition.to(value)
    return MemoryValue(dumps(value), append.expires)
