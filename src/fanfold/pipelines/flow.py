"""A step's context: the values that it can see, and the settings that reach it."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Final, TypeAlias

from fanfold.engine.retry import RetryPolicy
from fanfold.models.registry import Models
from fanfold.pipelines.input_losses import Loss
from fanfold.pipelines.results import AgentTrace
from fanfold.settings import Settings

NOTHING: Final[Any] = object()

Checkpoint: TypeAlias = Callable[[str, Any], Awaitable[None]]
"""Is told the name and the output of each step outside a map."""

Distribute: TypeAlias = Callable[..., Awaitable[bool]]
"""Has a cluster execute the items of a map; see `batches.py`."""


@dataclass(frozen=True, slots=True)
class Host:
    """The project or script that a pipeline runs for."""

    settings: Settings
    models: Models


HOST: ContextVar[Host] = ContextVar("fanfold_host")
"""Lets a pipeline that is called as a tool find the models of whoever called it."""


@dataclass(slots=True)
class RunContext:
    """The state that all the steps of one execution share.

    `has_failures` says that a failure was collected.

    `changed` names the steps whose stored results came from other code than they have now.
    `losses` has what restored inputs lack, by the `id` of their values.
    """

    host: Host
    run_id: str
    inputs: Mapping[str, Any]
    retry_failed: bool = False
    progress: bool = False
    checkpoint: Checkpoint | None = None
    distribute: Distribute | None = None
    allow_changes: bool = False
    losses: Mapping[int, Loss] = field(default_factory=dict)
    traces: list[AgentTrace] = field(default_factory=list)
    has_failures: bool = False
    changed: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Flow:
    """A line of steps. Branches have lines of their own, so none sees what a sibling does.

    `previous` is the last output, and `by_position` says that a step with one parameter takes it
    whatever that parameter is called. `collected` says that a failure here becomes a value.
    """

    session: RunContext
    retry: RetryPolicy | None = None
    timeout: float | None = None
    previous: Any = NOTHING
    by_position: bool = False
    collected: bool = False
    in_map: bool = False
    parent: "Flow | None" = None
    outputs: dict[str, Any] = field(default_factory=dict)

    def fork(self, *, collected: bool) -> "Flow":
        return Flow(
            self.session,
            self.retry,
            self.timeout,
            self.previous,
            False,
            self.collected or collected,
            self.in_map,
            self,
        )

    def named(self, name: str) -> Any:
        """The latest output of that name, else the run's input, else `NOTHING`."""
        flow: Flow | None = self
        while flow is not None:
            if name in flow.outputs:
                return flow.outputs[name]
            flow = flow.parent
        return self.session.inputs.get(name, self.session.run_id if name == "run_id" else NOTHING)

    def sole(self, name: str) -> Any:
        """The value for a step whose only parameter is `name`."""
        if self.by_position or (value := self.named(name)) is NOTHING:
            return self.previous
        return value

    async def checkpoint(self, name: str, output: Any) -> None:
        if self.session.checkpoint is not None and not self.in_map:
            await self.session.checkpoint(name, output)

    @property
    def replay_failure(self) -> bool | None:
        """Later steps may rest on a collected failure, so it stands until a retry is asked for."""
        return True if self.collected and not self.session.retry_failed else None
