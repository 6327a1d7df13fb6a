"""Which project owns which rows. A `project` of None stands for all of them."""

import json
import logging

from fanfold.engine.store import OwnerOf
from fanfold.stores.sql.db import Backend, Db, one

_OWNED_TABLES = (
    "runs",
    "conversations",
    "messages",
    "sensitive",
    "memory",
    "side_effects",
    "turns",
    "requests",
)
_MOST_NAMED = 5


def owned_by(project: str | None) -> str:
    """Return an SQL condition that takes `project` as its one value."""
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


async def assign_earlier_rows(backend: Backend, project: str, owner_of: OwnerOf) -> None:
    """Assign earlier rows to their projects, and warn of a store that has only other names."""
    rows = await backend.ask("read", lambda db: db.rows("SELECT project FROM unassigned"))
    if owners := {mark: owner_of(json.loads(mark)) for (mark,) in rows}:
        await backend.ask("bulk", lambda db: _assign(db, owners), "unassigned")
    if others := await backend.ask("read", lambda db: _only_others(db, project)):
        logging.getLogger("fanfold").warning(
            "the store has no conversations of the project `%s`, only of %s. If this is the "
            "same project, adopt them with name = %s in its fanfold.toml",
            project,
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
