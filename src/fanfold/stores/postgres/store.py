"""The store in a PostgreSQL database."""

import asyncio
from concurrent.futures import Future
from typing import NamedTuple

from fanfold.engine.errors import Fenced, Unreachable
from fanfold.engine.journal import Batch, Claim, Ending, RunInfo
from fanfold.stores.postgres.handovers import Handovers
from fanfold.stores.postgres.notices import Notices, Subscribers
from fanfold.stores.postgres.server import Server
from fanfold.stores.postgres.thread import Group, ServerThread, unstoppable
from fanfold.stores.sql import writes
from fanfold.stores.sql.db import Db
from fanfold.stores.sql.runs import ClaimKey, claim_key
from fanfold.stores.sql.store import SqlStore

JOURNAL_PATIENCE = 30.0
"""For how many seconds work that was paid for waits to be stored while the server is away."""


class _Append(NamedTuple):
    claim: Claim
    batch: Batch
    stored: Future[None]


class PostgresStore(SqlStore):
    """A store in the database at `url`, whose tables are created on first use."""

    def __init__(self, url: str) -> None:
        subscribers = Subscribers()
        self._thread = ServerThread(url, subscribers.dispatch)
        self._appends = Group(self._thread, _commit)
        super().__init__(self._thread)
        self.notices = Notices(self._thread, subscribers)

    @property
    def handovers(self) -> Handovers:
        return Handovers(self._thread, self._runs, self.project)

    async def append(self, claim: Claim, batch: Batch) -> None:
        stored = unstoppable()
        self._appends.add(_Append(claim, batch, stored))
        await asyncio.wrap_future(stored)

    async def finish(self, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
        async def finish(server: Server) -> RunInfo:
            return await server.perform(
                "write",
                lambda db: writes.finish(db, claim, batch, ending),
                patience=JOURNAL_PATIENCE,
            )

        return await asyncio.wrap_future(self._thread.submit(finish))


async def _commit(server: Server, appends: list[_Append]) -> None:
    try:
        owned = await server.perform(
            "write", lambda db: _add(db, appends), patience=JOURNAL_PATIENCE
        )
    except Exception as exc:
        await _fail(server, appends, exc)
        return
    for claim, _, stored in appends:
        if claim_key(claim) in owned:
            stored.set_result(None)
        else:
            stored.set_exception(Fenced(claim.spec.id))


async def _fail(server: Server, appends: list[_Append], error: Exception) -> None:
    """Handle a failed commit. One rejected batch fails it all, so each is then tried alone."""
    for append in appends:
        if len(appends) == 1 or isinstance(error, Unreachable):
            append.stored.set_exception(error)
        else:
            await _commit(server, [append])


async def _add(db: Db, appends: list[_Append]) -> dict[ClaimKey, int]:
    """Add the batches whose claims still hold, and return those claims."""
    rows = await db.rows(
        "SELECT id, token, started, seq FROM runs"
        " WHERE id = ANY(?) AND status || '' = 'running' ORDER BY seq FOR SHARE",
        [append.claim.spec.id for append in appends],
    )
    owned = {(run, token, started): seq for run, token, started, seq in rows}
    held = [
        (owned[claim_key(claim)], claim, batch)
        for claim, batch, _ in appends
        if claim_key(claim) in owned
    ]
    await writes.add(db, held)
    return owned
