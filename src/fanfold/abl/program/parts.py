"""Walking a compiled program."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from fanfold.abl.expressions.compiled import Condition, Expression


def parts_of(part: Any) -> Iterator[Any]:
    """Every record at or under `part`, down to its conditions and expressions."""
    if isinstance(part, Condition | Expression):
        yield part
    elif is_dataclass(part):
        yield part
        yield from parts_of([getattr(part, each.name) for each in fields(part)])
    elif isinstance(part, Mapping | tuple | list):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from parts_of(each)
