import asyncio
import json
import time

from fanfold.engine.journal import MemoryAppend, MemoryKey, MemoryValue
from fanfold.engine.remembered_lists import Addition

RIDES, BIKES = MemoryKey("user", "ada", "rides"), MemoryKey("user", "ada", "bikes")


def adding(*items, expires=None, **options):
    return MemoryAppend([Addition(list(items), **options)], expires)


async def stored(store, key=RIDES):
    return json.loads((await store.recall([key])).get(key, "null"))


async def test_writers_that_append_at_once_lose_nothing(store):
    orders = [(RIDES, BIKES), (BIKES, RIDES)]
    changes = [dict.fromkeys(orders[n % 2], adding(n)) for n in range(20)]
    await asyncio.gather(*map(store.remember, changes))
    assert sorted(await stored(store)) == sorted(await stored(store, BIKES)) == list(range(20))


async def test_an_append_applies_its_limits_to_what_is_stored(store):
    await store.remember({RIDES: MemoryValue('"a"')})
    await store.remember({RIDES: adding("b", 1, True, "a", unique=True, max_size=3)})
    assert await stored(store) == ["b", 1, True]


async def test_an_append_revives_nothing_that_has_expired(store):
    await store.remember({RIDES: adding("a", expires=time.time() - 1)})
    assert await stored(store) is None
    await store.remember({RIDES: adding("b", expires=time.time() + 3600)})
    assert await stored(store) == ["b"]


async def test_a_write_that_is_repeated_under_its_key_takes_effect_once(store):
    for once in ("first", "first", "second"):
        await store.remember({RIDES: adding(once)}, once=once)
    assert await stored(store) == ["first", "second"]
    await store.erase_user("ada")
    assert await stored(store) is None
