"""The types of an input's parts, which its JSON does not show and its annotation may not tell.

A date in a plain dict would come back as text, and the 10 in a field typed `float` as 10.0, which
is another input to the steps that have read it.
"""

import copy
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter

from fanfold.engine.codec import in_order
from fanfold.engine.round_trips import named_parts

Kinds: TypeAlias = Any
"""JSON data: None if nothing is known, a leaf's name, or a container's with its parts' kinds."""

_AS_IT_IS = "json"
_SCALARS = (str, int, float, bool, type(None))
_FROM_TEXT: Mapping[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": TypeAdapter(timedelta).validate_python,
    "Decimal": Decimal,
    "UUID": UUID,
    "PosixPath": Path,
    "WindowsPath": Path,
}
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def kinds_of(value: Any, data: Any) -> Kinds:
    """The types of the parts that `data`, the value's JSON, has unaltered and in place."""
    kind, name = type(value), type(value).__name__
    if kind in _SCALARS:
        return _AS_IT_IS if type(data) is kind and data == value else None
    if name in _FROM_TEXT and isinstance(data, str):
        zone = value.tzinfo.key if kind is datetime and type(value.tzinfo) is ZoneInfo else None
        kinds = ["zone", zone] if zone else name
        return kinds if _reads_as(kinds, data, value) else None
    if _SEQUENCES.get(name) is kind and isinstance(data, list) and len(data) == len(value):
        is_set = isinstance(value, set | frozenset)
        inner = list(map(kinds_of, in_order(value) if is_set else value, data))
        if is_set and not all(map(_needs_no_class, inner)):
            return None
        return [name, inner[:1] if all(each == inner[0] for each in inner) else inner]
    if (parts := named_parts(value)) is None or not isinstance(data, dict):
        return None
    if len(parts) == len(data) and any(type(key).__name__ in _FROM_TEXT for key in parts):
        pairs = zip(parts.items(), data.items(), strict=True)
        return ["pairs", [list(map(kinds_of, *pair)) for pair in pairs]]
    keys = (key for key in parts if isinstance(key, str | int) and key in data)
    fields = [[key, kinds_of(parts[key], data[key])] for key in keys]
    given = sorted(value.model_fields_set) if isinstance(value, BaseModel) else None
    return ["fields", fields, given]


def with_kinds(restored: Any, data: Any, kinds: Kinds) -> Any:
    """`restored`, which was made from `data`, with each part that has a kind as it first was."""
    match kinds:
        case None:
            return restored
        case str():
            return data if kinds == _AS_IT_IS else _FROM_TEXT[kinds](data)
        case ["zone", key]:
            return datetime.fromisoformat(data).astimezone(ZoneInfo(key))
        case ["fields", fields, given]:
            return _with_fields(restored, data, fields, given)
        case ["pairs", pairs]:
            own = restored if isinstance(restored, dict) and len(restored) == len(data) else data
            each_pair = zip(own.items(), data.items(), pairs, strict=True)
            return dict(tuple(map(with_kinds, *three)) for three in each_pair)
    name, inner = kinds
    in_step = isinstance(restored, list | tuple) and len(restored) == len(data)
    every = inner * len(data) if len(inner) == 1 else inner
    return _SEQUENCES[name](map(with_kinds, restored if in_step else data, data, every))


def _with_fields(restored: Any, data: Any, fields: Kinds, given: list[str] | None) -> Any:
    """`given` names the fields of a model that were not left to their defaults."""
    parts = named_parts(restored) or {}
    new = {key: with_kinds(parts[key], data[key], each) for key, each in fields if key in parts}
    if isinstance(restored, BaseModel):
        model = restored.model_copy(update={k: v for k, v in new.items() if v is not parts[k]})
        model.model_fields_set.intersection_update(parts if given is None else given)
        return model
    if isinstance(restored, dict):
        restored = copy.copy(restored)
        dict.update(restored, new)  # a Counter's own would add to it
        return restored
    for key, part in new.items():
        object.__setattr__(restored, key, part)  # a dataclass, which may be frozen
    return restored


def _needs_no_class(kinds: Kinds) -> bool:
    match kinds:
        case str() | ["zone", _]:
            return True
        case ["tuple" | "frozenset", inner]:
            return all(map(_needs_no_class, inner))
    return False


def _reads_as(kinds: Kinds, text: str, value: Any) -> bool:
    try:
        return type(read := with_kinds(text, text, kinds)) is type(value) and read == value
    except (ValueError, ArithmeticError):
        return False
