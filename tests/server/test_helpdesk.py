"""A helpdesk connection that is slow or down."""

import asyncio

import pytest

from tests.server.helpdesk import Helpdesk, escalated
from tests.server.serving import ASYNC, until


@pytest.fixture
def helpdesk(desk):
    return Helpdesk(desk)


async def test_late_messages_outlive_a_kill_and_go_in_order_from_one_process(serve, desk, helpdesk):
    first = await serve()
    chat = await escalated(first)
    desk.damage("helpdesk")
    for text in ("One", "Two", "Three"):
        await first.post(f"{chat}/messages", {"text": text})
    assert (await first.get(chat))["escalation"]["undelivered"] == 3
    await first.post(f"{chat}/human", {"resolve": True})
    assert (await first.get("/v1/conversations"))["conversations"][0]["undelivered"] == 3

    desk.hold("helpdesk")
    await until((desk.folder / "held").exists)
    others = await asyncio.gather(serve(), serve())
    assert {each["process"] for each in helpdesk.messages("tried")} == {first.process.pid}
    first.kill()
    helpdesk.mend()
    await until(lambda: helpdesk.messages("tried")[-1]["process"] != first.process.pid)
    desk.let_go("helpdesk")

    await helpdesk.takes("One", "Two", "Three")

    async def none_is_late():
        return (await others[0].get(chat))["undelivered"] == 0

    await until(none_is_late)
    assert "has not taken a message (RuntimeError)" in first.log


async def test_a_persons_answer_waits_for_a_slow_connection(serve, desk, helpdesk):
    server = await serve()
    chat = await escalated(server)
    desk.hold("helpdesk")
    await server.post(f"{chat}/messages", {"text": "Anyone?"}, ASYNC)
    answer = {"text": "Here I am", "message_id": "a1"}
    answers = asyncio.gather(*(server.post(f"{chat}/human", answer) for _ in range(2)))

    async def both_are_under_way():
        return "fanfold_runs_under_way 2" in await server.get("/metrics")

    await until(both_are_under_way)
    desk.let_go("helpdesk")
    await answers

    said = [(each["role"], each["text"]) for each in (await server.get(chat))["messages"]]
    assert [each for each in said if each[0] != "assistant"] == [
        ("user", "Awful"),
        ("user", "Anyone?"),
        ("human", "Here I am"),
    ]
