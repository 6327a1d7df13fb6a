"""The store in a SQLite file."""

import os
from pathlib import Path

from fanfold.stores.sql.store import SqlStore
from fanfold.stores.sqlite.file import FileDatabase
from fanfold.stores.sqlite.worker import Worker


class SqliteStore(SqlStore):
    """A store in the SQLite file at `path`, which is created by the first write."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        super().__init__(Worker(FileDatabase(self.path)))
