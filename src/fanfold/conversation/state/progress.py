"""Where an agent stands in its own work. Stored with its thread, so every field has a default."""

from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

Phase: TypeAlias = Literal[
    "enter",
    "check",
    "check_failed",
    "attachment",
    "gather",
    "call",
    "reason",
    "outcome",
    "succeeded",
    "partial",
    "failed",
    "result",
    "respond",
    "input",
    "then",
    "park",
    "idle",
    "complete",
]
LISTENING: tuple[Phase, ...] = ("attachment", "gather", "reason", "input", "idle")
"""The phases at which a step that has stopped takes the next message as its own."""


class StalledCall(BaseModel):
    """The message that led to a CALL in doubt. Its next try goes on with that, and no later one.

    `arguments` are those that the CALL itself made from the clock or a new id.
    """

    input: str = ""
    turn_input: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)


class StalledHandoff(BaseModel):
    """A flow's handoff that is to be made again, with the message that it was given.

    `cursors` counts the action lists that were under way.
    """

    target: str = ""
    returns: bool = False
    return_map: dict[str, str] = Field(default_factory=dict)
    message: str = ""
    cursors: int = 0


class Cursor(BaseModel):
    """The next action of the list called `script`. `shape` shows whether the list was edited.

    The list is an `aside` if it leaves its step where it is. It has `failed` if it stands at a
    call that went wrong and is in no doubt.
    """

    script: str = ""
    shape: str = ""
    action: int = 0
    aside: bool = False
    failed: bool = False
    stalled: StalledCall | None = None


class RetryPoint(BaseModel):
    """Where a step stood when a child, which had been given `message`, failed or was cancelled.

    It is not `possible` to take it up if that could do something twice, or if a person has had it.
    `calls` are the keys of the side effects that the flow has yet to tell of.
    """

    phase: Phase = "enter"
    cursors: list[Cursor] = Field(default_factory=list)
    handoff: StalledHandoff | None = None
    message: str = ""
    calls: list[str] = Field(default_factory=list)
    possible: bool = True


class Interruption(BaseModel):
    """The flow's work for `message` failed or was cancelled, and goes on only if that is wanted.

    `doubts` are the keys of the calls that were in doubt then, and `cursors` counts the action
    lists that were under way. Once the flow has started over, `message` is a later one, with
    which it has offered to begin.
    """

    message: str = ""
    doubts: list[str] = Field(default_factory=list)
    cursors: int = 0
    stands: bool = False
    """The request has not failed, and waits for a call to be settled. Any message takes it up."""


class FlowPosition(BaseModel):
    """The phase of a step that runs next.

    `failure` is the code with which the step's call failed, and `prompt` the line on which the
    step last stopped. `presented` and `responded` say that PRESENT and RESPOND have been sent.
    """

    step: str = ""
    phase: Phase = "enter"
    attempts: int = 0
    presented: bool = False
    responded: bool = False
    failure: str | None = None
    partial: bool = False
    """Beside the `failure`, other calls of its PARALLEL succeeded."""
    prompt: str = ""
    awaiting_since: float | None = None
    """When the step began to wait for a file."""
    stalled: StalledCall | None = None
    stalled_handoff: StalledHandoff | None = None
    retry: RetryPoint | None = None


class PendingCall(BaseModel):
    """A call that awaits the customer's yes, and that will run with exactly these arguments.

    `id` is its question's, `number` its place among those asked together, and `call` the id that
    a model gave it. `approved` is None until the customer has answered.
    """

    id: str = ""
    tool: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)
    asked_at: float = 0
    number: int = 1
    call: str | None = None
    approved: bool | None = None


class OfferedButton(BaseModel):
    """A button of the last reply."""

    id: str = ""
    label: str = ""
    value: str = ""
    handler: str = ""
    """The id that its handler has, where that is not its own."""


class Origin(BaseModel):
    """Where a variable's value came from, for as long as it has this digest."""

    digest: str = ""
    sources: list[str] = Field(default_factory=list)


class AcceptedValue(BaseModel):
    """The last value that a field with `satisfied_by` got from a source that it allows."""

    value: Any = None
    origin: Origin = Field(default_factory=Origin)


class GatherState(BaseModel):
    """The state of gathering.

    `asked` names the fields that the next message answers, and `failures` counts the values that a
    field's rule has rejected in a row. `inferred` values await the customer's yes, and a `declined`
    field is not inferred again.
    """

    asked: list[str] = Field(default_factory=list)
    failures: dict[str, int] = Field(default_factory=dict)
    inferred: dict[str, Any] = Field(default_factory=dict)
    declined: list[str] = Field(default_factory=list)
    choices: dict[str, list[Any]] = Field(default_factory=dict)
    """For a field in doubt, the values that its question names."""
    suggested: dict[str, Any] = Field(default_factory=dict)
    """Entries of lookup tables that await the customer's yes."""
    unchecked: list[str] = Field(default_factory=list)
    """Fields that a route has filled, and whose lookup or conversion is still to come."""
    origins: dict[str, Origin] = Field(default_factory=dict)
    accepted: dict[str, AcceptedValue] = Field(default_factory=dict)


class RulesState(BaseModel):
    """The state of the constraints.

    `failures` counts by constraint, and `returns` by the step that constraints went back to.

    `synced` holds the persistent paths as they were last loaded or saved, and `granted` the paths
    that a parent lent, as they came. A variable that differs from them has been written since.
    `stored` names the paths whose values were then in persistent memory.

    `instructions` are those of the `recall` rules that have run, and `withheld` the texts in the
    history or the variables that no model is to see.
    """

    failures: dict[str, int] = Field(default_factory=dict)
    returns: dict[str, int] = Field(default_factory=dict)
    synced: dict[str, Any] = Field(default_factory=dict)
    granted: dict[str, Any] = Field(default_factory=dict)
    stored: list[str] = Field(default_factory=list)
    instructions: list[str] = Field(default_factory=list)
    withheld: list[str] = Field(default_factory=list)


class Progress(BaseModel):
    started: bool = False
    spoken_to: bool = False
    active: bool = False
    """False before its first message, and after it has completed or given a message back."""
    given: list[str] = Field(default_factory=list)
    """The variables that it started with, which outlast an idle timeout."""
    active_at: float | None = None
    hooked_run: str | None = None
    """The last run whose `before_turn` hook has fired."""
    language: str | None = None

    place: FlowPosition | None = None
    cursors: list[Cursor] = Field(default_factory=list)
    """The action lists under way: at most a step's own, and a digression on top of it."""
    interruption: Interruption | None = None
    gathered: list[str] = Field(default_factory=list)
    """The CORRECTIONS steps that have had all their fields."""
    collecting: list[str] = Field(default_factory=list)
    """Fields to ask for before anything else goes on."""
    amending: bool = False
    """A constraint or a call has failed, so the next message may change fields with values."""
    excused: bool = False
    """A constraint has sent the flow to a step, whose entry it must not block in turn."""
    offers: list[OfferedButton] = Field(default_factory=list)

    pending: list[PendingCall] = Field(default_factory=list)
    exchange: list[dict[str, Any]] = Field(default_factory=list)
    """The model's calls and their results, while some of them are `pending`."""
    unannounced: list[str] = Field(default_factory=list)
    """The keys of the calls in `exchange` that have acted, unless the customer was told."""
    choice: str | None = None
    """Where the customer last chose, unless the flow or a finished child has acted since."""
    unreported: list[str] = Field(default_factory=list)
    """The keys of calls that its flow made before it failed, and will tell of if it goes on."""

    generated: list[str] = Field(default_factory=list)
    """Texts that NOW() and UNIQUE_ID() have given."""
    has_results: bool = False
    """One of its tools has answered."""
    soft_completion: int | None = None
    """The `TERMINAL: false` rule that fired last."""
    resting_triggers: list[int] = Field(default_factory=list)
    """Escalation triggers whose transfer failed. Each rests until it has been false."""

    gather: GatherState = Field(default_factory=GatherState)
    rules: RulesState = Field(default_factory=RulesState)
