"""Calls with side effects. They belong to a conversation, or to a run that has none."""

from collections.abc import Sequence

from fanfold.engine.journal import Batch, Claim, Doubt, JsonText, RunSpec, SideEffect
from fanfold.stores.claims import sensitive_owner
from fanfold.stores.sql.db import Db
from fanfold.stores.sql.projects import runs_of
from fanfold.stores.sql.runs import Runs

_COLUMNS = ", ".join(SideEffect._fields)
_UNSETTLED = "status IN ('started', 'in_doubt')"


async def of_owner(db: Db, spec: RunSpec) -> list[SideEffect]:
    rows = await db.rows(
        f"SELECT {_COLUMNS} FROM side_effects WHERE scope = ? AND owner = ? AND project = ?"
        " ORDER BY seq",
        *sensitive_owner(spec),
        spec.project,
    )
    return [SideEffect._make(row) for row in rows]


async def write(db: Db, batches: Sequence[tuple[Claim, Batch]]) -> None:
    # Of two batches that share a commit, the later has the last word.
    changes = {
        key: (claim.spec, call)
        for claim, batch in batches
        for key, call in batch.side_effects.items()
    }
    if gone := [(key,) for key, (_, call) in changes.items() if call is None]:
        await db.many("DELETE FROM side_effects WHERE key = ?", gone)
    if kept := [
        (*sensitive_owner(spec), spec.project, *call) for spec, call in changes.values() if call
    ]:
        updated = ", ".join(f"{name} = excluded.{name}" for name in SideEffect._fields[1:])
        await db.many(
            f"INSERT INTO side_effects (scope, owner, project, {_COLUMNS})"
            f" VALUES ({', '.join('?' * len(kept[0]))}) ON CONFLICT (key) DO UPDATE SET {updated}",
            kept,
        )


async def doubts(db: Db, runs: Runs, project: str | None, **wanted: str | None) -> list[Doubt]:
    """List the calls in doubt whose columns have the `wanted` values.

    One under way is not in doubt.
    """
    wanted = {column: value for column, value in wanted.items() if value is not None}
    where = " AND ".join([_UNSETTLED, runs_of(project), *(f"{column} = ?" for column in wanted)])
    rows = await db.rows(
        f"SELECT project, scope, owner, {_COLUMNS} FROM side_effects WHERE {where} ORDER BY seq",
        project,
        *wanted.values(),
    )
    found = []
    for whose, scope, owner, *columns in rows:
        call = SideEffect._make(columns)
        run = await runs.find(db, call.run) if call.status == "started" else None
        if run is None or run.info.status != "running":
            found.append(Doubt(call, whose, owner if scope == "conversation" else None))
    return found


async def settle(
    db: Db, runs: Runs, project: str | None, key: str, done: bool, result: JsonText | None
) -> Doubt | None:
    for doubt in await doubts(db, runs, project, key=key):
        # Unless another operator, or a run that has taken the call over, got there first.
        if await db.change(
            "UPDATE side_effects SET status = ?, result = ? WHERE key = ? AND status = ?",
            *("unreported" if done else "not_done", result, key, doubt.call.status),
        ):
            return doubt
    return None
