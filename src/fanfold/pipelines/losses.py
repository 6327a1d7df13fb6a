"""Telling whether an input that was no JSON data has come back from the store whole."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import Enum
from typing import Any, NamedTuple, TypedDict

from pydantic import BaseModel

from fanfold.engine.errors import StepError
from fanfold.engine.round_trips import is_masked, loses_a_field, parts_within
from fanfold.pipelines.input_kinds import Kinds, kinds_of
from fanfold.pipelines.object_states import has_unnamed


class Content(TypedDict):
    """What an input held. It is `opaque` if JSON has only stars or a text for a part of it, and
    `partial` if it lacks a field. `classes` names its models, dataclasses and enums.
    """

    kinds: Kinds
    classes: list[str]
    opaque: bool
    partial: bool


class Loss(NamedTuple):
    """An input that lacks something. It `shows` if even its text would be untrue."""

    name: str
    shows: bool = False

    @property
    def error(self) -> StepError:
        why = f"the input `{self.name}` cannot be restored from the store"
        return StepError(f"{why}; pass {self.name}= to resume()", code="bad_input", permanent=True)


def content_of(value: Any, stored: Any) -> Content:
    """An object that is `stored` as one text is marked as it is restored."""
    whole = isinstance(stored, str)
    return Content(
        kinds=kinds_of(value, stored),
        classes=[] if whole else _classes(value),
        opaque=is_masked(value, stored) or (not whole and has_unnamed({"": value})),
        partial=any(map(loses_a_field, parts_within(value))),
    )


def losses_in(restored: Mapping[str, Any], contents: Mapping[str, Content]) -> dict[int, Loss]:
    """By the `id` of each input that has one, and of the items that a map would take of it."""
    losses = {}
    for name in restored.keys() & contents.keys():
        value, content = restored[name], contents[name]
        classes = _classes(value)
        if content["opaque"] or content["partial"] or not set(content["classes"]) <= set(classes):
            # As plain JSON it has no defaults in the place of what it lacks.
            shows = bool(classes) and (content["partial"] or classes != content["classes"])
            for each in (value, *(value if type(value) is list else ())):
                if not isinstance(each, str | int | float | None):
                    losses[id(each)] = Loss(name, shows)
    return losses


def _classes(value: Any) -> list[str]:
    """An enum that is a text or a number is equal to its value, so it needs no class."""
    return sorted(
        kind.__name__
        for kind in set(map(type, parts_within(value)))
        if is_dataclass(kind) or issubclass(kind, BaseModel | Enum)
        if not issubclass(kind, str | int)
    )
