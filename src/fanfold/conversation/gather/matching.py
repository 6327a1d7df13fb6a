"""Picking values out of a message by pattern, type or options, with no model.

Each finder gives what it found and the text without it, so that no words serve two fields.
"""

import re
from collections.abc import Sequence
from typing import TypeAlias
from unicodedata import normalize

from fanfold.abl.expressions.values import Json
from fanfold.abl.program import Field
from fanfold.conversation.gather.dates import DATE
from fanfold.conversation.gather.fields import Kind, kind_of, options_of
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.numbers import find_numbers
from fanfold.conversation.gather.values import EMAIL, fold, match_option, unaccented

Finds: TypeAlias = tuple[list[Json], str]

PHONE = re.compile(r"(?<![\w#.+-])\+?\(?\d(?:[ ().-]{0,2}\d){6,14}(?!\w|[ .-]?\d)")
# Digits that could as well be an order number or an amount are not taken for a phone number.
_SURE_PHONE = re.compile(
    r"(?<![\w#.+-])(?<!order )(?=[+(0]|\d{3}[ .-]\d{3}|\d{3}-\d{4}|\d{10})" + PHONE.pattern,
    re.IGNORECASE,
)
_SHAPES: dict[Kind, re.Pattern[str]] = {"email": EMAIL, "date": DATE, "phone": _SURE_PHONE}
_DENIAL = re.compile(r"(?:\bnot|n['’]t|\bno|\bnever|instead of|rather than) (?:\w{1,4} )?$")
_AT_MOST = re.compile(r"\b(?:under|below|up to|at most|max\w*|(?:less|no more) than|before|by)\b")
_AT_LEAST = re.compile(r"\b(?:over|above|at least|min\w*|more than|after|from|or more)\b")
_CLAUSE = re.compile(r"[,;\n]|\.(?: |$)|\bbut\b", re.IGNORECASE)
_AND = re.compile(r"\b(?:and|or)\b", re.IGNORECASE)
_STANCES = {
    "refuse": r"absolutely no|no|never|without|can['’]?t (?:have|eat|do)|allergic to",
    "avoid": r"avoid|rather not|prefer not|(?:do not|don['’]?t) (?:want|like)|dislike|not",
    "accept": r"(?:do not|don['’]?t) mind|(?:is |are )?(?:fine|ok|okay)(?: with)?|accept",
    "desire": r"would like|prefer|want|like|love|need",
}
_STANCE = re.compile(
    r"(?:\bi(?:['’][dm]| would| am)? )?\b(?:"
    + "|".join(f"(?P<{name}>{words})" for name, words in _STANCES.items())
    + r")\b",
    re.IGNORECASE,
)


def spot(fields: Sequence[Field], text: str, locale: CustomerLocale) -> tuple[dict[str, Json], str]:
    """The candidates that can be for one field only, and the text without all that was found."""
    found: dict[str, Json] = {}
    said = text

    def offer(takers: Sequence[Field], values: list[Json]) -> None:
        if len(takers) == 1 and (value := shaped(takers[0], values, said)) is not None:
            found[takers[0].name] = value

    patterned = {field: by_pattern(field, text)[0] for field in fields if field.pattern}
    for field, values in patterned.items():
        offer([other for other in patterned if patterned[other] == values], values)
        text = by_pattern(field, text)[1]
    fields = [field for field in fields if not patterned.get(field)]
    named = {field: by_options(field, text) for field in fields if _goes_by_options(field)}
    for field, (values, _) in named.items():
        if field.preferences and values:
            found[field.name] = preferences(field, text)
        else:
            chosen = set(map(fold, values))
            offer([f for f in named if chosen & set(map(fold, named[f][0]))], values)
    for field in named:
        text = by_options(field, text)[1]
    for kind, shape in _SHAPES.items():
        values, text = take(shape, text)
        offer([field for field in fields if kind_of(field) == kind], values)
    if numeric := [field for field in fields if kind_of(field) == "number"]:
        numbers, text = find_numbers(text, locale)
        amounts = [number.value for number in numbers if number.money]
        priced = [field for field in numeric if field.type == "currency"]
        priced = priced or [field for field in numeric if field.type != "integer"]
        offer(priced, amounts)
        counts = [number.value for number in numbers if not number.money and not number.tag]
        offer([field for field in numeric if not (amounts and field in priced)], counts)
    return found, text


def find(field: Field, text: str, locale: CustomerLocale) -> Finds:
    """All that could be a value of a field that the text is known to be about."""
    if field.pattern and (finds := by_pattern(field, text))[0]:
        return finds
    match kind := kind_of(field):
        case "email" | "date":
            return take(_SHAPES[kind], text)
        case "phone":
            return take(PHONE, text)
        case "number":
            dates, text = take(DATE, text)
            numbers, text = find_numbers(text, locale)
            likely = [n for n in numbers if n.money == (field.type == "currency") and not n.tag]
            likely = likely or [n for n in numbers if not n.tag] or numbers
            others = [
                f"{n.value}{' usd' * n.money}" for n in numbers if not n.tag and n not in likely[:2]
            ]
            return [number.value for number in likely], " ; ".join([text, *dates, *others])
    return by_options(field, text)


def shaped(field: Field, values: list[Json], text: str) -> Json:
    """The field's candidate, or None if `values` are too many or too few to make one."""
    values = list(dict.fromkeys(values))
    if field.list or field.preferences:
        return values or None
    if field.range and len(values) == 2:
        return {"low": values[0], "high": values[1]}
    if len(values) != 1:
        return None
    if field.range and _AT_MOST.search(text.lower()):
        return {"high": values[0]}
    if field.range and _AT_LEAST.search(text.lower()):
        return {"low": values[0]}
    return values[0]


def by_pattern(field: Field, text: str) -> Finds:
    value = field.pattern.extract(text, field.pattern_group) if field.pattern else None
    return ([value], text.replace(value, " ")) if value else ([], text)


def by_options(field: Field, text: str, *, denied: bool = False) -> Finds:
    """The options that the text names. "Not lost" names none, unless `denied` ones count."""
    options = options_of(field)
    words = {*options, *(word for words in field.synonyms.values() for word in words)}
    if not options:
        return [], text
    bare = sorted((unaccented(normalize("NFC", word)) for word in words), key=len, reverse=True)
    spelled = "|".join(re.escape(word).replace("_", "[ _]") for word in bare)
    text = normalize("NFC", text)
    found: list[Json] = []
    rest, end = [], 0
    for match in re.finditer(rf"(?<![\w'’])(?:{spelled})(?!\w)", unaccented(text), flags=re.I):
        option = match_option(field, options, text[match.start() : match.end()])
        before = text[max(match.start() - 20, 0) : match.start()].lower()
        if option is not None and (denied or not _DENIAL.search(before)):
            found.append(option)
        rest.append(text[end : match.start()])
        end = match.end()
    return found, " ".join([*rest, text[end:]])


def items(text: str) -> list[str]:
    """The items of a list that is written out in a sentence."""
    parts = (part for clause in _CLAUSE.split(text) for part in _AND.split(clause))
    return [item for part in parts if (item := part.strip(" .!"))]


def preferences(field: Field, text: str) -> dict[str, list[Json]]:
    """What each clause names, under the stance that it takes: by default, desire."""
    groups: dict[str, list[Json]] = {}
    for clause in _CLAUSE.split(text):
        stance = "desire"
        for part in _AND.split(clause):
            if match := _STANCE.search(part):
                stance = match.lastgroup or stance
            if options_of(field):
                values = by_options(field, part, denied=True)[0]
            else:
                values = items(_STANCE.sub("", part))
            if values:
                groups.setdefault(stance, []).extend(values)
    return groups


def take(shape: re.Pattern[str], text: str) -> Finds:
    return [match[0] for match in shape.finditer(text)], shape.sub(" ", text)


def _goes_by_options(field: Field) -> bool:
    """Options such as "no", "a" or "2" turn up in any sentence, so they have to be asked for."""
    options = options_of(field)
    telling = all(len(option) > 2 and option.lower() != "yes" for option in options)
    return bool(options) and telling and kind_of(field) in ("text", "unchecked")
