"""An operator's labels, in turns of the starter project."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from fanfold import FanfoldError, Project
from fanfold.intents import teaching
from fanfold.intents.grouping import group_by_likeness
from fanfold.project.labelling import group_texts
from fanfold.testing import ScriptedModel
from tests.project.starter import LIKE, MISSED, new_desk, served


@pytest.fixture
def folder(tmp_path):
    return new_desk(tmp_path)


@pytest.fixture
async def desk(folder):
    async with Project.load(folder) as project:
        await project.conversation("c").send(MISSED)
        yield project


@pytest.fixture
def no_refit(desk, monkeypatch):
    """Holds every fit that starts from now on."""
    released, teach = threading.Event(), teaching.teach

    def held(*arguments, **options):
        released.wait()
        return teach(*arguments, **options)

    monkeypatch.setattr(teaching, "teach", held)
    yield
    released.set()


async def soon(project, text, intents):
    async with asyncio.timeout(30):
        while await served(project, text) != intents:
            await asyncio.sleep(0.05)


async def test_the_same_words_are_served_at_once_by_every_process(folder, desk, request):
    async with Project.load(folder) as other:
        assert await served(other, MISSED) == []
        request.getfixturevalue("no_refit")
        await desk.label("c", MISSED, ["tracking"])
        for text in (MISSED, MISSED.replace("1042", "1001"), f"Hi! {MISSED.upper()}. Thanks"):
            assert await served(desk, text) == await served(other, text) == ["tracking"]


@pytest.mark.usefixtures("no_refit")
async def test_so_is_one_request_of_several(desk):
    message = "Where is order 1001, and do you validate parking tickets?"
    turn = await desk.conversation("c").send(message)
    assert await served(desk, message) == ["tracking"]
    await desk.label("c", turn.requests[1].text, ["opening_hours"])
    assert await served(desk, message) == ["tracking", "opening_hours"]


async def test_like_words_are_served_soon_after_and_not_once_it_is_taken_back(desk):
    assert await served(desk, LIKE) == []
    label = await desk.label("c", MISSED, ["tracking"])
    await soon(desk, LIKE, ["tracking"])
    assert await desk.unlabel(label.id)
    assert await served(desk, LIKE) == await served(desk, MISSED) == await desk.labels() == []
    assert not await desk.unlabel(label.id)


async def test_a_new_process_starts_fitted_and_follows_an_erasure(folder, desk):
    await desk.label("c", MISSED, ["tracking"])
    async with Project.load(folder) as other:
        assert await served(other, LIKE) == ["tracking"]
        await desk.forget(conversation="c")
        assert await served(other, LIKE) == await served(other, MISSED) == []


@pytest.mark.usefixtures("no_refit")
@pytest.mark.parametrize("intents", [[], ["tracking"], ["tracking", "refund"]])
async def test_the_latest_label_beats_earlier_ones_and_the_examples(desk, intents):
    await desk.conversation("d").send("Hi")
    await desk.label("c", "When do you open?", ["cancellation"])
    await desk.label("d", "when do you open", intents)
    turn = await desk.conversation().send("When do you open?")
    assert [each.intent for each in turn.requests if each.intent] == intents


async def test_a_cascade_asks_no_model_to_place_labelled_words(folder, desk):
    await desk.label("c", MISSED, ["opening_hours"])
    model = ScriptedModel(lambda prompt: "Nine to five.")
    async with Project.load(folder, model=model, detector="cascade") as cascade:
        turn = await cascade.conversation().send(MISSED)
    [found] = [event.data for event in turn.events if event.type == "pipeline_classify"]
    assert (found["sure"], [each.intent for each in turn.requests]) == (True, ["opening_hours"])


async def test_nothing_of_a_label_is_cached_on_disk(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.intents.vector_cache.user_cache_path", lambda _: tmp_path)

    def cached():
        with closing(sqlite3.connect(tmp_path / "vectors.db")) as db:
            return db.execute("SELECT key FROM vectors").fetchall()

    async with Project.load(folder) as desk:
        await desk.conversation("c").send(MISSED)
        before = cached()
        await desk.label("c", MISSED, ["tracking"])
        await soon(desk, LIKE, ["tracking"])
        await group_texts(desk._turns.services, [MISSED, LIKE])
    assert cached() == before != []


@pytest.mark.parametrize(
    ("conversation", "text", "intents", "problem"),
    [
        ("c", MISSED, ["trackng"], "did you mean `tracking`"),
        ("c", "1042 [redacted]", ["tracking"], "needs words"),
        ("c", "word " * 100_000, [], "message_chars"),
        ("gone", MISSED, [], "no conversation 'gone'"),
    ],
    ids=["intent", "words", "length", "conversation"],
)
async def test_a_bad_label_is_refused(desk, conversation, text, intents, problem):
    with pytest.raises(FanfoldError, match=problem):
        await desk.label(conversation, text, intents)
    assert await desk.labels() == []


async def test_texts_are_grouped_by_meaning_once_an_encoder_is_loaded(desk):
    texts = [
        "Are you hiring?",
        "Can I buy a gift card?",
        "Do you sell gift cards?",
        "do you sell gift cards",
        "你们卖礼品卡吗",
        "我想换个地址",
        "",
    ]
    groups = await group_texts(desk._turns.services, texts)
    assert groups == [[2, 3, 1], [0], [4], [5], [6]]


def test_with_no_encoder_texts_are_grouped_by_spelling():
    texts = ["Are you hiring?", "do you sell gift cards", "Do you sell gift cards online?", "?"]
    assert group_by_likeness(texts) == [[1, 2], [0], [3]]
    assert (group_by_likeness([]), group_by_likeness([" ", " "])) == ([], [[0, 1]])
