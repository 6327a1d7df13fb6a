"""A store that lasts as long as its object."""

from fanfold.stores.sqlite import SqliteStore
from fanfold.stores.sqlite.database import Database


class MemoryStore(SqliteStore):
    """Behaves as `SqliteStore` does and touches no file. Closing it keeps its contents."""

    def __init__(self) -> None:
        self._attach(Database())
