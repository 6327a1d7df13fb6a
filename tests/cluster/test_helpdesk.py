import pytest

from tests.server.helpdesk import Helpdesk, escalated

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
