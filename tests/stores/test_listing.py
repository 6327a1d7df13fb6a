"""Paging through conversations, and searching them and their runs, on every kind of store."""

from dataclasses import replace

import pytest

from fanfold.conversation.state.records import TurnInput
from fanfold.engine.codec import dumps
from fanfold.engine.journal import Batch, ConversationUpdate, Ending, RunSpec, StoredMessage
from fanfold.engine.listing import ConversationQuery
from fanfold.stores.sql import search


@pytest.fixture
def say(store, monkeypatch):
    """Store a turn. The windows of a search are small, so that it takes several."""
    monkeypatch.setattr(search, "WINDOW", 3)
    runs = iter(range(1000))

    async def say(conversation, text="Hello", *, urgency=None, user=None, hidden=()):
        run, given = f"r{next(runs)}", dumps(TurnInput(text=text).model_dump())
        claim = await store.claim(RunSpec(run, "turn", "desk", given, None, conversation, user))
        status = "active" if urgency is None else "escalated"
        said = [StoredMessage("user", dumps(text), run, 0)]
        ending = Ending("completed", "1", False, ConversationUpdate(status, "{}", said, urgency))
        await store.finish(claim, Batch(sensitive=[dumps(each) for each in hidden]), ending)
        return run

    return say


async def walk(store, **options):
    """The ids on all pages, each of which must give their true number."""
    query, ids, totals = ConversationQuery(limit=2, **options), [], set()
    while True:
        page = await store.conversations(query)
        ids += [each.id for each in page.conversations]
        totals.add(page.total)
        if page.next is None:
            assert totals == {len(ids)}
            return ids
        query = replace(query, after=page.next)


async def test_the_most_urgent_come_first_and_then_the_longest_waiting(store, say):
    for name, urgency in {"e": 2, "d": 0, "calm": None, "c": 3, "b": 2, "a": 0}.items():
        await say(name, urgency=urgency)
    await say("e", "Anyone?", urgency=2)  # writing again keeps its place
    await say("d", "Thanks")
    await say("d", "Not again", urgency=0)

    assert await walk(store, order="urgent") == ["a", "d", "e", "b", "c"]
    assert await walk(store, order="urgent", phrase="hello") == ["a", "d", "e", "b", "c"]
    assert await walk(store) == ["d", "e", "a", "b", "c", "calm"]
    assert await walk(store, status="escalated") == ["d", "e", "a", "b", "c"]
    assert await walk(store, status="active") == ["calm"]


async def test_a_page_follows_on_though_the_last_row_before_it_is_gone(store, say):
    for name in "abcd":
        await say(name)
    first = await store.conversations(ConversationQuery(limit=2))
    await store.erase_conversation("c")
    rest = await store.conversations(ConversationQuery(after=first.next))
    assert ([each.id for each in rest.conversations], rest.total) == (["b", "a"], 3)


async def test_a_phrase_is_found_as_it_is_written_in_any_case(store, say):
    texts = {
        "ru": "Где мой ЗАКАЗ?",
        "de": "Die Größe ÄNDERN",
        "sale": 'Is "50%_off!" in C:\\new real? 😀',
        "lines": "5000 off\nthe café",
    }
    runs = {name: await say(name, text, user=f"Éva-{name}") for name, text in texts.items()}
    for phrase, names in {
        "мой заказ": ["ru"],
        "größe ändern": ["de"],
        '"50%_OFF!"': ["sale"],
        "%": ["sale"],
        "c:\\new": ["sale"],
        "😀": ["sale"],
        " off": ["lines"],
        "éva-ru": ["ru"],
        "SALE": ["sale"],
    }.items():
        assert await walk(store, phrase=phrase) == names, phrase
        found = {run.spec.id for run in await store.runs(mentioning=phrase)}
        assert found >= {runs[name] for name in names}, phrase
    for unsaid in ("u00e9", "nthe", "5_00", "' OR 1=1 --"):
        assert await walk(store, phrase=unsaid) == [], unsaid
    assert await store.runs(mentioning="reply_to") == []
    older = await store.runs(mentioning="éva", before=runs["lines"], limit=2)
    assert [run.spec.id for run in older] == [runs["sale"], runs["de"]]


async def test_a_sensitive_value_finds_nothing(store, say):
    await say("told", "My code is swordfish")
    await say("told", "Yes", hidden=["swordfish"])
    await say("dinner", "Is there swordfish?")
    assert await walk(store, phrase="sword") == ["dinner"]
    assert await walk(store, phrase="is sw") == []
    assert await walk(store, phrase="my code") == ["told"]
