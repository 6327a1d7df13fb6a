import asyncio
import time

import pytest

from fanfold import File
from fanfold.engine.errors import Fenced
from fanfold.engine.journal import Batch, Ending, RunSpec
from fanfold.stores.copying import copy_store
from fanfold.stores.urls import open_store
from tests.files import png

ONE, TWO = File(png(1)), File(png(2))


async def claimed(store, run_id):
    return await store.claim(RunSpec(run_id, "pipeline", "job", "null"))


async def finished(store, run_id, *files):
    await store.keep_files(run_id, files)
    await store.finish(await claimed(store, run_id), Batch(), Ending("completed", "null"))


async def stored(store):
    return {row[0] for row in await store._read(lambda db: db.rows("SELECT digest FROM files"))}


async def test_a_file_goes_with_the_last_run_that_holds_it(store):
    await finished(store, "a", ONE, TWO)
    await finished(store, "b", ONE)
    await store.erase_run("a")
    assert await stored(store) == {ONE.digest}
    assert [await store.file(run, ONE.digest) for run in "ab"] == [None, ONE.data]
    await store.erase_runs(ended_before=time.time() + 1)
    assert await stored(store) == set()


async def test_an_erasure_of_more_than_one_piece_takes_every_file(store):
    await finished(store, "a", *(File(png(n, padding=12_000_000)) for n in range(7)))
    assert (await store.erase_run("a"), await stored(store)) == (True, set())


async def test_a_digest_gives_no_file_to_another_run_or_project(store):
    ours, theirs = store.of("ours"), store.of("theirs")
    await finished(ours, "a", ONE)
    await finished(theirs, "b", TWO)
    await theirs.keep_files("a", [TWO])
    await theirs.adopt_files(await claimed(theirs, "c"), "a")
    assert [await theirs.file(run, ONE.digest) for run in "abc"] == [None] * 3
    assert [await ours.file("a", each.digest) for each in (ONE, TWO)] == [ONE.data, None]


async def test_an_erased_run_stores_no_more_files(store):
    claim = await claimed(store, "a")
    await store.erase_run("a")
    with pytest.raises(Fenced):
        await store.keep_files(claim, [ONE])
    assert await stored(store) == set()


async def test_the_files_of_a_run_that_never_began_are_pruned_after_a_while(store, monkeypatch):
    await store.keep_files("live", [TWO])
    await claimed(store, "live")
    await store.keep_files("never", [ONE])
    later = time.time() + 7200
    await store.erase_runs(ended_before=later)
    assert await stored(store) == {ONE.digest, TWO.digest}
    monkeypatch.setattr(time, "time", lambda: later)
    await store.erase_runs(ended_before=later)
    assert await stored(store) == {TWO.digest}


async def test_a_file_is_not_lost_when_one_run_takes_it_up_as_another_is_erased(store):
    await finished(store, "0", ONE)
    for n in range(1, 15):
        await asyncio.gather(store.erase_run(str(n - 1)), finished(store, str(n), ONE))
        assert await store.file(str(n), ONE.digest) == ONE.data


async def test_a_copy_of_a_store_has_its_files(store):
    source, files = open_store("memory://"), [File(png(n)) for n in range(6)]
    await finished(source, "a", *files)
    await copy_store(source, store)
    await source.aclose()
    assert [await store.file("a", each.digest) for each in files] == [each.data for each in files]
