import asyncio
import sqlite3
import tracemalloc
from contextlib import closing

from fanfold.engine.events import Event
from fanfold.server.feed import Feed
from tests.server.desk import BOTH, REPLY
from tests.server.serving import ASYNC, up_to


def stored(events):
    return [event for event in events if event.id is not None]


def text_of(events):
    return "".join(event.data["data"]["text"] for event in events if event.type == "text")


async def test_a_reply_streams_and_only_then_does_the_model(serve, endpoint):
    server = await serve()
    path = f"{await server.conversation()}/messages"
    await server.post(path, {"text": BOTH})
    assert not any(request.get("stream") for request in endpoint.requests)

    events = await server.events(path, {"text": BOTH})
    assert (events[0].type, events[-1].type) == ("run_start", "run_end")
    assert text_of(events) == events[-1].data["data"]["turn"]["reply"] == REPLY
    assert [int(event.id) for event in stored(events)] == list(range(1, len(stored(events)) + 1))
    assert endpoint.requests[-1]["stream"]


async def test_a_dropped_client_loses_neither_the_turn_nor_an_event(serve, desk):
    server = await serve()
    chat = await server.conversation()
    desk.hold("taxi")
    async with server.stream(f"{chat}/messages", {"text": BOTH}) as events:
        before = await up_to(events, "fan_out_start")
    run = f"/v1/runs/{before[0].data['data']['run']}"

    async with server.stream(f"{run}/events", headers={"Last-Event-ID": before[-1].id}) as events:
        desk.let_go("taxi")
        after = [event async for event in events]

    whole = await server.get(run)
    assert [event.data for event in stored(before + after)] == whole["events"]
    assert (whole["turn"]["reply"], desk.calls) == (REPLY, ["spa", "taxi"])


async def test_a_client_that_gives_up_on_a_plain_answer_does_not_lose_the_turn(serve, desk):
    server = await serve()
    chat = await server.conversation()
    desk.hold("taxi")
    impatient = asyncio.create_task(server.post(f"{chat}/messages", {"text": BOTH}))
    await desk.reached("taxi")
    impatient.cancel()
    await asyncio.wait([impatient])

    run = (await server.get(chat))["open_run"]
    desk.let_go("taxi")
    assert (await server.events(f"/v1/runs/{run}/events"))[-1].data["data"]["status"] == "completed"


async def test_a_conversation_is_followed_across_turns_from_any_event(serve):
    server = await serve()
    chat = await server.conversation()
    async with server.stream(f"{chat}/events") as events:
        live = []
        for text in (BOTH, "Hi", "Hello", "Hey"):
            await server.post(f"{chat}/messages", {"text": text})
            live += await up_to(events, "run_end")
    assert text_of(live) == f"{REPLY}You said: HiYou said: HelloYou said: Hey"

    kept = stored(live)
    for place, last in enumerate(kept[:-1]):
        async with server.stream(f"{chat}/events", headers={"Last-Event-ID": last.id}) as events:
            assert [await anext(events) for _ in kept[place + 1 :]] == kept[place + 1 :]


async def test_a_run_is_followed_from_another_process(serve, desk):
    first, second = await serve(), await serve()
    desk.hold("taxi")
    accepted = await first.post(f"{await first.conversation()}/messages", {"text": BOTH}, ASYNC)
    run = f"/v1/runs/{accepted['run']}"
    assert (await second.call("POST", f"{run}/cancel")).body["code"] == "run_busy"

    async with second.stream(f"{run}/events") as events:
        desk.let_go("taxi")
        assert [event.data async for event in events] == (await first.get(run))["events"]


async def test_a_reader_that_falls_behind_costs_no_more_memory_and_is_told():
    feed = Feed()
    with feed.subscribe(("conversation", "c")) as reader:
        tracemalloc.start()
        for number in range(20_000):
            feed.text(
                f"r{number // 1000}", "c", Event(None, "text", 0, "", {"text": f"{number:1000}"})
            )
            feed.stored("r", "c")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()

        assert peak < 2_000_000
        assert reader.take_text("r19")[-1].data == {"text": "", "skipped": True}


async def test_a_turn_queued_behind_a_running_one_hides_none_of_its_events(serve, desk):
    server = await serve()
    chat = await server.conversation(id="c")
    desk.hold("taxi")
    run = (await server.post(f"{chat}/messages", {"text": BOTH}, ASYNC))["run"]
    with closing(sqlite3.connect(desk.folder.parent / ".fanfold/store.db")) as db:
        db.executescript("""
            CREATE TEMP TABLE later AS SELECT * FROM runs;
            UPDATE later SET seq = seq + 1, id = 'later', status = 'queued';
            INSERT INTO runs SELECT * FROM later;
        """)

    async with server.stream(f"{chat}/events?after=now") as events:
        heard = await up_to(events, "fan_out_start")
        desk.let_go("taxi")
        heard += await up_to(events, "run_end")
    whole = (await server.get(f"/v1/runs/{run}"))["events"]
    assert [event.data for event in stored(heard)] == [each | {"run": run} for each in whole]
