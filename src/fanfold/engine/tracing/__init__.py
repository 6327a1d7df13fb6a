"""OpenTelemetry: each execution of a run as a tree of spans. Its library loads only if wanted."""
