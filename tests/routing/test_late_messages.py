"""Messages that a connection does not take at once, with no server."""

import asyncio

import pytest

from tests.routing.hotel import event
from tests.routing.test_escalation import upset
from tests.server.serving import until


class Manager:
    def __init__(self):
        self.state, self.tried, self.taken = "up", [], []

    async def __call__(self, payload):
        self.tried.append(payload)
        if self.state == "hanging":
            await asyncio.Event().wait()
        if self.state == "down":
            raise ConnectionError("the pager is down")
        self.taken.append(payload.get("text"))


@pytest.fixture
def manager():
    return Manager()


@pytest.fixture
async def chat(hotel, manager):
    chat = upset(hotel, manager)
    await chat.send("This is awful")
    manager.tried, manager.taken = [], []
    return chat


async def test_a_later_message_never_overtakes_one_that_is_kept(chat, manager):
    manager.state = "down"
    turn = await chat.send("One")
    assert event(turn, "escalation_message_kept") == {"provider": "manager"}
    manager.state = "up"
    await chat.send("Two")

    await until(lambda: len(manager.taken) == 2)
    assert manager.taken == ["One", "Two"]
    assert all(each == manager.tried[0] for each in manager.tried[:-1])


async def test_the_message_of_a_cancelled_turn_is_sent_all_the_same(chat, manager):
    manager.state = "hanging"
    sending = asyncio.create_task(chat.send("One"))
    await until(lambda: manager.tried)
    manager.state = "up"
    sending.cancel()

    await until(lambda: manager.taken)
    assert manager.tried == [manager.tried[0]] * 2


@pytest.mark.parametrize(("erased", "taken"), [(False, ["One"]), (True, [])])
async def test_the_next_process_sends_what_was_not_erased(hotel, chat, manager, erased, taken):
    manager.state = "down"
    await chat.send("One")
    if erased:
        await hotel.projects[0].forget(conversation="guest")
    await hotel.projects[0].aclose()
    manager.state = "up"

    async with hotel.load(connections={"manager": manager}):
        await until(lambda: erased or manager.taken)

    assert manager.taken == taken


async def test_a_connection_that_hangs_is_given_up_on_and_tried_again(hotel, chat, manager):
    impatient = hotel.chat(connections={"manager": manager}, runtime={"tool_timeout": 0.05})
    manager.state = "hanging"
    await impatient.send("One")
    await until(lambda: len(manager.tried) > 2)
    manager.state = "up"
    await until(lambda: manager.taken == ["One"])


async def test_a_customers_file_is_passed_to_the_person(chat, manager):
    files = [{"id": "f_1", "mime_type": "image/png"}]
    await chat.send(attachments=files)
    await chat.send("There")
    assert [each.get("attachments") for each in manager.tried] == [files, None]
