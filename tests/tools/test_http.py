import asyncio
import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from aiohttp import web

from fanfold.engine.errors import StepError
from fanfold.engine.limits import Limits
from fanfold.engine.redaction import scrub
from fanfold.engine.run import Caller
from fanfold.settings import load_settings
from fanfold.tools.bindings import Webhook
from fanfold.tools.remote import Remotes
from tests.tools import servers
from tests.tools.running import call
from tests.tools.servers import status

serve = servers.serve

AWKWARD = 'a", "admin": true, "b": "</q>]]>&role=x #?{{config.KEY}} {id} \\ é\r\n'


@pytest.fixture
async def remotes(monkeypatch):
    monkeypatch.setenv("KEY", "s3cret/key+12345")
    remotes = Remotes({"TEAM": "support"})
    yield remotes
    await remotes.aclose()


@pytest.fixture
def http(remotes, tmp_path):
    def make(endpoint, parameters="", method="GET", **keys):
        table = {"endpoint": endpoint, "method": method, "retry_delay": "1ms", **keys}
        binding = load_settings(tmp_path, {"tools": {"orders": table}}).tools["orders"]
        return remotes.tool("orders", binding, parameters.split())

    return make


async def hang(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("written", "value", "is_secret"),
    [
        ("config.SHOP_URL", "https://api2.shop.example:8443/rest/v2/", False),
        ("env.SHOP_REGION", "eu-central-1", False),
        ("config.SHOP_URL", "https://ada:pelican@shop.example", True),
        ("config.SHOP_URL", "https://shop.example/?sig=pelican", True),
        ("config.SHOP_URL", "https://shop.example/in/T01AB2CD3/x9Kq7Lm2", True),
        ("config.ALERT_WEBHOOK", "https://alerts.example/our-topic", True),
        ("config.CRM", "correct-horse-battery", True),
        ("secrets.SHOP_REGION", "eu-central-2", True),
    ],
)
async def test_a_value_from_the_environment_is_a_secret_unless_it_plainly_names_a_place(
    serve, http, monkeypatch, written, value, is_secret
):
    monkeypatch.setenv(written.partition(".")[2], value)
    await call(http((await serve()).url, query_params={"from": f"{{{{{written}}}}}"}))
    assert (scrub(value) != value) == is_secret


async def test_get_fills_the_path_and_sends_the_rest_as_the_query(serve, http):
    server = await serve()
    tool = http(
        server.url + "/orders/{id}?v=2",
        "id tags rush note v",
        query_params={"team": "{{config.TEAM}}"},
    )
    arguments = {"id": "10 42?#%", "tags": ["a", "b&c"], "rush": True, "note": None, "v": 3}
    assert (await call(tool, arguments)).result == {"ok": True}
    (seen,) = server.seen
    assert seen.path == "/orders/10%2042%3F%23%25?v=2&team=support&tags=a&tags=b%26c&rush=true"
    assert "Idempotency-Key" not in seen.headers
    assert not tool.side_effects


@pytest.mark.parametrize("value", ["", " ", ".", "..", "a/b", "../x", "a\\b", None, "\ud83d"])
async def test_an_argument_cannot_add_or_remove_a_path_segment(serve, http, value):
    server = await serve()
    called = await call(http(server.url + "/orders/{id}/status", "id"), {"id": value})
    assert (called.failure.code, server.seen) == ("validation_error", [])


@pytest.mark.parametrize("endpoint", ["{base}{{id}}", "{base}{{id}}/x", "http://{{{{id}}}}/x"])
async def test_an_argument_cannot_choose_the_host(serve, http, endpoint):
    server, other = await serve(), await serve()
    value = other.url.removeprefix("http://")
    tool = http(endpoint.format(base=server.url), "id")
    for argument in (value, f"@{value}"):
        assert "in its host" in (await call(tool, {"id": argument})).failure.message
    assert server.seen == other.seen == []


async def test_an_argument_cannot_add_a_header_or_a_cookie(serve, http):
    server = await serve()
    tool = http(server.url, "who", headers={"X-Who": "{{who}}", "Cookie": "who={who}"})
    assert (await call(tool, {"who": "a\r\nX-Admin: 1"})).failure.code == "validation_error"
    assert (await call(tool, {"admin": "1"})).failure.code == "validation_error"
    await call(tool, {"who": "a; admin=1"})
    (seen,) = server.seen
    assert (seen.headers["X-Who"], seen.headers["Cookie"]) == ("a; admin=1", "who=a%3B%20admin%3D1")


@pytest.mark.parametrize(
    ("kind", "template", "read"),
    [
        ("json", None, json.loads),
        ("json", '{"q": "{{q}}"}', json.loads),
        ("json", '{"q":{{input.q}}}', json.loads),
        ("form", None, lambda body: {k: v for k, (v,) in parse_qs(body).items()}),
        ("form", "q={q}\n", lambda body: {k: v for k, (v,) in parse_qs(body).items()}),
        ("xml", None, lambda body: {e.tag: e.text for e in ElementTree.fromstring(body)}),
        ("xml", '<r q="{{q}}"/>', lambda body: ElementTree.fromstring(body).attrib),
        ("text", "{{q}}", lambda body: {"q": body}),
    ],
)
async def test_an_argument_stays_one_value_of_the_body(serve, http, kind, template, read):
    server = await serve()
    await call(http(server.url, "q", "POST", body_type=kind, body=template), {"q": AWKWARD})
    (seen,) = server.seen
    assert read(seen.body) == {"q": AWKWARD}
    assert kind in seen.headers["Content-Type"]


async def test_an_object_key_cannot_become_xml_markup(serve, http):
    server = await serve()
    called = await call(http(server.url, "q", "POST", body_type="xml"), {"q": {"a><b": 1}})
    assert (called.failure.code, server.seen) == ("validation_error", [])


async def test_no_body_mode_moves_arguments_to_the_query(serve, http):
    server = await serve()
    await call(http(server.url, "id", "POST", body_mode="none"), {"id": 7})
    assert [(seen.path, seen.body) for seen in server.seen] == [("/?id=7", "")]


@pytest.mark.parametrize(
    ("keys", "header", "value"),
    [
        (
            {"auth": "bearer", "auth_config": {"token": "{{config.KEY}}"}},
            "Authorization",
            "Bearer ",
        ),
        ({"auth": "bearer"}, "Authorization", "Bearer "),
        ({"auth": "api_key"}, "X-API-Key", ""),
        ({"auth": "api_key", "auth_config": {"header_name": "X-Key"}}, "X-Key", ""),
        ({"auth": "custom", "headers": {"X-Sign": "v1 {{config.KEY}}"}}, "X-Sign", "v1 "),
    ],
)
async def test_a_secret_is_sent_and_never_traced(serve, http, monkeypatch, keys, header, value):
    secret = "s3cret/key+12345"
    monkeypatch.setenv("ORDERS_TOKEN", secret)
    monkeypatch.setenv("ORDERS_API_KEY", secret)
    server = await serve(status(500, f"bad {secret}"), web.json_response({"echo": secret}))
    called = await call(http(server.url, retry=1, **keys))
    assert server.seen[0].headers[header] == value + secret
    assert called.result == {"echo": secret}
    assert "s3cret" not in called.trace


@pytest.mark.parametrize(
    ("secret", "keys"),
    [
        ("written-1", {"headers": {"Authorization": "Basic written-1"}}),
        (
            "written-2",
            {"auth": "custom", "auth_config": {"token": "written-2", "header_name": "X"}},
        ),
    ],
)
async def test_a_credential_written_out_in_the_binding_is_a_secret_too(serve, http, secret, keys):
    server = await serve(status(401, f"unknown: {secret}"))
    called = await call(http(server.url, **keys))
    assert called.failure.message == "orders got HTTP 401: unknown: [redacted]"


async def test_a_missing_secret_is_named(serve, http):
    server = await serve()
    called = await call(http(server.url, headers={"X-Key": "{{config.NOT_SET_ANYWHERE}}"}))
    assert "set the environment variable NOT_SET_ANYWHERE" in called.failure.message


async def test_a_client_token_is_shared_and_replaced_when_refused(serve, http):
    tokens = await serve(*[web.json_response({"access_token": f"token-no-{n}"}) for n in (1, 2)])
    server = await serve(status(200), status(200), status(401))
    config = {"token_url": tokens.url, "client_id": "me", "client_secret": "{{config.KEY}}"}
    tool = http(server.url, auth="oauth2_client", auth_config=config | {"scopes": ["a", "b"]})
    await asyncio.gather(call(tool), call(tool))
    assert (await call(tool)).result == {"ok": True}
    assert [seen.headers["Authorization"][-1] for seen in server.seen] == ["1", "1", "1", "2"]
    assert parse_qs(tokens.seen[0].body) == {
        "grant_type": ["client_credentials"],
        "client_id": ["me"],
        "client_secret": ["s3cret/key+12345"],
        "scope": ["a b"],
    }


async def test_a_user_token_comes_from_the_host(serve, http):
    server = await serve(web.json_response({"echo": "users-own-token"}))
    tool = http(server.url + "/{{caller.user_id}}", auth="oauth2_user")
    assert (await call(tool)).failure.code == "auth_failure"
    called = await call(tool, caller=Caller("42", context={"access_token": "users-own-token"}))
    (seen,) = server.seen
    assert (seen.path, seen.headers["Authorization"]) == ("/42", "Bearer users-own-token")
    assert "users-own-token" not in called.trace


async def test_retries_share_one_idempotency_key(serve, http):
    server = await serve(status(503), status(429), hang)
    tool = http(server.url, method="POST", retry=3, timeout="300ms", idempotent=True)
    assert (await call(tool, side_effects=True)).result == {"ok": True}
    await call(tool, run="r2")
    keys = [seen.headers["Idempotency-Key"] for seen in server.seen]
    assert keys == [keys[0]] * 4 + [keys[4]] != [keys[0]] * 5


async def test_a_post_is_retried_only_until_it_may_have_acted(serve, http):
    server = await serve(status(503), status(429), status(504))
    failure = (await call(http(server.url, method="POST", retry=5))).failure
    assert (failure.code, len(server.seen)) == ("in_doubt", 3)


@pytest.mark.parametrize(
    ("answer", "retry", "code", "tries"),
    [
        (401, 2, "auth_failure", 1),
        (403, 2, "auth_failure", 1),
        (404, 2, "http_error", 1),
        (429, 1, "rate_limit", 2),
        (500, 0, "server_error", 1),
    ],
)
async def test_a_refusal_has_a_code_and_few_are_retried(serve, http, answer, retry, code, tries):
    server = await serve(*[status(answer, "no") for _ in range(3)])
    failure = (await call(http(server.url, retry=retry))).failure
    assert (failure.code, failure.message) == (code, f"orders got HTTP {answer}: no")
    assert len(server.seen) == tries


async def test_delays_follow_the_policy_and_the_server(serve, http):
    server = await serve(*[status(500) for _ in range(3)], status(429, **{"Retry-After": "0.05"}))
    policy = {"initial_delay_ms": 2, "multiplier": 3, "max_delay_ms": 10, "max_retries": 4}
    called = await call(http(server.url, retry_policy=policy))
    assert [e.data["delayMs"] for e in called.events if e.type == "step_retry"] == [2, 6, 10, 50]


async def test_silence_and_absence_have_their_own_codes(serve, http):
    server = await serve(hang)
    assert (await call(http(server.url, timeout="50ms"))).failure.code == "timeout"
    await server.stop()
    assert (await call(http(server.url))).failure.code == "network_error"


async def test_a_redirect_keeps_credentials_only_on_the_same_host(serve, http):
    other = await serve()
    server = await serve(status(302, Location="/moved"), status(302, Location=other.url + "/file"))
    called = await call(http(server.url, headers={"X-Sign": "{{config.KEY}}"}))
    assert called.result == {"ok": True}
    assert [seen.headers.get("X-Sign") for seen in server.seen] == ["s3cret/key+12345"] * 2
    assert [(seen.path, seen.headers.get("X-Sign")) for seen in other.seen] == [("/file", None)]


async def test_a_body_or_a_key_in_the_query_is_not_redirected_to_another_host(serve, http):
    other = await serve()

    async def forward(request):
        return status(307, Location=other.url + request.raw_path)

    server = await serve(forward, forward)
    for tool in (
        http(server.url, method="POST"),
        http(server.url, query_params={"key": "{{config.KEY}}"}),
    ):
        assert "another host" in (await call(tool)).failure.message
    assert other.seen == []


async def test_cookies_do_not_pass_from_one_call_to_the_next(serve, http):
    server = await serve(status(200, **{"Set-Cookie": "user=ann"}))
    tool = http(server.url.replace("127.0.0.1", "localhost"))
    await call(tool)
    await call(tool)
    assert "Cookie" not in server.seen[1].headers


async def test_an_endless_answer_is_cut_off_at_the_limit(serve, http):
    async def endless(request):
        response = web.StreamResponse()
        response.enable_compression()
        await response.prepare(request)
        while True:
            await response.write(bytes(range(256)) * 256)
            await asyncio.sleep(0)

    server = await serve(endless)
    called = await call(http(server.url), limits=Limits(tool_result_bytes=100_000))
    assert "`tool_result_bytes`" in called.failure.message


async def test_answers_that_are_not_json(serve, http):
    latin = web.Response(text="café", charset="latin-1")
    broken = web.Response(text='{"a": ', content_type="application/json")
    tool = http((await serve(status(204), latin, broken)).url)
    assert [(await call(tool)).result for _ in range(2)] == [{}, "café"]
    assert "broken JSON" in (await call(tool)).failure.message


async def test_the_rate_limit_refuses_calls_past_it(serve, http):
    server = await serve()
    tool = http(server.url, rate_limit=2)
    failures = [(await call(tool)).failure for _ in range(3)]
    assert [failure and failure.code for failure in failures] == [None, None, "rate_limit"]
    assert len(server.seen) == 2


async def test_the_breaker_opens_on_failures_in_a_row_and_closes_after_a_probe(serve, http):
    server = await serve(status(500), status(404), status(500), hang)
    tool = http(server.url, timeout="200ms", circuit_breaker={"threshold": 2, "resetMs": 400})
    codes = [(await call(tool)).failure.code for _ in range(5)]
    assert codes == ["server_error", "http_error", "server_error", "timeout", "circuit_open"]
    await asyncio.sleep(0.4)
    assert [(await call(tool)).failure for _ in range(2)] == [None, None]


async def test_a_webhook_posts_the_payload_and_reports_a_failure(serve, remotes):
    server = await serve(status(200), status(503), hang)
    hook = Webhook(server.url, {"Authorization": "Bearer {{config.KEY}}"}, timeout=0.3)
    tell = remotes.webhook("desk", hook)
    payload = {"reason": "é", "idempotency_key": "k1"}
    await tell(payload)
    assert json.loads(server.seen[0].body) == payload
    assert server.seen[0].headers["Idempotency-Key"] == "k1"
    assert server.seen[0].headers["Authorization"] == "Bearer s3cret/key+12345"
    for message in ("connection desk got HTTP 503", "connection desk timed out"):
        with pytest.raises(StepError, match=message):
            await tell({})
