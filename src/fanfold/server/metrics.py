"""Prometheus metrics, counted from events. No label holds anything that a client can choose."""

from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from fanfold.conversation.services import Services
from fanfold.engine.events import Event, Listener
from fanfold.engine.journal import RunSpec

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 300)
_TOKENS = ("input", "output", "cached_input")
_MOST_MODELS = 50


class Metrics:
    def __init__(self, services: Callable[[], Services], running: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=registry)
        self._models: set[str] = set()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, "fanfold", registry=registry)

        def seconds(name: str, about: str) -> Histogram:
            return Histogram(name, about, (), "fanfold", registry=registry, buckets=_SECONDS)

        def gauge(name: str, about: str, read: Callable[[], float]) -> None:
            Gauge(name, about, (), "fanfold", registry=registry).set_function(read)

        self._turns = counter("turns", "Turns, by how they ended.", "status")
        self._latency = seconds("turn_duration_seconds", "From a turn's start to its end.")
        self._pipelines = counter("pipeline_runs", "Pipeline runs, by how they ended.", "status")
        self._requests = counter("requests", "Requests found in messages, by fate.", "status")
        self._dropped = counter("dropped_requests", "Requests that were found and dropped.")
        self._branches = counter("failed_branches", "Branches of fan-outs that failed.")
        self._degraded = counter("degraded_branches", "Branches that handled a tool's failure.")
        self._tools = counter("tool_failures", "Agents' tool calls that failed.", "tool")
        self._calls = counter("model_calls", "Model calls that were answered.", "model")
        self._tokens = counter("tokens", "Tokens paid for.", "model", "type")
        self._cost = counter("cost_usd", "Dollars spent, where the price is known.", "model")
        self._unpriced = counter("unpriced_model_calls", "Calls whose cost is unknown.", "model")
        self._waits = seconds("model_slot_wait_seconds", "A call's wait for a slot or rate limit.")
        self.refused = counter("refused_runs", "Runs refused with 429.")
        gauge("runs_under_way", "Turns and pipeline runs, waiting or running.", running)
        gauge(
            "breaker_open", "1 while the classifier is skipped.", lambda: services().breaker.is_open
        )

    def listener(self, spec: RunSpec) -> Listener:
        return Listener(self._count)

    def _count(self, event: Event) -> None:
        data = event.data
        if event.type == "step_end" and (data["kind"] == "model" or "usage" in data):
            self._count_call(data)
        elif event.type == "fan_out_complete":
            self._branches.inc(data["failedCount"])
            self._degraded.inc(data.get("degradedCount", 0))
        elif event.type == "tool_failed":
            self._tools.labels(data["tool"]).inc()
        elif event.type == "run_end" and "turn" in data:
            self._count_turn(data["turn"] or {}, data["status"], event.at_ms)
        elif event.type == "run_end":
            self._pipelines.labels(data["status"]).inc()

    def _count_call(self, data: Mapping[str, Any]) -> None:
        self._waits.observe(data.get("waitedMs", 0) / 1000)
        for name, counts in data.get("usage", {}).get("by_model", {}).items():
            if len(self._models) < _MOST_MODELS:  # a pipeline can make names up as it goes
                self._models.add(name)
            model = name if name in self._models else "other"
            self._calls.labels(model).inc(counts["model_calls"])
            if (cost := counts.get("cost_usd")) is None:
                self._unpriced.labels(model).inc(counts["model_calls"])
            else:
                self._cost.labels(model).inc(cost)
            for kind in _TOKENS:
                self._tokens.labels(model, kind).inc(counts[f"{kind}_tokens"])

    def _count_turn(self, turn: Mapping[str, Any], run_status: str, at_ms: float) -> None:
        self._turns.labels(turn.get("status", run_status)).inc()
        if run_status == "waiting":  # it ends a second time, and is measured then
            return
        self._latency.observe(at_ms / 1000)
        for request in turn.get("requests", ()):
            self._requests.labels(request["status"]).inc()
            self._dropped.inc(request["status"] == "dropped")
