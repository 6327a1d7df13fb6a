"""Two projects in one database."""

import asyncio

import pytest

from tests.cluster.fleet import Fleet, Folder
from tests.conversations.test_side_effects import DESK, IN_DOUBT, PAY_FLOW
from tests.server.desk import BOTH, REPLY, Desk
from tests.server.serving import up_to

pytestmark = pytest.mark.services

PAY = {"text": "Pay the bill"}
CHARGE_AND_DIE = """
import os
from pathlib import Path

from fanfold import ToolContext


def charge(amount: float, ctx: ToolContext):
    with Path(__file__).with_name("charges").open("a") as log:
        print(ctx.idempotency_key, file=log)
    os.kill(os.getpid(), 9)


def look():
    return {}
"""


async def test_one_projects_turn_neither_holds_up_nor_reaches_anothers(fleet, tmp_path):
    shop = Fleet(Desk(tmp_path / "shop"), fleet.url)
    try:
        server, *_ = await asyncio.gather(shop.server(), shop.workers(), fleet.workers())
        path = await server.conversation(id="1")
        async with server.stream(f"{path}/events") as events:
            fleet.desk.hold("spa")
            chat = fleet.project().conversation("1")
            held = asyncio.create_task(collect(chat.stream(BOTH)))
            await fleet.desk.reached("spa")
            assert (await shop.project().conversation("1").send("Hi")).reply == "You said: Hi"
            await up_to(events, "run_end")
            fleet.desk.let_go("spa")
            assert (await held)[-1].data["turn"]["reply"] == REPLY

            await shop.project().conversation("1").send("Bye")
            heard = await up_to(events, "run_end")
        assert "booked" not in str(heard)
        assert len((await server.get("/v1/runs"))["runs"]) == 2
    finally:
        await shop.aclose()


async def collect(events):
    return [event async for event in events]


async def test_a_worker_of_another_name_fails_the_run_and_says_why(fleet):
    await fleet.workers()
    turn = await fleet.project(name="other").conversation().send("Hi")
    assert turn.status == "failed"
    assert "set the same `name`" in str(turn.to_dict())


async def test_a_call_in_doubt_is_listed_and_settled_by_its_own_project_alone(fleet, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "all.agent.abl").write_text(DESK + PAY_FLOW)
    (folder / "tools.py").write_text(CHARGE_AND_DIE)
    shop = Fleet(Folder(folder), fleet.url)
    try:
        server, other, _ = await asyncio.gather(shop.server(), fleet.server(), shop.workers(2))
        path = f"{await server.conversation(id='c')}/messages"
        await other.conversation(id="c")
        for _ in range(2):
            assert (await server.post(path, PAY))["reply"] == IN_DOUBT

        [doubt] = (await server.get("/v1/doubts"))["doubts"]
        settle, done = f"/v1/doubts/{doubt['key']}/settle", {"done": True, "result": {"receipt": 7}}
        assert await other.get("/v1/doubts") == {"doubts": []}
        assert (await other.call("POST", settle, done)).status == 404
        assert (await other.call("DELETE", "/v1/conversations/c")).status == 204

        assert await server.post(settle, done) == doubt
        assert (await server.post(path, PAY))["reply"].startswith("Paid: 7.\n")
        assert (folder / "charges").read_text().split() == [doubt["key"]]
    finally:
        await shop.aclose()
