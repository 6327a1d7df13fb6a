"""One execution of a run, made into spans as its events are stored."""

import time

from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider, set_span_in_context

from fanfold.engine.event_fields import redact_record
from fanfold.engine.events import Event
from fanfold.engine.journal import Claim
from fanfold.engine.redaction import Redactor
from fanfold.engine.tracing import conventions
from fanfold.engine.tracing.conventions import Attributes, Data


class Spans:
    """The spans of one execution. The root is a child of the span that is current at creation."""

    def __init__(self, provider: TracerProvider, claim: Claim, *, capture_content: bool) -> None:
        spec = claim.spec
        self._tracer = provider.get_tracer("fanfold")
        self._zero_ns = int(claim.started * 1e9)
        self._shared: Attributes = {"fanfold.run_id": spec.id}
        if spec.conversation is not None:
            self._shared["gen_ai.conversation.id"] = spec.conversation
        name, attributes = conventions.of_run(spec)
        attributes |= self._shared | {"fanfold.resumed": claim.previous is not None}
        began = self._zero_ns if claim.previous is None else time.time_ns()
        self._open = {"": self._tracer.start_span(name, attributes=attributes, start_time=began)}
        self._fan_outs: set[str] = set()
        self._capture = capture_content
        # A turn may find out late that a value is sensitive, so its content waits for its end.
        self._held: list[tuple[Span, Data, int]] | None = [] if spec.kind == "turn" else None

    def on_event(self, event: Event) -> None:
        path, data, at = event.path, event.data, self._zero_ns + int(event.at_ms * 1e6)
        if event.type == "step_start":
            self._cut_off(path, at)
            self._open[path] = self._start(path, *conventions.of_step(data), at)
        elif event.type == "step_end":
            self._end_step(path, data, at)
        elif event.type == "fan_out_start" and path not in self._open:
            self._open[path] = self._start(path, "fan_out", {}, at)
            self._fan_outs.add(path)
        elif event.type == "fan_out_complete" and path in self._fan_outs:
            self._fan_outs.remove(path)
            self._open[path].add_event(event.type, conventions.facts(data), at)
            self._open.pop(path).end(at)
        elif event.type == "run_end":
            root = self._open.pop("")
            _settle(root, data["status"], "failed" if data["status"] == "failed" else None)
            root.end(at)
        elif event.type != "run_start":
            self._around(path).add_event(event.type, conventions.facts(data), at)

    def close(self, redact: Redactor) -> None:
        """End whatever the execution left open, as it does when it is interrupted."""
        for span, step, at in self._held or ():
            _end_with_content(span, redact_record(step, redact), at)
        now = time.time_ns()
        for path in reversed(list(self._open)):
            self._cut_off(path, now)

    def _start(self, path: str, name: str, attributes: Attributes, at: int) -> Span:
        calls_out = attributes.get("gen_ai.operation.name") == "chat"
        return self._tracer.start_span(
            name,
            set_span_in_context(self._around(path)),
            SpanKind.CLIENT if calls_out else SpanKind.INTERNAL,
            attributes | self._shared | {"fanfold.path": path},
            start_time=at,
        )

    def _end_step(self, path: str, step: Data, at: int) -> None:
        name, attributes = conventions.of_step(step)
        if path not in self._open:  # one that is found in doubt ends without starting again
            self._open[path] = self._start(path, name, attributes, at)
        error = conventions.error_type(step)
        if step["kind"] != "model" and "usage" in step:  # it called its model with no step between
            began = at - int(step["durationMs"] * 1e6)
            self._start(path, *conventions.of_model_call(step), began).end(at)
        span = self._open.pop(path)
        span.update_name(name)
        span.set_attributes(attributes | {"fanfold.attempts": step["attempts"]})
        _settle(span, step["status"], error)
        if not self._capture:
            span.end(at)
        elif self._held is None:
            _end_with_content(span, step, at)
        else:
            self._held.append((span, step, at))

    def _cut_off(self, path: str, at: int) -> None:
        if (span := self._open.pop(path, None)) is not None:
            self._fan_outs.discard(path)
            _settle(span, "interrupted", None)
            span.end(at)

    def _around(self, path: str) -> Span:
        while path and path not in self._open:
            path = path.rpartition("/")[0]
        return self._open[path]


def _settle(span: Span, status: str, error: str | None) -> None:
    span.set_attribute("fanfold.status", status)
    if error is not None:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)


def _end_with_content(span: Span, step: Data, at: int) -> None:
    span.set_attributes(conventions.content(step))
    if conventions.error_type(step) is not None:  # an error's text may quote what was said
        span.set_status(StatusCode.ERROR, ascii(step.get("error"))[1:-1])
    span.end(at)
