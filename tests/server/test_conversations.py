import asyncio
import time

from fanfold.stores.sqlite import SqliteStore
from tests.server.desk import BOTH, REPLY, VAULT
from tests.server.serving import ASYNC, STREAM, until, up_to


def said(transcript):
    return [(message["role"], message["text"]) for message in transcript["messages"]]


async def test_a_conversation_from_its_welcome_to_its_erasure(serve):
    server = await serve()
    new = {"id": "c 1", "user_id": "a/42", "channel": "web", "start": True}
    opened = await server.call("POST", "/v1/conversations", new)
    assert (opened.status, opened.body["id"], opened.body["turn"]["reply"]) == (
        201,
        "c 1",
        "Welcome.",
    )
    assert await server.post("/v1/conversations", new) == opened.body
    for other in ({"user_id": "7"}, {"channel": "sms"}):
        assert (await server.call("POST", "/v1/conversations", new | other)).status == 409

    chat = opened.headers["Location"]
    turn = await server.post(f"{chat}/messages", {"text": BOTH})
    assert set(turn) == {
        *("conversation", "run", "status", "reply", "requests", "questions", "actions"),
        *("usage", "duration_ms", "events"),
    }
    assert [(r["target"], r["status"]) for r in turn["requests"]] == [
        ("Spa", "answered"),
        ("Taxi", "answered"),
    ]
    transcript = await server.get(chat)
    assert said(transcript) == [("assistant", "Welcome."), ("user", BOTH), ("assistant", REPLY)]
    assert (transcript["status"], transcript["open_run"]) == ("active", None)

    run = await server.get(f"/v1/runs/{turn['run']}")
    assert (run["message"], run["turn"]["reply"], run["events"]) == (BOTH, REPLY, turn["events"])
    assert run["explanation"]["decisions"]
    assert list(run["explanation"]["requests"]) == ["q1", "q2"]

    other = await server.conversation(start=True)
    assert (await server.call("DELETE", "/v1/users/a/42")).status == 204
    assert (await server.call("GET", chat)).status == 404
    assert (await server.call("DELETE", other)).status == 204
    assert (await server.get("/v1/runs"))["runs"] == []


async def test_a_repeated_message_runs_once_however_it_is_asked_for(serve, desk):
    first, second = await serve(), await serve()
    path, message = f"{await first.conversation()}/messages", {"text": BOTH, "message_id": "m1"}
    desk.hold("taxi")
    accepted = await first.call("POST", path, message, ASYNC)
    assert accepted.status == 202
    assert (await second.get(accepted.headers["Location"]))["status"] == "running"
    assert await second.post(path, message, ASYNC) == accepted.body

    waiting = asyncio.gather(first.post(path, message), second.post(path, message))
    async with first.stream(path, message) as events:
        desk.let_go("taxi")
        streamed = await up_to(events, "run_end")
    turns = [*await waiting, await first.post(path, message)]

    assert turns[0] == turns[1] == turns[2]
    assert [event.data for event in streamed] == turns[0]["events"]
    assert [event.data for event in await first.events(path, message)] == turns[0]["events"]
    assert desk.calls == ["spa", "taxi"]


async def test_a_second_message_is_refused_before_any_stream_starts(serve, desk):
    server = await serve()
    chat = await server.conversation()
    desk.hold("taxi")
    await server.post(f"{chat}/messages", {"text": BOTH}, ASYNC)

    for way in (None, STREAM, ASYNC):
        refused = await server.call("POST", f"{chat}/messages", {"text": "Hello?"}, way)
        assert (refused.status, refused.headers["Content-Type"]) == (
            409,
            "application/problem+json",
        )
        assert "Fan-out already in progress for this session" in refused.body["detail"]


async def test_messages_wait_their_turn_if_the_settings_say_so(serve, desk):
    desk.settings('[runtime]\non_busy = "wait"')
    server = await serve()
    chat = await server.conversation()
    desk.hold("taxi")
    await server.post(f"{chat}/messages", {"text": BOTH}, ASYNC)
    later = asyncio.create_task(server.post(f"{chat}/messages", {"text": "Hello?"}))

    async def in_line():
        return "fanfold_runs_under_way 2.0" in await server.get("/metrics")

    await until(in_line)
    desk.let_go("taxi")
    await later
    texts = [text for _, text in said(await server.get(chat))]
    assert (texts[0], texts[2:]) == (BOTH, ["Hello?", "You said: Hello?"])


async def test_a_cancelled_turn_is_stored_so_and_the_next_one_works(serve, desk):
    server = await serve()
    chat = await server.conversation()
    desk.hold("taxi")
    waiting = asyncio.create_task(server.post(f"{chat}/messages", {"text": BOTH}))
    await desk.reached("taxi")
    run = (await server.get(chat))["open_run"]

    for _ in range(2):
        assert (await server.post(f"/v1/runs/{run}/cancel"))["status"] == "cancelled"
    assert (await waiting)["status"] == "cancelled"
    assert (await server.post(f"{chat}/messages", {"text": "Hi"}))["reply"] == "You said: Hi"


async def test_erasing_a_conversation_stops_its_turn_and_its_followers(serve, desk):
    server = await serve()
    chat = await server.conversation()
    desk.hold("taxi")
    waiting = asyncio.create_task(server.call("POST", f"{chat}/messages", {"text": BOTH}))
    await desk.reached("taxi")

    async with server.stream(f"{chat}/events") as events:
        await server.call("DELETE", chat)
        assert "error" not in [event.type async for event in events]
    assert (await waiting).status == 409
    assert (await server.call("GET", chat)).status == 404
    assert (await server.get("/v1/runs"))["runs"] == []


async def test_a_person_finds_an_escalation_answers_it_and_ends_it(serve):
    server = await serve()
    calm = await server.conversation(start=True)
    chat = await server.conversation(variables={"angry": True, "room": "204"})
    assert (await server.post(f"{chat}/messages", {"text": "Awful"}))["status"] == "escalated"

    (listed,) = (await server.get("/v1/conversations?status=escalated"))["conversations"]
    call = listed["escalation"]
    assert (call["reason"], call["priority"]) == ("The guest is upset", "high")

    async with server.stream(f"{chat}/events?after=now") as events:
        await server.post(f"{chat}/human", {"text": "I am the manager."})
        heard = await up_to(events, "run_end")
    assert heard[-1].data["data"]["turn"]["reply"] == "I am the manager."
    assert said(await server.get(chat))[-1] == ("human", "I am the manager.")

    await server.post(f"{chat}/human", {"resolve": True})
    assert (await server.get("/v1/conversations?status=escalated"))["conversations"] == []
    assert (await server.call("POST", f"{calm}/human", {"text": "Hi"})).status == 409


async def test_a_sensitive_answer_is_hidden_in_all_that_is_read_out(serve, desk):
    desk.write("agents/Vault.agent.abl", VAULT)
    desk.write("fanfold.toml", 'entry = "Vault"')
    server = await serve()
    chat = await server.conversation(start=True)
    assert [q["text"] for q in (await server.get(chat))["questions"]] == ["Which code?"]

    streamed = await server.events(f"{chat}/messages", {"text": "swordfish-77"})
    run = f"/v1/runs/{streamed[0].data['data']['run']}"
    read = [streamed, await server.get(run), await server.events(f"{run}/events")]
    assert "swordfish" not in str(read)

    store = SqliteStore(desk.folder.parent / ".fanfold/store.db")
    assert await store.erase_runs(ended_before=time.time()) == 2
    await store.aclose()
    assert ("user", "[redacted]") in said(await server.get(chat))


async def test_any_python_string_comes_back(serve):
    server = await serve()
    odd = "nul \0 half \ud83d line\u2028\r\ndata: x\n\n<b>é😀"
    chat = await server.conversation(channel=odd, context={odd: odd}, variables={"v": odd})

    turn = await server.post(f"{chat}/messages", {"text": odd})
    streamed = await server.events(f"{chat}/messages", {"text": odd})
    transcript = await server.get(chat)

    assert (await server.get(f"/v1/runs/{turn['run']}"))["message"] == odd
    assert streamed[-1].data["data"]["turn"]["status"] == "active"
    assert (transcript["channel"], said(transcript)[0]) == (odd, ("user", odd))
