"""A store that lasts as long as its object."""

from fanfold.stores.sql.store import SqlStore
from fanfold.stores.sqlite.database import Database
from fanfold.stores.sqlite.worker import Worker


class MemoryStore(SqlStore):
    """A `SqliteStore` in memory, which touches no file. Closing it keeps its contents."""

    def __init__(self) -> None:
        super().__init__(Worker(Database()))
