"""Trace events as OpenTelemetry spans."""

from fanfold.engine.tracing.provider import NEEDS_EXTRA, tracer_provider
from fanfold.pipelines.compat.tracing import TraceEvent


class OTelExporter:
    """Gives each event a span, which goes where the spans of runs go.

    The span of a `complete` or `fail` event lasts as long as its step did.
    """

    def __init__(self, service_name: str = "fanfold") -> None:
        try:
            from opentelemetry import trace
        except ImportError as exc:
            raise ImportError(f"OTelExporter {NEEDS_EXTRA}") from exc
        self._tracer = trace.get_tracer(service_name, tracer_provider=tracer_provider())
        self._error = trace.StatusCode.ERROR

    def export(self, event: TraceEvent) -> None:
        attributes = {
            "fanfold.run_id": event.run_id,
            "fanfold.node": event.node_name,
            "fanfold.event_type": event.event_type,
            "fanfold.model": event.model or "",
            "fanfold.input_tokens": event.input_tokens or 0,
            "fanfold.output_tokens": event.output_tokens or 0,
        }
        end = int(event.timestamp.timestamp() * 1e9)
        start = end - int((event.latency_ms or 0) * 1e6)
        span = self._tracer.start_span(f"{event.run_id}/{event.node_name}", start_time=start)
        span.set_attributes(attributes)  # type: ignore[arg-type]
        if event.error:
            span.set_attribute("fanfold.error", event.error)
            span.set_status(self._error, event.error)
        span.end(end)
