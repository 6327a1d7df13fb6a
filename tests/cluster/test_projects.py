"""Two projects in one database."""

import asyncio

import pytest

from tests.cluster.fleet import Fleet
from tests.server.desk import BOTH, REPLY, Desk
from tests.server.serving import up_to

pytestmark = pytest.mark.services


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
