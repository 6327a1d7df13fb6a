"""Writes `store.db` and `postgres.sql`. It was run at commit 297f4d8, and is never run again."""

import asyncio
import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from fanfold import PipelineFailure, configure
from fanfold.engine.errors import Interrupted
from fanfold.pipelines.configuration import current_runner
from fanfold.stores import schema
from tests.server.serving import until
from tests.services import address, new_database
from tests.stores.format_1.credentials.lockers import HERE, MODEL_KEY, Lockers, context_of, job


async def fill(url):
    configure(store=url)
    with contextlib.suppress(PipelineFailure):
        await current_runner().start(job, {"config": f"key={MODEL_KEY}"}, run_id="job")
    await current_runner().store.aclose()

    lockers = Lockers(url)
    lockers.project._turns.origin = '{"project":"lockers","model":null}'
    for user in ("ann", "bob"):
        chat = lockers.project.conversation(user, user_id=user, context=context_of(user))
        await chat.send(f"Mine is hush-token-{user}, and yours {MODEL_KEY}", message_id="1")
    lockers.stuck = True
    sending = asyncio.create_task(chat.send("Thursday", message_id="2"))
    await until(lambda: lockers.used)
    await lockers.project.aclose()
    with contextlib.suppress(Interrupted):
        await sending


async def main():
    assert schema.FORMAT == 1
    os.environ["OPENAI_API_KEY"] = MODEL_KEY
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("broken").touch()
        await fill("sqlite:///store.db")
        stored = Path("store.db").read_bytes()
        async with new_database() as url:
            await fill(url)
            options = ["--schema=fanfold", "--inserts", "--no-owner", "--no-privileges"]
            dump = subprocess.check_output([address("TEST_PG_DUMP"), *options, url])
    dump = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # only psql understands these
    for name, content in {"store.db": stored, "postgres.sql": dump}.items():
        assert bytes(HERE.parents[3]) not in content
        (HERE / name).write_bytes(content)


if __name__ == "__main__":
    asyncio.run(main())
