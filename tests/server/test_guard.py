import re
import socket
from pathlib import Path

import pytest
from yarl import URL

from tests.server.desk import BOTH
from tests.server.serving import ASYNC, STREAM, Server

KEY = "an-operators-key"
PROBLEM = "application/problem+json"


async def test_with_a_key_every_route_needs_it_but_health_and_the_console(serve):
    server = await serve(key=KEY)
    described = (await server.get("/openapi.json"))["paths"]
    routes = [(m, re.sub("{.*?}", "x", path)) for path, each in described.items() for m in each]
    guarded = [route for route in routes if route[1].startswith(("/v1/", "/metrics"))]
    assert len(guarded) >= 15

    for wrong in ("", KEY, f"Basic {KEY}", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}", "Bearer é"):
        for method, path in [*guarded, ("get", "/openapi.json"), ("get", "/nowhere")]:
            answer = await server.call(method, path, headers={"Authorization": wrong})
            assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), path

    anywhere = {"Authorization": f"bearer {KEY}", "Host": "desk.example"}
    assert (await server.call("GET", "/v1/runs", headers=anywhere)).status == 200
    server.key = None
    assert await server.get("/healthz") == {"status": "ok"}
    page = await server.call("GET", "/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    for path in ("/console/..%2fapp.py", "/console/%2e%2e/app.py", "/console/%00", "/console/"):
        assert (await server.call("GET", path)).status == 404


async def test_with_no_key_only_this_host_and_origin_are_served(serve, desk):
    desk.settings('public_url = "https://desk.example"')
    server = await serve()
    port = URL(server.url).port

    async def status(path="/v1/runs", **headers):
        return (await server.call("GET", path, headers=headers)).status

    for host in (f"localhost:{port}", f"LOCALHOST:{port}", f"[::1]:{port}", "127.0.0.1"):
        assert await status(Host=host, Origin=f"http://{host}") == 200
    for host in ("other.example", "localhost.other.example", "x@localhost", "[", "desk.example"):
        assert await status(Host=host) == 403
    for origin in ("https://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert await status(Origin=origin) == 403
    assert await status("/healthz", Host="desk.example") == 200


async def test_bad_requests_get_their_cause_and_start_nothing(serve, desk):
    desk.settings("[limits]\nrequest_bytes = 300000\nmessage_chars = 50")
    server = await serve()
    chat = await server.conversation()
    messages, sums = f"{chat}/messages", "/v1/pipelines/sums/runs"

    async def chunks():
        for _ in range(31):
            yield b" " * 10_000

    cases = [
        (f"POST {messages}", b'{"text": ', 400, "not JSON"),
        (f"POST {messages}", b'{"text": "\xff"}', 400, "not JSON"),
        (f"POST {messages}", b'{"text": NaN}', 400, "NaN"),
        (f"POST {messages}", b"", 422, "JSON object"),
        (f"POST {messages}", b"[]", 422, "JSON object"),
        (f"POST {messages}", b'{"text": 5}', 422, "`text`"),
        (f"POST {messages}", b'{"text": " "}', 422, "empty"),
        (f"POST {messages}", b'{"txt": "Hi"}', 422, "`txt` is not a field"),
        (f"POST {messages}", b'{"\\ud83d": 1}', 422, ""),
        (f"POST {messages}", b'{"text": "Hi", "message_id": ""}', 422, "`message_id`"),
        (f"POST {messages}", b'{"text": "%s"}' % (b"x" * 51), 413, "message_chars"),
        (f"POST {messages}", b" " * 300_001, 413, "request_bytes"),
        (f"POST {messages}", chunks(), 413, "request_bytes"),
        (f"POST {messages}", b"[" * 100_000 + b"]" * 100_000, 413, "nesting"),
        (f"POST {messages}", b"[" * 65 + b"]" * 65, 413, "nesting"),
        (f"POST {chat}/human", b"{}", 422, "`resolve`"),
        ("POST /v1/conversations", b'{"id": "a/b"}', 422, "`id`"),
        ("POST /v1/conversations", b'{"user_id": "a\\u0000"}', 422, "`user_id`"),
        ("POST /v1/conversations/none/messages", b'{"text": "Hi"}', 404, "'none'"),
        ("GET /v1/conversations/%00/events", None, 404, "no conversation"),
        ("DELETE /v1/conversations/none", None, 404, "no conversation"),
        (f"GET {chat}/events?after=r:x", None, 400, "not the id of an event"),
        (f"GET {chat}/events?after=5", None, 400, "RUN:NUMBER"),
        ("GET /v1/runs/none/events", None, 404, "no run"),
        ("POST /v1/runs/none/cancel", None, 404, "no run"),
        ("GET /v1/runs?limit=0", None, 422, "`limit`"),
        ("GET /v1/runs?status=odd", None, 422, "completed"),
        ("POST /v1/pipelines/sum/runs", b"{}", 404, "`sums`"),
        (f"POST {sums}", b'{"inputs": {"n": "many"}}', 422, "input `n`"),
        (f"POST {sums}", b'{"inputs": {"m": 1}}', 422, "no input `m`"),
        (f"POST {sums}", b"{}", 422, "`n`"),
        ("PUT /v1/runs", None, 405, "PUT"),
        ("GET /nowhere", None, 404, "/nowhere"),
    ]
    for request, data, status, cause in cases:
        got = await server.call(*request.split(), data=data)
        assert (got.status, got.headers["Content-Type"]) == (status, PROBLEM), (request, got.body)
        assert cause in got.body["detail"]

    assert (await server.get("/v1/runs"))["runs"] == []
    assert "Traceback" not in server.log
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    as_saved = b'\xef\xbb\xbf{"text": "Hi"}\r\n'
    assert (await server.call("POST", messages, None, form, data=as_saved)).status == 200


async def test_past_the_limit_of_running_turns_new_ones_get_429(serve, desk):
    desk.settings("[server]\nmax_running = 1")
    server = await serve()
    first = (f"{await server.conversation()}/messages", {"text": BOTH, "message_id": "m"})
    second = (f"{await server.conversation()}/messages", {"text": "Hi"})
    desk.hold("taxi")
    await server.post(*first, ASYNC)

    for way in (None, STREAM, ASYNC):
        refused = await server.call("POST", *second, way)
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert "max_running" in refused.body["detail"]
    await server.post(*first, ASYNC)
    desk.let_go("taxi")
    await server.post(*first)
    assert (await server.post(*second))["reply"] == "You said: Hi"


@pytest.mark.parametrize("fault", ["no key", "port taken", "no project", "broken pipelines"])
async def test_a_server_that_cannot_start_says_why(desk, endpoint, fault):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        folder, flags, status, cause = {
            "no key": (desk.folder, ["--host", "0.0.0.0"], 2, "FANFOLD_API_KEY"),
            "port taken": (desk.folder, ["--port", str(taken.getsockname()[1])], 2, "--port"),
            "no project": (desk.folder.with_name("absent"), [], 2, "does not exist"),
            "broken pipelines": (desk.folder, [], 1, "pipelines.py:1"),
        }[fault]
        desk.write("pipelines.py", "1 / 0")
        server = Server(folder, *flags, env=endpoint.env)
        assert await server.ended() == status

    assert cause in server.log
    assert "Traceback" not in server.log


async def test_the_manual_lists_every_route_and_metric(serve):
    server, docs = await serve(), Path(__file__).parents[2] / "docs"
    paths = [
        path for path in (await server.get("/openapi.json"))["paths"] if path.startswith("/v1")
    ]
    metrics = re.findall(r"# TYPE (fanfold_\w+)", await server.get("/metrics"))

    routes = (docs / "server.md").read_text() + (docs / "customers.md").read_text()
    assert [path for path in paths if f"{path}`" not in routes] == []
    manual = (docs / "telemetry.md").read_text()
    assert [name for name in metrics if f"`{name}`" not in manual] == []


async def test_the_schema_describes_a_requests_values(serve):
    schemas = (await (await serve()).get("/openapi.json"))["components"]["schemas"]
    assert schemas["Request"]["properties"]["values"]["type"] == "object"


async def test_a_bad_id_is_refused_in_plain_words_wherever_it_is_given(serve):
    server = await serve()
    unknown = await server.call("GET", "/v1/runs?before=nope")
    assert (unknown.status, unknown.body["code"]) == (404, "not_found")
    blank = await server.call("POST", "/v1/conversations", {"id": " "})
    assert blank.body["detail"].startswith("`id`: an id is 1 to")
