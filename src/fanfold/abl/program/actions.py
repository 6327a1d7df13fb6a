"""The actions of a step, branch, hook or handler, and its targets."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from fanfold.abl.expressions.compiled import Condition, Expression, Template, Value
from fanfold.abl.record import Position, empty, record

Priority: TypeAlias = Literal["low", "medium", "high", "critical"]


@record
class Set:
    path: str
    value: Value


@record
class Clear:
    paths: tuple[str, ...]


@record
class Log:
    message: Template
    level: str = "info"


@record
class Button:
    id: str
    label: Template
    value: Template | None = None


@record
class Respond:
    """A reply.

    `TEMPLATE(name)` is already resolved: `text` is its DEFAULT, `formats` its variants.

    A format gives a text or data, or null if it is left out.
    """

    text: Template
    buttons: tuple[Button, ...] = ()
    formats: Mapping[str, Expression] = empty()
    voice: Mapping[str, Template] = empty()


@record
class Call:
    """Positional arguments are already named. One not mentioned is left to the runtime."""

    tool: str
    arguments: Mapping[str, Value] = empty()
    store_as: str | None = None
    when: Condition | None = None


@record
class Delegate:
    """A call of another agent.

    `map` is ON_RETURN's: a path in the result to the caller's variable.
    """

    agent: str
    returns: bool = False
    map: Mapping[str, str] = empty()
    at: Position


@record
class Handoff:
    agent: str
    returns: bool | None = None
    """None if RETURN is not written on the action."""
    map: Mapping[str, str] = empty()
    at: Position


@record
class Goto:
    step: str


@record
class Complete:
    pass


@record
class Escalate:
    reason: Template | None = None
    priority: Priority = "medium"


@record
class Resume:
    pass


@record
class SetLanguage:
    language: Value | None
    """None clears the interaction's language."""


Target: TypeAlias = Goto | Complete | Escalate | Handoff
Action: TypeAlias = Set | Clear | Log | Respond | Call | Delegate | Resume | SetLanguage | Target


@record
class Body:
    """Actions in source order (a DO list is spliced in, so one may be a target), then `then`."""

    actions: tuple[Action, ...] = ()
    then: Target | None = None
    collect: tuple[str, ...] = ()
    retry: bool = False


@record
class Branch:
    condition: Condition | None
    """None for ELSE."""
    body: Body


@record
class Reaction:
    """ON_SUCCESS or ON_FAIL: run `body`'s actions, then the first true branch.

    With no branch taken, follow `body.then`, or else fall through. Usually one of the two is empty.
    """

    body: Body = Body()
    branches: tuple[Branch, ...] = ()
