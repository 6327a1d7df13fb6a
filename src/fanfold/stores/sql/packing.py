"""What is stored compressed: a conversation's state, and the journal of a turn that has ended.

A turn's events repeat its prompts, and its records repeat its threads, so together they shrink to
about a seventh. Rows that each hold one would not.
"""

import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.engine.codec import dumps
from fanfold.engine.errors import StoreError
from fanfold.engine.journal import Record, StoredEvent
from fanfold.stores.sql.db import Db, rows_for

RECORD = "path, status, digest, value, usage"
EVENT = "id, key, type, at_ms, path, data"
_LEVEL = 4
# Other writes wait while a journal is packed, so a larger one stays as rows.
_MOST_CHARS = 2_000_000
_SIZE = """SELECT (SELECT coalesce(sum(length(value)), 0) FROM records WHERE run = ?)
    + (SELECT coalesce(sum(length(data)), 0) FROM events WHERE run = ?)"""


class PackedJournal(NamedTuple):
    records: list[Record]
    events: list[StoredEvent]


def compress(text: str) -> bytes:
    return zlib.compress(text.encode(), _LEVEL)


def decompress(data: bytes) -> str:
    try:
        return zlib.decompress(data).decode()
    except zlib.error as exc:
        raise StoreError(f"the store is damaged ({exc}); restore it from a backup") from exc


async def pack_journal(db: Db, run: int) -> bytes | None:
    """Delete the records and events of the run in this row, and return them as one value."""
    ((size,),) = await db.rows(_SIZE, run, run)
    if size > _MOST_CHARS:
        return None
    records = await db.rows(f"SELECT {RECORD} FROM records WHERE run = ? ORDER BY seq", run)
    events = await db.rows(f"SELECT {EVENT} FROM events WHERE run = ? ORDER BY id", run)
    for table in ("records", "events"):
        await db.change(f"DELETE FROM {table} WHERE run = ?", run)
    return compress(dumps([list(map(tuple, records)), list(map(tuple, events))]))


async def packed_journals(db: Db, run_ids: Sequence[str]) -> dict[str, PackedJournal]:
    """Return the journals of the runs that are packed.

    Look for rows first, as a run may be packed in between.
    """
    query = "SELECT id, journal FROM runs WHERE id IN ({}) AND journal IS NOT NULL"
    found = {}
    for run_id, journal in await rows_for(db, query, each=run_ids):
        records, events = json.loads(decompress(journal))
        found[run_id] = PackedJournal(
            [*map(Record._make, records)], [*map(StoredEvent._make, events)]
        )
    return found


async def packed_journal(db: Db, run_id: str) -> PackedJournal:
    """Return a run's packed journal, which is empty if it has none."""
    return (await packed_journals(db, [run_id])).get(run_id) or PackedJournal([], [])
