"""What a chat window needs to hold a customer's messages back, and send them later."""

import pytest

KEY = "an-operators-key"
CABS = """\
AGENT: Cabs
GOAL: "Book cabs"
TOOLS:
  taxi() -> object
    description: "Book a cab"
    side_effects: true
    confirm: {confirm}
FLOW:
  book:
    REASONING: false
    CALL: taxi
    RESPOND: "Booked."
    THEN: wait
  wait:
    REASONING: false
    ON_INPUT:
      - IF: input != ""
        THEN: book
"""


async def bearer(server, **fields):
    return {"Authorization": f"Bearer {(await server.post('/v1/sessions', fields))['token']}"}


@pytest.mark.parametrize(("confirm", "text", "booked"), [("always", "Yes", 0), ("never", "Cab", 1)])
async def test_a_message_written_before_a_reply_neither_approves_nor_repeats(
    serve, desk, confirm, text, booked
):
    for path in (desk.folder / "agents").iterdir():
        path.unlink()
    desk.write("agents/cabs.agent.abl", CABS.format(confirm=confirm))
    desk.write("fanfold.toml", "")
    server = await serve(key=KEY)
    ann = await bearer(server)

    await server.post("/v1/session/messages", {"text": "Cab", "seen": 0}, ann)
    await server.post("/v1/session/messages", {"text": text, "seen": 0}, ann)
    assert len(desk.calls) == booked
    await server.post("/v1/session/messages", {"text": text, "seen": 4}, ann)
    assert len(desk.calls) == booked + 1


async def test_a_stream_tells_which_tokens_are_of_one_conversation(serve):
    server = await serve(key=KEY)

    async def name(**fields):
        headers = await bearer(server, **fields)
        async with server._request("GET", "/v1/session/events", None, headers) as stream:
            return stream.headers["Fanfold-Conversation"]

    first = await name(conversation="c", user_id="ann")
    assert await name(conversation="c") == first
    assert await name(conversation="d", user_id="ann") != first
    await server.call("DELETE", "/v1/conversations/c")
    assert await name(conversation="c", user_id="bob") != first
