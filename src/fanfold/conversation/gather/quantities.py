"""Reading amounts and their units from a text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.abl.expressions.values import tidy
from fanfold.abl.program import Conversion
from fanfold.abl.units import UNITS, Unit
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.numbers import Number, find_numbers
from fanfold.conversation.gather.units import DECIMALS, convert

_UNIT_AFTER = re.compile(r"\s*-?(?:°\s*|degrees?\s+)?([^\W\d]+)")
_JOINT = re.compile(r" ?(?:and )?", re.IGNORECASE)
_NEXT_WORD = re.compile(r" *[-(]?(?:in (?!total))?([^\W\d]+|['\"′″])", re.IGNORECASE)
_NO_UNITS = frozenset(
    """about and approx approximately as at but by degree degrees each exactly for from give i if
    in instead is it max maybe not now of on only or please roughly so thank thanks that then to
    today total was with""".split()  # noqa: SIM905
)
_CLAUSE_END = re.compile(r" *(?:[.,;!?\n]|$)")
_FRACTION_AFTER = re.compile(r" and (?:an? )?(?:half|third|quarter)\b", re.IGNORECASE)
_PART = r"(?P<part>(?:\b(?:thirds?|quarters?)|\d/\d+|[¼½¾]) (?:of )?(?:an? )?)"
_ARTICLE = re.compile(
    rf"(?:{_PART}|(?P<half>\bhalf (?:of )?(?:an? )?)|\ban? )(?P<word>[^\W\d]+)", re.IGNORECASE
)
_WORD = re.compile(rf"{_PART}?\b(?P<word>[^\W\d]{{2,}})", re.IGNORECASE)


def in_own_unit(
    value: float, conversion: Conversion, text: str, locale: CustomerLocale
) -> float | None:
    """The number in the field's `unit`, if the text gives it in another of that kind or in
    several, as "2 lb 8 oz". None if the text leaves in doubt which unit or how much is meant.
    """
    own, text = conversion.unit, _ARTICLE.sub(_as_number, text)
    quantities = quantities_in(text, locale)
    matching = [each for each in quantities if each.has(value)]
    for quantity in matching:
        if quantity.unit is not None and quantity.unit.kind == own.kind:
            return quantity.size_in(own) if quantity.is_clear else None
    if any(each.unit is None and _is_bare(each, text, own) for each in matching):
        return None if _names_another_unit(text, own, quantities) else value
    alike = [each for each in quantities if each.unit is not None and each.unit.kind == own.kind]
    if any(math.isclose(value, each.size_in(own), rel_tol=0.01) for each in alike):
        return value  # a model has converted it
    doubted = matching or alike or value == 1  # as a model reads "a ton"
    return None if doubted or _names_another_unit(text, own, quantities) else value


@dataclass(slots=True)
class Quantity:
    """Numbers that are one amount, each with its unit. A number with no unit stands alone.

    It is not clear if it goes on in a way that is not read, as in "3 kg 500".
    """

    parts: list[tuple[float, Unit | None]]
    start: int
    end: int
    is_clear: bool = True

    @property
    def unit(self) -> Unit | None:
        return self.parts[0][1]

    def size_in(self, target: Unit) -> float:
        sizes = (convert(size, unit or target, target, 2 * DECIMALS) for size, unit in self.parts)
        return tidy(round(sum(sizes), 2 * DECIMALS))

    def has(self, value: float) -> bool:
        whole = self.unit is not None and value == self.size_in(self.unit)
        return whole or any(size == value for size, _ in self.parts)

    def takes(self, unit: Unit) -> bool:
        """Whether a number in this unit, straight after it, is its smaller part."""
        last = self.parts[-1][1]
        return bool(last and last.kind == unit.kind != "temperature" and convert(1, last, unit) > 1)


def quantities_in(text: str, locale: CustomerLocale) -> list[Quantity]:
    found: list[Quantity] = []
    for number in find_numbers(text, locale):
        unit, end = _unit_of(number, text)
        last = found[-1] if found and _JOINT.fullmatch(text, found[-1].end, number.start) else None
        if last and unit and last.takes(unit):
            last.parts.append((number.value, unit))
            last.end = end
        elif last and last.unit and not unit and _CLAUSE_END.match(text, end):
            last.parts.append((number.value, None))
            last.is_clear = False
        else:
            found.append(Quantity([(number.value, unit)], number.start, end))
        found[-1].is_clear &= not _FRACTION_AFTER.match(text, end)
    return found


def _is_bare(quantity: Quantity, text: str, own: Unit) -> bool:
    """Any word after the number may be a unit that is not known, as in "3 tons"."""
    after = _NEXT_WORD.match(text, quantity.end)
    word = after[1].lower() if after else ""
    if own.kind == "distance" and (word == "in" or text[quantity.end - 1] in "kK"):
        return False
    return not word or word in _NO_UNITS


def _as_number(article: re.Match[str]) -> str:
    """For the "a" of "a pound". After any fraction but "half" it stays, and is not read."""
    if article["word"].lower() not in UNITS or article["part"]:
        return article[0]
    return f"{'0.5' if article['half'] else '1'} {article['word']}"


def _names_another_unit(text: str, own: Unit, quantities: Sequence[Quantity]) -> bool:
    """Apart from any number. The field's own counts too after a fraction that was not read."""
    taken = {at for each in quantities if each.unit for at in range(each.start, each.end)}
    for word in _WORD.finditer(text):
        unit = UNITS.get(word["word"].lower())
        attached = word.start("word") in taken
        if unit and unit.kind == own.kind and not attached and (unit != own or word["part"]):
            return True
    return False


def _unit_of(number: Number, text: str) -> tuple[Unit | None, int]:
    """With the place at which it ends."""
    written = text[number.start : number.end].split()[-1].lower().lstrip("0123456789.,")
    after = None if written in UNITS else _UNIT_AFTER.match(text, number.end)
    if after and after[1].lower() in UNITS:
        return UNITS[after[1].lower()], after.end()
    return UNITS.get(written), number.end
