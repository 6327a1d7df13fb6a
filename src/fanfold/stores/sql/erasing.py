"""Deleting. Where writers take turns, a large erasure is split so that others can write between."""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from fanfold.engine.labels import conversation_mark
from fanfold.stores.schema import TABLES
from fanfold.stores.sql.db import Db, one
from fanfold.stores.sql.projects import owned_by, runs_of

Erasure: TypeAlias = Callable[["Eraser"], Awaitable[None]]

ERASED = "status = 'erased'"
"""A run that is gone for every reader, though some of its steps and events are yet to go."""

# No run's id may hold a tab.
_HIDE = f"""UPDATE runs SET {ERASED}, id = '\t' || seq, name = '', conversation = NULL,
    user_id = NULL, parent = NULL, ended = NULL, origin = NULL, input = 'null', result = NULL,
    journal = NULL WHERE seq = ?"""
_KEPT_BY_OWNER = ("side_effects", "sensitive")  # the second hides values in the first
# Files are stored ahead of their run, so those of a run that does not exist get time to be used.
_NEVER_STARTED = "at < ? AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run_files.run)"
_SECONDS_TO_START = 3600
_BYTES_LIKE_A_ROW = 64 * 1024


class ErasureProgress(NamedTuple):
    runs: int
    done: bool


async def next_piece(db: Db, erasure: Erasure) -> ErasureProgress:
    """Do as much of an erasure as one transaction may, after any that was left half done."""
    eraser = Eraser(db)
    try:
        await eraser.sweep()
        await erasure(eraser)
    except _PieceEnded:
        return ErasureProgress(eraser.runs, False)
    return ErasureProgress(eraser.runs, True)


class _PieceEnded(Exception):
    pass


class Eraser:
    """Deletes a row before whatever refers to it, so that a repeated erasure finds the rest."""

    def __init__(self, db: Db) -> None:
        self.runs = 0
        self._db = db
        self._left = db.piece

    async def conversation(self, project: str | None, conversation_id: str) -> None:
        own, values = owned_by(project), (conversation_id, project)
        belonging = f"conversation = ? AND {own}"
        query = f"SELECT key, opened FROM conversations WHERE id = ? AND {own}"
        await self._db.many(
            "INSERT INTO erased (mark) VALUES (?) ON CONFLICT DO NOTHING",
            [[conversation_mark(*row)] for row in await self._db.rows(query, *values)],
        )
        await self._rows("tokens", belonging, *values)
        await self._runs(belonging, *values)
        for table in ("outbox", "messages", "feedback", "turns", "requests", "labels"):
            await self._rows(table, belonging, *values)
        for table in ("memory", *_KEPT_BY_OWNER):
            await self._rows(table, f"scope = 'conversation' AND owner = ? AND {own}", *values)
        await self._rows("conversations", f"id = ? AND {own}", *values)
        # Those of a writer that held the conversation's row.
        for table in ("tokens", "feedback", "turns", "requests", "labels"):
            await self._rows(table, belonging, *values)

    async def user(self, project: str | None, user_id: str) -> None:
        own, values = owned_by(project), (user_id, project)
        theirs = await self._db.rows(
            f"SELECT project, id FROM conversations {self._db.using('conversations_by_user')}"
            f" WHERE user_id = ? AND {own} UNION SELECT project, conversation FROM runs"
            f" WHERE user_id = ? AND {own} AND conversation IS NOT NULL",
            *values,
            *values,
        )
        for conversation in theirs:
            await self.conversation(*conversation)
        await self._runs(f"user_id = ? AND {own}", *values)
        await self._rows("memory", f"scope = 'user' AND owner = ? AND {own}", *values)

    async def run(self, project: str | None, run_id: str) -> None:
        for column in ("id", "parent"):
            await self._runs(f"{column} = ? AND {runs_of(project)}", run_id, project)

    async def label(self, project: str | None, label_id: str) -> None:
        await self._rows("labels", f"id = ? AND {owned_by(project)}", label_id, project)

    async def old_runs(self, project: str | None, ended_before: float) -> None:
        await self._rows("memory", "expires <= ?", time.time())
        # The `|| ''` keeps SQLite on the index of end times.
        ended = "ended < ? AND status || '' IN ('completed', 'failed', 'cancelled')"
        await self._runs(f"{ended} AND {runs_of(project)}", ended_before, project)
        await self._files(_NEVER_STARTED, min(ended_before, time.time() - _SECONDS_TO_START))

    async def sweep(self) -> None:
        await self._drop(ERASED)

    async def _runs(self, where: str, *values: object) -> None:
        db, chosen = self._db, f"FROM runs WHERE {where}"
        if self._left is None:
            # Locked first, so that a write under way is erased too, and a later one fenced.
            held = f"SELECT 1 {chosen} ORDER BY seq {db.locking}"
            await db.rows(f"SELECT count(*) FROM ({held}) held", *values)
            for table in _KEPT_BY_OWNER:
                await self._rows(table, f"scope = 'run' AND owner IN (SELECT id {chosen})", *values)
            self.runs += await self._drop(where, *values)
            return
        # Hidden first, since a run that had lost only some of its steps would repeat them.
        while run := await one(db, f"SELECT seq, id {chosen} LIMIT 1", *values):
            for table in _KEPT_BY_OWNER:
                await db.change(f"DELETE FROM {table} WHERE scope = 'run' AND owner = ?", run[1])
            await db.change("UPDATE run_files SET run = ? WHERE run = ?", f"\t{run[0]}", run[1])
            self.runs += await db.change(_HIDE, run[0])
            self._count(1)
            await self.sweep()

    async def _drop(self, where: str, *values: object) -> int:
        for table in ("records", "events", "inbox"):
            await self._rows(table, f"run IN (SELECT seq FROM runs WHERE {where})", *values)
        await self._files(f"run IN (SELECT id FROM runs WHERE {where})", *values)
        return await self._rows("runs", where, *values)

    async def _files(self, where: str, *values: object) -> None:
        """Delete these holds on files, and the files that then have none."""
        db, holds = self._db, f"FROM run_files WHERE {where}"
        unheld = "NOT EXISTS (SELECT 1 FROM run_files WHERE digest = files.digest AND {})"
        if self._left is None:
            theirs = f"FROM files WHERE digest IN (SELECT digest {holds})"
            if await db.rows(f"SELECT 1 {theirs} ORDER BY digest {db.locking}", *values):
                others = unheld.format(f"NOT ({where})")
                await db.change(f"DELETE {theirs} AND {others}", *values, *values)
                await db.change(f"DELETE {holds}", *values)
            return
        unused = f"FROM files WHERE digest = ? AND {unheld.format('TRUE')}"
        for hold in await db.rows(f"SELECT run, digest {holds} LIMIT ?", *values, self._left):
            await db.change("DELETE FROM run_files WHERE run = ? AND digest = ?", *hold)
            if file := await one(db, f"SELECT size {unused}", hold[1]):
                await db.change("DELETE FROM files WHERE digest = ?", hold[1])
            self._count(1 + (file[0] // _BYTES_LIKE_A_ROW if file else 0))

    async def _rows(self, table: str, where: str, *values: object) -> int:
        if self._left is not None:
            key = TABLES[table]
            where = f"({key}) IN (SELECT {key} FROM {table} WHERE {where} LIMIT ?)"
            values = (*values, self._left)
        deleted = await self._db.change(f"DELETE FROM {table} WHERE {where}", *values)
        self._count(deleted)
        return deleted

    def _count(self, rows: int) -> None:
        if self._left is not None:
            self._left -= rows
            if self._left <= 0:
                raise _PieceEnded
