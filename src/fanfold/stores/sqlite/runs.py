"""Reading runs, each with the status that it has now."""

from collections.abc import Collection
from contextlib import closing
from itertools import islice
from sqlite3 import Connection
from typing import Any

from fanfold.engine.journal import ENDED, Claim, RunInfo, RunSpec, RunStatus
from fanfold.stores.claims import StoredRun
from fanfold.stores.sqlite.database import Database

_COLUMNS = (
    "seq, id, kind, name, conversation, user_id, origin,"
    " status, owner, token, resumes, flawed, started, ended"
)
_WHOLE = f"SELECT {_COLUMNS}, input, result FROM runs"
_BRIEF = f"SELECT {_COLUMNS}, 'null', NULL FROM runs"

Tenure = tuple[str, int, float]


def tenure(claim: Claim) -> Tenure:
    """Names one claim. The start tells it from a claim on an erased run of the same id."""
    return claim.spec.id, claim.token, claim.started


class Runs:
    """`given_up` holds this process's claims whose release is not stored yet."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.given_up: dict[Tenure, RunStatus] = {}

    def find(self, db: Connection, run_id: str) -> StoredRun | None:
        row = db.execute(f"{_WHOLE} WHERE id = ?", (run_id,)).fetchone()
        return None if row is None else self._read(row)

    def open_turn(self, db: Connection, spec: RunSpec) -> RunInfo | None:
        """The unfinished turn, other than this one, of a turn's conversation."""
        if spec.kind != "turn":
            return None
        row = db.execute(
            f"{_WHOLE} INDEXED BY one_open_turn WHERE conversation = ? AND id != ?"
            " AND kind = 'turn' AND status IN ('running', 'waiting', 'interrupted')",
            (spec.conversation, spec.id),
        ).fetchone()
        return None if row is None else self._read(row).info

    def listed(
        self,
        db: Connection,
        conversation: str | None,
        status: Collection[RunStatus] | None,
        flawed: bool,
        before: str | None,
        limit: int | None,
    ) -> list[RunInfo]:
        where, values = ["flawed = 1" if flawed else "TRUE"], []
        if conversation is not None:
            where.append("conversation = ?")
            values.append(conversation)
        if before is not None:
            where.append("seq < (SELECT seq FROM runs WHERE id = ?)")
            values.append(before)
        if status is not None:
            stored = {*status, "running"}  # one stored as running may have lost its owner
            where.append(f"status IN ({', '.join('?' * len(stored))})")
            values.extend(stored)
        query = f"{_BRIEF} WHERE {' AND '.join(where)} ORDER BY seq DESC"
        with closing(db.execute(query, values)) as rows:
            runs = (self._read(row).info for row in rows)
            return list(islice((r for r in runs if status is None or r.status in status), limit))

    def _read(self, row: tuple[Any, ...]) -> StoredRun:
        seq, run_id, kind, name, conversation, user_id, origin = row[:7]
        status, owner, token, resumes, flawed, started, ended, input, result = row[7:]
        if status == "running":
            alive = self.database.owners.alive(owner)
            status = self.given_up.get((run_id, token, started), status if alive else "interrupted")
        # A reopened run keeps its last ending in the row, in case the new attempt is refused.
        if status not in ENDED and status != "waiting":
            ended, result, flawed = None, None, False
        spec = RunSpec(run_id, kind, name, input, origin, conversation, user_id)
        info = RunInfo(spec, status, started, ended, result, bool(flawed))
        return StoredRun(seq, info, token, resumes)
