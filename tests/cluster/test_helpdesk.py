import asyncio

import pytest

from tests.server.helpdesk import Helpdesk, escalated
from tests.server.serving import until

pytestmark = pytest.mark.services


async def test_another_worker_sends_the_messages_that_a_killed_one_kept(fleet, desk):
    helpdesk = Helpdesk(desk)
    fleet.configure()
    (first,), server = await fleet.workers(), await fleet.server()
    chat = await escalated(server)
    desk.damage("helpdesk")
    for text in ("One", "Two"):
        await server.post(f"{chat}/messages", {"text": text})
    assert (await server.get(chat))["undelivered"] == 2

    first.kill()
    helpdesk.mend()
    await fleet.workers()

    await helpdesk.takes("One", "Two")
    assert server.process.pid not in {each["process"] for each in helpdesk.messages("tried")}
    answered = await server.post(f"{chat}/human", {"text": "Here I am", "author": "Ann"})
    assert answered["reply"] == "Here I am"


async def test_a_persons_answer_waits_for_a_turn_on_a_worker(fleet, desk):
    Helpdesk(desk)
    fleet.configure()
    await fleet.workers()
    chat = fleet.project().conversation(variables={"angry": True})
    await chat.send("Awful")
    desk.hold("helpdesk")
    asking = asyncio.create_task(chat.send("Anyone?"))
    await until((desk.folder / "held").exists)

    answering = asyncio.create_task(chat.human("Here I am", message_id="a1"))
    await asyncio.wait([answering], timeout=0.5)  # a refusal would have come by now
    desk.let_go("helpdesk")

    _, answered = await asyncio.gather(asking, answering)
    assert answered.reply == "Here I am"
    assert (await chat.human("Here I am", message_id="a1")).run == answered.run
