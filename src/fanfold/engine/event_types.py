"""How an event type is declared, and the types of the events that any run can store.

A declaration is a decorated signature: its name is the event's type, and its parameters are the
event's fields. mypy checks each emit against it. A field whose default is `...` may be absent.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, ParamSpec, TypedDict, Unpack, get_args

Fields = ParamSpec("Fields")


class Declaration(Generic[Fields]):
    """Each subclass has its own way to be emitted, which adds the `common` fields first."""

    common: ClassVar[tuple[str, ...]] = ()

    def __init__(self, signature: Callable[Fields, None]) -> None:
        self.name = signature.__name__
        self._signature = signature

    @property
    def fields(self) -> list[str]:
        """The name of every field that such an event may have."""
        names = list(self.common)
        for name, annotation in self._signature.__annotations__.items():
            if name == "notes":
                names += get_args(annotation)[0].__annotations__
            elif name != "return":
                names.append(name)
        return list(dict.fromkeys(names))

    def data(self, /, *_: Fields.args, **fields: Fields.kwargs) -> dict[str, Any]:
        """The fields as a dictionary, for code that has no scope to emit with."""
        return fields


class EventType(Declaration[Fields]):
    """An event for `Scope.emit`."""


class StepEventType(Declaration[Fields]):
    """An event that a step emits about itself. Only some steps name a `model`."""

    common = ("kind", "name", "model")


class StepAbout(TypedDict, total=False):
    """What a step may add to each of its events."""

    model: str | None


class StepNotes(StepAbout, total=False):
    """What a step's end may tell, from `Scope.note` or from the step itself."""

    # Any step.
    error: str | None
    errorType: str | None
    code: str | None
    reused: str
    fellBack: str
    waitedMs: float
    usage: Mapping[str, Any]
    # A model call.
    prompt: Mapping[str, Any]
    reply: Mapping[str, Any]
    servedBy: str
    adjusted: Sequence[str]
    rateLimited: int
    # A tool call or a lookup.
    tool: str
    arguments: Mapping[str, Any]
    result: object
    table: str
    field: str
    # An agent's turn.
    target: str
    request: str | None
    outcome: str
    # A pipeline's step.
    input: object
    output: object
    files: Sequence[object]
    finish: str
    tags: Sequence[str]
    question: str
    run: str


@EventType
def run_start(*, run: str, kind: str, name: str, conversation: str | None) -> None: ...
@EventType
def run_end(*, status: str, turn: object = ..., result: object = ...) -> None:
    """Only `status` is stored. The run's `turn` or `result` is added when the event is read."""


@StepEventType
def step_start() -> None: ...
@StepEventType
def step_retry(*, attempt: int, error: str, delayMs: int) -> None: ...
@StepEventType
def step_end(
    *, status: str, durationMs: float, attempts: int, **notes: Unpack[StepNotes]
) -> None: ...
@EventType
def step_changed(*, name: str) -> None: ...
@EventType
def question_asked(*, name: str, question: str) -> None: ...
@EventType
def fan_out_start(*, taskCount: int, targets: Sequence[str] = ...) -> None: ...
@EventType
def fan_out_complete(
    *, completedCount: int, failedCount: int, degradedCount: int = ..., totalDurationMs: float
) -> None: ...
