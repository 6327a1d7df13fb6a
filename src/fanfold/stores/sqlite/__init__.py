"""The default store: one SQLite file, shared safely by the processes of one machine."""

from fanfold.stores.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
