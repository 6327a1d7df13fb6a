"""The types of an input's parts, which its JSON does not show and its annotation may not tell.

A date in a plain dict would come back as text, and the 10 in a field typed `float` as 10.0, which
is another input to the steps that have read it.
"""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias
from uuid import UUID

from pydantic import BaseModel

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
    "Decimal": Decimal,
    "UUID": UUID,
    "PosixPath": Path,
    "WindowsPath": Path,
}
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def kinds_of(value: Any, data: Any) -> Kinds:
    """Only of the parts that `data`, its JSON, has in their own places and unaltered."""
    kind, name = type(value), type(value).__name__
    if kind in _SCALARS:
        return _AS_IT_IS if type(data) is kind and data == value else None
    if name in _FROM_TEXT and isinstance(data, str):
        return name if _reads_as(name, data, value) else None
    if _SEQUENCES.get(name) is kind and isinstance(data, list) and len(data) == len(value):
        is_set = isinstance(value, set | frozenset)
        inner = list(map(kinds_of, in_order(value) if is_set else value, data))
        if is_set and not all(isinstance(each, str) for each in inner):
            return None
        return [name, inner[:1] if all(each == inner[0] for each in inner) else inner]
    if (parts := named_parts(value)) is not None and isinstance(data, dict):
        keys = (key for key in parts if isinstance(key, str | int) and key in data)
        return ["fields", [[key, kinds_of(parts[key], data[key])] for key in keys]]
    return None


def with_kinds(restored: Any, data: Any, kinds: Kinds) -> Any:
    """`restored`, which was made from `data`, with each part that has a kind as it first was."""
    if kinds is None:
        return restored
    if isinstance(kinds, str):
        return data if kinds == _AS_IT_IS else _FROM_TEXT[kinds](data)
    name, inner = kinds
    if name in _SEQUENCES:
        in_step = isinstance(restored, list | tuple) and len(restored) == len(data)
        every = inner * len(data) if len(inner) == 1 else inner
        return _SEQUENCES[name](map(with_kinds, restored if in_step else data, data, every))
    parts = named_parts(restored) or {}
    new = {key: with_kinds(parts[key], data[key], each) for key, each in inner if key in parts}
    if isinstance(restored, dict):
        return restored | new
    if isinstance(restored, BaseModel):
        return restored.model_copy(update={k: v for k, v in new.items() if v is not parts[k]})
    for key, part in new.items():
        object.__setattr__(restored, key, part)  # a dataclass, which may be frozen
    return restored


def _reads_as(name: str, text: str, value: Any) -> bool:
    try:
        return type(read := _FROM_TEXT[name](text)) is type(value) and read == value
    except (ValueError, ArithmeticError):
        return False
