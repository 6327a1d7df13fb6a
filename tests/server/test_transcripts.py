from tests.server.desk import BOTH, REPLY
from tests.server.serving import ASYNC, until


def said(transcript):
    keys = ("id", "role", "text", "message_id", "pending")
    return [tuple(message[key] for key in keys) for message in transcript["messages"]]


async def test_a_message_is_listed_while_its_turn_runs(serve, desk):
    server = await serve()
    chat = await server.conversation(start=True)
    desk.hold("taxi")
    accepted = await server.post(f"{chat}/messages", {"text": BOTH, "message_id": "m1"}, ASYNC)

    welcome = ("1", "assistant", "Welcome.", None, False)
    assert said(await server.get(chat)) == [welcome, ("1+1", "user", BOTH, "m1", True)]

    desk.let_go("taxi")

    async def ended():
        return (await server.get(chat))["open_run"] is None

    await until(ended)
    transcript = await server.get(chat)
    assert said(transcript) == [
        welcome,
        ("2", "user", BOTH, "m1", False),
        ("3", "assistant", REPLY, None, False),
    ]
    assert [message["run"] for message in transcript["messages"][1:]] == [accepted["run"]] * 2


async def test_a_persons_message_is_stored_once_under_their_name(serve):
    server = await serve()
    chat = await server.conversation(variables={"angry": True})
    await server.post(f"{chat}/messages", {"text": "Hello", "message_id": "m1"})
    answer = {"text": "Sorry.", "resolve": True, "message_id": "m1", "author": "Ann"}

    assert await server.post(f"{chat}/human", answer) == await server.post(f"{chat}/human", answer)

    people = [each for each in (await server.get(chat))["messages"] if each["role"] == "human"]
    assert [(each["text"], each["author"], each["message_id"]) for each in people] == [
        ("Sorry.", "Ann", "m1")
    ]
    for other in ({"text": "Other words."}, {"message_id": "m2"}):
        assert (await server.call("POST", f"{chat}/human", answer | other)).status == 409


async def test_a_held_message_is_refused_by_a_later_escalation_or_conversation(serve):
    server = await serve()

    async def escalate():
        chat = await server.conversation(id="c", variables={"angry": True})
        await server.post(f"{chat}/messages", {"text": "Hello"})
        return await server.get(chat)

    async def status(route, **body):
        return (await server.call("POST", f"/v1/conversations/c/{route}", body)).status

    first = await escalate()
    await server.call("DELETE", "/v1/conversations/c")
    second = await escalate()

    assert await status("messages", text="Hi", instance=first["instance"]) == 404
    assert await status("human", text="Hi", instance=first["instance"]) == 404
    assert await status("human", resolve=True, since=first["escalation"]["since"]) == 409
    assert await server.get("/v1/conversations/c") == second
    own = {"instance": second["instance"], "since": second["escalation"]["since"]}
    assert [await status("human", resolve=True, message_id="r", **own) for _ in "12"] == [200] * 2
