"""The PostgreSQL, PgBouncer and Temporal that `scripts/services start` starts."""

import asyncio
import os
import re
import subprocess
import uuid
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "services"


def address(variable):
    if not os.environ.get(variable):
        pytest.fail(f'{variable} is not set; run: eval "$(scripts/services start)"', pytrace=False)
    return os.environ[variable]


def through_pgbouncer(url):
    place = urlsplit(url)
    return url.replace(f"@{place.hostname}:{place.port}/", f"@{address('TEST_PGBOUNCER')}/")


async def sql(url, statement, *values):
    connection = await asyncpg.connect(url)
    try:
        await connection.execute("SET search_path = fanfold")
        return [tuple(row) for row in await connection.fetch(statement, *values)]
    finally:
        await connection.close()


async def found_in_files(url, pattern):
    """The matches in the files of a database's tables and indexes, as the server reads them out."""
    await sql(url, "CHECKPOINT")
    files = """SELECT pg_read_binary_file(folder || name, true) FROM (
        SELECT format('base/%s/', oid) AS folder FROM pg_database WHERE datname = current_database()
    ) own, pg_ls_dir(folder) name"""
    stored = b"".join(content or b"" for (content,) in await sql(url, files))
    return sorted({found.decode() for found in re.findall(pattern.encode(), stored)})


@asynccontextmanager
async def new_database():
    server, name = address("TEST_POSTGRES_URL"), f"test_{uuid.uuid4().hex}"
    await sql(server, f"CREATE DATABASE {name}")
    try:
        yield f"{server.rpartition('/')[0]}/{name}"
    finally:
        await sql(server, f"DROP DATABASE {name} WITH (FORCE)")


@asynccontextmanager
async def stopped(service):
    async def tell(command):
        await asyncio.to_thread(subprocess.run, [SCRIPT, command, service], check=True)

    try:
        await tell("stop")
        yield
    finally:
        await tell("start")
