"""Labels, on every kind of store."""

import asyncio
import time

from fanfold.engine.labels import Label, conversation_mark, version_of
from tests.stores.test_customers import opened


def label(id, text="Gift cards?", intents=("gifts",), at=5.0):
    return Label(id, "c", "r", text, intents, at)


async def test_a_label_replaces_that_of_the_same_words_and_is_its_project_s_alone(store):
    own, other = await opened(store), await opened(store, "shop")
    await own.add_label(label("a"))
    kept = [await own.add_label(label("b", "Nul \0 é", ())), await own.add_label(label("c"))]
    assert await own.labels() == kept
    assert (await other.labels(), await other.remove_label("b")) == ([], False)
    assert await store.of("nobody").add_label(label("d")) is None


async def test_every_change_gives_a_new_version_even_where_a_clock_is_behind(store):
    own = await opened(store)
    await own.add_label(label("a", "one", at=10))
    await own.add_label(label("b", "two", at=20))
    before = await own.labels_version()
    assert await own.remove_label("a")
    await own.add_label(label("c", "three", at=1))
    assert before != await own.labels_version() == version_of(await own.labels())
    assert [each.id for each in await own.labels()] == ["b", "c"]


async def test_a_label_outlives_pruned_runs_but_never_its_conversation(store):
    own = await opened(store)
    await own.add_label(label("a"))
    await own.erase_runs(ended_before=time.time())
    assert len(await own.labels()) == 1
    for _ in range(10):
        own = await opened(store)
        await asyncio.gather(own.erase_conversation("c"), own.add_label(label("b", "late")))
        assert await own.labels() == []


async def test_an_erased_conversation_leaves_a_mark_that_no_other_has(store):
    async def mark(own):
        info = await own.conversation("c")
        return conversation_mark(info.key, info.opened)

    own, other = await opened(store), await opened(store, "shop")
    first = await mark(own)
    await own.erase_conversation("c")
    marks = [first, await mark(await opened(store)), await mark(other)]
    assert (await own.erased(marks), len(set(marks))) == ({first}, 3)
