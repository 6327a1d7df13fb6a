"""Models and dataclasses as JSON data that is the same in every process, and leaves them whole.

Pydantic lists a set in the order of its hashes, and reads a stream to its end.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import to_jsonable_python

_SCALARS = frozenset({str, int, float, bool, type(None)})


def as_json_data(value: Any, fallback: Callable[[Any], Any]) -> Any:
    """`fallback` gives what stands for an iterator, or for an object that is no data."""
    try:
        try:
            return _dump(value, _Preparation(fallback, binary=False))
        except UnicodeDecodeError:  # a model takes its bytes for text
            return _dump(value, _Preparation(fallback, binary=True))
    except (TypeError, ValueError):  # it holds itself, or only poses as data, as pandas' NaT does
        return fallback(value)


def _dump(value: Any, preparation: "_Preparation") -> Any:
    if (prepared := preparation.of(value)) is value:
        return to_jsonable_python(value, fallback=preparation.fallback, bytes_mode="hex")
    return _any().dump_python(
        prepared, mode="json", by_alias=True, warnings=False, fallback=preparation.fallback
    )


@cache
def _any() -> TypeAdapter[Any]:
    return TypeAdapter(Any, config=ConfigDict(ser_json_bytes="hex", ser_json_inf_nan="constants"))


class _Preparation:
    def __init__(self, fallback: Callable[[Any], Any], *, binary: bool) -> None:
        self.fallback = fallback
        self._binary = binary
        self._within: set[int] = set()

    def of(self, value: Any) -> Any:
        """The value itself, or a copy if anything in it has to be replaced."""
        if type(value) in _SCALARS or id(value) in self._within:
            return value
        self._within.add(id(value))
        try:
            return self._replaced(value)
        finally:
            self._within.remove(id(value))

    def _replaced(self, value: Any) -> Any:
        match value:
            case set() | frozenset():
                return [self.of(each) for each in sorted(value, key=_rank)]
            case bytes() if self._binary:
                return value.hex()
            case list() | tuple() | deque():
                changed = self._changed(enumerate(value))
                items = [changed.get(at, each) for at, each in enumerate(value)] if changed else []
                return items or value
            case dict():
                return {**value, **changed} if (changed := self._changed(value.items())) else value
            case BaseModel():
                return (
                    value.model_copy(update=new)
                    if (new := self._changed(_fields(value)))
                    else value
                )
            case _ if dataclasses.is_dataclass(type(value)):
                names = (each.name for each in dataclasses.fields(value))
                changed = self._changed((name, getattr(value, name, None)) for name in names)
                value = copy.copy(value) if changed else value
                for name, each in changed.items():
                    object.__setattr__(value, name, each)  # it may be frozen
            case Iterator():
                return self.fallback(value)
        return value

    def _changed(self, parts: Any) -> dict[Any, Any]:
        return {key: new for key, part in parts if (new := self.of(part)) is not part}


def _fields(model: BaseModel) -> Iterator[tuple[str, Any]]:
    yield from (
        (name, each) for name, each in vars(model).items() if name in type(model).model_fields
    )
    yield from (model.model_extra or {}).items()


def _rank(item: Any) -> tuple[int, Any]:
    return (0, item) if isinstance(item, int | float) else (1, str(as_json_data(item, str)))
