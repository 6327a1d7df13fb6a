"""All that can be read out of a SQLite store's files."""

import sqlite3
import subprocess
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

PACKED = "SELECT journal FROM runs UNION ALL SELECT packed_state FROM conversations"


def readable(files):
    """Their bytes, and the text of each value that the databases among them hold compressed."""
    files = [file for file in files if file.is_file()]
    packed = [value for file in files if file.suffix == ".db" for value in packed_values(file)]
    return b"".join([*map(raw, files), *map(zlib.decompress, packed)])


def raw(file):
    """Read by another process, since closing the file here would drop SQLite's locks on it."""
    return subprocess.run(["cat", file], capture_output=True).stdout


def packed_values(database):
    """From a copy, since to open and close the database would clear its log."""
    with tempfile.TemporaryDirectory() as folder:
        for file in filter(Path.is_file, (database, database.with_name(f"{database.name}-wal"))):
            Path(folder, file.name).write_bytes(raw(file))
        with closing(sqlite3.connect(Path(folder, database.name))) as db:
            if not db.execute(
                "SELECT 1 FROM pragma_table_info('runs') WHERE name = 'journal'"
            ).fetchall():
                return []
            return [value for (value,) in db.execute(PACKED) if value]
