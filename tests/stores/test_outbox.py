"""Claims on the messages that wait for a connection, on every kind of store."""

import asyncio

from fanfold.engine.journal import Batch, ConversationUpdate, Ending, Outgoing, RunSpec


async def keep(store, conversation, key):
    claim = await store.claim(RunSpec(key, "turn", "desk", "0", conversation=conversation))
    update = ConversationUpdate("escalated", "{}", (), 0, Outgoing(key, "helpdesk", "{}"))
    await store.finish(claim, Batch(), Ending("completed", "1", conversation=update))


async def due(store):
    found = await store.due_outgoing("helpdesk", limit=10)
    return found and {each.key: each for each in found}


async def test_one_sender_at_a_time_has_a_conversations_earliest_message(store):
    own = store.of("desk")
    for conversation, key in (("a", "a1"), ("a", "a2"), ("b", "b1")):
        await keep(own, conversation, key)
    first = await due(own)
    assert (set(first), await due(store.of("shop"))) == ({"a1", "b1"}, None)

    claims = await asyncio.gather(*(own.claim_outgoing(first["a1"], 60) for _ in range(5)))
    (held,) = filter(None, claims)
    await keep(own, "a", "a3")
    assert set(await due(own)) == {"b1"}
    await own.release_outgoing(held, retry_in=60)
    assert set(await due(own)) == {"b1"}
    await own.release_outgoing(held, retry_in=None)
    assert set(await due(own)) == {"a2", "b1"}
    assert await own.undelivered(["a", "b", "c"]) == {"a": 2, "b": 1}

    await own.erase_conversation("a")
    assert await own.undelivered(["a", "b"]) == {"b": 1}


async def test_a_claim_that_has_lapsed_cannot_undo_the_next(store):
    await keep(store, "a", "a1")
    lapsed = await store.claim_outgoing((await due(store))["a1"], 0)
    assert await store.claim_outgoing((await due(store))["a1"], 60)
    await store.release_outgoing(lapsed, retry_in=0)
    assert await due(store) == []
