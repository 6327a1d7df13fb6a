"""ABL's values are JSON values: their truth, their text, and paths into them."""

import json
import math
import re
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, TypeAlias

Json: TypeAlias = Any

_NUMERIC = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_EXACT = 2**53


def truthy(value: Json) -> bool:
    """False for `false`, 0, `""`, `"false"`, null, `[]` and `{}`; true for all else."""
    return bool(value) and value != "false"


def has_value(value: Json) -> bool:
    """Whether a field counts as filled: neither null nor the empty string."""
    return value is not None and value != ""


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def tidy(number: float) -> float:
    """There is one number type, so a whole float becomes an int."""
    if isinstance(number, float) and number.is_integer() and abs(number) < _EXACT:
        return int(number)
    return number


def to_number(value: Json) -> float | None:
    """A number, or the number that a numeric string spells; else None."""
    if is_number(value):
        return tidy(value)
    if not isinstance(value, str) or not _NUMERIC.fullmatch(text := value.strip()):
        return None
    if len(text) < 100 and text.lstrip("+-").isdigit():
        return int(text)
    number = float(text)
    return tidy(number) if math.isfinite(number) else None


def to_text(value: Json) -> str:
    """A value as a template shows it: null as nothing, lists and maps as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if is_number(value):
        return str(tidy(value))
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: object) -> Json:
    return dict(value) if isinstance(value, Mapping) else str(value)


class NamedText(str):
    """A text that is its own `name`. Published ABL tests both `channel` and `channel.name`.

    It may have further `parts`, as an object does.
    """

    parts: Mapping[str, Json]

    def __new__(cls, text: str, parts: Mapping[str, Json] | None = None) -> "NamedText":
        named = super().__new__(cls, text)
        named.parts = {**(parts or {}), "name": str(text)}
        return named


def member(value: Json, key: Json) -> Json:
    """One step of a path: a map's entry, a list's item, or `length`. Null if there is none."""
    if isinstance(value, dict | Mapping):  # the first is the usual one, and far quicker to test
        return value.get(key if isinstance(key, str) else to_text(key))
    if isinstance(value, list | tuple | str):
        if key == "length":
            return len(value)
        if isinstance(value, NamedText) and isinstance(key, str) and key in value.parts:
            return value.parts[key]
        index = to_number(key)
        if isinstance(index, int) and 0 <= index < len(value):
            return value[index]
    return None


def follow(value: Json, keys: Iterable[Json]) -> Json:
    for key in keys:
        value = member(value, key)
    return value


def get_path(variables: Mapping[str, Json], path: str) -> Json:
    """The value at a dotted path; None if anything on the way is missing."""
    return follow(variables, path.split("."))


def set_path(variables: MutableMapping[str, Json], path: str, value: Json) -> None:
    """Write at a dotted path, creating objects on the way.

    Only `variables` itself changes: nested objects are copied, since others may share them.
    """
    *parents, last = path.split(".")
    for name in parents:
        inner = variables.get(name)
        copy = dict(inner) if isinstance(inner, Mapping) else {}
        variables[name] = copy
        variables = copy
    variables[last] = value


def clear_path(variables: MutableMapping[str, Json], path: str) -> None:
    """Remove the value at a dotted path, if there is one. Copies as `set_path` does."""
    parent, _, last = path.rpartition(".")
    if not parent:
        variables.pop(last, None)
    elif isinstance(inner := get_path(variables, parent), Mapping):
        set_path(variables, parent, {key: item for key, item in inner.items() if key != last})
