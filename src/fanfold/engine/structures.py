"""Models and dataclasses in a form that is the same in every process, and that leaves them whole.

A set comes in the order of its hashes, and Pydantic reads a stream to its end.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import to_jsonable_python

_SCALARS = frozenset({str, int, float, bool, type(None)})


def with_sorted_sets(value: Any) -> Any:
    """Return an equal value, whose sets are listed and shown in order."""
    return _Copier().of(value)


def as_json_data(value: Any, fallback: Callable[[Any], Any]) -> Any:
    """Convert a value to JSON data.

    `fallback` gives what stands for an iterator, or for an object that is no data.
    """
    try:
        try:
            return _dump(value, _Copier(fallback), fallback)
        except UnicodeDecodeError:  # a model takes its bytes for text
            return _dump(value, _Copier(fallback, hex_bytes=True), fallback)
    except (TypeError, ValueError):  # it holds itself, or only poses as data, as pandas' NaT does
        return fallback(value)


def _dump(value: Any, copier: "_Copier", fallback: Callable[[Any], Any]) -> Any:
    prepared = copier.of(value)
    if prepared is value and not copier.computes:
        return to_jsonable_python(value, fallback=fallback, bytes_mode="hex")
    dump = partial(_any().dump_python, prepared, by_alias=True, warnings=False)
    data = dump(mode="json", fallback=fallback)
    try:
        return _sorted_like(dump(), data) if copier.computes else data
    except TypeError:  # a set of models, which as dicts fit in no set
        return data


@cache
def _any() -> TypeAdapter[Any]:
    return TypeAdapter(Any, config=ConfigDict(ser_json_bytes="hex", ser_json_inf_nan="constants"))


def _sorted_like(native: Any, data: Any) -> Any:
    """Sort each list in `data` that is a set in `native`, as a computed field may be."""
    if not isinstance(native, dict | list | tuple | set | frozenset):
        return data
    if isinstance(data, list) and isinstance(native, set | frozenset):
        return sorted(data, key=_rank)
    if isinstance(data, list) and len(data) == len(native):
        return list(map(_sorted_like, native, data))
    if isinstance(data, dict) and isinstance(native, dict):
        return {key: _sorted_like(native.get(key), each) for key, each in data.items()}
    return data


def _rank(item: Any) -> tuple[int, Any]:
    if isinstance(item, int | float):
        return 0, item
    return 1, item if isinstance(item, str) else str(as_json_data(item, str))


class _SortedSet(set[Any]):
    """A set that iterates in order.

    It is a set in all else, since a model's computed fields and serializers are given it.
    """

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=_rank))

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}"


class _SortedFrozenSet(frozenset[Any]):
    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=_rank))

    def __repr__(self) -> str:
        return f"frozenset({{{', '.join(map(repr, self))}}})"


class _Copier:
    """Copies a value, replacing sets and, if asked, iterators and bytes.

    It `computes` if a model in the value does.
    """

    def __init__(
        self, for_iterator: Callable[[Any], Any] | None = None, *, hex_bytes: bool = False
    ) -> None:
        self.computes = False
        self._for_iterator = for_iterator
        self._hex_bytes = hex_bytes
        self._within: set[int] = set()

    def of(self, value: Any) -> Any:
        """Return the value itself, or a copy if anything in it has to be replaced."""
        if type(value) in _SCALARS or id(value) in self._within:
            return value
        self._within.add(id(value))
        try:
            return self._replaced(value)
        finally:
            self._within.remove(id(value))

    def _replaced(self, value: Any) -> Any:
        match value:
            case set() if value:
                return _SortedSet(map(self.of, value))
            case frozenset() if value:
                return _SortedFrozenSet(map(self.of, value))
            case bytes() if self._hex_bytes:
                return value.hex()
            case tuple() if changed := self._changed(enumerate(value)):
                items = [changed.get(at, each) for at, each in enumerate(value)]
                return getattr(value, "_make", tuple)(items)
            case list() | deque() | dict():
                changed = self._changed(
                    value.items() if isinstance(value, dict) else enumerate(value)
                )
                value = copy.copy(value) if changed else value
                for key, each in changed.items():
                    value[key] = each
            case BaseModel():
                self.computes |= bool(type(value).model_computed_fields)
                changed = self._changed(_fields(value))
                return value.model_copy(update=changed) if changed else value
            case _ if dataclasses.is_dataclass(kind := type(value)):
                names = (each.name for each in dataclasses.fields(kind))
                changed = self._changed((name, getattr(value, name, None)) for name in names)
                value = copy.copy(value) if changed else value
                for name, each in changed.items():
                    object.__setattr__(value, name, each)  # it may be frozen
            case Iterator() if self._for_iterator:
                return self._for_iterator(value)
        return value

    def _changed(self, parts: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        return {key: new for key, part in parts if (new := self.of(part)) is not part}


def _fields(model: BaseModel) -> Iterator[tuple[str, Any]]:
    declared = type(model).model_fields
    yield from ((name, each) for name, each in vars(model).items() if name in declared)
    yield from (model.model_extra or {}).items()
