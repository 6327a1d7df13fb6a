"""A credential reaches a worker's tool, and is nowhere on the way. Erasing leaves nothing."""

import asyncio
import json
import shutil

import asyncpg
import pytest

from tests.cluster.fleet import Fleet, Folder
from tests.server.desk import BOTH
from tests.services import found_in_files, new_database
from tests.stores.format_1.credentials.lockers import HERE, MODEL_KEY, context_of
from tests.stores.test_earlier_credentials import CREDENTIAL

pytestmark = pytest.mark.services

OTHER_KEY = "fedcba9876543210" * 4
TOOLS = """
from pathlib import Path

from fanfold import ToolContext


def echo(ctx: ToolContext):
    return {"badge": ctx.context["badge"]}


def unlock(token, kept, found, note, ctx: ToolContext):
    with Path(__file__).with_name("used").open("a") as log:
        print(token, ctx.context["access_token"], file=log)
    return {}
"""


@pytest.fixture
async def lockers(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", MODEL_KEY)
    folder = shutil.copytree(HERE / "project", tmp_path / "lockers")
    (folder / "tools.py").write_text(TOOLS)
    (folder / "used").touch()
    async with new_database() as url:
        fleet = Fleet(Folder(folder), url)
        yield fleet
        await fleet.aclose()


def used(fleet):
    return (fleet.desk.folder / "used").read_text().splitlines()


async def test_a_fresh_token_reaches_a_worker_and_is_never_stored_or_shown(lockers):
    one, other, _ = await asyncio.gather(lockers.server(), lockers.server(), lockers.workers())
    path = f"{await one.conversation(user_id='ann', context=context_of('ann'))}/messages"
    first = await one.post(path, {"text": "Mine is hush-token-ann"})
    fresh = {"text": "Friday", "context": {"access_token": "hush-token-new"}}
    second = await other.post(path, fresh)

    assert (second["reply"], used(lockers)) == ("It is open.", ["hush-token-ann hush-token-new"])
    assert "hush" not in json.dumps([first, second])
    assert await found_in_files(lockers.url, f"{CREDENTIAL}|name-ann") == ["name-ann"]


async def test_a_worker_with_another_key_sends_nothing_and_says_why(lockers):
    [worker] = await lockers.workers()
    chat = lockers.project().conversation(user_id="ann", context=context_of("ann"))
    await chat.send("Hello")
    worker.kill()
    await lockers.workers(FANFOLD_SECRET_KEY=OTHER_KEY)
    turn = await chat.send("Friday")
    assert (used(lockers), "FANFOLD_SECRET_KEY" in json.dumps(turn.to_dict())) == ([], True)


async def test_workers_that_start_together_on_format_1_encrypt_it_and_carry_on(lockers):
    connection = await asyncpg.connect(lockers.url)
    await connection.execute((HERE / "postgres.sql").read_text(encoding="utf-8"))
    await connection.close()
    await lockers.workers(2)

    async with lockers.project() as project:
        ann = await project.conversation("ann").send("Friday")
        bob = await project.conversation("bob").send("Thursday", message_id="2")
        await project.forget(user_id="nobody")
    assert (ann.reply, bob.reply) == ("It is open.", "It is open.")
    assert used(lockers) == ["hush-token-ann hush-token-ann", "hush-token-bob hush-token-bob"]
    assert await found_in_files(lockers.url, CREDENTIAL) == []


async def test_no_service_keeps_anything_of_a_customer_who_is_erased(fleet):
    await fleet.workers()
    listener, notices = await asyncpg.connect(fleet.url), []
    await listener.add_listener("fanfold", lambda *notice: notices.append(notice[-1]))
    conversation, traces = "chat\\ü-of-ann", r"of-ann|user-ann|massage|hush"
    chat = fleet.project().conversation(
        conversation, user_id="user-ann", context={"access_token": "hush-token-ann"}
    )
    for text in (BOTH, "Mine is hush-token-ann"):
        async for _ in chat.stream(text):
            pass
    await listener.close()
    assert ["Mine" in str(notices), "hush" in str(notices)] == [True, False]
    assert await found_in_files(fleet.url, traces) == ["massage", "of-ann", "user-ann"]

    assert (await fleet.command("prune", "--user", "user-ann"))[:2] == (0, "Erased 2 runs.\n")

    assert await found_in_files(fleet.url, traces) == []
    workflow = await fleet.workflow(conversation)
    await workflow.result()
    history = b"".join(each.SerializeToString() for each in (await workflow.fetch_history()).events)
    assert fleet.task_queue.encode() in history
    assert [word for word in traces.split("|") if word.encode() in history] == []
