"""Saying what is wrong with a PostgreSQL store, without its password."""

import asyncpg

from fanfold.engine.errors import SettingsError, StoreError, Unreachable

PASSING = (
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
"""Faults that a new connection may mend, unless they are a `ValueError` too."""

_ADVICE: dict[type[Exception], str] = {
    asyncpg.InvalidAuthorizationSpecificationError: "check the user and password in its URL",
    asyncpg.InvalidCatalogNameError: "create that database, or check its name",
    asyncpg.InsufficientPrivilegeError: "grant its user CREATE on the database",
    asyncpg.DiskFullError: "free some space, or delete old runs with `fanfold prune`",
}


def shown(url: str) -> str:
    """The URL without its user, password and options."""
    before, _, place = url.partition("://")[2].rpartition("@")
    return "postgresql://…" if "?" in before else f"postgresql://{place.partition('?')[0]}"


def explain(name: str, exc: Exception) -> Exception:
    if isinstance(exc, asyncpg.CharacterNotInRepertoireError) or isinstance(
        exc.__cause__, UnicodeEncodeError
    ):
        return SettingsError("an id or a name must be valid Unicode text, with no NUL in it")
    if isinstance(exc, PASSING) and not isinstance(exc, ValueError):
        cause = "it did not answer in time" if isinstance(exc, TimeoutError) else exc
        return Unreachable(
            f"the store {name} cannot be reached ({cause}); see that PostgreSQL is running there"
        )
    if isinstance(exc, asyncpg.PostgresError):
        advice = next((f"; {text}" for kind, text in _ADVICE.items() if isinstance(exc, kind)), "")
        return StoreError(f"the store {name} refused: {exc.args[0]}{advice}")
    return exc


def malformed() -> SettingsError:
    """The driver's own message can quote part of the password."""
    return SettingsError(
        "the store's URL cannot be read; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any of @ : / ? # in the password percent-encoded"
    )
