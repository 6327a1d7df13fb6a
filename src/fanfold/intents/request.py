"""The input and output types that all detectors share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Relationship = Literal["independent", "dependent", "ambiguous"]


@dataclass(frozen=True)
class Intent:
    """A kind of request, with messages that ask for it."""

    name: str
    description: str
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class DetectedRequest:
    """One thing that a message asks for.

    `text` is the customer's own words. `category` is None when the request fits no intent.
    `needs` holds the indexes, within its detection, of the requests whose results it needs.
    `ranking` names the intents that an unsure one may be, the likeliest first. A `follow_up` gives
    a new value for the request before, and nothing else.
    """

    text: str
    category: str | None
    confidence: float | None
    summary: str = ""
    needs: tuple[int, ...] = ()
    ranking: tuple[str, ...] = ()
    follow_up: bool = False


@dataclass(frozen=True)
class Ranking:
    """Some words as a single request: each intent's score, the best first, and the confidence in
    that one. A lead of 0.3 is a clear one.
    """

    scores: Mapping[str, float]
    confidence: float

    @property
    def best(self) -> str | None:
        return next(iter(self.scores), None)


@dataclass(frozen=True)
class Detection:
    """The requests of one message, in the order written.

    `relationship` is None when nothing states one, as with fewer than two requests. `sure` says
    that a cascade need not pass the message to a model. `cause` says what went wrong or is in
    doubt.
    """

    requests: tuple[DetectedRequest, ...]
    relationship: Relationship | None
    source: str
    sure: bool
    cause: str | None = None
