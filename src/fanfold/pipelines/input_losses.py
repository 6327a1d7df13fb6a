"""The check that an input which was not JSON data has come back from the store whole."""

from collections.abc import Collection, Mapping
from dataclasses import is_dataclass
from datetime import datetime, time
from enum import Enum
from typing import Any, NamedTuple, TypedDict

from pydantic import BaseModel

from fanfold.engine.codec import digest
from fanfold.engine.errors import StepError
from fanfold.engine.file import File
from fanfold.engine.round_trips import is_masked, loses_a_field, named_parts, parts_within
from fanfold.pipelines.input_kinds import Kinds, kinds_of
from fanfold.pipelines.object_states import has_unnamed


class Content(TypedDict):
    """A fingerprint of an input's content.

    It is `opaque` if JSON has only stars or a text for a part of it, and `partial` if it lacks a
    field. `classes` names its models, dataclasses and enums, and `outline` is a digest of the type
    of each of its parts.
    """

    kinds: Kinds
    classes: list[str]
    outline: str
    opaque: bool
    partial: bool


class Loss(NamedTuple):
    """An input that lacks something. It `shows` if even its text would be untrue."""

    name: str
    shows: bool = False

    @property
    def error(self) -> StepError:
        why = f"the input `{self.name}` cannot be restored from the store"
        how = f"pass {self.name}= to resume(), or give it to `fanfold run` with this --run-id"
        return StepError(f"{why}; {how}", code="bad_input", permanent=True)


class _LostInt(int):
    """Unlike a plain number, it shares its `id` with no other value."""


def content_of(value: Any, stored: Any) -> Content:
    """An object that is `stored` as one text is marked as it is restored."""
    whole = isinstance(stored, str)
    return Content(
        kinds=kinds_of(value, stored),
        classes=[] if whole else _classes(value),
        outline=_outline_digest(value),
        opaque=is_masked(value, stored) or (not whole and has_unnamed({"": value})),
        partial=any(map(loses_a_field, parts_within(value))),
    )


def mark_losses(
    inputs: dict[str, Any], restored: Collection[str], contents: Mapping[str, Content]
) -> dict[int, Loss]:
    """Find the losses, by the `id` of each restored input and of the items that a map takes of it.

    A text is marked as it is restored.
    """
    losses = {}
    for name in contents.keys() & restored:
        value, content = inputs[name], contents[name]
        if content["opaque"] or content["partial"] or content["outline"] != _outline_digest(value):
            # As plain JSON it has no defaults in the place of what it lacks.
            classes = _classes(value)
            shows = bool(classes) and (content["partial"] or classes != content["classes"])
            items = list(map(_distinct, value)) if type(value) is list else []
            inputs[name] = items or _distinct(value)
            for each in (inputs[name], *items):
                if not isinstance(each, str | bool | None):
                    losses[id(each)] = Loss(name, shows)
    return losses


def _distinct(value: Any) -> Any:
    return _LostInt(value) if type(value) is int else value


def _outline_digest(value: Any) -> str:
    try:
        return digest(_outline(value))
    except RecursionError:  # it holds itself
        return ""


def _outline(value: Any) -> Any:
    """It has none of the content, which may be secret. Any dict may stand for another."""
    name = type(value).__name__
    match value:
        case Enum():
            return name
        case str():
            return "str"
        case int() | float() if type(value) in (int, float):  # a model writes its 10 as 10.0
            return "number"
        case File():
            return "File"
        case datetime(tzinfo=zone) | time(tzinfo=zone) if zone and zone.utcoffset(None) is None:
            return [name, getattr(zone, "key", "a zone")]  # its offset depends on the day
        case dict():
            return ["dict", sorted(map(_outline, value.items()), key=repr)]
        case set() | frozenset():
            return [name, sorted(map(_outline, value), key=repr)]
        case list() | tuple():
            return [name, list(map(_outline, value))]
    return [name, list(map(_outline, (named_parts(value) or {}).values()))]


def _classes(value: Any) -> list[str]:
    """An enum that is a text or a number is equal to its value, so it needs no class."""
    return sorted(
        kind.__name__
        for kind in set(map(type, parts_within(value)))
        if is_dataclass(kind) or issubclass(kind, BaseModel | Enum)
        if not issubclass(kind, str | int)
    )
