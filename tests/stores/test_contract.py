import asyncio
import time

import pytest

from fanfold.engine.errors import ConversationBusy, Fenced, RunBusy, SettingsError
from fanfold.engine.journal import (
    Batch,
    Behind,
    Claim,
    ConversationInfo,
    ConversationUpdate,
    Ending,
    MemoryKey,
    MemoryValue,
    Record,
    RunSpec,
    SideEffect,
    StoredEvent,
    StoredMessage,
)
from fanfold.engine.listing import ConversationQuery

DONE = Ending("completed", "1")
STEP = Record("a", "ok", "d", "1", None)


def turn(run, conversation="c", user="u"):
    return RunSpec(run, "turn", "desk", "0", conversation=conversation, user_id=user)


async def test_a_conversation_has_one_open_turn(store):
    first = await store.claim(turn("r1"))
    with pytest.raises(RunBusy):
        await store.claim(turn("r1"))
    with pytest.raises(ConversationBusy):
        await store.claim(turn("r2"))
    await store.release(first)
    assert await store.claim(turn("r2")) == Behind(await store.run("r1"))
    again = await store.claim(turn("r1"))
    assert (again.previous, again.resumes) == ("interrupted", 1)
    ended = await store.finish(again, Batch(), DONE)
    assert isinstance(await store.claim(turn("r2")), Claim)
    assert await store.claim(turn("r1")) == ended
    with pytest.raises(SettingsError, match="taken"):
        await store.claim(turn("r1", "another"))


async def test_a_higher_token_fences_the_owner_and_spares_its_neighbours(store):
    old, other = await store.claim(turn("r"), token=5), await store.claim(turn("s", "d"))
    await store.claim(turn("r"), token=6)
    with pytest.raises(Fenced):
        await store.claim(turn("r"), token=6)
    appends = [store.append(claim, Batch([STEP])) for claim in (old, other)]
    fenced, _ = await asyncio.gather(*appends, return_exceptions=True)
    assert isinstance(fenced, Fenced)
    assert (await store.records("r"), await store.records("s")) == ([], [STEP])


@pytest.mark.parametrize("conversation", ["c", None])
async def test_a_side_effect_is_in_doubt_once_its_run_is_gone_and_is_settled_once(
    store, conversation
):
    spec = RunSpec("r", "turn" if conversation else "pipeline", "desk", "0", None, conversation)
    call = SideEffect("k", "r", "pay#0", "", "Till", "pay", "f", "started", 1.0)
    claim = await store.claim(spec)
    await store.append(claim, Batch(side_effects={"k": call, "gone": call._replace(key="gone")}))
    await store.append(claim, Batch(side_effects={"gone": None}))
    assert (await store.doubts(), await store.settle("k", True, "1")) == ([], None)

    await store.release(claim)
    [doubt] = await store.doubts(conversation=conversation, run="r")
    assert (doubt.call, doubt.conversation) == (call, conversation)
    assert await store.settle("k", True, "1") == doubt
    assert await store.settle("k", False, None) is None
    claim = await store.claim(spec)
    assert claim.side_effects == [call._replace(status="unreported", result="1")]

    await store.finish(claim, Batch(side_effects={"k": call._replace(status="in_doubt")}), DONE)
    assert len(await store.doubts()) == 1
    await (store.erase_conversation("c") if conversation else store.erase_run("r"))
    assert await store.doubts() == []


async def test_a_write_that_fails_half_way_leaves_nothing(store):
    claim = await store.claim(turn("r"))
    with pytest.raises(SettingsError):
        await store.append(claim, Batch([STEP, STEP._replace(path="\ud800")]))
    assert await store.records("r") == []


@pytest.mark.parametrize("name", ["u", "Zoë 🙂", "a'; --%_", "../x/y"])
async def test_erasing_a_user_takes_all_of_theirs_and_fences_their_runs(store, name):
    key, said = MemoryKey("user", name, "city"), StoredMessage("user", '"hi"', "r1", 1.0)
    await store.open_conversation(ConversationInfo(name, name, "{}"))
    update = ConversationUpdate("active", "[1]", [said])
    ending = Ending("completed", "1", conversation=update, memory={key: MemoryValue("2")})
    await store.finish(await store.claim(turn("r1", name, name)), Batch(sensitive=['"x"']), ending)
    running = await store.claim(turn("r2", name, name))
    assert (running.conversation.state, running.sensitive) == ("[1]", ['"x"'])
    assert (await store.messages(name), await store.recall([key])) == ([said], {key: "2"})
    assert await store.erase_user(name) == 2
    assert (await store.messages(name), await store.recall([key])) == ([], {})
    assert (await store.runs(), (await store.conversations(ConversationQuery())).total) == ([], 0)


async def test_runs_are_listed_and_pruned(store):
    a, b, _ = [await store.claim(turn(name, name)) for name in "abc"]
    await store.finish(a, Batch(), Ending("completed", "1", has_failures=True))
    await store.release(b)

    async def ids(**filters):
        return "".join(run.spec.id for run in await store.runs(**filters))

    assert [await ids(), await ids(before="c", limit=1), await ids(has_failures=True)] == [
        "cba",
        "b",
        "a",
    ]
    assert [await ids(status=["interrupted"]), await ids(conversation="c")] == ["b", "c"]
    assert await store.erase_runs(ended_before=time.time() + 1) == 1
    assert [await store.erase_run("b"), await store.erase_run("b"), await ids()] == [
        True,
        False,
        "c",
    ]


async def test_it_serves_loops_in_other_threads(store):
    claims = [asyncio.to_thread(asyncio.run, store.claim(turn(name, name))) for name in "abcd"]
    await asyncio.gather(*claims)
    assert len(await store.runs(status=["running"])) == 4


async def test_a_resumed_run_gets_the_latest_record_of_each_step_and_its_events(store):
    claim = await store.claim(turn("r"))
    started, other = STEP._replace(status="started"), STEP._replace(path="b")
    events = [
        StoredEvent(1, None, "step_start", 0.5, "a", "{}"),
        StoredEvent(2, "k", "x", 1, "", "1"),
    ]
    await store.append(claim, Batch([started], events[:1]))
    await store.append(claim, Batch([STEP, other], events[1:]))
    await store.aclose()
    again = await store.claim(turn("r"))
    assert (again.previous, again.event_keys, again.last_event) == ("interrupted", {"k"}, 2)
    assert list(again.records.values()) == [STEP, other]
    assert (await store.events("r"), await store.events("r", after=1, limit=1)) == (
        events,
        events[1:],
    )


async def test_of_turns_that_arrive_together_the_first_gets_the_conversation(store):
    claims = [store.claim(turn(f"r{n}")) for n in range(10)]
    answers = await asyncio.gather(*claims, return_exceptions=True)
    assert [type(each) for each in answers] == [Claim] + [ConversationBusy] * 9


async def test_in_a_cluster_only_takeovers_that_get_nowhere_add_up(store):
    claim, counts = await store.claim(turn("r"), token=1), []
    for token in range(2, 8):
        if token < 6:
            await store.append(claim, Batch([STEP._replace(path=str(token))]))
        claim = await store.claim(turn("r"), token=token)
        counts.append(claim.resumes)
    assert counts == [1, 1, 1, 1, 2, 3]


async def test_a_limited_list_looks_past_runs_of_another_status(store):
    claims = [await store.claim(turn(name, name)) for name in "abcdef"]
    await store.release(claims[0])
    assert [run.spec.id for run in await store.runs(status=["interrupted"], limit=2)] == ["a"]


async def test_changes_of_a_profile_made_together_all_count_and_stay_in_their_project(store):
    shop, clinic = store.of("shop"), store.of("clinic")
    for each in (shop, clinic):
        await each.open_conversation(ConversationInfo("c", None, "0"))
    await asyncio.gather(*(shop.change_profile("c", lambda n: str(int(n) + 1)) for _ in range(20)))
    assert [(await each.conversation("c")).profile for each in (shop, clinic)] == ["20", "0"]

    await shop.erase_conversation("c")
    assert (await shop.change_profile("c", str), await shop.conversation("c")) == (None, None)
