"""What a store keeps of a project's traffic, for reports and learning: its turns and requests."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from fanfold.engine.codec import digest

PlacedBy: TypeAlias = Literal["local", "model", "rule", "pick", "correction"]
"""Who gave a request its intent. A `rule` is a pattern or a flow's branch, a `pick` the customer's
choice from a menu of guesses, and a `correction` the intent of what they then put in other words.
"""

UNPLACED = ("no_intent", "no_route", "unknown_category", "below_threshold", "not_routed_by_model")
"""The reasons for dropping a request that make it a miss."""

UNSURE_BELOW = 0.8


class RequestEntry(NamedTuple):
    """A request as one turn leaves it. A later entry with its `key` updates all but its `text`."""

    key: str
    text: str
    status: str
    intent: str | None = None
    target: str | None = None
    confidence: float | None = None
    sure: bool = False
    placed_by: PlacedBy | None = None
    agent: str | None = None
    missed: bool = False


class TurnEntry(NamedTuple):
    """A turn's row. `escalated` says that this turn called a person. An unknown cost is None.

    `statuses` has a new one for earlier requests, by key. An entry in `requests` beats it.
    """

    status: str
    latency_ms: float
    model_calls: int
    cost_usd: float | None
    escalated: bool = False
    requests: Sequence[RequestEntry] = ()
    statuses: Sequence[tuple[str, str]] = ()
    failed_tools: Sequence[str] = ()
    """The tool of each call that failed, even if its agent handled the error."""


class StoredRequest(NamedTuple):
    """A request with its last status. `run` and `at` are those of the turn that first read it.

    `text` is redacted by all that its conversation now knows. `intent` has the name by which the
    local detector of `agent` knows it, and is None if nobody placed it, or if a model took a route
    that has several. It is `sure` if that detector was sure of its message, and `missed` if nobody
    could place it as it was written. `placed_by` is None too in turns of earlier releases.
    `unhelpful` is what the customer said of its first or last reply.
    """

    conversation: str
    key: str
    run: str
    at: float
    text: str
    status: str
    intent: str | None
    target: str | None
    confidence: float | None
    sure: bool
    placed_by: PlacedBy | None
    agent: str | None
    missed: bool
    anonymous: bool
    unhelpful: bool


class StoredTurn(NamedTuple):
    at: float
    latency_ms: float
    model_calls: int
    cost_usd: float | None
    escalated: int
    conversation: str
    failed_tools: str | None
    """Their names, with a blank between them."""


class RequestCount(NamedTuple):
    """A count of requests. `name` is an intent, or the target of requests that have none."""

    name: str | None
    status: str
    requests: int


RequestKind: TypeAlias = Literal["all", "missed", "doubtful"]
"""A `doubtful` request was missed, placed unsurely with a confidence under `UNSURE_BELOW`, picked
by an anonymous visitor, or marked unhelpful.
"""


class TrafficStore(Protocol):
    """Storage for traffic.

    Turns and requests are erased with their conversation, and outlive a pruned run.
    """

    def turns(self, *, since: float = 0.0) -> AsyncIterator[Sequence[StoredTurn]]:
        """Yield turns in batches, oldest first. A message from a person on the team is no turn."""

    def requests(
        self, *, since: float = 0.0, kind: RequestKind = "all"
    ) -> AsyncIterator[Sequence[StoredRequest]]:
        """Yield requests in batches, newest first."""

    async def request_counts(self, *, since: float = 0.0) -> list[RequestCount]: ...


def earlier_key(text: str) -> str:
    """Return the key of a request that a release without keys left open."""
    return digest(text)[:12]
