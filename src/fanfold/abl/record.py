"""What every part of a compiled program is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, dataclass_transform

T = TypeVar("T")

EMPTY: Mapping[Any, Any] = MappingProxyType({})


class Position(NamedTuple):
    """A span on one line of a file. Lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1
    length: int = 1


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def record(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that compares and hashes by identity, so a part can be a key."""
    return dataclass(frozen=True, kw_only=True, eq=False)(cls)


def empty() -> Any:
    """The default of a mapping field."""
    return field(default_factory=lambda: EMPTY)
