import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from fanfold.testing import ScriptedEndpoint, http_error
from tests.routing.hotel import by_intent, classified, multi, specialist
from tests.server.desk import BOTH, REPLY
from tests.server.serving import ASYNC

CLIENT, ERROR = 3, 2
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SCRIPT = '''
from fanfold import agent, configure, run

configure(models={"fast": {"model": "openai/scripted"}})

@agent(model="fast")
def poem(topic: str) -> str:
    """Write a poem."""

for _ in range(2):
    run(poem, run_id="once", topic="violets")
'''


def values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


@pytest.fixture
def receiver():
    """Takes OTLP over HTTP."""
    got = SimpleNamespace(spans=[], services=set(), raw=b"")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for each in ExportTraceServiceRequest.FromString(body).resource_spans:
                got.services.add(values(each.resource.attributes)["service.name"])
                got.spans += [span for scope in each.scope_spans for span in scope.spans]
            got.raw += body
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        got.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{http.server_port}"}
        yield got
        http.shutdown()


def tree(spans, parent=b""):
    under = sorted((s for s in spans if s.parent_span_id == parent), key=lambda s: s.name)
    return [(span.name, tree(spans, span.span_id)) for span in under]


async def stop(server):
    server.process.terminate()
    assert await server.ended() == 0


async def test_a_turn_is_a_tree_of_spans_with_nothing_that_was_said(serve, desk, receiver):
    desk.damage("taxi")
    server = await serve(env=receiver.env | {"OTEL_SERVICE_NAME": "hotel"})
    chat = await server.conversation(id="c1")
    caller = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    turn = await server.post(f"{chat}/messages", {"text": BOTH}, caller)
    await stop(server)

    spans = receiver.spans
    branches = [
        ("invoke_agent Spa", [("execute_tool spa", [])]),
        ("invoke_agent Taxi", [("execute_tool taxi", [])]),
    ]
    assert tree(spans, bytes.fromhex(PARENT)) == [
        ("invoke_agent Desk", [("chat scripted", []), ("chat scripted", []), ("fan_out", branches)])
    ]
    assert ({span.trace_id.hex() for span in spans}, receiver.services) == ({TRACE}, {"hotel"})
    failed = {s.name: values(s.attributes)["error.type"] for s in spans if s.status.code == ERROR}
    assert failed == {"execute_tool taxi": "RuntimeError", "invoke_agent Taxi": "failed"}

    calls = [values(span.attributes) for span in spans if span.kind == CLIENT]
    assert {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.conversation.id": "c1",
        "fanfold.run_id": turn["run"],
    }.items() <= calls[0].items()
    assert sum(c["gen_ai.usage.input_tokens"] for c in calls) == turn["usage"]["input_tokens"]
    by_id = {span.span_id: span for span in spans}
    for span in (span for span in spans if span.parent_span_id in by_id):
        outer = by_id[span.parent_span_id]
        assert outer.start_time_unix_nano <= span.start_time_unix_nano
        assert span.start_time_unix_nano <= span.end_time_unix_nano <= outer.end_time_unix_nano
    for said in (BOTH, REPLY, "is done", "is broken"):
        assert said.encode() not in receiver.raw


async def test_content_is_sent_on_request_and_an_interrupted_run_ends_its_spans(
    serve, desk, receiver
):
    desk.settings("[server]\ndrain_timeout = 0.1")
    desk.hold("taxi")
    capture = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    server = await serve(env=receiver.env | capture)
    await server.post(f"{await server.conversation()}/messages", {"text": BOTH}, ASYNC)
    await desk.reached("taxi")
    await stop(server)

    named = {span.name: values(span.attributes) for span in receiver.spans}
    asked = json.loads(named["chat scripted"]["gen_ai.input.messages"])
    assert asked == [{"role": "user", "parts": [{"type": "text", "content": BOTH}]}]
    assert json.loads(named["execute_tool spa"]["gen_ai.tool.call.result"]) == {
        "text": "spa is done."
    }
    cut = {name for name, each in named.items() if each["fanfold.status"] == "interrupted"}
    assert cut == {"invoke_agent Desk", "fan_out", "invoke_agent Taxi", "execute_tool taxi"}


@pytest.mark.parametrize(
    ("more", "traced", "told"),
    [
        ({}, True, ""),
        ({"OTEL_SDK_DISABLED": "True"}, False, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, False, ""),
        ({"OTEL_TRACES_EXPORTER": "pigeon"}, False, "`pigeon` is not installed"),
    ],
)
def test_a_plain_script_is_traced_as_the_variables_say(endpoint, receiver, more, traced, told):
    env = endpoint.env | receiver.env | more
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert told in done.stderr
    once = [("invoke_workflow poem", [("invoke_agent poem", [("chat scripted", [])])])]
    assert (tree(receiver.spans), receiver.services) == (
        (once, {"fanfold"}) if traced else ([], set())
    )
    assert b"violets" not in receiver.raw


@pytest.mark.parametrize(
    ("mode", "sent"), [("SPAN_ONLY", True), ("span_and_event", True), ("EVENT_ONLY", False)]
)
def test_content_is_sent_in_the_modes_that_put_it_on_spans(endpoint, receiver, mode, sent):
    env = endpoint.env | receiver.env | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": mode}
    subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, check=True)
    assert (len(receiver.spans), b"violets" in receiver.raw) == (3, sent)


async def samples(server):
    families = text_string_to_metric_families(await server.get("/metrics"))
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


async def test_metrics_count_turns_branches_and_tokens(serve, desk, endpoint):
    desk.damage("taxi")
    server = await serve()
    for _ in range(2):
        await server.post(f"{await server.conversation()}/messages", {"text": BOTH})
    await server.post("/v1/pipelines/sums/runs", {"inputs": {"n": 2}})

    assert {
        ("fanfold_turns_total", "active"): 2,
        ("fanfold_turn_duration_seconds_count",): 2,
        ("fanfold_pipeline_runs_total", "completed"): 1,
        ("fanfold_failed_branches_total",): 2,
        ("fanfold_degraded_branches_total",): 0,
        ("fanfold_tool_failures_total", "taxi"): 2,
        ("fanfold_requests_total", "answered"): 2,
        ("fanfold_model_calls_total", "openai/scripted"): 4,
        ("fanfold_tokens_total", "openai/scripted", "input"): endpoint.usage.input_tokens,
        ("fanfold_unpriced_model_calls_total", "openai/scripted"): 4,
        ("fanfold_model_slot_wait_seconds_count",): 4,
        ("fanfold_breaker_open",): 0,
        ("fanfold_runs_under_way",): 0,
    }.items() <= (await samples(server)).items()


async def test_metrics_show_dropped_requests_and_the_open_breaker(serve, desk):
    head = 'SUPERVISOR: Desk\nGOAL: "Look after guests"\n'
    desk.write("agents/Desk.agent.abl", head + by_intent() + multi(strategy="auto"))
    desk.write("agents/Laundry.agent.abl", specialist("Laundry"))
    desk.settings("[pipeline]\nenabled = true")
    verdicts = iter([classified(spa=0.9, taxi=0.55)])

    def script(prompt):
        return "Hello." if prompt.output is None else next(verdicts, http_error(500))

    with ScriptedEndpoint(script) as model:
        server = await serve(env=model.env)
        for _ in range(4):
            await server.post(f"{await server.conversation()}/messages", {"text": BOTH})

    found = await samples(server)
    # One is under the threshold, and the model routes the three later messages nowhere.
    assert (found["fanfold_dropped_requests_total",], found["fanfold_breaker_open",]) == (4, 1)


async def test_the_metrics_and_the_list_of_runs_have_the_cost(serve, desk):
    desk.settings(
        '[models."openai/scripted"]\nmodel = "openai/scripted"\nprice = { input = 1, output = 2 }'
    )
    server = await serve()
    turn = await server.post(f"{await server.conversation()}/messages", {"text": BOTH})
    usage = turn["usage"]
    cost = pytest.approx((usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6)
    [listed] = (await server.get("/v1/runs"))["runs"]
    assert (usage["cost_usd"], listed["cost_usd"]) == (cost, cost)
    assert (await samples(server))["fanfold_cost_usd_total", "openai/scripted"] == cost
