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
