"""Error messages for a PostgreSQL store, without its password."""

from pathlib import Path
from urllib.parse import parse_qsl

import asyncpg

from fanfold.engine.errors import SettingsError, StoreError, Unreachable

_PASSING = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TooManyConnectionsError,
    asyncpg.TransactionRollbackError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,  # the server has just become a standby
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

_FILE_OPTIONS = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_ADVICE: dict[type[Exception], str] = {
    asyncpg.InvalidAuthorizationSpecificationError: "check the user and password in its URL",
    asyncpg.InvalidCatalogNameError: "create that database, or check its name",
    asyncpg.InsufficientPrivilegeError: "grant its user CREATE on the database",
    asyncpg.DiskFullError: "free some space, or delete old runs with `fanfold prune`",
}
# PgBouncer gives all its errors one code, that of a protocol violation.
_POOLER_ADVICE = {
    "authentication failed": "check the user and password in its URL, and in the pooler's users",
    "no such user": "check the user in its URL, and in the pooler's users",
    "no such database": "check its name, and the pooler's [databases]",
    "unsupported startup parameter": "take that option out of the URL",
}


def is_passing(exc: Exception) -> bool:
    """Whether the error is transient, so that a new connection may succeed."""
    return isinstance(exc, _PASSING) and not isinstance(exc, ValueError) and not _advice(exc)


def _advice(exc: Exception) -> str | None:
    if isinstance(exc, asyncpg.ProtocolViolationError):
        return next((text for said, text in _POOLER_ADVICE.items() if said in str(exc)), None)
    return next((text for kind, text in _ADVICE.items() if isinstance(exc, kind)), None)


def shown(url: str) -> str:
    """Return the URL without its user, password and options."""
    before, _, place = url.partition("://")[2].rpartition("@")
    return "postgresql://…" if "?" in before else f"postgresql://{place.partition('?')[0]}"


def explain(name: str, exc: Exception) -> Exception:
    if isinstance(exc, asyncpg.CharacterNotInRepertoireError) or isinstance(
        exc.__cause__, UnicodeEncodeError
    ):
        return SettingsError("an id or a name must be valid Unicode text, with no NUL in it")
    if is_passing(exc):
        cause = "it did not answer in time" if isinstance(exc, TimeoutError) else exc
        return Unreachable(
            f"the store {name} cannot be reached ({cause}); see that PostgreSQL is running there"
        )
    if isinstance(exc, asyncpg.UndefinedObjectError) and "configuration parameter" in str(exc):
        # The driver hands the server every option of the URL that it does not know itself.
        return SettingsError(
            f"the store {name} refused: {exc.args[0]}; the driver lacks some of libpq's options, "
            "so take that one out of the URL"
        )
    if isinstance(exc, asyncpg.PostgresError):
        said = "; ".join(filter(None, (exc.args[0], _advice(exc))))
        return StoreError(f"the store {name} refused: {said}")
    return exc


def not_connected(url: str, exc: Exception) -> Exception:
    """Explain a failure to connect.

    The driver does not say which file it misses, and can quote part of the password.
    """
    for option, file in parse_qsl(url.partition("?")[2]):
        if option in _FILE_OPTIONS and isinstance(exc, OSError) and not Path(file).is_file():
            return SettingsError(f"`{option}` in the store's URL names no file; give its path")
    if isinstance(exc, OSError):
        return ConnectionError(str(exc) or "it did not answer in time")
    if str(exc).startswith("root certificate file"):
        return SettingsError(
            "the store's `sslmode` needs the certificate of the server's authority; "
            "add sslrootcert=FILE to its URL"
        )
    if isinstance(exc, asyncpg.ClientConfigurationError) and "must be one of" in str(exc):
        return SettingsError(f"the store's URL cannot be read: {exc}")
    return SettingsError(
        "the store's URL cannot be read; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any of @ : / ? # in the password percent-encoded"
    )
