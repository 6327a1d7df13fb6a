"""Trace exporters, which hear a run's events in a simpler form."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Protocol, Self

from fanfold.engine.events import Event, Listener

log = logging.getLogger("fanfold")


@dataclass
class TraceEvent:
    """An event for an exporter.

    `event_type` is `start`, `retry`, `complete` or `fail`. Attempts count from 0.
    """

    run_id: str
    node_name: str
    event_type: str
    timestamp: datetime
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: float | None = None
    attempt: int = 0
    error: str | None = None

    @classmethod
    def now(cls, **fields: Any) -> Self:
        return cls(timestamp=datetime.now(UTC), **fields)


class Exporter(Protocol):
    def export(self, event: TraceEvent) -> None: ...


class Tracer:
    """Hands events to exporters. An exporter's error is logged, and fails no run."""

    def __init__(self, exporters: Iterable[Exporter] | None = None) -> None:
        self.exporters = list(exporters or ())

    def add_exporter(self, exporter: Exporter) -> None:
        self.exporters.append(exporter)

    def emit(self, event: TraceEvent) -> None:
        for exporter in self.exporters:
            try:
                exporter.export(event)
            except Exception as exc:
                log.warning("the trace exporter %s failed: %s", type(exporter).__name__, exc)

    def span(self, run_id: str, node_name: str, model: str | None = None) -> "Span":
        return Span(self, run_id, node_name, model)


class Span:
    """Traces work of your own: entering it emits `start`, and `ok` or `fail` ends it."""

    def __init__(self, tracer: Tracer, run_id: str, node_name: str, model: str | None) -> None:
        self.tracer = tracer
        self.run_id = run_id
        self.node_name = node_name
        self.model = model
        self._began = time.perf_counter()

    def __enter__(self) -> Self:
        self._began = time.perf_counter()
        self._emit("start")
        return self

    def __exit__(self, *exc_info: object) -> None:
        """How the work ended is for `ok` or `fail` to say."""

    def ok(self, llm_response: Any = None) -> None:
        tokens = {key: getattr(llm_response, key, None) for key in _TOKENS}
        self._emit("complete", latency_ms=self._elapsed_ms(), **tokens)

    def fail(self, exc: BaseException) -> None:
        self._emit("fail", latency_ms=self._elapsed_ms(), error=str(exc))

    def _elapsed_ms(self) -> float:
        return (time.perf_counter() - self._began) * 1000

    def _emit(self, event_type: str, **fields: Any) -> None:
        about = (self.run_id, self.node_name, event_type, datetime.now(UTC), self.model)
        self.tracer.emit(TraceEvent(*about, **fields))


_TOKENS = ("input_tokens", "output_tokens")


def listener_for(tracer: Tracer, run_id: str) -> Listener:
    return Listener(partial(_translate, tracer, run_id))


def _translate(tracer: Tracer, run_id: str, event: Event) -> None:
    data = event.data
    if not event.type.startswith("step_") or data["kind"] not in ("agent", "step", "model"):
        return
    emit = Span(tracer, run_id, data["name"], data.get("model"))._emit
    if event.type == "step_start":
        emit("start")
    elif event.type == "step_retry":
        emit("retry", attempt=data["attempt"] - 1, error=data["error"])
    else:
        tokens = {key: data.get("usage", {}).get(key, 0) for key in _TOKENS}
        if "error" in data:
            emit("retry", attempt=max(data["attempts"] - 1, 0), error=data["error"])
        error = None if data["status"] == "ok" else data.get("error", data["status"])
        emit("fail" if error else "complete", latency_ms=data["durationMs"], error=error, **tokens)
