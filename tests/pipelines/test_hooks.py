import asyncio
from pathlib import Path

import pytest
from pydantic import BaseModel

import fanfold
from fanfold import (
    AgentOutputError,
    InMemoryStateStore,
    PipelineContext,
    PipelineFailure,
    SQLiteStateStore,
    StateStore,
    agent,
    arun,
    branch,
    configure,
    pipeline,
    resume,
    run,
)
from fanfold.engine.redaction import keep_secret
from fanfold.pipelines.configuration import current_runner
from fanfold.testing import ScriptedEndpoint, mock_agent, mock_pipeline
from tests.pipelines.helpers import Provider, asked, broken, make


class Verdict(BaseModel):
    score: int


class Recorder(StateStore):
    def __init__(self):
        self.saved = []

    async def save(self, run_id, ctx):
        await asyncio.sleep(0.01 if len(ctx.order) % 2 else 0)
        self.saved.append(ctx)

    async def load(self, run_id):
        raise AssertionError("a mirror is never read")

    delete = load


class Exporter(list):
    export = list.append


def desk():
    routed = make("kind", "x", script="k") >> branch(k=make("handler", "x"))
    return routed >> (make("p", "x") | make("q", "x")) >> make("end", "p", "q", script="done")


ORDER = ["kind", "handler", "branch[k]", "p", "q", "parallel[p,q]", "end"]


def test_every_public_name_can_be_imported():
    assert all(getattr(fanfold, name) for name in dir(fanfold))


def test_a_store_of_ones_own_gets_ordered_saves_by_name():
    configure(state_store=(store := Recorder()))
    result = run(desk(), x="in")
    assert [ctx.order for ctx in store.saved] == [ORDER[: n + 1] for n in range(len(ORDER))]
    assert store.saved[-1].final_output() == resume(desk(), result.run_id).output == "done"


def test_a_store_error_surfaces_as_itself_and_triggers_no_fallback():
    class Full(InMemoryStateStore):
        async def save(self, run_id, ctx):
            raise OSError("disk full")

    configure(state_store=Full())
    spare = make("spare")
    with pytest.raises(OSError, match="disk full"):
        run(make("a", fallback=spare) | make("b"))
    assert asked(spare) == []


@pytest.mark.parametrize("open_store", [InMemoryStateStore, lambda: SQLiteStateStore("runs.db")])
async def test_a_built_in_store_shows_runs_and_keeps_contexts(open_store):
    configure(state_store=(store := open_store()))
    await arun(desk(), x="in", run_id="r")
    ctx = await store.load("r")
    assert (ctx.inputs, ctx.order, ctx.final_output()) == ({"x": "in"}, ORDER, "done")
    assert ctx.resolve_inputs(["p", "x", "none"]) == {"p": "p(in)", "x": "in"}

    ctx.checkpoint("extra", Verdict(score=1))
    await store.save("r", ctx)
    assert (await store.load("r")).final_output() == {"score": 1}
    await store.delete("r")
    assert await store.load_or_create("r", {}) == PipelineContext("r", {})
    assert not Path(".fanfold").exists()


async def test_a_built_in_store_shows_what_a_failed_run_finished():
    configure(state_store=(store := InMemoryStateStore()))
    rescued = make("rescued", script=broken, fallback=make("spare", script="spare"))
    flow = make("item", "x").map() >> (rescued | make("bad", script=broken))
    with pytest.raises(PipelineFailure):
        await arun(flow, x=[1, 2], run_id="r")
    assert (await store.load("r")).completed == {"item": ["item(1)", "item(2)"], "rescued": "spare"}


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"state_store": "redis://x"}, NotImplementedError),
        ({"state_store": "mysql://x"}, TypeError),
        ({"state_store": 3}, TypeError),
        ({"trace_exporter": "langfuse"}, NotImplementedError),
        ({"trace_exporter": "other"}, ValueError),
        ({"modle": "x"}, ValueError),
    ],
)
def test_configure_refuses_what_it_cannot_do_and_changes_nothing(options, error):
    with pytest.raises(error):
        configure(**options)
    run(make("a"))
    assert Path(".fanfold/store.db").exists()


def test_a_script_reads_the_settings_file_and_configure_beats_it():
    @agent("fast")
    def greet() -> str: ...

    with ScriptedEndpoint("hi") as endpoint:
        Path("fanfold.toml").write_text(
            f'store = "sqlite:///file.db"\n'
            f'[models.fast]\nmodel = "openai/small"\nbase_url = "{endpoint.url}"\n'
        )
        greet()
        configure(state_store="sqlite:///configured.db")
        configure(models={"fast": {"model": "openai/large"}})
        greet()
    assert [request["model"] for request in endpoint.requests] == ["small", "large"]
    assert sorted(path.name for path in Path().glob("*.db")) == ["configured.db", "file.db"]


def test_exporters_hear_each_attempt_and_cannot_fail_a_run():
    class Broken:
        def export(self, event):
            raise OSError

    configure(trace_exporter=Broken())
    configure(trace_exporter=(events := Exporter()))
    spare = make("spare", provider=Provider("ok"))
    result = run(make("a", script=broken, retry=2, fallback=spare))

    assert [(e.node_name, e.event_type, e.attempt, e.error) for e in events] == [
        ("a", "start", 0, None),
        ("a", "retry", 0, "boom"),
        ("a", "retry", 1, "boom"),
        ("a", "fail", 0, "boom"),
        ("spare", "start", 0, None),
        ("spare", "complete", 0, None),
    ]
    assert {(e.run_id, e.model) for e in events} == {(result.run_id, spare.model.name)}
    assert (events[-1].input_tokens, events[-1].output_tokens) == (10, 5)


def test_the_otel_exporter_makes_spans(monkeypatch):
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr("fanfold.pipelines.compat.otel.tracer_provider", lambda: provider)
    configure(trace_exporter="otel", service_name="nightly")
    run(make("a", provider=Provider("ok")), run_id="r")

    _, end = spans.get_finished_spans()
    assert (end.name, end.instrumentation_scope.name) == ("r/a", "nightly")
    assert end.attributes["fanfold.output_tokens"] == 5


judge = make("judge", script=broken, returns=Verdict)


def test_a_mock_stands_in_for_the_model_until_it_exits():
    with mock_agent(judge, returns={"score": "2"}):
        with mock_agent(judge):
            assert judge() is None
        result = run(judge)
    assert (result.output, result.total_tokens) == (Verdict(score=2), 0)
    with pytest.raises(PipelineFailure, match="boom"):
        judge()
    with pytest.raises(AgentOutputError), mock_agent(judge, returns="no"):
        pass


@mock_agent(judge, returns={"score": 1})
async def test_a_mock_decorates_an_async_test():
    assert (await arun(judge)).output == Verdict(score=1)


def test_a_mocked_error_passes_through_retry_and_fallback():
    node = make("a", fallback=make("spare", script="spare"))
    with mock_agent(node, raises=OSError()):
        result = run(node)
    assert (result.output, result.agent_traces[0].attempts) == ("spare", 3)


def test_a_mocked_pipeline_runs_no_agent():
    flow, output = pipeline(judge >> judge, retry=2), object()
    with mock_pipeline(flow, returns=output):
        result = run(flow)
    assert (result.output, len(result.agent_traces)) == (output, 1)
    with mock_pipeline(flow, raises=OSError("down")), pytest.raises(PipelineFailure, match="down"):
        run(flow)
    with pytest.raises(TypeError, match="mock_agent"), mock_pipeline(judge):
        pass
    with pytest.raises(TypeError, match="mock_agent"), mock_agent(flow):
        pass


async def test_a_credential_that_a_reply_repeats_is_not_stored():
    key = keep_secret("sk-repeated-by-a-model")
    flow = make("a", script=f'{{"said": "{key}"}}', returns=dict)
    await arun(flow, run_id="r")
    store = current_runner().store
    stored = [await store.run("r"), await store.records("r"), await store.events("r")]
    assert "said" in str(stored)
    assert key not in str(stored)
