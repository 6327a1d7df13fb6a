"""Opening a store by its URL."""

import re
from pathlib import Path

from fanfold.engine.errors import SettingsError
from fanfold.engine.extras import needs_extra
from fanfold.stores.memory import MemoryStore
from fanfold.stores.sql.store import SqlStore
from fanfold.stores.sqlite import SqliteStore

DEFAULT_URL = "sqlite:///.fanfold/store.db"
_FORMS = (
    "write sqlite:///relative/path.db, sqlite:////absolute/path.db, "
    "postgresql://USER:PASSWORD@HOST/DATABASE or memory://"
)


def open_store(url: str = DEFAULT_URL) -> SqlStore:
    """Return the store at `url`. Nothing is read or created until it is used."""
    match = re.fullmatch(r"([A-Za-z][\w+.-]*)://(.*)", url.strip(), re.DOTALL)
    if match is None:
        raise SettingsError(f"the store setting is not a URL; {_FORMS}")
    scheme, rest = match[1].lower(), match[2]
    if (scheme, rest) in (("memory", ""), ("sqlite", "/:memory:")):
        return MemoryStore()
    if (scheme, rest) == ("sqlite", ""):
        return open_store()
    if scheme == "sqlite" and rest.startswith("/") and rest.strip("/") and "\0" not in rest:
        return SqliteStore(Path(rest[1:]).expanduser())
    if scheme in ("postgresql", "postgres"):
        return _open_postgres(f"postgresql://{rest}")
    # What follows the scheme may hold a password, so it is never shown.
    raise SettingsError(f"the store {scheme}://… is not one that fanfold can open; {_FORMS}")


def _open_postgres(url: str) -> SqlStore:
    try:
        from fanfold.stores.postgres import PostgresStore
    except ModuleNotFoundError as exc:
        raise SettingsError(f"a PostgreSQL store {needs_extra('postgres')}") from exc
    return PostgresStore(url)
