"""Opening a session with the store's settings, on the server itself or through a pooler."""

import asyncio
from typing import Any

import asyncpg

from fanfold.engine.errors import SettingsError
from fanfold.stores.postgres import errors
from fanfold.stores.postgres.migrations import SCHEMA

CONNECT_SECONDS = 4.0

# Set after connecting, since PgBouncer refuses a startup packet that holds any of them.
_SETTINGS = {
    "search_path": SCHEMA,
    "default_transaction_isolation": "read committed",
    # A frozen process must not keep a row from whoever takes its run over...
    "idle_in_transaction_session_timeout": "5s",
    # ...nor a machine that has vanished keep its liveness lock.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
}
_SET = "; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items())
_PROBE_ROUNDS = 3


class Connector:
    def __init__(self, url: str) -> None:
        self._url = url
        self._probing = asyncio.Lock()
        self._keeps_sessions = False

    async def connect(self, *_: Any, **__: Any) -> Any:
        """Open a session. Raises `SettingsError` behind a pooler that is not in session mode."""
        connection = await self._open()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                # First, or the settings would stay on a session that other programs are given.
                await self._require_sessions(connection)
                await connection.execute(_SET)
        except BaseException as exc:
            connection.terminate()
            if isinstance(exc, TimeoutError):  # a full pooler lets a client in, and then queues it
                raise ConnectionError(
                    "it took the connection, but did not answer in time; "
                    "a pooler needs a pool of 9 connections for each process"
                ) from None
            raise
        return connection

    async def _open(self) -> Any:
        try:
            return await asyncpg.connect(
                self._url, timeout=CONNECT_SECONDS, server_settings={"application_name": "fanfold"}
            )
        except (OSError, ValueError, IndexError, OverflowError) as exc:
            raise errors.not_connected(self._url, exc) from None

    async def _require_sessions(self, connection: Any) -> None:
        async with self._probing:
            if not self._keeps_sessions and await self._shares_backend(connection):
                raise SettingsError(
                    f"the store {errors.shown(self._url)} is behind a pooler in transaction or "
                    "statement mode, which loses the locks and notices that a session holds; "
                    "set `pool_mode = session`, or connect to PostgreSQL itself"
                )
            self._keeps_sessions = True

    async def _shares_backend(self, connection: Any) -> bool:
        """Whether the connection's server process changes, or serves another connection too."""
        own = await _backend(connection)
        if own == connection.get_server_pid():  # a pooler makes up the id that it greets with
            return False
        other = await self._open()
        try:
            for _ in range(_PROBE_ROUNDS):
                if await _backend(other) == own or await _backend(connection) != own:
                    return True
        finally:
            other.terminate()
        return False


async def _backend(connection: Any) -> int:
    """Identify the server process, by an unnamed statement that leaves nothing on the session."""
    statement = await connection.prepare("SELECT pg_backend_pid()", name="")
    return int(await statement.fetchval())
