"""Converting a field's number to the unit that it is stored in."""

import threading
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from fanfold.abl.expressions.values import Json, get_path, tidy
from fanfold.abl.units import UNITS, Unit
from fanfold.conversation.gather.fields import ORIGINAL

if TYPE_CHECKING:
    from pint import UnitRegistry

LARGEST = 1e100
"""Any conversion of a number below it is finite."""
DECIMALS = 6
_converting = threading.Lock()  # a registry fills its caches as it goes


def as_given(variables: Mapping[str, Json], name: str) -> Json:
    """A field's value before any conversion, which is the one to read again or pass on."""
    value, original = get_path(variables, name), get_path(variables, f"{ORIGINAL}.{name}")
    return value if original is None or value is None else original


def is_converted(variables: Mapping[str, Json], value: Json) -> bool:
    """Whether it is what a conversion has made of one of these variables."""
    originals = variables.get(ORIGINAL)
    return isinstance(originals, Mapping) and value in map(variables.get, originals)


def spelling_of(unit: Unit) -> str:
    """The one to show to a customer."""
    return next(word for word, each in UNITS.items() if each == unit)


def convert(value: float, unit: Unit, target: Unit, decimals: int = DECIMALS) -> float:
    """Convert between units. It imports a library, so it can block."""
    if unit == target:
        return tidy(round(value, decimals))
    with _converting:
        converted: float = _registry().Quantity(float(value), unit.name).m_as(target.name)
    return tidy(round(converted, decimals))


@cache
def _registry() -> "UnitRegistry[Any]":
    from pint import UnitRegistry

    return UnitRegistry()
