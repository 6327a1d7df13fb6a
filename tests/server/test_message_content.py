"""What a message holds beside its text: a reply's rich content, and a customer's files."""

import json

import pytest

from tests.server.customers import KEY, customer_of, say
from tests.server.rentals import BIKES, write_rentals

PHOTO = {"id": "f_1", "mime_type": "image/png"}


@pytest.fixture
async def served(serve, tmp_path, store):
    server = await serve(folder=write_rentals(tmp_path / "rentals"), key=KEY, env=store)
    customer = await customer_of(server)
    await customer.post("/v1/session/start")
    return server, customer


async def test_a_token_reads_only_the_content_that_is_there_to_be_shown(served):
    server, ann = served
    replies = [await say(ann, "figures"), await say(ann, "cards")]
    table = replies[0]["rich_content"][0]["formats"]["table"]
    assert table["rows"] == [{"name": each["name"], "price": each["price"]} for each in BIKES]
    messages = (await ann.get("/v1/session"))["messages"]
    stored = [messages[at]["rich_content"] for at in (2, 4)]
    assert stored == [each["rich_content"] for each in replies]
    assert "rich_content" not in messages[0]
    transcript = await server.get(ann.path)
    for private in ("margin-4", "for-slack-only", "hidden-c1"):
        assert private in json.dumps(transcript)
        assert private not in json.dumps([replies, messages])


async def test_only_the_operator_can_pass_a_file(served):
    server, ann = served
    [question] = (await say(ann, "claim"))["questions"]
    assert question["kind"] == "attachment"
    body, path = {"attachments": [PHOTO], "message_id": "m"}, f"{ann.path}/messages"
    assert (await ann.call("POST", "/v1/session/messages", body)).status == 422
    for wrong in ([PHOTO] * 11, [{"id": "f_1"}], [PHOTO | {"mime_type": "png"}], PHOTO):
        assert (await server.call("POST", path, {"attachments": wrong})).status == 422

    first, again = [await server.post(path, body) for _ in range(2)]
    assert (first["reply"].startswith("Got it."), again["run"]) == (True, first["run"])
    other = body | {"attachments": [PHOTO | {"id": "f_2"}]}
    assert (await server.call("POST", path, other)).status == 409
    assert (await server.get(ann.path))["messages"][-2]["attachments"] == [PHOTO]
    assert "f_1" not in json.dumps(await ann.get("/v1/session"))
