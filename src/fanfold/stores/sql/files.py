"""Files: each is stored once, and a run reads only those that it holds.

A file's row is locked by whoever adds or deletes a hold on it, so that it cannot be deleted as
unused while another run takes it up.
"""

import time
from collections.abc import Sequence

from fanfold.engine.errors import Fenced
from fanfold.engine.journal import Claim
from fanfold.stores.sql.db import Db, one, rows_for
from fanfold.stores.sql.projects import runs_of
from fanfold.stores.sql.runs import claim_key
from fanfold.stores.sql.writes import OWNED

_HOLD = "INSERT INTO run_files (run, digest, at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"


async def held(db: Db, project: str | None, run_id: str) -> set[str]:
    if await _is_anothers(db, project, run_id):
        return set()
    return {row[0] for row in await db.rows("SELECT digest FROM run_files WHERE run = ?", run_id)}


async def content(db: Db, project: str | None, run_id: str, digest: str) -> bytes | None:
    if await _is_anothers(db, project, run_id):
        return None
    query = "SELECT data FROM run_files JOIN files USING (digest) WHERE run = ? AND digest = ?"
    row = await one(db, query, run_id, digest)
    return None if row is None else bytes(row[0])


async def hold(
    db: Db, project: str | None, holder: Claim | str, digests: Sequence[str]
) -> list[str]:
    """Have a run hold those of these files that are stored. Returns the ones yet to be added."""
    if (run_id := await _run_id(db, project, holder)) is None:
        return []
    query = f"SELECT digest FROM files WHERE digest IN ({{}}) ORDER BY digest {db.locking}"
    stored = {digest for (digest,) in await rows_for(db, query, each=sorted(digests))}
    await db.many(_HOLD, [(run_id, digest, time.time()) for digest in stored])
    return [digest for digest in digests if digest not in stored]


async def add(db: Db, project: str | None, holder: Claim | str, digest: str, data: bytes) -> None:
    if (run_id := await _run_id(db, project, holder)) is None:
        return
    await db.change(
        "INSERT INTO files (digest, size, data) VALUES (?, ?, ?)"
        " ON CONFLICT (digest) DO UPDATE SET size = excluded.size",  # which locks the row
        *(digest, len(data), data),
    )
    await db.change(_HOLD, run_id, digest, time.time())


async def _run_id(db: Db, project: str | None, holder: Claim | str) -> str | None:
    """Return the id under which files are held.

    None for the id of another project's run, which is about to be refused.
    """
    if isinstance(holder, str):
        return None if await _is_anothers(db, project, holder) else holder
    if await one(db, f"SELECT 1 FROM runs WHERE {OWNED} {db.locking}", *claim_key(holder)) is None:
        raise Fenced(holder.spec.id)
    return holder.spec.id


async def _is_anothers(db: Db, project: str | None, run_id: str) -> bool:
    query = f"SELECT 1 FROM runs WHERE id = ? AND NOT ({runs_of(project)})"
    return await one(db, query, run_id, project) is not None
