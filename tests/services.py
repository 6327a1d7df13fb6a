"""The PostgreSQL and Temporal that `scripts/services start` starts."""

import asyncio
import os
import subprocess
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg
import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "services"


def address(variable):
    if not os.environ.get(variable):
        pytest.fail(f'{variable} is not set; run: eval "$(scripts/services start)"', pytrace=False)
    return os.environ[variable]


async def sql(url, statement, *values):
    connection = await asyncpg.connect(url, server_settings={"search_path": "fanfold"})
    try:
        return [tuple(row) for row in await connection.fetch(statement, *values)]
    finally:
        await connection.close()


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
