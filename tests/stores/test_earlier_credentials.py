"""The credentials that format 1 kept in the clear are encrypted, and still serve."""

import os
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import asyncpg
import pytest

from fanfold import aresume, configure
from fanfold.pipelines import configuration
from tests.services import found_in_files, sql
from tests.store_bytes import PACKED, readable
from tests.stores.format_1.credentials.lockers import HERE, MODEL_KEY, Lockers, context_of, job

CREDENTIAL = r"hush-(?:token|badge|5)|hush(?:ann|bob)"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def blank(request):
    return request.getfixturevalue("database") if request.param == "postgresql" else None


@pytest.fixture
async def url(blank, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", MODEL_KEY)
    if blank is None:
        shutil.copy(HERE / "store.db", "old.db")
    else:
        connection = await asyncpg.connect(blank)
        await connection.execute((HERE / "postgres.sql").read_text(encoding="utf-8"))
        await connection.close()
    return blank or "sqlite:///old.db"


async def on_disk(url, pattern=CREDENTIAL):
    if url.startswith("postgresql"):
        [(version,)] = await sql(url, "SELECT version FROM format")
        values = [value for (value,) in await sql(url, PACKED) if value] if version > 1 else []
        packed = re.findall(pattern, b"".join(map(zlib.decompress, values)).decode())
        return sorted({*await found_in_files(url, pattern), *packed})
    files = [file for file in Path().glob("old.db*") if file.is_file()]
    stored = readable(files)
    return sorted({found.decode() for found in re.findall(pattern.encode(), stored)})


def given(user, note):
    context = context_of(user)
    return context["access_token"], context["access_token"], context["badge"], note, context


async def test_a_projects_first_use_leaves_none_in_the_files_and_all_goes_on(url):
    assert len(await on_disk(url)) == 5
    async with Lockers(url).project as project:
        await project.forget(user_id="nobody")
    assert (await on_disk(url), await on_disk(url, "name-ann")) == ([], ["name-ann"])

    lockers = Lockers(url)
    async with lockers.project as project:
        ann, bob = project.conversation("ann"), project.conversation("bob")
        again = await ann.send(f"Mine is hush-token-ann, and yours {MODEL_KEY}", message_id="1")
        turns = [await ann.send("Friday"), await bob.send("Thursday", message_id="2")]
    assert again.reply == "Saw [redacted].\n\nA note?"
    assert [turn.reply for turn in turns] == ["It is open."] * 2
    assert lockers.used == [given("ann", "Friday"), given("bob", "Thursday")]
    assert await on_disk(url) == []


async def test_a_command_under_another_key_encrypts_nothing(url):
    command = [sys.executable, "-m", "fanfold", "runs", "--store", url]
    env = os.environ | {"FANFOLD_SECRET_KEY": "fedcba9876543210" * 4}
    subprocess.run([*command, "--project", HERE / "project"], env=env, check=True)
    lockers = Lockers(url)
    async with lockers.project as project:
        await project.conversation("ann").send("Friday")
    assert (lockers.used, await on_disk(url)) == ([given("ann", "Friday")], [])


async def test_a_script_hides_the_key_in_a_pipelines_run_and_resumes_with_it(url, monkeypatch):
    monkeypatch.setattr(configuration, "defaults", type(configuration.defaults)())
    configure(store=url)
    assert (await aresume(job, "job")).output is True
    await configuration.current_runner().store.aclose()
    assert await on_disk(url, r"key=(?:sk-hush|\[redacted)") == ["key=[redacted"]
