"""Reading amounts and their units from a text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.abl.expressions.values import Json, is_number, tidy
from fanfold.abl.units import UNITS, Unit
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.numbers import Number, find_numbers
from fanfold.conversation.gather.units import DECIMALS, convert, spelling_of
from fanfold.conversation.gather.values import Invalid
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Span

_UNIT_AFTER = re.compile(r"\s*-?(?:°\s*|degrees?\s+)?([^\W\d]+)")
_JOINT = re.compile(r"(?P<comma>[,.])? ?(?:and |[&+] ?)?", re.IGNORECASE)
_NEXT_WORD = re.compile(r" *[-(]?(?:in (?!total))?([^\W\d]+|['\"′″])", re.IGNORECASE)
_FOOT_MARK = re.compile(r"['’′](?= ?\d)")
_INCH_MARK = re.compile(r" ?in\b|[\"”″]|''", re.IGNORECASE)
_CLAUSE_END = re.compile(r" *(?:[.,;!?\n]|$)")
_FRACTION_AFTER = re.compile(r" and (?:an? )?(half|third|quarter)\b", re.IGNORECASE)
_SHARES = {"half": 1 / 2, "third": 1 / 3, "quarter": 1 / 4}
# Letters that would keep digits from being a number: "5ft11", "1h30m", and a "st" of no ordinal.
_GLUED = re.compile(
    r"(?<![\w.])\d{1,9}(?P<unit>[^\W\d]+(?=\d)|(?:(?<!1)|(?<=11))st\b)", re.IGNORECASE
)
# After the larger unit, a letter means the next smaller one.
_SMALLER = {("hour", "m"): "minute", ("minute", "s"): "second", ("week", "d"): "day"}
_DIGITS = re.compile(r"\d+")
_LETTERS = re.compile(r"[^\W\d]+")
_LONGEST_GAP = 40
_PART = r"(?P<part>(?:\b(?:thirds?|quarters?)|\d/\d+|[¼½¾]) (?:of )?(?:an? )?)"
_ARTICLE = re.compile(
    rf"(?:{_PART}|(?P<half>\bhalf (?:of )?(?:an? )?)|\ban? )(?P<word>[^\W\d]+)", re.IGNORECASE
)
_WORD = re.compile(rf"{_PART}?\b(?P<word>[^\W\d]{{2,}})", re.IGNORECASE)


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

    @property
    def size(self) -> float:
        """The whole amount, in the unit of its first part."""
        return self.size_in(self.unit) if self.unit and self.is_compound else self.parts[0][0]

    @property
    def is_compound(self) -> bool:
        return len(self.parts) > 1 and self.parts[1][1] is not None

    def size_in(self, target: Unit) -> float:
        sizes = (convert(size, unit or target, target, 2 * DECIMALS) for size, unit in self.parts)
        return tidy(round(sum(sizes), 2 * DECIMALS))

    def has(self, value: float) -> bool:
        return value == self.size or any(size == value for size, _ in self.parts)

    def covers(self, span: Span) -> bool:
        return span[0] < self.end and self.start < span[1]

    def is_like(self, unit: Unit) -> bool:
        return self.unit is not None and self.unit.kind == unit.kind

    def takes(self, unit: Unit) -> bool:
        """Whether a number in this unit, straight after it, is its smaller part."""
        last = self.parts[-1][1]
        return bool(last and last.kind == unit.kind != "temperature" and convert(1, last, unit) > 1)


def quantities_in(text: str, locale: CustomerLocale) -> list[Quantity]:
    found: list[Quantity] = []
    for number in find_numbers(_GLUED.sub(_parted, text), locale):
        joint = _JOINT.fullmatch(text, found[-1].end, number.start) if found else None
        last = found[-1] if joint else None
        unit, end = _unit_of(number, text, last.parts[-1][1] if last else None)
        comma, closes = bool(joint and joint["comma"]), bool(_CLAUSE_END.match(text, end))
        if last and unit and last.takes(unit) and (closes or not comma):
            last.parts.append((number.value, unit))
            last.end = end
        elif last and last.unit and not unit and closes and not comma:
            last.parts.append((number.value, None))
            last.is_clear = False
        else:
            found.append(Quantity([(number.value, unit)], number.start, end))
        if fraction := _FRACTION_AFTER.match(text, end):
            _add_fraction(found[-1], fraction, locale.cues)
    return found


def _parted(glued: re.Match[str]) -> str:
    unit = glued["unit"]
    return glued[0].removesuffix(unit).ljust(len(glued[0])) if unit.lower() in UNITS else glued[0]


def _add_fraction(quantity: Quantity, fraction: re.Match[str], language: Language) -> None:
    """As in "an hour and a half", unless it may be half of whatever is named next."""
    after = _NEXT_WORD.match(fraction.string, fraction.end())
    word, unit = after[1].lower() if after else "", quantity.parts[-1][1]
    if unit and word != "of" and (not word or language.has("values.not_units", word)):
        quantity.parts.append((_SHARES[fraction[1].lower()], unit))
        quantity.end = fraction.end()
    else:
        quantity.is_clear = False


def sole_quantity(text: str, locale: CustomerLocale) -> Quantity | None:
    """The amount with a unit that the whole text is."""
    found = quantities_in(text, locale)
    whole = found and found[0].unit and not text[: found[0].start].strip("-−")
    return found[0] if whole and found[0].end == len(text) else None


def in_own_unit(
    value: float,
    own: Unit,
    text: str,
    locale: CustomerLocale,
    choices: Sequence[str] = (),
    others: Sequence[Json] = (),
) -> float:
    """The number in its field's `own` unit, if the text gives it in another of that kind or in
    several, as "2 lb 8 oz". A bare number that is one of the `choices` has that one's unit.
    `others` are the values that the text gives to other fields.

    Raises `Invalid` if the unit is of no use, or if the unit or the amount is in doubt.
    """
    text = _ARTICLE.sub(_as_number, text)
    quantities = quantities_in(text, locale)
    matching = [each for each in quantities if each.has(value)]
    meant = [each for each in matching if each.is_like(own)]
    alike = [each for each in quantities if each.is_like(own)]
    converted = [each for each in alike if math.isclose(value, each.size_in(own), rel_tol=0.01)]
    bare = [e for e in matching if e.unit is None and _is_bare(e, text, own, locale.cues)]
    if read := meant or bare or converted:
        loose = _loose_numbers(quantities, others, text, locale)
        if any(_are_adjacent(one, two, text, locale.cues) for one in read for two in loose):
            raise Invalid("gather_unclear_quantity")
    if meant:
        return _agreed_size(meant, own)
    if bare:
        if _names_another_unit(text, own, quantities):
            raise Invalid("gather_unclear_quantity")
        offered = [found for each in choices if (found := sole_quantity(each, locale))]
        if any(each.unit != own or each.is_compound for each in offered):
            return _agreed_size([each for each in offered if each.has(value)], own)
        return value
    if converted:
        return value  # a model has converted it
    if matching:
        raise Invalid("gather_invalid_unit")
    if alike or value == 1 or _names_another_unit(text, own, quantities):  # 1 may be "a ton"
        raise Invalid("gather_unclear_quantity")
    return value


def is_in_another_unit(value: float, own: str, text: str, locale: CustomerLocale) -> bool:
    """Whether the text has the number only with a known unit, which is not the unknown `own`."""
    text = _ARTICLE.sub(_as_number, text)
    allowed = {None, *(UNITS.get(word) for word in re.split(r"[\W_]+", own.lower()))}
    if any(each.money for each in find_numbers(f"1 {own}", locale)):
        allowed.add(UNITS["pound"])
    matching = [each for each in quantities_in(text, locale) if each.has(value)]
    return bool(matching) and all(e.is_compound or e.unit not in allowed for e in matching)


def with_units(
    quantities: Sequence[Quantity], own: Unit, text: str, language: Language
) -> list[str] | None:
    """The words for each of several rival amounts, which share a unit in "2 or 3 lb".

    None if any of them could not be put in the `own` unit.
    """
    written = []
    for at, each in enumerate(quantities):
        readable = each.is_like(own) if each.unit else _is_bare(each, text, own, language)
        if not (readable and each.is_clear):
            return None
        nearest = [*quantities[at:], *reversed(quantities[:at])]
        unit = next((other.unit for other in nearest if other.unit), None)
        if each.is_compound:
            written.append(text[each.start : each.end])
        else:
            written.append(f"{each.size} {spelling_of(unit)}" if unit else str(each.size))
    return written


def _loose_numbers(
    quantities: Sequence[Quantity], others: Sequence[Json], text: str, locale: CustomerLocale
) -> list[Quantity]:
    """All that no other field has and that names nothing, with digits that are read as none."""
    taken = {at for each in quantities for at in range(each.start, each.end)}
    unread = (
        Quantity([(float(digits[0]), None)], *digits.span())
        for digits in _DIGITS.finditer(text)
        if digits.start() not in taken
    )
    given = {each for each in others if is_number(each)}
    given.update(
        float(run) for each in others if isinstance(each, str) for run in _DIGITS.findall(each)
    )
    tags = {each.start for each in find_numbers(text, locale) if each.tag}
    return [
        each
        for each in (*quantities, *unread)
        if each.start not in tags and not any(map(each.has, given))
    ]


def _are_adjacent(one: Quantity, other: Quantity, text: str, language: Language) -> bool:
    """Whether they may be parts of one amount: no more than a unit and a joint is between them."""
    first, second = sorted((one, other), key=lambda each: each.start)
    if one is other or second.start - first.end > _LONGEST_GAP:
        return False
    gap = text[first.end : second.start]
    words = _LETTERS.findall(gap.lower())
    if "\n\n" in gap or _DIGITS.search(gap):
        return False
    if words and language.has("values.and_words", words[-1]):
        words.pop()
    if first.unit and second.unit and not first.takes(second.unit) and gap.strip():
        return False  # a list of whole amounts, as in "5 kg, 30 cm"
    if not words:
        return True
    word = words[0]
    ordinary = word in language.function_words or language.has("values.not_units", word)
    may_be_unit = first.unit is None and (len(word) == 1 or not ordinary)
    return may_be_unit and (len(words) == 1 or (len(words) == 2 and words[1] in UNITS))


def _agreed_size(quantities: Sequence[Quantity], own: Unit) -> float:
    sizes = {each.size_in(own) for each in quantities}
    if len(sizes) != 1 or not all(each.is_clear for each in quantities):
        raise Invalid("gather_unclear_quantity")
    return sizes.pop()


def _is_bare(quantity: Quantity, text: str, own: Unit, language: Language) -> bool:
    """Any word after the number may be a unit that is not known, as in "3 tons"."""
    after = _NEXT_WORD.match(text, quantity.end)
    word = after[1].lower() if after else ""
    if own.kind == "distance" and (word == "in" or text[quantity.end - 1] in "kK"):
        return False
    if after and language.has("values.unit_adjectives", word):
        noun = _NEXT_WORD.match(text, after.end())
        return noun is not None and UNITS.get(noun[1].lower()) == own
    return not word or language.has("values.not_units", word)


def _as_number(article: re.Match[str]) -> str:
    """For the "a" of "a pound". After any fraction but "half" it stays, and is not read.

    So does that of a rate, as in "8 hours a day".
    """
    before = article.string[max(article.start() - _LONGEST_GAP, 0) : article.start()].split()
    is_rate = bool(before) and before[-1].lower().lstrip("0123456789.,") in UNITS
    if article["word"].lower() not in UNITS or article["part"] or (is_rate and not article["half"]):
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


def _unit_of(number: Number, text: str, before: Unit | None) -> tuple[Unit | None, int]:
    """With the place at which it ends. "in" and quotation marks are units only in "5 ft 11 in"."""
    if mark := _FOOT_MARK.match(text, number.end):
        return UNITS["foot"], mark.end()
    if before == UNITS["foot"] and (mark := _INCH_MARK.match(text, number.end)):
        return UNITS["inch"], mark.end()
    written = text[number.start : number.end].split()[-1].lower().lstrip("0123456789.,")
    after = None if written in UNITS else _UNIT_AFTER.match(text, number.end)
    if after and before and (smaller := _SMALLER.get((before.name, after[1].lower()))):
        return UNITS[smaller], after.end()
    if after and after[1].lower() in UNITS:
        return UNITS[after[1].lower()], after.end()
    return UNITS.get(written), number.end
