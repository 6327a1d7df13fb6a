"""Runs that were handed to a cluster: the store is what remembers them, and in which order."""

import time
from collections.abc import Collection
from dataclasses import replace

from fanfold.engine.errors import ConversationBusy
from fanfold.engine.handover import Accepted, Progress, Terms, Ticket
from fanfold.engine.journal import ENDED, RunInfo, RunSpec, RunStatus
from fanfold.stores.claims import StoredRun, check_same_run
from fanfold.stores.sql.db import Backend, Db, one
from fanfold.stores.sql.runs import Runs

# The `|| ''` keeps the planner off the index of statuses, which is long when workers fall behind.
_UNFINISHED = "status || '' IN ('queued', 'running', 'interrupted', 'waiting')"
_MOST_STRAGGLERS = 100


class Handovers:
    def __init__(self, backend: Backend, runs: Runs) -> None:
        self._backend = backend
        self._runs = runs

    async def accept(self, spec: RunSpec, reopen: Collection[RunStatus], terms: Terms) -> Accepted:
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

    async def head(self, line: str) -> Ticket | None:
        kind, _, name = line.partition("/")
        query = (
            "SELECT id, streamed, parent FROM runs"
            f" WHERE {'id' if kind == 'run' else 'conversation'} = ? AND {_UNFINISHED}"
            " ORDER BY status = 'queued', seq LIMIT 1"
        )

        async def head(db: Db) -> Ticket | None:
            while (row := await one(db, query, name)) is not None:
                if (own := await self._runs.find(db, row[0])) is not None:
                    return Ticket(own.info, own.token, bool(row[1]), row[2])
            return None

        return await self._backend.ask("read", head)

    async def progress(self, run_id: str) -> Progress | None:
        query = "SELECT status, cancelling FROM runs WHERE id = ?"
        row = await self._backend.ask("read", lambda db: one(db, query, run_id))
        return None if row is None else Progress(row[0], bool(row[1]))

    async def ask_to_cancel(self, run_id: str) -> list[RunSpec]:
        statement = (
            "UPDATE runs SET cancelling = 1,"
            " status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END"
            f" WHERE (id = ? OR parent = ?) AND task_queue IS NOT NULL AND {_UNFINISHED}"
            " RETURNING id, kind, name, 'null', origin, conversation"
        )
        rows = await self._backend.ask("write", lambda db: db.rows(statement, run_id, run_id))
        return [RunSpec(*row) for row in rows]

    async def stragglers(self, task_queue: str, before: float) -> list[tuple[str, bool]]:
        query = """
            SELECT id, kind, name, 'null', origin, conversation, parent FROM runs late
            WHERE status IN ('queued', 'interrupted') AND task_queue = ? AND started < ?
            AND NOT EXISTS (SELECT FROM runs WHERE conversation = late.conversation
                AND kind = 'turn' AND status IN ('running', 'waiting'))
            ORDER BY seq LIMIT ?"""
        rows = await self._backend.ask(
            "read", lambda db: db.rows(query, task_queue, before, _MOST_STRAGGLERS)
        )
        return list({RunSpec(*row[:6]).line: row[6] is not None for row in rows}.items())


async def _accept_new(db: Db, spec: RunSpec, terms: Terms) -> Accepted:
    if spec.conversation is not None and not terms.wait:
        # A turn that was interrupted before there was a cluster is simply finished first.
        query = (
            f"SELECT 1 FROM runs WHERE conversation = ? AND {_UNFINISHED}"
            " AND (task_queue IS NOT NULL OR status = 'waiting') LIMIT 1"
        )
        if await one(db, query, spec.conversation):
            raise ConversationBusy(spec.conversation)
    now = time.time()
    await db.change(
        """INSERT INTO runs (id, kind, name, conversation, user_id, origin, input, started,
            task_queue, parent, streamed, status, token, resumes, flawed)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', 0, 0, 0)""",
        *(spec.id, spec.kind, spec.name, spec.conversation, spec.user_id, spec.origin, spec.input),
        *(now, terms.task_queue, terms.parent, int(terms.streamed)),
    )
    return Accepted(RunInfo(spec, "queued", now), None)


async def _accept_again(db: Db, spec: RunSpec, own: StoredRun, terms: Terms) -> Accepted:
    run = own.info
    await db.change(
        "UPDATE runs SET task_queue = ?, streamed = streamed | ? WHERE seq = ?",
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
