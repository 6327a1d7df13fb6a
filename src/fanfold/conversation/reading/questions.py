"""What is open when a message comes, as the readers are told it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fanfold.abl.program import Field
from fanfold.conversation.moves import Asker
from fanfold.conversation.state.thread import QuestionKind


@dataclass(frozen=True)
class OpenQuestion:
    """A question that a reply may answer.

    It has no `kind` if its asker has asked nothing, and only has the floor.

    The customer was `asked` for some of the `fields`, which have these `values` so far. `intents`
    are what its requests are for. `topic` has the stems of all that is said of them, and `action`
    those of what a yes would do. `labels` maps the plain text of each of its `buttons` to the id.

    `claims` says whether the asker has authored handling for some words. One that `reads` has a
    model or digressions, and so can make something of words that the reader cannot.
    """

    asker: Asker
    kind: QuestionKind | None
    text: str = ""
    ids: Collection[str] = ()
    buttons: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    asked: Sequence[str] = ()
    fields: Sequence[Field] = ()
    free: bool = False
    """Any words could be the value of a field that it asked for."""
    values: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    intents: Sequence[str] = ()
    topic: frozenset[str] = frozenset()
    subject: frozenset[str] = frozenset()
    action: frozenset[str] = frozenset()
    verbs: frozenset[str] = frozenset()
    """The stems that the action's name and description begin with."""
    claims: Callable[[str], bool] = lambda _: False
    reads: bool = False
    gives_back: bool = False
    """Its model reads the message anyway, and can give back one that is not for it."""
    acts_unasked: bool = False
    """An answer may lead to a side effect with no approval."""
    carried: Collection[str] = ()
    """The fields of a request on a detour, which are not the asker's."""
    after_answer: bool = False
    """The reply that asked it also answered a request."""
    side_intent: str | None = None
    """The intent of a side question that has just been answered."""
    side_values: Mapping[str, Any] = field(default_factory=dict)
    later: Sequence["OpenQuestion"] = ()
    """The tasks that wait their turn behind it. They have asked nothing yet."""
    queued: Sequence["OpenQuestion"] = ()
    """The requests in the queue, likewise."""
    parts: Sequence["OpenQuestion"] = ()
    """Each of its requests, where it is asked for several."""
    place: int | None = None
    """Which of its asker's requests it is, if it is one of `parts` or `queued`."""
    guesses: bool = False
    """It is a menu of what one request may have meant."""

    @property
    def asked_fields(self) -> list[Field]:
        return [field for field in self.fields if field.name in self.asked]

    @property
    def takes_yes(self) -> bool:
        booleans = [field.type == "boolean" for field in self.asked_fields]
        return self.kind in ("confirmation", "offer") or booleans == [True]

    @property
    def approves_a_task(self) -> bool:
        return self.kind == "confirmation" and isinstance(self.asker, int)

    @property
    def takes_any_words(self) -> bool:
        """Whether an answer to it has no shape to be known by."""
        if self.kind in ("input", None):
            return True
        return self.kind == "field" and self.free
