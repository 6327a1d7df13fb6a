"""Requests and their routes, as the ledger and the agenda store them."""

from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fanfold.engine.traffic import PlacedBy, earlier_key

RequestStatus: TypeAlias = Literal[
    "answered",
    "failed",
    "timed_out",
    "refused",
    "queued",
    "waiting",
    "dropped",
    "escalated",
    "cancelled",
]


Source: TypeAlias = Literal["classifier", "fallback", "local", "calls", "flow", "choice", "rule"]
"""How requests were found. `fallback` is the classifier with the pipeline off, `choice` the
customer's pick from a menu or an offer, and `rule` a route that fired by itself.
"""


Jump: TypeAlias = dict[str, Any]
"""A place in a flow at which a request starts. Only the flow reads it."""


class Renamed(BaseModel):
    """A model with a field that is stored under another name than the code's."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def stored_as(key: str, **default: Any) -> Any:
    return Field(validation_alias=key, serialization_alias=key, **default)


class Destination(BaseModel):
    """A route, by name, so that it still means something after the agent's file is edited.

    `index` is its place among the agent's routes, and None if a flow names a target that has no
    entry. A `flow` destination is a branch of the agent's own flow, and `target` is its label.
    """

    kind: Literal["handoff", "delegate", "flow"]
    target: str
    index: int | None = None
    returns: bool = True
    jump: Jump | None = None
    detour: bool = False
    """The request is routed again when the target returns, as after an identity check."""


class Placement(BaseModel):
    """Who gave a request its intent, as the local detector of `agent` names it. With no `by`, the
    customer was offered guesses.
    """

    agent: str
    by: PlacedBy | None = None
    intent: str | None = None
    sure: bool = False


class TrackedRequest(Renamed):
    """A request on its way, and its line in the ledger. `status` is None until it has one.

    It goes `to` a route unless that has a `refusal`, or is `served_by` the agent that found it.
    """

    text: str
    intent: str | None = None
    confidence: float | None = None
    summary: str = ""
    needs: list[int] = Field(default_factory=list)
    to: Destination | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    refusal: str | None = None
    queued_at: float | None = None
    served_by: str | None = None
    status: RequestStatus | None = stored_as("fate", default=None)
    reason: str | None = None
    values: dict[str, Any] = Field(default_factory=dict)
    """The fields that the customer may fill, as they were when it was read. None is no value."""
    stated: list[str] = Field(default_factory=list)
    """Those of `values` that its message gave."""
    choices: dict[str, list[Any]] = Field(default_factory=dict)
    """For a field in doubt, the values that could not be told apart."""
    rejected: dict[str, Any] = Field(default_factory=dict)
    """What was written for a field and failed its checks."""
    exact: bool = False
    """Its words alone would not give its `values`, so its specialist is not to read them again."""
    split_from: int | None = None
    """The request of the same message that it is another value for, by its index."""
    ranking: list[str] = Field(default_factory=list)
    served_with: dict[str, Any] = Field(default_factory=dict)
    """What its specialist had, by that agent's names, with sensitive values redacted."""
    key: str = ""
    """Tells it from the conversation's other requests, in every turn. The ledger gives it."""
    placed: Placement | None = None

    whole_text: str | None = Field(default=None, exclude=True)
    """Its words as written, in the turn in which `text` was cut down to one item of a list."""

    @model_validator(mode="before")
    @classmethod
    def _keyed(cls, data: Any) -> Any:
        is_earlier = isinstance(data, dict) and "fate" in data and "key" not in data
        return data | {"key": earlier_key(data["text"])} if is_earlier else data

    @property
    def quote(self) -> str:
        return self.whole_text or self.text

    @property
    def target(self) -> str | None:
        return self.served_by if self.to is None else self.to.target
