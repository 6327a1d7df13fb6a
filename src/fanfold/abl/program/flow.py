"""FLOW: an agent as a state machine. Every `Goto` names a step that exists."""

from collections.abc import Mapping
from typing import Literal

from fanfold.abl.expressions.compiled import Condition, Expression, Template
from fanfold.abl.program.actions import (
    Action,
    Body,
    Branch,
    Button,
    Call,
    Reaction,
    Respond,
    Set,
    Target,
)
from fanfold.abl.program.data import Field
from fanfold.abl.program.rules import ErrorHandler
from fanfold.abl.record import Position, empty, record


@record
class Transform:
    source: Expression
    item: str
    into: str
    filter: Condition | None = None
    map: Mapping[str, Expression] = empty()
    sort_by: str | None = None
    descending: bool = False
    limit: int | None = None


@record
class Digression:
    """A digression or a sub-intent. The older flat keys are already turned into `actions`."""

    intent: str
    keywords: tuple[str, ...] = ()
    """A multi-word INTENT is among them."""
    condition: Condition | None = None
    actions: tuple[Action, ...] = ()


@record
class ActionHandler:
    id: str
    condition: Condition | None = None
    body: Body


@record
class ForEach:
    item: str
    source: Expression


@record
class ParallelCall:
    """One call of a PARALLEL.

    `call.store_as` is its `name`. `after` has the names of the calls that it waits for.
    """

    name: str
    call: Call
    for_each: ForEach | None = None
    after: tuple[str, ...] = ()


@record
class AwaitAttachment:
    """A step's wait for a file.

    `name` is the variable for the file's id, and `timeout` is in seconds.
    """

    name: str
    prompt: Template | None = None
    category: Literal["image", "document", "audio", "video"] | None = None
    required: bool = True
    timeout: float | None = None
    on_timeout: Target | None = None


@record
class Step:
    name: str
    at: Position
    reasoning: bool = False
    actions: tuple[Action, ...] = ()
    """What runs on entry, in order: CLEAR, each SET above CALL, LOG, DO."""
    check: Condition | None = None
    on_check_fail: Reaction | None = None
    await_attachment: AwaitAttachment | None = None
    gather: tuple[Field, ...] = ()
    present: Template | None = None
    prompt: Template | None = None
    """The step's PROMPT, else its GATHER block's."""
    corrections: bool = False
    complete_when: Condition | None = None
    call: Call | None = None
    parallel: tuple[ParallelCall, ...] = ()
    max_concurrency: int = 10
    sets_after_call: tuple[Set, ...] = ()
    transform: Transform | None = None
    on_success: Reaction | None = None
    on_partial: Reaction | None = None
    on_fail: Reaction | None = None
    on_result: tuple[Branch, ...] = ()
    respond: Respond | None = None
    respond_before_gather: bool = False
    rich: Respond | None = None
    """FORMATS and VOICE of a step that has no RESPOND to carry them."""
    buttons: tuple[Button, ...] = ()
    """ACTIONS of a step that has no RESPOND to carry them."""
    on_input: tuple[Branch, ...] = ()
    on_action: tuple[ActionHandler, ...] = ()
    then: Target | None = None
    max_attempts: int | None = None
    on_exhausted: Target | None = None
    goal: Template | None = None
    behavior: tuple[Template, ...] = ()
    step_constraints: tuple[Template, ...] = ()
    available_tools: tuple[str, ...] | None = None
    """None is all of them."""
    exit_when: Condition | None = None
    """None if absent or `always`."""
    max_turns: int = 10
    context_updates: bool | tuple[str, ...] = True
    digressions: tuple[Digression, ...] = ()
    sub_intents: tuple[Digression, ...] = ()
    on_error: tuple[ErrorHandler, ...] = ()


@record
class Flow:
    entry: str
    steps: Mapping[str, Step]
    digressions: tuple[Digression, ...] = ()
