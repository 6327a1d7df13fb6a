"""The OpenTelemetry exporter, which needs the `otel` extra."""

from fanfold.pipelines.compat.otel import OTelExporter

__all__ = ["OTelExporter"]
