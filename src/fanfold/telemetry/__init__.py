"""Trace events, for `configure(trace_exporter=...)`."""

from fanfold.pipelines.compat.tracing import Span, TraceEvent, Tracer

__all__ = ["Span", "TraceEvent", "Tracer"]
