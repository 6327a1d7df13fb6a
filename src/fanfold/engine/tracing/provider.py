"""Where spans go: to the host's tracer provider, or else where the `OTEL_*` variables say."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from fanfold.engine.extras import needs_extra

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from fanfold.engine.journal import Claim
    from fanfold.engine.tracing.spans import Spans

log = logging.getLogger("fanfold")

NEEDS_EXTRA = needs_extra("otel")
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def spans_for(claim: "Claim") -> "Spans | None":
    if (provider := tracer_provider()) is None:
        return None
    from fanfold.engine.tracing.spans import Spans

    return Spans(provider, claim, capture_content=_captures_content())


def tracer_provider() -> "TracerProvider | None":
    """Return the tracer provider, or None if nobody would get the spans."""
    if _setting("OTEL_SDK_DISABLED") == "true":
        return None
    if (trace := sys.modules.get("opentelemetry.trace")) and hasattr(trace, "get_tracer_provider"):
        hosts: TracerProvider = trace.get_tracer_provider()
        if not isinstance(hosts, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return hosts
    exporters = _exporters()
    return _own_provider(exporters) if exporters else None


@contextmanager
def continuing(headers: Mapping[str, str]) -> Iterator[None]:
    """Have runs started in this block join the trace that a request's `traceparent` names."""
    if "traceparent" not in headers or tracer_provider() is None:
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


def _captures_content() -> bool:
    mode = _setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return mode in ("true", "span_only", "span_and_event")


def _exporters() -> tuple[str, ...]:
    """Return the configured exporters, by the names of their entry points."""
    names = _setting("OTEL_TRACES_EXPORTER")
    if not names and _setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"):
        names = "otlp"
    if names in ("", "none"):
        return ()
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp = _OTLP.get(protocol or "http/protobuf", f"otlp over {protocol}")
    return tuple(otlp if name == "otlp" else name for name in names.replace(",", " ").split())


@cache
def _own_provider(exporters: tuple[str, ...]) -> "TracerProvider | None":
    """Build a provider that flushes at exit. It is not made global, which is for the host to do."""
    from importlib.metadata import entry_points

    try:
        from opentelemetry.sdk.resources import SERVICE_NAME, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        log.warning("the OTEL_ variables ask for traces, and that %s", NEEDS_EXTRA)
        return None
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "fanfold"}))
    provider = TracerProvider(resource=resource)
    installed = entry_points(group="opentelemetry_traces_exporter")
    for name in exporters:
        if name not in installed.names:
            have = ", ".join(sorted(installed.names))
            log.warning("the trace exporter `%s` is not installed; there are: %s", name, have)
            continue
        try:
            provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
        except Exception as error:  # a wrong variable must not cost a run
            log.warning("the trace exporter `%s` cannot start: %s", name, error)
    return provider


def _setting(*variables: str) -> str:
    return next(filter(None, (os.environ.get(each, "").strip().lower() for each in variables)), "")
