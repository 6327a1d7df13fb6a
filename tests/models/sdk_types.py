"""Holds a request against an SDK's TypedDicts. Pydantic would pass over unknown keys."""

from collections.abc import Iterable
from types import UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


def conforms(value, hint):
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Required, Annotated):
        return conforms(value, parts[0])
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (Iterable, list):
        return isinstance(value, list) and all(conforms(item, parts[0]) for item in value)
    if is_typeddict(hint):
        fields = get_type_hints(hint, include_extras=True)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= set(value) <= set(fields)
            and all(conforms(item, fields[name]) for name, item in value.items())
        )
    return isinstance(value, int | float if hint is float else origin or hint)
