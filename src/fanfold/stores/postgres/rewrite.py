"""Moving a table's rows into new files, while others go on reading and writing it.

VACUUM leaves a deleted row's bytes in the free space of its page, and VACUUM FULL stops everybody
for as long as it copies. So a trigger notes which rows change while a copy is made, and the copy
catches up and takes the table's place under a short lock. pg_repack does the same, but as an
extension that only a superuser can install.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import asyncpg

from fanfold.stores.schema import TABLES

PATIENCE = 30.0
"""For how many seconds another program's transaction is waited for."""

SESSION = "SET lock_timeout = '1500ms'; SET statement_timeout = 0"
"""Autovacuum gives way to whoever has waited a second."""

# What a copy would lose.
_IS_CUSTOMISED = """
    SELECT relrowsecurity OR reloptions IS NOT NULL OR reltablespace != 0 OR relreplident != 'd'
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = own.oid AND attacl IS NOT NULL)
        OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = own.oid AND contype = 'f')
        OR EXISTS (SELECT FROM pg_publication_tables
            WHERE schemaname = current_schema AND tablename = relname)
        OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass
            AND refobjid = own.oid AND (deptype = 'n' OR classid::regclass::text
                NOT IN ('pg_class', 'pg_type', 'pg_constraint', 'pg_attrdef')))
    FROM pg_class own WHERE oid = $1::text::regclass"""

_NOTE_CHANGES = """
    CREATE TABLE rewritten (LIKE {table} INCLUDING ALL);
    CREATE TABLE changed AS SELECT {key} FROM {table} WITH NO DATA;
    CREATE FUNCTION note_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$ BEGIN
        IF TG_OP != 'INSERT' THEN INSERT INTO changed SELECT {key} FROM (SELECT OLD.*) was; END IF;
        IF TG_OP != 'DELETE' THEN INSERT INTO changed SELECT {key} FROM (SELECT NEW.*) now; END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_change AFTER INSERT OR UPDATE OR DELETE ON {table}
    FOR EACH ROW EXECUTE FUNCTION note_change()"""

_CATCH_UP = """
    ANALYZE changed;
    DELETE FROM rewritten WHERE ({key}) IN (SELECT * FROM changed);
    INSERT INTO rewritten SELECT * FROM {table} WHERE ({key}) IN (SELECT * FROM changed);
    DELETE FROM changed"""

# The statements that give the copy, once it has the table's name, the rest of what the table had.
_LIKENESS = """
    WITH indexes AS (
        SELECT indrelid, indexrelid::regclass::text AS name, row_number() OVER (
            PARTITION BY indrelid
            ORDER BY indisunique, substring(pg_get_indexdef(indexrelid) FROM ' USING .*')) AS place
        FROM pg_index WHERE indrelid IN ($1::text::regclass, 'rewritten'::regclass)
    ), counters AS (
        SELECT pg_get_serial_sequence($1, attname)::regclass AS old,
            pg_get_serial_sequence('rewritten', attname)::regclass AS new
        FROM pg_attribute WHERE attrelid = $1::text::regclass AND attidentity != ''
    ), rights AS (
        SELECT own.oid, privilege_type, is_grantable,
            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
        FROM pg_class own, aclexplode(relacl)
        WHERE own.oid IN ($1::text::regclass, 'rewritten'::regclass) AND grantee != relowner
    )
    SELECT 1, format('ALTER INDEX %s RENAME TO %s', new.name, old.name)
        FROM indexes old JOIN indexes new USING (place)
        WHERE old.indrelid = $1::text::regclass AND new.indrelid != old.indrelid
    UNION ALL SELECT 1, format('ALTER SEQUENCE %s RESTART %s', new, nextval(old))
        || format('; ALTER SEQUENCE %s RENAME TO %s', new, old) FROM counters
    UNION ALL SELECT 2, format('REVOKE ALL ON %s FROM %s', $1, role)
        FROM rights WHERE oid != $1::text::regclass
    UNION ALL SELECT 3, format('GRANT %s ON %s TO %s', privilege_type, $1, role)
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
        FROM rights WHERE oid = $1::text::regclass
    UNION ALL SELECT 4, format('ALTER TABLE %s OWNER TO %s', $1, relowner::regrole)
        FROM pg_class WHERE oid = $1::text::regclass
    ORDER BY 1"""

_OLDER_SNAPSHOTS = """
    SELECT pg_snapshot_xmin(pg_current_snapshot()) <= $1::text::xid8 OR EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL
        AND age(backend_xmin) >= age($1::text::xid8::xid))"""


async def rewrite(connection: Any, table: str) -> None:
    """Move a table's rows into new files.

    Raises `TimeoutError` if another program stays in a transaction.

    The connection has the `SESSION` settings. The caller keeps other rewrites out, and calls
    `discard_copy` before the first and after one that fails.
    """
    if await connection.fetchval(_IS_CUSTOMISED, table):
        await rewrite_locked(connection, table)
    else:
        await _insist(partial(_note_changes, connection, table))
        await connection.execute(f"INSERT INTO rewritten SELECT * FROM {table}; ANALYZE rewritten")
        await _insist(partial(_swap, connection, table))


async def rewrite_locked(connection: Any, table: str) -> None:
    """As `rewrite`, but the table keeps its identity, and nobody can use it meanwhile."""
    await _insist(partial(connection.execute, f"ANALYZE {table}"))
    # VACUUM FULL carries over the rows that an open transaction could still see.
    now = await connection.fetchval("SELECT pg_current_xact_id()::text")
    async with asyncio.timeout(PATIENCE):
        while await connection.fetchval(_OLDER_SNAPSHOTS, now):
            await asyncio.sleep(0.05)
    await _insist(partial(connection.execute, f"VACUUM FULL {table}"))


async def discard_copy(connection: Any) -> None:
    await connection.execute("DROP TABLE IF EXISTS rewritten")
    await connection.execute(
        "DROP FUNCTION IF EXISTS note_change CASCADE; DROP TABLE IF EXISTS changed"
    )


async def _note_changes(connection: Any, table: str) -> None:
    async with connection.transaction():
        await _lock(connection, table, "SHARE ROW EXCLUSIVE")
        await connection.execute(_NOTE_CHANGES.format(table=table, key=TABLES[table]))


async def _swap(connection: Any, table: str) -> None:
    catch_up = _CATCH_UP.format(table=table, key=TABLES[table])
    for _ in range(2):  # the second has only what changed during the first
        # In one snapshot, so that a change is forgotten only once it has been copied.
        async with connection.transaction(isolation="repeatable_read"):
            await connection.execute(catch_up)
    async with connection.transaction():
        await _lock(connection, f"{table}, rewritten, changed", "ACCESS EXCLUSIVE")
        await connection.execute(catch_up)
        likeness = [statement for _, statement in await connection.fetch(_LIKENESS, table)]
        await connection.execute(
            f"DROP TABLE {table}, changed; DROP FUNCTION note_change;"
            f" ALTER TABLE rewritten RENAME TO {table}; {'; '.join(likeness)}"
        )


async def _lock(connection: Any, tables: str, mode: str) -> None:
    """Lock the table.

    All queue behind a wait for this lock, so a weaker one first cancels autovacuum.
    """
    await connection.execute(
        f"LOCK {tables} IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = '200ms';"
        f" LOCK {tables} IN {mode} MODE; {SESSION}"
    )


async def _insist(attempt: Callable[[], Awaitable[object]]) -> None:
    clock, give_up = asyncio.get_running_loop().time, None
    while True:
        try:
            await attempt()
            return
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            if clock() > (give_up := give_up or clock() + PATIENCE):
                raise TimeoutError from None
        await asyncio.sleep(1)
