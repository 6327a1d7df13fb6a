"""Converting a field's number to the unit that it is stored in."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from fanfold.abl.expressions.values import Json, get_path, tidy
from fanfold.abl.program import Conversion
from fanfold.abl.units import UNITS, Unit
from fanfold.conversation.gather.fields import ORIGINAL
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.numbers import Number, find_numbers

if TYPE_CHECKING:
    from pint import UnitRegistry

LARGEST = 1e100
"""Any conversion of a number below it is finite."""
_DECIMALS = 6
_UNIT_AFTER = re.compile(r"\s*-?(?:°\s*|degrees?\s+)?([^\W\d]+)")
_JOINT = re.compile(r" ?(?:and )?", re.IGNORECASE)
_FRACTION = re.compile(r"\b(?:half|quarters?)\b|[¼½¾]", re.IGNORECASE)
_converting = threading.Lock()  # a registry fills its caches as it goes


def as_given(variables: Mapping[str, Json], name: str) -> Json:
    """A field's value before any conversion, which is the one to read again or pass on."""
    value, original = get_path(variables, name), get_path(variables, f"{ORIGINAL}.{name}")
    return value if original is None or value is None else original


def is_converted(variables: Mapping[str, Json], value: Json) -> bool:
    """Whether it is what a conversion has made of one of these variables."""
    originals = variables.get(ORIGINAL)
    return isinstance(originals, Mapping) and value in map(variables.get, originals)


def in_own_unit(
    value: float, conversion: Conversion, text: str, locale: CustomerLocale
) -> float | None:
    """The number in the field's `unit`, if the text gives it in another of that kind or in
    several, as "2 lb 8 oz". None if it is of another kind, or lacks a fraction that was said.
    """
    own, numbers, foreign = conversion.unit, find_numbers(text, locale), False
    apart = (text[at:to] for at, to in _gaps(numbers, len(text)))
    wholes = {1, *(each.value for each in numbers if each.value % 1 == 0)}
    if value in wholes and any(map(_FRACTION.search, apart)):
        return None
    for parts in _quantities(numbers, text):
        first = parts[0][1]
        total = sum(convert(size, unit, first, 2 * _DECIMALS) for size, unit in parts)
        if value in (total, *(size for size, _ in parts)):
            if first.kind == own.kind:
                return convert(total, first, own, 2 * _DECIMALS)
            foreign = True
    bare = any(each.value == value and _unit_of(each, text)[0] is None for each in numbers)
    return None if foreign and not bare else value


def _gaps(numbers: Sequence[Number], length: int) -> Iterator[tuple[int, int]]:
    ends, starts = (each.end for each in numbers), (each.start for each in numbers)
    return zip([0, *ends], [*starts, length], strict=True)


def _quantities(numbers: Sequence[Number], text: str) -> list[list[tuple[float, Unit]]]:
    """The numbers that have a unit. One in a smaller unit belongs to the one just before it."""
    found: list[list[tuple[float, Unit]]] = []
    last, end = None, 0
    for number in numbers:
        unit, unit_end = _unit_of(number, text)
        if unit is not None:
            joined = last and last.kind == unit.kind != "temperature"
            joined = joined and _JOINT.fullmatch(text, end, number.start)
            if not (last and joined and convert(1, last, unit) > 1):
                found.append([])
            found[-1].append((number.value, unit))
        last, end = unit, unit_end
    return found


def _unit_of(number: Number, text: str) -> tuple[Unit | None, int]:
    """With the place at which it ends."""
    written = text[number.start : number.end].split()[-1].lower().lstrip("0123456789.,")
    after = None if written in UNITS else _UNIT_AFTER.match(text, number.end)
    return (UNITS.get(after[1].lower()), after.end()) if after else (UNITS.get(written), number.end)


def convert(value: float, unit: Unit, target: Unit, decimals: int = _DECIMALS) -> float:
    """It imports a library, so it can block."""
    if unit == target:
        return tidy(round(value, decimals))
    with _converting:
        converted: float = _registry().Quantity(float(value), unit.name).m_as(target.name)
    return tidy(round(converted, decimals))


@cache
def _registry() -> "UnitRegistry[Any]":
    from pint import UnitRegistry

    return UnitRegistry()
