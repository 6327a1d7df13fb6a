"""What an agent asks of routing. `routing/` implements it, and runs agents in its turn.

Whenever a method gives an `Outcome`, routing has said what had to be said, and the agent's part
ends with that outcome, unchanged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fanfold.conversation.state.outcomes import Outcome
from fanfold.conversation.state.requests import Jump
from fanfold.models.protocol import ToolCall, ToolSpec


@dataclass(frozen=True, slots=True)
class Taken:
    """A tool result for each routing call, in order. With no outcome, the model goes on."""

    results: list[str]
    outcome: Outcome | None = None


@dataclass(frozen=True, slots=True)
class Retry:
    """The model's text is no answer. Tell it `reminder` and ask again."""

    reminder: str


@dataclass(frozen=True, slots=True)
class Match:
    """A branch of a flow that a message matched. `label` names the step that it leads to."""

    label: str
    jump: Jump


class Router(Protocol):
    async def is_sure(self) -> bool:
        """Whether a cascade settles this message locally, so that no model need extract."""

    async def route(self) -> Outcome | None:
        """Route the message ahead of the model. For an agent with no flow, once its fields are
        extracted and its triggers and constraints have passed. None leaves it to the agent.
        """

    async def due_handoff(self) -> Outcome | None:
        """Take a handoff that the variables have made true: after a reasoning pass, and at a
        flow's `THEN: COMPLETE`.
        """

    def tools(self) -> list[ToolSpec]:
        """The routing tools to offer the model in this round."""

    def owns(self, call: ToolCall) -> bool:
        """Whether a call is a routing call, even to a target that does not exist."""

    def instructions(self) -> str:
        """The part of the system prompt that explains routing; empty if there are no routes."""

    async def take(self, calls: Sequence[ToolCall], text: str) -> Taken:
        """Run one round's routing calls, after its other calls. `text` came beside them."""

    def may_stream(self) -> bool:
        """Whether routing will let the text of the next round stand as the answer."""

    def review(self, text: str) -> Retry | Outcome | None:
        """Judge a round that has text and no calls. None accepts the text."""

    async def salvage(self) -> Outcome | None:
        """The model failed, said nothing or ran out of rounds: deliver what tasks have found."""

    async def handoff(
        self, target: str, *, returns: bool | None = None, return_map: Mapping[str, str] = {}
    ) -> Outcome | None:
        """An authored handoff. None says to go on: the child has returned, or the handoff was
        refused under `ON_FAILURE: CONTINUE`. If the child has to wait, a later turn runs this
        agent with no message when it returns, so store where to go on before calling.
        """

    async def delegate(
        self, target: str, *, return_map: Mapping[str, str] = {}
    ) -> Outcome | Mapping[str, Any] | None:
        """An authored delegate: its result, None if its guard skipped it, or how its failure
        ends the agent's part.
        """

    async def several(self, matches: Sequence[Match]) -> Outcome | None:
        """Plan two or more `ON_INPUT` matches. None says to run the first as usual."""

    def enqueue(self, text: str, match: Match) -> None:
        """Queue a request that the flow cannot take now. It is offered when the flow ends."""
