"""Whose rows are whose. A `project` of None stands for all of them."""

import asyncio
import json
import logging
from weakref import WeakValueDictionary

from fanfold.engine.store import OwnerOf
from fanfold.stores.sql.db import Backend, Db, one

_OWNED_TABLES = ("runs", "conversations", "messages", "sensitive", "memory", "side_effects")
_MOST_NAMED = 5


def owned_by(project: str | None) -> str:
    """A condition that takes `project` as its one value."""
    return "CAST(? AS TEXT) IS NULL" if project is None else "project = ?"


def runs_of(project: str | None) -> str:
    """As `owned_by`, but a pipeline that was run outside any project is every project's."""
    return owned_by(project) if project is None else "project IN ('', ?)"


async def names(db: Db, conversation: str | None, user_id: str | None) -> list[str]:
    if conversation is not None:
        rows = await db.rows("SELECT project FROM conversations WHERE id = ?", conversation)
    elif user_id is not None:
        rows = await db.rows(
            "SELECT project FROM conversations WHERE user_id = ?"
            " UNION SELECT project FROM memory WHERE scope = 'user' AND owner = ?",
            *(user_id, user_id),
        )
    else:
        rows = await db.rows(
            "SELECT project FROM conversations"
            " UNION SELECT project FROM runs UNION SELECT project FROM memory"
        )
    return sorted(name for (name,) in rows if name and name.isprintable())


class FirstUse:
    """What a project does before it first uses a store."""

    def __init__(self, backend: Backend, project: str, owner_of: OwnerOf) -> None:
        self._backend = backend
        self._project = project
        self._owner_of = owner_of
        self._done = False
        self._lines = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def wait(self) -> None:
        """Callers go on in the order in which they came."""
        if self._done and not self._lines:
            return
        async with self._lines.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if not self._done:
                await self._assign_earlier_rows()
                await self._tell_of_other_names()
                self._done = True

    async def _assign_earlier_rows(self) -> None:
        rows = await self._backend.ask("read", lambda db: db.rows("SELECT project FROM unassigned"))
        if owners := {mark: self._owner_of(json.loads(mark)) for (mark,) in rows}:
            await self._backend.ask("bulk", lambda db: _assign(db, owners), "unassigned")

    async def _tell_of_other_names(self) -> None:
        if others := await self._backend.ask("read", lambda db: _only_others(db, self._project)):
            logging.getLogger("fanfold").warning(
                "the store has no conversations of the project `%s`, only of %s. If this is the "
                "same project, adopt them with name = %s in its fanfold.toml",
                self._project,
                ", ".join(f"`{name}`" for name in others),
                json.dumps(others[0], ensure_ascii=False),
            )


async def _assign(db: Db, owners: dict[str, str]) -> None:
    for mark, project in owners.items():
        if await db.change("DELETE FROM unassigned WHERE project = ?", mark):
            # One project's rows can have several marks, each with a copy of its memory.
            await db.change(
                "DELETE FROM memory WHERE project = ? AND (scope, owner, path)"
                " IN (SELECT scope, owner, path FROM memory WHERE project = ?)",
                *(mark, project),
            )
            for table in _OWNED_TABLES:
                await db.change(f"UPDATE {table} SET project = ? WHERE project = ?", project, mark)


async def _only_others(db: Db, project: str) -> list[str]:
    if await one(db, "SELECT 1 FROM conversations WHERE project = ? LIMIT 1", project):
        return []
    query = "SELECT DISTINCT project FROM conversations WHERE project != '' ORDER BY 1 LIMIT ?"
    return [name for (name,) in await db.rows(query, _MOST_NAMED)]
