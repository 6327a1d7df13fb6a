"""The store that machines share. It needs the `postgres` extra."""

from fanfold.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
