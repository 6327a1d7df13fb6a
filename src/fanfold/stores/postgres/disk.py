"""The server's disk: whether it is full, which only a write can tell, and room set aside on it."""

import os
from contextlib import suppress
from typing import Any

import asyncpg

KEEP_RESERVE = (
    "CREATE TABLE IF NOT EXISTS reserve AS SELECT repeat('x', 1000) FROM generate_series(1, 500)"
)
FREE_RESERVE = "DROP TABLE IF EXISTS reserve"
"""A table's first VACUUM takes a few pages, for its maps."""

# In tables of the store, since what is erased mostly leaves room in them and not on the disk.
_PROBES = (
    "INSERT INTO records (run, path, status, digest, value) VALUES (0, '', '', '', $1)",
    "INSERT INTO events (run, id, type, at_ms, path, data)"
    " SELECT 0, id, '', 0, '', left($1, 1000) FROM generate_series(1, 50) id",
)


class Disk:
    """The server's disk.

    It counts as full from a failed write until one the size of a turn fits.
    """

    def __init__(self) -> None:
        self.full = False

    async def has_room(self, connection: Any) -> bool:
        if self.full:
            await connection.execute("BEGIN")
            with suppress(asyncpg.DiskFullError):
                for probe in _PROBES:
                    await connection.execute(probe, os.urandom(50_000).hex())
                self.full = False
            await connection.execute("ROLLBACK")
        return not self.full
