"""Runs that were handed to a cluster: the store is what remembers them, and in which order."""

import time
from collections.abc import Collection
from dataclasses import replace

from fanfold.engine.errors import ConversationBusy
from fanfold.engine.handover import Accepted, Terms, Ticket
from fanfold.engine.journal import ENDED, RunInfo, RunSpec, RunStatus
from fanfold.stores.claims import StoredRun, check_same_run
from fanfold.stores.sql.db import Backend, Db, Row, one
from fanfold.stores.sql.runs import Runs

# The `|| ''` keeps the planner off the index of statuses, which is long when workers fall behind.
_UNFINISHED = "status || '' IN ('queued', 'running', 'interrupted', 'waiting')"
_MOST_STRAGGLERS = 100

LINE_KEY = r"""encode(sha256(decode(replace(
    task_queue || coalesce('/conversation/' || conversation, '/run/' || id),
    E'\\', E'\\\\'), 'escape')), 'hex')"""
"""A run's `line_key`, in functions that an index may use."""


class Handovers:
    def __init__(self, backend: Backend, runs: Runs, project: str | None) -> None:
        self._backend = backend
        self._runs = runs
        self._project = project

    async def accept(self, spec: RunSpec, reopen: Collection[RunStatus], terms: Terms) -> Accepted:
        spec = replace(spec, project=self._project or spec.project)

        async def accept(db: Db) -> Accepted:
            own = await self._runs.find(db, spec.id, lock=True)
            if own is None:
                return await _accept_new(db, spec, terms)
            check_same_run(spec, own.info.spec)
            if own.info.status in ENDED and own.info.status not in reopen:
                return Accepted(own.info, own.info.status)
            return await _accept_again(db, spec, own, terms)

        return await self._backend.ask("write", accept, spec.line)

    async def withdraw(self, spec: RunSpec) -> bool:
        untouched = "DELETE FROM runs WHERE id = ? AND status = 'queued' AND token = 0"
        return bool(
            await self._backend.ask("write", lambda db: db.change(untouched, spec.id), spec.line)
        )

    async def head(self, key: str) -> Ticket | None:
        async def first(db: Db) -> Row | None:
            # The `+ 0` keeps the planner on the index of lines.
            given = f"FROM runs WHERE {LINE_KEY} = ? AND {_UNFINISHED} ORDER BY seq + 0 LIMIT 1"
            if (run := await one(db, f"SELECT id, conversation, project {given}", key)) is None:
                return None
            column, name = ("id", run[0]) if run[1] is None else ("conversation", run[1])
            return await one(
                db,
                f"SELECT id, woken, streamed, cancelling FROM runs WHERE {column} = ?"
                f" AND project = ? AND {_UNFINISHED} ORDER BY status = 'queued', seq LIMIT 1",
                *(name, run[2]),
            )

        async def head(db: Db) -> Ticket | None:
            while (row := await first(db)) is not None:
                if (own := await self._runs.find(db, row[0])) is not None:
                    run, (woken, streamed, cancelling) = own.info, map(bool, row[1:])
                    overdue = run.due is not None and run.due <= time.time()
                    ready = run.status != "waiting" or woken or cancelling or overdue
                    return Ticket(run, own.token, ready, streamed, cancelling)
            return None

        return await self._backend.ask("read", head)

    async def status(self, run_id: str) -> RunStatus | None:
        query = "SELECT status FROM runs WHERE id = ?"
        row = await self._backend.ask("read", lambda db: one(db, query, run_id))
        return None if row is None else row[0]

    async def is_cancelling(self, run_id: str) -> bool:
        query = "SELECT 1 FROM runs WHERE id = ? AND cancelling = 1"
        return await self._backend.ask("read", lambda db: one(db, query, run_id)) is not None

    async def ask_to_cancel(self, run_id: str) -> dict[str, str]:
        statement = (
            "UPDATE runs SET cancelling = 1,"
            " status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END"
            f" WHERE (id = ? OR parent = ?) AND task_queue IS NOT NULL AND {_UNFINISHED}"
            " RETURNING id, kind, name, 'null', origin, conversation"
        )
        rows = await self._backend.ask("write", lambda db: db.rows(statement, run_id, run_id))
        return {row[0]: RunSpec(*row).line for row in rows}

    async def stragglers(self, task_queue: str, before: float) -> list[tuple[str, bool]]:
        query = """
            SELECT id, kind, name, 'null', origin, conversation, parent FROM runs late
            WHERE status IN ('queued', 'running', 'interrupted', 'waiting') AND task_queue = ?
            AND CASE status WHEN 'waiting' THEN due ELSE started END < ?
            AND CASE status
                WHEN 'running' THEN pg_try_advisory_xact_lock_shared(hashtextextended(owner, 0))
                WHEN 'queued' THEN NOT EXISTS (SELECT FROM runs WHERE kind = 'turn'
                    AND conversation = late.conversation AND project = late.project
                    AND status IN ('running', 'waiting'))
                ELSE TRUE END
            ORDER BY seq LIMIT ?"""
        rows = await self._backend.ask(
            "read", lambda db: db.rows(query, task_queue, before, _MOST_STRAGGLERS)
        )
        return list({RunSpec(*row[:6]).line: row[6] is not None for row in rows}.items())


async def _accept_new(db: Db, spec: RunSpec, terms: Terms) -> Accepted:
    if spec.conversation is not None and not terms.wait:
        # A turn that was interrupted before there was a cluster is simply finished first.
        query = (
            f"SELECT 1 FROM runs WHERE conversation = ? AND project = ? AND {_UNFINISHED}"
            " AND (task_queue IS NOT NULL OR status = 'waiting') LIMIT 1"
        )
        if await one(db, query, spec.conversation, spec.project):
            raise ConversationBusy(spec.conversation)
    now = time.time()
    await db.change(
        """INSERT INTO runs (id, kind, name, conversation, user_id, origin, input, started,
            task_queue, parent, streamed, status, token, resumes, flawed, cancelling, project)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', 0, 0, 0,
            coalesce((SELECT cancelling FROM runs WHERE id = ?), 0),
            coalesce((SELECT project FROM runs WHERE id = ?), ?))""",
        *(spec.id, spec.kind, spec.name, spec.conversation, spec.user_id, spec.origin, spec.input),
        *(now, terms.task_queue, terms.parent, int(terms.streamed), terms.parent),
        *(terms.parent, spec.project),
    )
    return Accepted(RunInfo(spec, "queued", now), None)


async def _accept_again(db: Db, spec: RunSpec, own: StoredRun, terms: Terms) -> Accepted:
    run = own.info
    # What this call brings, such as a remote result, may come too late for the execution under way.
    await db.change(
        "UPDATE runs SET task_queue = ?, streamed = streamed | ?, woken = 1 WHERE seq = ?",
        *(terms.task_queue, int(terms.streamed), own.seq),
    )
    if run.status not in ("queued", "running"):
        spec = replace(
            run.spec, name=spec.name, input=spec.input, origin=spec.origin or run.spec.origin
        )
        run = RunInfo(spec, "interrupted" if run.status == "interrupted" else "queued", run.started)
        await db.change(
            "UPDATE runs SET status = ?, name = ?, input = ?, origin = ?,"
            " cancelling = cancelling & ? WHERE seq = ?",
            *(
                run.status,
                spec.name,
                spec.input,
                spec.origin,
                int(own.info.status not in ENDED),
                own.seq,
            ),
        )
    ((last_event,),) = await db.rows("SELECT max(id) FROM events WHERE run = ?", own.seq)
    return Accepted(run, own.info.status, last_event or 0)
