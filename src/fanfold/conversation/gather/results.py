"""What came of reading a message for fields."""

from dataclasses import dataclass

from fanfold.abl.program import Field


@dataclass(frozen=True, slots=True)
class Rejection:
    """A value that was not stored. `line` is the key of the built-in line that says why."""

    field: Field
    line: str


@dataclass(frozen=True, slots=True)
class Extraction:
    """`filled` names the fields that got a value, and `corrected` those of them that had another.

    An `exhausted` field has just reached its `max_retries`. `elsewhere` says that the message
    gave no value and is about something that this agent does not handle. `unaided` says
    that the model failed, so that only bare answers can be understood for now.
    """

    filled: tuple[str, ...] = ()
    corrected: tuple[str, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    exhausted: tuple[str, ...] = ()
    elsewhere: bool = False
    unaided: bool = False
