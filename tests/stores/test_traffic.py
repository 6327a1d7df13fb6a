"""The record of turns and requests, on each kind of store."""

import time

from fanfold.engine.customers import Feedback, Token
from fanfold.engine.journal import Batch, ConversationUpdate, Ending, RunSpec
from fanfold.engine.traffic import RequestEntry, TurnEntry
from fanfold.stores.sql import traffic


async def take_turn(store, run, *requests, conversation="c", sensitive=()):
    claim = await store.claim(RunSpec(run, "turn", "Desk", "{}", conversation=conversation))
    entry = TurnEntry("completed", 12.5, 1, None, requests=requests)
    update = ConversationUpdate("active", "{}", [], turn=entry)
    await store.finish(
        claim, Batch(sensitive=list(sensitive)), Ending("completed", "{}", conversation=update)
    )


async def listed(batches):
    return [each async for batch in batches for each in batch]


async def test_rows_are_a_projects_own_and_go_with_their_conversation(store):
    shop, bank = store.of("shop"), store.of("bank")
    await take_turn(shop, "r1", RequestEntry("k", "a parcel", "answered", "tracking"))
    await take_turn(bank, "r2", RequestEntry("k", "a loan \0 \ud83d", "dropped", missed=True))
    await shop.erase_runs(ended_before=time.time() + 1)
    assert await shop.request_counts() == [("tracking", "answered", 1)]

    await shop.erase_conversation("c")
    assert (await listed(shop.turns()), await listed(shop.requests())) == ([], [])
    assert [each.text for each in await listed(bank.requests())] == ["a loan \0 \ud83d"]
    assert [each.cost_usd for each in await listed(bank.turns())] == [None]


async def test_a_value_that_turns_out_to_be_sensitive_is_hidden(store):
    await take_turn(store, "r1", RequestEntry("k", "my code is 829341", "waiting"))
    await take_turn(store, "r2", RequestEntry("k", "other", "answered"), sensitive=['"829341"'])

    (request,) = await listed(store.requests())
    assert (request.text, request.status) == ("my code is [redacted]", "answered")


async def test_which_requests_are_doubtful(store):
    store = store.of("shop")
    entries = {
        "missed": {"missed": True},
        "unsure": {"placed_by": "local", "confidence": 0.6},
        "confident": {"placed_by": "local", "confidence": 0.9},
        "routed": {"placed_by": "model"},
        "picked": {"placed_by": "pick"},
        "picked by a visitor": {"placed_by": "pick"},
        "helpful": {},
        "unhelpful": {},
    }
    for name, fields in entries.items():
        await take_turn(
            store, name, RequestEntry("k", name, "answered", **fields), conversation=name
        )
    await store.add_token(Token("digest", "picked by a visitor", 0.0, True))
    await store.drop_expired()
    for name in ("helpful", "unhelpful"):
        await store.add_feedback(Feedback(name, name, name == "helpful", "null", 1.0))

    doubtful = await listed(store.requests(kind="doubtful"))
    assert [(each.text, each.anonymous, each.unhelpful) for each in doubtful] == [
        ("unhelpful", False, True),
        ("picked by a visitor", True, False),
        ("unsure", False, False),
        ("missed", False, False),
    ]


async def test_batches_hold_every_row_once(store, monkeypatch):
    monkeypatch.setattr(traffic, "_BATCH", 2)
    for turn in range(7):
        await take_turn(
            store, f"r{turn}", *(RequestEntry(f"{turn}{n}", "", "failed") for n in "abc")
        )

    turns = await listed(store.turns())
    assert len(turns) == 7
    assert len({each.key for each in await listed(store.requests())}) == 21
    assert await listed(store.turns(since=turns[4].at)) == turns[4:]


async def test_a_turn_that_broke_off_counts(store):
    claim = await store.claim(RunSpec("r", "turn", "Desk", "{}", conversation="c"))
    await store.finish(claim, Batch(), Ending("failed", "{}"))

    assert [each.conversation for each in await listed(store.turns())] == ["c"]
