"""How an agent's part of a turn ends. What it said is in its voice, not here."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from fanfold.conversation.state.requests import TrackedRequest


@dataclass(frozen=True, slots=True)
class Answered:
    """The agent has done what it could with the message, is not finished, and awaits nothing."""

    kind: Literal["answered"] = field(default="answered", kw_only=True)


@dataclass(frozen=True, slots=True)
class Waiting:
    """The agent needs the customer's answer to the questions on its thread."""

    kind: Literal["waiting"] = field(default="waiting", kw_only=True)


@dataclass(frozen=True, slots=True)
class Completed:
    kind: Literal["completed"] = field(default="completed", kw_only=True)


@dataclass(frozen=True, slots=True)
class Refused:
    """A guardrail or constraint blocked the message, and the agent has said so."""

    reason: str
    kind: Literal["refused"] = field(default="refused", kw_only=True)


@dataclass(frozen=True, slots=True)
class Failed:
    """An error that nothing handled. The agent has said nothing of it.

    `reason` is for the trace. Only `advice`, if there is any, may reach the customer.
    It is `cut_off` if its time ran out with a call in doubt, which its code then says.
    """

    reason: str
    code: str = "error"
    advice: str | None = None
    cut_off: bool = False
    kind: Literal["failed"] = field(default="failed", kw_only=True)

    @property
    def timed_out(self) -> bool:
        return self.code == "timeout" or self.cut_off


@dataclass(frozen=True, slots=True)
class Escalating:
    """The agent wants a person. Without `transfer`, the conversation is only marked as escalated.

    `trigger` is the index of the trigger that fired, if one did.
    """

    reason: str
    priority: str = "medium"
    transfer: bool = False
    tags: tuple[str, ...] = ()
    trigger: int | None = None
    kind: Literal["escalating"] = field(default="escalating", kw_only=True)


@dataclass(frozen=True, slots=True)
class Returning:
    """The message is not for this agent. It goes back to the parent; the thread can resume."""

    message: str | None
    kind: Literal["returning"] = field(default="returning", kw_only=True)


@dataclass(frozen=True, slots=True)
class Reroute:
    """A child has returned: run this agent again on `message`, or from where it stopped."""

    message: str | None
    forwarded: bool = False
    """The child gave the message back unanswered."""
    requests: tuple[TrackedRequest, ...] = ()
    """What the message was read as before, if it comes back from a detour."""
    kind: Literal["resuming"] = field(default="resuming", kw_only=True)


Outcome: TypeAlias = (
    Answered | Waiting | Completed | Refused | Failed | Escalating | Returning | Reroute
)
