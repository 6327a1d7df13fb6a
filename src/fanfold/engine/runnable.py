"""The interface through which conversations and pipelines call each other, inside one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

from fanfold.engine.redaction import LOST
from fanfold.engine.scope import Scope


@runtime_checkable
class Runnable(Protocol):
    """An ABL agent as a pipeline sees it, or an agent or pipeline as an ABL tool."""

    @property
    def name(self) -> str: ...

    @property
    def param_names(self) -> list[str]:
        """The inputs that it reads."""

    async def invoke(self, scope: Scope, inputs: Mapping[str, Any]) -> Any:
        """Take its steps under `scope`, and return its output."""


@dataclass(frozen=True, slots=True)
class ToolContext:
    """What a tool may know of its call. A parameter of this type is hidden from the model.

    `user_id`, `channel` and `context` come from the host. `idempotency_key` is the same for
    every attempt at one call, after a crash too, and differs between calls.
    """

    user_id: str | None = None
    channel: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    idempotency_key: str = ""
    run_id: str = ""
    conversation_id: str | None = None

    @classmethod
    def _at(cls, scope: Scope) -> Self:
        run, caller = scope.run, scope.run.caller
        return cls(
            caller.user_id,
            caller.channel,
            _without_lost(caller.context),
            scope.idempotency_key,
            run.id,
            run.claim.spec.conversation,
        )


def _without_lost(data: Any) -> Any:
    """Return a copy that lacks the credentials that could not be decrypted."""
    if isinstance(data, Mapping):
        return {key: _without_lost(item) for key, item in data.items() if item != LOST}
    if isinstance(data, list):
        return [_without_lost(item) for item in data if item != LOST]
    return data


tool_context = ToolContext._at
"""The context of the tool that is called at a scope."""
