"""Reading runs, each with the status that it has now."""

from collections.abc import Collection
from typing import Any, NamedTuple

from fanfold.engine.journal import ENDED, Claim, RunInfo, RunSpec, RunStatus
from fanfold.stores.claims import StoredRun
from fanfold.stores.sql.db import NO_LIMIT, Db, Row, one
from fanfold.stores.sql.erasing import ERASED
from fanfold.stores.sql.projects import runs_of
from fanfold.stores.sql.search import LIKE, json_pattern, plain_pattern

_COLUMNS = (
    "seq, id, kind, name, conversation, user_id, origin, project,"
    " status, owner, token, resumes, steps, flawed, started, ended, due"
)
_WHOLE = f"SELECT {_COLUMNS}, input, result FROM runs"
_BRIEF = (
    f"SELECT {_COLUMNS}, CASE kind WHEN 'turn' THEN input ELSE 'null' END,"
    " CASE WHEN kind = 'turn' AND flawed = 1 THEN result END FROM runs"
)
_MENTIONS = (
    f"(lower(id || '\t' || name || '\t' || coalesce(conversation, '') || '\t'"
    f" || coalesce(user_id, '')) {LIKE} OR kind = 'turn' AND lower(input) {LIKE})"
)

ClaimKey = tuple[str, int, float]


class RunFilter(NamedTuple):
    """The filters of `Store.runs`."""

    project: str | None
    conversation: str | None
    status: Collection[RunStatus] | None
    has_failures: bool
    mentioning: str
    before: str | None


def claim_key(claim: Claim) -> ClaimKey:
    """Identify a claim. The start time separates it from one on an erased run of the same id."""
    return claim.spec.id, claim.token, claim.started


class Runs:
    """Reads runs. `given_up` holds this process's claims whose release is not stored yet."""

    def __init__(self) -> None:
        self.given_up: dict[ClaimKey, RunStatus] = {}

    async def find(self, db: Db, run_id: str, *, lock: bool = False) -> StoredRun | None:
        row = await one(db, f"{_WHOLE} WHERE id = ? {db.locking if lock else ''}", run_id)
        return None if row is None else await self._read(db, row)

    async def without_result(self, db: Db, project: str | None, run_id: str) -> RunInfo | None:
        query = f"SELECT {_COLUMNS}, input, NULL FROM runs WHERE id = ? AND {runs_of(project)}"
        row = await one(db, query, run_id, project)
        return None if row is None else (await self._read(db, row)).info

    async def due(self, db: Db, project: str | None, now: float, only_turns: bool) -> list[RunInfo]:
        turns = f"{db.using('one_open_turn')} WHERE kind = 'turn' AND" if only_turns else "WHERE"
        rows = await db.rows(
            f"{_BRIEF} {turns} status IN ('running', 'waiting', 'interrupted')"
            f" AND due <= ? AND {runs_of(project)}",
            *(now, project),
        )
        runs = [(await self._read(db, row)).info for row in rows]
        return [run for run in runs if run.is_due(now)]

    async def open_turn(self, db: Db, spec: RunSpec) -> RunInfo | None:
        """Find the unfinished turn, other than this one, of a turn's conversation."""
        if spec.kind != "turn":
            return None
        row = await one(
            db,
            f"{_WHOLE} {db.using('one_open_turn')} WHERE conversation = ? AND id != ?"
            " AND project = ? AND kind = 'turn'"
            " AND status IN ('running', 'waiting', 'interrupted')",
            spec.conversation,
            spec.id,
            spec.project,
        )
        return None if row is None else (await self._read(db, row)).info

    async def listed(
        self, db: Db, kept: RunFilter, limit: int | None, window: range = range(NO_LIMIT)
    ) -> list[RunInfo]:
        project, conversation, status, has_failures, mentioning, before = kept
        where = ["parent IS NULL", f"NOT {ERASED}", runs_of(project)]
        values: list[Any] = [project]
        if has_failures:
            where.append("flawed = 1")
        if conversation is not None:
            where.append("conversation = ?")
            values.append(conversation)
        if before is not None:
            where.append("seq < (SELECT seq FROM runs WHERE id = ?)")
            values.append(before)
        if status is not None:
            stored = sorted({*status, "running"})  # one stored as running may have lost its owner
            where.append(f"status IN ({', '.join('?' * len(stored))})")
            values.extend(stored)
        if mentioning:
            where.append(f"seq >= ? AND {_MENTIONS}")
            said = f'%"text":"%{json_pattern(mentioning)}%","reply_to":%'
            values += [window.start, f"%{plain_pattern(mentioning)}%", said]
        query = f"{_BRIEF} WHERE {' AND '.join(where)} AND seq < ? ORDER BY seq DESC LIMIT ?"
        found: list[RunInfo] = []
        below, wanted = window.stop, NO_LIMIT if limit is None else limit
        while len(found) < wanted:
            rows = await db.rows(query, *values, below, wanted)
            runs = [(await self._read(db, row)).info for row in rows]
            found += [run for run in runs if status is None or run.status in status]
            if len(rows) < wanted:
                break
            below = rows[-1][0]
        return found[:limit]

    async def _read(self, db: Db, row: Row) -> StoredRun:
        seq, run_id, kind, name, conversation, user_id, origin, project = row[:8]
        status, owner, token, resumes, steps, has_failures, started, ended, due, input, result = (
            row[8:]
        )
        if status == "running":
            alive = await db.alive(owner)
            status = self.given_up.get((run_id, token, started), status if alive else "interrupted")
        # A reopened run keeps its last ending in the row, in case the new attempt is refused.
        if status not in ENDED and status != "waiting":
            ended, result, has_failures = None, None, False
        spec = RunSpec(run_id, kind, name, input, origin, conversation, user_id, project)
        due = due if status == "waiting" else None
        info = RunInfo(spec, status, started, ended, result, bool(has_failures), due)
        return StoredRun(seq, info, token, resumes, steps)
