"""A customer holds a conversation with a token, and reads only what they were shown."""

import asyncio
import json

import pytest

from fanfold.stores.urls import open_store
from tests.server.customers import KEY, customer_of, escalated, history, holding, say, shop
from tests.server.desk import BOTH, REPLY
from tests.server.serving import STREAM, until, up_to

MESSAGES, EVENTS, FEEDBACK = (f"/v1/session/{end}" for end in ("messages", "events", "feedback"))
IDLE = {"status": "active", "questions": [], "actions": []}


def told(events):
    messages = (event.data for event in events if event.type == "message")
    return [(each["role"], each["text"], each["pending"]) for each in messages]


async def until_idle(events):
    taken = await up_to(events, "state")
    while taken[-1].data["busy"]:
        taken += await up_to(events, "state")
    return taken


async def test_a_customer_is_welcomed_and_answered_and_sees_nothing_of_how(serve, desk):
    server = await serve(key=KEY)
    ann = await customer_of(server, user_id="ann", channel="web", context={"tier": "platinum"})
    assert await ann.get("/v1/session") == IDLE | {"messages": []}
    for _ in range(2):
        assert await ann.post("/v1/session/start") == IDLE | {"reply": "Welcome."}

    assert await say(ann, BOTH, message_id="m1") == IDLE | {"reply": REPLY}
    *pieces, last = await ann.events(MESSAGES, {"text": "Thanks a lot"})
    assert (last.type, last.data) == ("reply", IDLE | {"reply": "You said: Thanks a lot"})
    assert {(each.type, *each.data) for each in pieces} <= {("text", "text")}
    assert "".join(each.data["text"] for each in pieces) == last.data["reply"]
    assert await ann.post("/v1/session/start") == IDLE | {"reply": ""}

    session = await ann.call("GET", "/v1/session")
    assert session.headers["Cache-Control"] == "no-store"
    first = session.body["messages"][1]
    assert first == {"id": "2", "role": "user", "text": BOTH, "at": first["at"]} | {
        "message_id": "m1",
        "author": None,
        "pending": False,
    }
    assert len(session.body["messages"]) == 5
    for word in ("Desk", "Spa", "Taxi", "platinum", "concierge", '"r_'):
        assert word not in json.dumps(session.body)
    operators = await server.get(ann.path)
    assert (operators["user_id"], operators["channel"]) == ("ann", "web")


async def test_a_question_and_a_confirmation_are_answered_and_outlive_a_reload(serve, desk):
    shop(desk)
    ann = await customer_of(await serve(key=KEY))
    asked = await say(ann, "I want a refund")
    assert [(q["text"], q["kind"]) for q in asked["questions"]] == [("Which order?", "field")]
    asked = await say(ann, "1042")
    assert [each["label"] for each in asked["actions"]] == ["Yes", "No"]
    session = await ann.get("/v1/session")
    assert (session["questions"], session["actions"]) == (asked["questions"], asked["actions"])
    assert "Refunder" not in str([asked, session])

    for _ in range(2):
        done = await say(ann, "Yes", reply_to=asked["actions"][0]["id"], message_id="yes")
        assert done == IDLE | {"status": "completed", "reply": "Refunded."}
    assert desk.calls == ["refund"]


async def test_a_message_sent_again_joins_its_turn_at_any_process(serve, desk):
    first, second = await asyncio.gather(serve(key=KEY), serve(key=KEY))
    ann, message = await customer_of(first), {"text": BOTH, "message_id": "m1"}
    there = holding(second, ann.key)
    desk.hold("taxi")
    async with ann.stream(MESSAGES, message):
        await desk.reached("taxi")
    [pending] = (await there.get("/v1/session"))["messages"]
    assert (pending["text"], pending["message_id"], pending["pending"]) == (BOTH, "m1", True)

    busy = await there.call("POST", MESSAGES, {"text": "Hello?"}, STREAM)
    assert (busy.status, busy.body["code"]) == (409, "conversation_busy")
    assert "Fan-out" not in busy.body["detail"]
    async with ann.stream(MESSAGES, message) as one, there.stream(MESSAGES, message) as other:
        desk.let_go("taxi")
        for events in (one, other):
            assert [event.data for event in await up_to(events, "reply")] == [
                IDLE | {"reply": REPLY}
            ]
    changed = await ann.call("POST", MESSAGES, message | {"text": "Other"})
    assert (changed.status, changed.body["code"]) == (409, "changed_run")
    assert "r_" not in changed.body["detail"]
    assert await history(there) == [("user", BOTH), ("assistant", REPLY)]
    assert desk.calls == ["spa", "taxi"]


async def test_a_turn_outlives_a_killed_server_and_its_reply_is_told_once(serve, desk):
    server = await serve(key=KEY)
    ann = await customer_of(server)
    desk.hold("taxi")
    async with ann.stream(MESSAGES, {"text": BOTH}):
        await desk.reached("taxi")
        server.kill()
    desk.let_go("taxi")
    ann = holding(await serve(key=KEY), ann.key)

    async def answered():
        return await history(ann) == [("user", BOTH), ("assistant", REPLY)]

    await until(answered)
    assert (await say(ann, "Thanks"))["reply"] == "You said: Thanks"


async def test_a_confirmation_that_only_an_operator_has_read_cannot_be_approved(serve, desk):
    shop(desk)
    desk.write("tools.py", (desk.folder / "tools.py").read_text() + "\nlook = refund\n")
    source = (desk.folder / "agents/shop.agent.abl").read_text()
    source = source.replace("FLOW:", "  look(order: number) -> object\nFLOW:")
    desk.write(
        "agents/shop.agent.abl",
        source.replace(
            "    THEN: pay", "    CALL: look\n      WITH:\n        order: 1\n    THEN: pay"
        ),
    )
    server = await serve(key=KEY)
    for looked, reads in enumerate((False, True), 1):
        ann = await customer_of(server)
        await say(ann, "I want a refund")
        desk.hold("refund")
        async with ann.stream(MESSAGES, {"text": "1042"}):
            await desk.reached("refund", looked)
        await server.get("/healthz")  # by when it has seen the connection close
        desk.let_go("refund")

        async def asked(ann=ann):
            return (await server.get(ann.path))["actions"]

        await until(asked)
        if reads:
            await history(ann)
        assert ((await say(ann, "yes"))["reply"] == "Refunded.") == reads


async def test_the_event_stream_tells_messages_and_goes_on_from_where_it_broke(serve, desk):
    ann = await customer_of(await serve(key=KEY))
    await say(ann, "Hi")
    async with ann.stream(EVENTS) as events:
        [start] = await up_to(events, "state")
        assert start.data == IDLE | {"busy": False}
        desk.hold("taxi")
        sending = asyncio.create_task(say(ann, BOTH))
        during = await up_to(events, "state")
        assert (told(during), during[-1].data["busy"]) == ([("user", BOTH, True)], True)
        desk.let_go("taxi")
        turn = [("user", BOTH, False), ("assistant", REPLY, False)]
        assert told(await until_idle(events)) == turn
        await sending

    async with ann.stream(EVENTS, headers={"Last-Event-ID": start.id}) as events:
        assert told(await up_to(events, "state")) == turn
    async with ann.stream(f"{EVENTS}?after=0") as events:
        assert len(told(await up_to(events, "state"))) == 4
    assert (await ann.call("GET", f"{EVENTS}?after=x")).status == 400


async def test_a_persons_answer_reaches_the_customer_without_the_reason(serve):
    server, other = await asyncio.gather(serve(key=KEY), serve(key=KEY))
    ann = await escalated(server)
    async with ann.stream(EVENTS) as events:
        heard = await up_to(events, "state")
        answer = {"text": "Sam here.", "author": "Sam", "message_id": "ticket-7"}
        await other.post(f"{ann.path}/human", answer)
        while ("human", "Sam here.", False) not in told(heard):
            heard += await up_to(events, "state")
    session = await ann.get("/v1/session")
    assert (session["status"], session["messages"][-1]["author"]) == ("escalated", "Sam")
    for word in ("upset", "high", "room", "ticket-7"):
        assert word not in str([heard, session])


async def test_a_failure_is_told_without_its_cause(serve, desk):
    shop(desk)
    desk.damage("refund")
    ann = await customer_of(await serve(key=KEY))
    for text in ("I want a refund", "1042"):
        await say(ann, text)
    heard = [await ann.events(MESSAGES, {"text": "yes"}), await ann.get("/v1/session")]
    assert heard[0][-1].data["reply"]
    for word in ("broken", "RuntimeError", "Refunder"):
        assert word not in str(heard)


async def test_an_agent_that_lacks_a_model_does_not_tell_customers_how_to_set_one(serve, desk):
    shop(desk)
    desk.write("agents/shop.agent.abl", 'AGENT: Helper\nGOAL: "Help"\n')
    ann = await customer_of(await serve(key=KEY))
    heard = [await ann.events(MESSAGES, {"text": "Hi"}), await ann.get("/v1/session")]
    assert heard[0][-1].data["reply"]
    assert "model" not in str(heard).lower()


@pytest.mark.parametrize(
    ("context", "expected"),
    [({}, "de-CH"), ({"language": "fr"}, "fr"), ({"locale": "es-MX"}, None)],
)
async def test_the_browsers_language_is_kept_unless_one_was_set(serve, desk, context, expected):
    desk.settings(f'store = "sqlite:///{desk.folder}/store.db"')
    ann = await customer_of(await serve(key=KEY), context=context)
    for header in ("*, x;q=oops", "en;q=0.5, de-CH", "it"):
        await ann.post(MESSAGES, {"text": "Hi"}, {"Accept-Language": header})
    store = open_store(f"sqlite:///{desk.folder}/store.db")
    profile = json.loads((await store.conversation(ann.id)).profile)
    await store.aclose()
    assert profile["context"].get("language") == expected


async def test_feedback_is_kept_by_turn_and_erased_with_the_conversation(serve):
    server = await serve(key=KEY)
    ann, bob = await customer_of(server), await customer_of(server)
    assert (await ann.call("POST", FEEDBACK, {"helpful": True})).status == 409
    for text in ("One", "Two"):
        await say(ann, text)
    for given in (
        {"helpful": True},
        {"helpful": False, "comment": f"No use. {KEY}"},
        {"helpful": True, "message": "2"},
    ):
        assert (await ann.call("POST", FEEDBACK, given)).status == 204
    assert (await ann.call("POST", FEEDBACK, {"helpful": True, "message": "1"})).status == 404
    assert (await bob.call("POST", FEEDBACK, {"helpful": False, "message": "2"})).status == 404

    kept = await server.get(ann.path)
    assert [(each["run"], each["helpful"], each["comment"]) for each in kept["feedback"]] == [
        (kept["messages"][3]["run"], False, "No use. [redacted]"),
        (kept["messages"][1]["run"], True, None),
    ]
    await server.call("DELETE", ann.path)
    assert (await server.get(await server.conversation(id=ann.id)))["feedback"] == []


async def test_bad_requests_get_their_cause_and_change_nothing(serve, desk):
    desk.settings("[limits]\nmessage_chars = 50")
    server = await serve(key=KEY)
    ann = await customer_of(server, user_id="ann", channel="web")
    for client, path, body, status, word in [
        (ann, MESSAGES, {"text": " "}, 422, "empty"),
        (ann, MESSAGES, {"text": 5}, 422, "`text`"),
        (ann, MESSAGES, {"text": "x" * 51}, 413, "50"),
        (ann, MESSAGES, {"text": "Hi", "context": {"tier": "gold"}}, 422, "`context`"),
        (ann, MESSAGES, {"text": "Hi", "user_id": "bob"}, 422, "`user_id`"),
        (ann, MESSAGES, {"text": "Hi", "message_id": "\0start"}, 422, "`message_id`"),
        (ann, MESSAGES, {"reply_to": "x" * 1001}, 422, "`reply_to`"),
        (ann, "/v1/session/start", {"variables": {}}, 422, "`variables`"),
        (ann, FEEDBACK, {"helpful": "yes"}, 422, "`helpful`"),
        (ann, FEEDBACK, {"helpful": True, "comment": "x" * 2001}, 422, "`comment`"),
        (server, "/v1/sessions", {"ttl": 0}, 422, "`ttl`"),
        (server, "/v1/sessions", {"ttl": 10**400}, 422, "`ttl`"),
        (server, "/v1/sessions", {"ttl": 31 * 86_400}, 422, "2,592,000"),
        (server, "/v1/sessions", {"conversation": "a/b"}, 422, "`conversation`"),
        (server, "/v1/sessions", {"conversation": ann.id, "user_id": "bob"}, 409, "user"),
        (server, "/v1/sessions", {"conversation": ann.id, "channel": "sms"}, 409, "channel"),
    ]:
        refused = await client.call("POST", path, body)
        assert (refused.status, word in refused.body["detail"]) == (status, True), refused.body
    assert (await server.get("/v1/runs"))["runs"] == []
    assert len((await server.get("/v1/conversations"))["conversations"]) == 1
    assert "Traceback" not in server.log
