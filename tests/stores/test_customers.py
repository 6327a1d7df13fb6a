"""Tokens, allowances and feedback, on every kind of store."""

import asyncio
import time

from fanfold.engine.customers import Allowance, Feedback, Token
from fanfold.engine.journal import ConversationInfo


async def opened(store, project="desk"):
    own = store.of(project)
    await own.open_conversation(ConversationInfo("c", None, "{}"))
    return own


def token(digest, seconds=600):
    return Token(digest, "c", time.time() + seconds, False)


async def test_an_item_is_counted_under_all_allowances_or_none_and_only_for_their_span(store):
    own, wide, narrow = store.of("desk"), Allowance("wide", 2, 600), Allowance("narrow", 1, 600)
    assert await own.spend([wide, narrow], "a") is None
    assert await own.spend([wide, narrow], "a") is None
    refused = await own.spend([wide, narrow], "b")
    assert (refused.allowance, 0 < refused.wait <= 600) == (narrow, True)
    assert await own.spend([wide], "c") is None
    assert await store.of("shop").spend([wide, narrow], "d") is None
    for item in "xyz":
        assert await own.spend([Allowance("over at once", 1, -1)], item) is None


async def test_sweeping_and_pruning_take_only_what_has_expired(store):
    own, allowance = await opened(store), Allowance("one", 1, 600)
    live, feedback = token("live"), Feedback("c", "r", False, '"No use"', 5.0)
    await asyncio.gather(own.add_token(live), own.add_token(token("old", -1)))
    await asyncio.gather(own.add_feedback(feedback), own.spend([allowance], "a"))
    assert await own.token("old") is None

    await own.drop_expired()
    await own.erase_runs(ended_before=time.time())
    rows = await own._read(lambda db: db.rows("SELECT digest FROM tokens"))
    assert [digest for (digest,) in rows] == ["live"]
    assert (await own.token("live"), await own.feedback()) == (live, [feedback])
    assert await own.feedback(since=6.0) == await store.of("shop").feedback() == []
    assert await own.spend([allowance], "b") is not None


async def test_nothing_added_during_an_erasure_outlives_it(store):
    for _ in range(10):
        own = await opened(store)
        adding = [own.add_token(token(str(number))) for number in range(4)]
        adding += [own.add_feedback(Feedback("c", run, True, "null", 1.0)) for run in "ab"]
        await asyncio.gather(*adding[::2], own.erase_conversation("c"), *adding[1::2])
        assert [await own.token(str(number)) for number in range(4)] == [None] * 4
        assert await own.feedback() == []
