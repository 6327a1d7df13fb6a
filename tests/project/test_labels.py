"""An operator's labels, in turns of the starter project."""

import sqlite3
from contextlib import closing

import pytest

from fanfold import FanfoldError, Project
from fanfold.intents.grouping import group_by_likeness
from fanfold.project.labelling import group_texts
from fanfold.testing import ScriptedModel
from tests.project.starter import MISSED, new_desk, served

LIKE = "Your van driver never rang the bell for order 1001"
TWICE = "I was charged twice on my Visa"


@pytest.fixture
def folder(tmp_path):
    return new_desk(tmp_path)


@pytest.fixture
async def desk(folder):
    async with Project.load(folder) as project:
        await project.conversation("c").send(MISSED)
        yield project


async def fates(project, *texts):
    turns = [await project.conversation().send(text) for text in texts]
    return [[(e.target, e.status, e.confidence) for e in turn.requests] for turn in turns]


async def test_the_same_words_are_served_at_once_by_every_process(folder, desk):
    async with Project.load(folder) as other:
        assert await served(other, MISSED) == []
        await desk.label("c", MISSED, ["tracking"])
        for text in (MISSED, MISSED.replace("1042", "1001"), f"Hi! {MISSED.upper()}. Thanks"):
            assert await served(desk, text) == await served(other, text) == ["tracking"]


async def test_so_is_one_request_of_several(desk):
    message = "Where is order 1001, and do you validate parking tickets?"
    turn = await desk.conversation("c").send(message)
    assert await served(desk, message) == ["tracking"]
    await desk.label("c", turn.requests[1].text, ["opening_hours"])
    assert await served(desk, message) == ["tracking", "opening_hours"]


async def test_a_labelled_statement_is_a_request_beside_any_other(desk):
    await desk.conversation("c").send(stated := "The lid was cracked")
    await desk.label("c", stated, ["refund"])

    async def intents(text):
        return {each.intent for each in (await desk.conversation().send(text)).requests}

    for text in f"When are you open? {stated}.", f"{stated}, and when are you open?":
        assert await intents(text) == {"refund", "opening_hours"}


async def test_a_label_holds_beside_a_question_that_only_sounds_like_a_condition(desk):
    await desk.conversation("c").send(stated := "The lid was cracked")
    await desk.label("c", stated, ["refund"])
    for other in "Can you tell me if you are open today?", "I only want to know when you open":
        turn = await desk.conversation().send(f"{stated}. {other}")
        assert "refund" in [each.intent for each in turn.requests]


async def test_words_with_no_intent_reach_no_specialist_beside_an_articles_question(desk):
    await desk.conversation("c").send(words := "Pause my order")
    await desk.label("c", words, [])
    turn = await desk.conversation().send(f"{words}. Can I pay with PayPal?")
    fates = {(each.target, each.status) for each in turn.requests}
    assert fates == {(None, "dropped"), ("help", "answered")}


async def test_a_label_does_not_part_its_words_from_what_qualifies_them(desk):
    await desk.conversation("c").send(words := "close it all down")
    hedges = [
        "Please don't, under any circumstances, {}.",
        "{}, but only if the price goes up",
        "{}, unless you can give me a discount",
        "{}? No, I want to stay.",
        "My wife said, {}",
        "{}. I don't want a refund.",
        "{}, but don't tell me your opening hours",
    ]
    before = [await served(desk, each.format(words)) for each in hedges]
    await desk.label("c", words, ["opening_hours"])
    assert [await served(desk, each.format(words)) for each in hedges] == before


async def test_a_close_paraphrase_is_served_too_and_not_once_it_is_taken_back(desk):
    assert await served(desk, LIKE) == []
    label = await desk.label("c", MISSED, ["tracking"])
    assert await served(desk, LIKE) == ["tracking"]
    assert await desk.unlabel(label.id)
    assert await served(desk, LIKE) == await served(desk, MISSED) == await desk.labels() == []
    assert not await desk.unlabel(label.id)


async def test_labels_change_no_message_that_only_shares_words_or_says_the_opposite(desk):
    others = (
        "Can I pay with Visa?",
        "I was not charged twice on my Visa",
        "Do you trade in old phones?",
        "Do you deliver on bank holidays?",
        "How do I create an account?",
        "Is there a charge for the van?",
        "Where is my driver's licence?",
        "Cancel my bank holiday",
        "ሰላም ዋጋው ስንት ነው",
    )
    before = await fates(desk, *others)
    for text, intent in {
        MISSED: "tracking",
        TWICE: "refund",
        "Do you trade on bank holidays?": "opening_hours",
        "My account was hacked": "person",
        "Scrap my bank holiday hamper": "cancellation",
        "መቼ ትከፍታላችሁ እባክዎ ንገሩኝ": "opening_hours",
    }.items():
        await desk.label("c", text, [intent])
    assert await fates(desk, *others) == before


async def test_a_paraphrase_of_a_label_does_not_beat_a_firm_reading(desk):
    await desk.label("c", "What time do you open on Sunday?", ["refund"])
    assert await served(desk, "What time do you open on Sundays?") == ["opening_hours"]


@pytest.mark.parametrize("intents", [[], ["tracking"]])
async def test_a_label_cannot_turn_down_a_plain_call_for_a_person(desk, intents):
    for text in ("Can I speak to someone?", "My lamp is ugly. I want to talk to a human"):
        with pytest.raises(FanfoldError, match="asks for a person"):
            await desk.label("c", text, intents)
        await desk.label("c", text, ["person", *intents])
    await desk.label("c", "Are you a real person?", intents)
    turn = await desk.conversation().send("Are you a real person?")
    assert [each.intent for each in turn.requests if each.intent] == intents


async def test_a_new_process_starts_with_the_labels_and_follows_an_erasure(folder, desk):
    await desk.label("c", MISSED, ["tracking"])
    async with Project.load(folder) as other:
        assert await served(other, LIKE) == ["tracking"]
        await desk.forget(conversation="c")
        assert await served(other, LIKE) == await served(other, MISSED) == []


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
        assert await served(desk, LIKE) == ["tracking"]
        await group_texts(desk._turns.services, [MISSED, LIKE])
    assert cached() == before != []


@pytest.mark.parametrize(
    ("conversation", "text", "intents", "problem"),
    [
        ("c", MISSED, ["trackng"], "did you mean `tracking`"),
        ("c", "1042 [redacted]", ["tracking"], "needs words"),
        ("c", "1", ["tracking"], "needs words"),
        ("c", "word " * 100_000, [], "message_chars"),
        ("gone", MISSED, [], "no conversation 'gone'"),
    ],
    ids=["intent", "words", "number", "length", "conversation"],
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
