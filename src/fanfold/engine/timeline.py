"""A run's events as a tree of timed spans.

Times here are working time: a pause between one execution of the run and the next is cut out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from fanfold.engine.events import Event

# All slow work is done in steps, so this long a silence outside any was not spent running.
_IDLE_MS = 5000.0
_NO_HARM = ("ok", "cancelled")
_NEWS = ("failed", "refused", "waiting", "escalating")


@dataclass(slots=True)
class Stretch:
    """One execution of a step. `end_ms` is None while it runs."""

    start_ms: float
    end_ms: float | None = None


class Pause(NamedTuple):
    at_ms: float
    length_ms: float


@dataclass(slots=True)
class Span:
    """A step or, if `kind` is `group`, a place that holds steps.

    A step's `status` is `running`, `interrupted`, or that of its latest `step_end`, whose data
    is in `details`. `retries` has the data of each `step_retry`, and `tokens` counts the step's
    own input and output. `width` is the number of branches, if it fanned out.
    """

    path: str
    name: str
    kind: str = "group"
    status: str = "ok"
    stretches: list[Stretch] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    retries: list[dict[str, Any]] = field(default_factory=list)
    tokens: int = 0
    width: int | None = None
    children: list["Span"] = field(default_factory=list)

    def walk(self) -> Iterator["Span"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def times(self, now_ms: float) -> list[tuple[float, float]]:
        """When the span was at work.

        A group lasts from its first step's start to its last one's end.
        """
        if self.kind != "group":
            return [(s.start_ms, now_ms if s.end_ms is None else s.end_ms) for s in self.stretches]
        inner = [times for child in self.children for times in child.times(now_ms)]
        return [(min(inner)[0], max(end for _, end in inner))] if inner else []

    def duration_ms(self, now_ms: float) -> float:
        return sum(end - start for start, end in self.times(now_ms))

    @property
    def outcome(self) -> str:
        """How it went. A group has its members' first mishap, and an agent's step, which is `ok`
        even if the agent failed or asked a question, has what the agent did.
        """
        if self.kind != "group":
            told = self.details.get("outcome")
            return str(told) if self.status == "ok" and told in _NEWS else self.status
        outcomes = [child.outcome for child in self.children]
        worst = next((each for each in outcomes if each not in _NO_HARM), None)
        return worst or ("cancelled" if "cancelled" in outcomes else "ok")


class Timeline:
    """The spans of a run. It grows as events are added, so it serves a run under way too."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.root = Span("", "")
        self.pauses: list[Pause] = []
        self.now_ms = 0.0
        self._spans = {"": self.root}
        self._running: dict[str, Span] = {}
        self._started: set[str] = set()
        self._paused_ms = 0.0
        self._ended = False
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        if self._begins_execution(event):
            self._pause(event.at_ms - self._paused_ms - self.now_ms)
        self.now_ms = max(self.now_ms, event.at_ms - self._paused_ms)
        self._ended = event.type == "run_end"
        match event.type:
            case "step_start":
                self._start(self._span(event.path), event)
            case "step_retry":
                self._span(event.path).retries.append(event.data)
            case "step_end":
                self._end(self._span(event.path), event)
            case "fan_out_start":
                self._span(event.path).width = event.data.get("taskCount")

    def cut_off(self) -> None:
        """Note that the run's process has gone: whatever was running is `interrupted`."""
        for span in self._running.values():
            span.status, span.stretches[-1].end_ms = "interrupted", self.now_ms
        self._running.clear()

    def _begins_execution(self, event: Event) -> bool:
        """Whether an event begins a new execution.

        A replay sends no event twice, so a resume shows only in a step that starts again.
        """
        if self._ended:
            return True
        if not self._running and event.at_ms - self._paused_ms - self.now_ms > _IDLE_MS:
            return True
        if event.type != "step_start" or event.path not in self._started:
            return False
        above = (self._running.get(path) for path in _ancestors(event.path))
        return not any(span is not None and span.retries for span in above)

    def _pause(self, length_ms: float) -> None:
        self.cut_off()
        self._started.clear()
        self._paused_ms += length_ms
        self.pauses.append(Pause(self.now_ms, length_ms))

    def _start(self, span: Span, event: Event) -> None:
        span.kind, span.status, span.details = event.data["kind"], "running", event.data
        name, place = event.data["name"], span.path.rpartition("/")[2]
        span.name = f"{name}[{place}]" if place.isdigit() else name
        span.stretches.append(Stretch(self.now_ms))
        self._running[span.path] = span
        self._started.add(span.path)

    def _end(self, span: Span, event: Event) -> None:
        # A step that is found in doubt ends without starting again.
        if not span.stretches:
            self._start(span, event)
        if self._running.pop(span.path, None):
            span.stretches[-1].end_ms = self.now_ms
        span.status, span.details = event.data["status"], event.data
        usage = event.data.get("usage", {})
        span.tokens += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)

    def _span(self, path: str) -> Span:
        if path not in self._spans:
            parent, _, part = path.rpartition("/")
            self._spans[path] = Span(path, unquote(part.removesuffix("#0")))
            self._span(parent).children.append(self._spans[path])
        return self._spans[path]


def _ancestors(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
