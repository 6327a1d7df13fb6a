"""Pages of other sites, anonymous visitors, and the limits on what customers can spend."""

import asyncio

import pytest

from tests.server.customers import KEY, SITE, customer_of, history, holding, say
from tests.server.serving import Server

OPEN, MESSAGES = "/v1/sessions", "/v1/session/messages"
ALLOWED = "Access-Control-Allow-Origin"


def anonymous(desk, **limits):
    lines = [f"{name} = {value}" for name, value in limits.items()]
    desk.settings("\n".join(["[server]", f'origins = ["{SITE}"]', "anonymous = true", *lines]))


def through(*hops):
    return {"X-Forwarded-For": ", ".join(hops), "Origin": SITE}


def limit_of(answer, seconds=3600):
    assert (answer.status, answer.body["code"]) == (429, "rate_limited")
    assert 0 < int(answer.headers["Retry-After"]) <= seconds
    return answer.body["limit"]


async def test_only_listed_origins_get_cors_and_only_on_customers_routes(serve, desk):
    desk.settings('[server]\norigins = ["HTTPS://Shop.example:443/", "http://bücher.example:81"]')
    server = await serve(key=KEY)
    ann, nobody = await customer_of(server), holding(server, None)
    asks = {"Access-Control-Request-Method": "POST"}
    asks |= {"Access-Control-Request-Headers": "authorization, content-type, last-event-id"}

    for origin in (SITE, "http://xn--bcher-kva.example:81"):
        for path in (OPEN, MESSAGES, "/v1/session/events", "/v1/ag-ui"):
            allowed = await nobody.call("OPTIONS", path, headers=asks | {"Origin": origin})
            assert (allowed.status, allowed.headers[ALLOWED]) == (200, origin)
    for client, path, status in [
        (ann, "/v1/session", 200),
        (nobody, "/v1/session", 401),
        (nobody, "/web/view.js", 200),
    ]:
        answer = await client.call("GET", path, headers={"Origin": SITE})
        assert (answer.status, answer.headers[ALLOWED]) == (status, SITE)
        assert "Retry-After" in answer.headers["Access-Control-Expose-Headers"]
        assert "Access-Control-Allow-Credentials" not in answer.headers
    for method in ("GET", "OPTIONS"):
        answer = await server.call(method, "/v1/runs", headers=asks | {"Origin": SITE})
        assert ALLOWED not in answer.headers

    hi = {"id": "u", "role": "user", "content": "Hi"}
    for origin in ("null", "http://shop.example", f"{SITE}.other.example", f"{SITE}:8443", ""):
        for client, method, path, body in [
            (nobody, "OPTIONS", MESSAGES, None),
            (ann, "GET", "/v1/session", None),
            (ann, "POST", MESSAGES, {"text": "Hi"}),
            (ann, "POST", "/v1/ag-ui", {"threadId": ann.id, "runId": "r", "messages": [hi]}),
            (server, "POST", OPEN, {}),
        ]:
            refused = await client.call(method, path, body, asks | {"Origin": origin})
            assert (refused.status, ALLOWED in refused.headers) == (403, False), (origin, path)
    assert await history(ann) == []
    assert len((await server.get("/v1/conversations"))["conversations"]) == 1
    assert (await ann.call("GET", "/v1/session", headers={"Origin": server.url})).status == 200


@pytest.mark.parametrize(
    ("line", "key", "advice"),
    [
        (f'origins = ["{SITE}"]', None, "FANFOLD_API_KEY"),
        ('origins = ["*"]', KEY, "wildcard"),
        ('origins = ["shop.example"]', KEY, f'write it as "{SITE}"'),
        (f'origins = ["{SITE}/help"]', KEY, f'write "{SITE}"'),
        ('trusted_proxies = ["nginx"]', KEY, "not an IP address"),
    ],
)
async def test_unsafe_or_wrong_settings_stop_the_server_with_advice(desk, line, key, advice):
    desk.write("fanfold.toml", f"[server]\n{line}")
    server = Server(desk.folder, key=key)
    try:
        assert await server.ended() != 0
    finally:
        server.kill()
    assert advice in server.log and "Traceback" not in server.log


async def test_visitors_are_let_in_only_by_a_setting_and_can_claim_nothing(serve, desk):
    closed = await serve(key=KEY)
    assert (await holding(closed, None).call("POST", OPEN)).status == 401
    await closed.conversation(id="anns", user_id="ann")
    anonymous(desk)
    server = await serve(key=KEY)
    nobody = holding(server, None)

    claims = {"conversation": "anns", "user_id": "ann", "channel": "", "context": {}, "ttl": 9}
    for name, value in claims.items():
        assert (await nobody.call("POST", OPEN, {name: value})).status == 403
    assert (await nobody.call("POST", OPEN, {"variables": {"a": 1}})).status == 422
    assert (await holding(server, "wrong").call("POST", OPEN)).status == 401
    assert len((await server.get("/v1/conversations"))["conversations"]) == 1

    visitor = await customer_of(nobody)
    assert (await say(visitor, "Hi"))["reply"] == "You said: Hi"
    assert (await server.get(visitor.path))["user_id"] is None
    assert (await visitor.call("POST", OPEN, {"conversation": visitor.id})).status == 401
    assert (await holding(closed, visitor.key).call("GET", "/v1/session")).status == 401


async def test_new_tokens_are_limited_by_address_and_in_all_across_processes(serve, desk, store):
    proxies = '["127.0.0.1", "10.0.0.0/8"]'
    anonymous(
        desk, visitor_sessions_per_hour=2, anonymous_sessions_per_hour=7, trusted_proxies=proxies
    )
    servers = await asyncio.gather(*(serve(key=KEY, env=store) for _ in range(2)))

    async def opened(headers):
        calls = (
            holding(servers[number % 2], None).call("POST", OPEN, None, each)
            for number, each in enumerate(headers)
        )
        answers = await asyncio.gather(*calls)
        refused = [limit_of(each) for each in answers if each.status != 201]
        return len(answers) - len(refused), set(refused)

    own = (2, {"visitor_sessions_per_hour"})
    assert await opened(through(f"192.0.2.{n}", "203.0.113.5", "10.1.1.1") for n in range(8)) == own
    assert await opened(through(f"[2001:db8::{n}]:443") for n in range(8)) == own
    many = [through(f"198.51.100.{n}") for n in range(8)]
    assert await opened(many) == (3, {"anonymous_sessions_per_hour"})
    assert len((await servers[0].get("/v1/conversations"))["conversations"]) == 7
    assert await history(await customer_of(servers[0])) == []


async def test_a_forwarded_address_is_not_believed_from_a_stranger(serve, desk, tmp_path):
    anonymous(desk, visitor_sessions_per_hour=1)
    server = await serve(key=KEY)
    await holding(server, None).post(OPEN, None, through("203.0.113.5"))
    assert "trusted_proxies" in server.log
    server.kill()
    nobody = holding(await serve(key=KEY), None)
    refused = await nobody.call("POST", OPEN, None, through("203.0.113.6"))
    assert (limit_of(refused), refused.headers[ALLOWED]) == ("visitor_sessions_per_hour", SITE)


async def test_messages_are_limited_before_any_model_is_called(serve, desk, endpoint):
    limits = {"visitor_messages_per_hour": 3, "anonymous_messages_per_hour": 4}
    anonymous(desk, messages_per_minute=2, trusted_proxies='["127.0.0.1"]', **limits)
    server = await serve(key=KEY)
    one, two, three = [await customer_of(holding(server, None)) for _ in range(3)]

    async def send(client, id, address="203.0.113.5"):
        return await client.call("POST", MESSAGES, {"text": id, "message_id": id}, through(address))

    for id in ("a", "a", "b", "a"):
        assert (await send(one, id)).status == 200
    assert limit_of(await send(one, "c"), 60) == "messages_per_minute"
    assert (await send(two, "c")).status == 200
    assert limit_of(await send(two, "d")) == "visitor_messages_per_hour"
    assert (await send(two, "d", "203.0.113.6")).status == 200
    assert limit_of(await send(three, "e", "203.0.113.7")) == "anonymous_messages_per_hour"
    assert (len(endpoint.prompts), await history(three)) == (4, [])

    ann = await customer_of(server)
    assert [(await send(ann, id)).status for id in "abc"] == [200, 200, 429]
    renewed = await customer_of(server, conversation=ann.id)
    assert (await send(renewed, "c")).status == 429
    await server.post(f"{ann.path}/messages", {"text": "An operator has no limit"})
