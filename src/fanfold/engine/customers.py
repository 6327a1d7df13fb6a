"""What a store keeps for those who reach a conversation directly: tokens, rates and feedback."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from fanfold.engine.journal import JsonText


class Token(NamedTuple):
    """An access token for one conversation. The secret that its holder shows is never stored."""

    digest: str
    conversation: str
    expires: float
    anonymous: bool


class Allowance(NamedTuple):
    """A rate limit. At most `most` items may be counted under `name` in any span of `seconds`."""

    name: str
    most: int
    seconds: float


class Spent(NamedTuple):
    """An allowance that has no room for another `wait` seconds."""

    allowance: Allowance
    wait: float


class Feedback(NamedTuple):
    """What the customer thought of the reply of the turn `run`. It outlives a pruned run."""

    conversation: str
    run: str
    helpful: bool
    comment: JsonText
    at: float


class CustomerStore(Protocol):
    """Storage for customers. Tokens and feedback are erased with their conversation."""

    async def add_token(self, token: Token) -> bool:
        """Store a token. False if its conversation is gone."""

    async def token(self, digest: str) -> Token | None:
        """Return a token, or None once it has expired."""

    async def spend(self, allowances: Sequence[Allowance], item: str) -> Spent | None:
        """Count `item` under all of these, or under none if one is spent. It counts only once.

        Calls that can name the same allowance must name the same one first.
        """

    async def drop_expired(self) -> None:
        """Delete the tokens and counted items that have expired."""

    async def add_feedback(self, feedback: Feedback) -> bool:
        """Store feedback, replacing any on the same reply. False if its conversation is gone."""

    async def feedback(
        self, *, conversation: str | None = None, since: float = 0.0
    ) -> list[Feedback]:
        """List feedback, oldest first."""
