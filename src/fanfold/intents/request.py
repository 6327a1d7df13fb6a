"""What every way of detecting requests takes and gives."""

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
class Request:
    """One thing that a message asks for.

    `text` is the customer's own words. `category` is None when the request fits no intent.
    `needs` holds the indexes, within its detection, of the requests whose results it needs.
    """

    text: str
    category: str | None
    confidence: float | None
    summary: str = ""
    needs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Detection:
    """The requests of one message, in the order written.

    `relationship` is None when nothing states one, as with fewer than two requests. `sure` says
    that a cascade need not pass the message to a model. `cause` says what went wrong or is in
    doubt.
    """

    requests: tuple[Request, ...]
    relationship: Relationship | None
    source: str
    sure: bool
    cause: str | None = None
