"""Telling whether an input that was no JSON data has come back from the store as it was."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from fanfold.engine.codec import digest
from fanfold.engine.errors import StepError
from fanfold.engine.round_trips import every_field, holds_secret
from fanfold.pipelines.object_states import has_unnamed


class Content(TypedDict):
    """`fields` is a digest. It is `opaque` if it holds a secret, or an object that is no data."""

    fields: str | None
    opaque: bool


class Loss(NamedTuple):
    """An input that lacks something. It `shows` if even its text has changed."""

    name: str
    shows: bool = False

    @property
    def error(self) -> StepError:
        why = f"the input `{self.name}` cannot be restored from the store"
        return StepError(f"{why}; pass {self.name}= to resume()", code="bad_input", permanent=True)


def content_of(value: Any, stored: Any) -> Content:
    """One that is `stored` as a text has no fields, and is marked as it is restored."""
    try:
        if isinstance(stored, str):
            return Content(fields=None, opaque=holds_secret(value))
        opaque = holds_secret(value) or has_unnamed({"": value})
        return Content(fields=digest(every_field(value)), opaque=opaque)
    except RecursionError:  # it holds itself
        return Content(fields=None, opaque=True)


def losses_in(restored: Mapping[str, Any], contents: Mapping[str, Content]) -> dict[int, Loss]:
    """By the `id` of each input that has one, and of the items that a map would take of it."""
    losses = {}
    for name in restored.keys() & contents.keys():
        value, content = restored[name], contents[name]
        shows = content["fields"] not in (None, digest(every_field(value)))
        for each in (value, *(value if type(value) is list else ())):
            if (shows or content["opaque"]) and not isinstance(each, str | int | float | None):
                losses[id(each)] = Loss(name, shows)
    return losses
