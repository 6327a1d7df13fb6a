"""A customer's token in a cluster: any server takes it, and a worker's text reaches it."""

import asyncio

import pytest

from tests.server.customers import customer_of, history, holding
from tests.server.desk import BOTH, REPLY
from tests.server.serving import up_to

pytestmark = pytest.mark.services


async def test_a_token_from_one_server_holds_a_conversation_at_another(fleet):
    _, first, second = await asyncio.gather(fleet.workers(), fleet.server(), fleet.server())
    ann = await customer_of(first)
    there = holding(second, ann.key)
    async with ann.stream("/v1/session/events") as events:
        await up_to(events, "state")
        *pieces, last = await there.events("/v1/session/messages", {"text": BOTH})
        assert last.data["reply"] == REPLY
        assert REPLY.startswith("".join(each.data["text"] for each in pieces))
        while (await up_to(events, "message"))[-1].data["text"] != REPLY:
            pass
        assert await history(ann) == [("user", BOTH), ("assistant", REPLY)]

        await second.call("DELETE", ann.path)
        assert (await up_to(events, "error"))[-1].data["status"] == 401
