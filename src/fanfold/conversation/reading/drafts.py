"""A request whose values are being read, and the history that it may draw on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fanfold.abl.expressions.values import Json
from fanfold.conversation.gather.matching import FieldMatch
from fanfold.conversation.language.text import Span
from fanfold.conversation.reading.profiles import IntentProfile
from fanfold.conversation.state.requests import TrackedRequest


@dataclass(eq=False)
class Draft:
    """A request whose values are being read. A `follow_up` takes what it lacks from the last."""

    request: TrackedRequest
    profile: IntentProfile
    follow_up: bool = False
    span: Span | None = None
    words: str = ""
    own: dict[str, FieldMatch] = field(default_factory=dict)
    lists: dict[str, FieldMatch] = field(default_factory=dict)
    """The lists in its words, of which other routing calls have taken some items."""
    shared: dict[str, FieldMatch] = field(default_factory=dict)


class History(NamedTuple):
    """The caller's fields, the requests before, those of them that were `served` together
    last or in the turns `before`, and all that the customer has `written`.
    """

    known: Mapping[str, Json]
    recent: Sequence[TrackedRequest]
    served: Sequence[TrackedRequest]
    before: Sequence[TrackedRequest]
    written: str
