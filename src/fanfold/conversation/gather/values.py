"""From a candidate to the value that is stored: normalise, check the type, the time, the rule."""

import math
import re
from collections.abc import Iterator, Mapping
from unicodedata import normalize

from fanfold.abl.expressions.values import Json, has_value, is_number, tidy, to_text
from fanfold.abl.program import Field
from fanfold.conversation.gather.dates import read_moment
from fanfold.conversation.gather.fields import kind_of, options_of
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.numbers import find_numbers
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import yes_or_no

PREFERENCES = ("accept", "desire", "avoid", "refuse")
EMAIL = re.compile(r"(?<![\w.%+'-])\w[\w.%+'-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}\b")
_PHONE = re.compile(r"\+?[\d ().\-/]{7,40}")
_ACCENTED = re.compile("[\u00c0-\u024f\u1e00-\u1eff]")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Invalid(Exception):
    """A candidate is no value for its field. `line` is the key of the line that says why."""

    def __init__(self, line: str) -> None:
        super().__init__(line)
        self.line = line


def read_value(field: Field, raw: Json, locale: CustomerLocale) -> Json:
    """The value to store. It may import a library, so it can block. Raises `Invalid`."""
    if field.preferences:
        groups = raw if isinstance(raw, Mapping) else {"desire": raw}
        if not set(groups) <= set(PREFERENCES):
            raise Invalid("gather_invalid_value")
        return {name: _items(field, groups.get(name), locale) for name in PREFERENCES}
    if field.range:
        return _range(field, raw, locale)
    return _items(field, raw, locale) if field.list else read_item(field, raw, locale)


def leaves(value: Json) -> Iterator[Json]:
    """The single values in a field's value, which may be a list, a range or preferences."""
    if isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(each)
    elif value is not None:
        yield value


def listed(value: Json) -> str:
    return ", ".join(map(to_text, leaves(value)))


def is_blank(raw: Json) -> bool:
    """Whether a model's answer for a field says nothing."""
    if isinstance(raw, Mapping):
        return all(item in (None, "", []) for item in raw.values())
    return raw in (None, []) or (isinstance(raw, str) and raw.strip().lower() in ("", "null"))


def match_option(field: Field, options: tuple[str, ...], text: str) -> str | None:
    """The option, as declared, that the whole text is, or is a synonym of.

    Accents count only where they tell two options apart.
    """
    declared = {fold(option): option for option in options}
    known = {
        fold(word): declared[fold(name)]
        for name, words in field.synonyms.items()
        for word in words
        if fold(name) in declared
    } | declared
    if (said := fold(text)) in known:
        return known[said]
    bare = unaccented(said)
    alike = {option for word, option in known.items() if unaccented(word) == bare}
    return alike.pop() if len(alike) == 1 else None


def fold(text: str) -> str:
    return " ".join(normalize("NFC", text).replace("_", " ").casefold().split())


def unaccented(text: str) -> str:
    """Return composed text without the accents of its Latin letters, each letter in its place."""
    return _ACCENTED.sub(lambda letter: normalize("NFD", letter[0])[0], text)


def read_boolean(text: str, language: Language) -> bool | None:
    return _BOOLEANS.get(text.strip(" .!").lower(), yes_or_no(text, language))


def _items(field: Field, raw: Json, locale: CustomerLocale) -> list[Json]:
    items = raw if isinstance(raw, list) else [raw]
    return [read_item(field, item, locale) for item in items if has_value(item)]


def _range(field: Field, raw: Json, locale: CustomerLocale) -> Json:
    ends = raw if isinstance(raw, Mapping) else {"low": raw}
    low, high = (
        read_item(field, ends[end], locale) if has_value(ends.get(end)) else None
        for end in ("low", "high")
    )
    if low is None and high is None:
        raise Invalid("gather_invalid_value")
    if kind_of(field) in ("number", "date") and None not in (low, high):
        low, high = sorted([low, high], key=_itself)
    return {"low": low, "high": high}


def _itself(value: Json) -> Json:
    return value


def read_item(field: Field, raw: Json, locale: CustomerLocale) -> Json:
    value = _typed(field, raw.strip() if isinstance(raw, str) else raw, locale)
    rule = field.validation
    for options in (field.options, rule.options if rule else ()):
        if options:
            option = match_option(field, options, to_text(value))
            if option is None:
                raise Invalid("gather_invalid_option")
            value = option if isinstance(value, str) else value
    if rule and rule.regex and not (isinstance(value, str) and rule.regex.search(value)):
        raise Invalid("gather_invalid_value")
    return value


def _typed(field: Field, raw: Json, locale: CustomerLocale) -> Json:
    kind = kind_of(field)
    if kind == "unchecked":
        return raw
    if isinstance(raw, list | Mapping):
        raise Invalid("gather_invalid_option" if options_of(field) else "gather_invalid_value")
    match kind:
        case "number":
            return _number(field, raw, locale)
        case "boolean":
            return _given(read_boolean(to_text(raw), locale.cues), "gather_invalid_boolean")
        case "date":
            return _date(field, to_text(raw), locale)
        case "email":
            return _given(EMAIL.fullmatch(to_text(raw)), "gather_invalid_email")[0].lower()
        case "phone":
            return _phone(to_text(raw), locale)
        case _:
            return _in_patterns_case(field, to_text(raw))


def _in_patterns_case(field: Field, text: str) -> str:
    """A code in capitals if its pattern finds it only so, whoever has read it."""
    pattern, upper = field.pattern, text.upper()
    if pattern is None or not is_code(text) or pattern.extract(text, field.pattern_group) == text:
        return text
    return upper if pattern.extract(upper, field.pattern_group) == upper else text


def is_code(text: str) -> bool:
    return " " not in text and any(map(str.isdecimal, text))


def _given(value: Json, line: str) -> Json:
    if value is None:
        raise Invalid(line)
    return value


def _number(field: Field, raw: Json, locale: CustomerLocale) -> float:
    values = [raw] if is_number(raw) else [n.value for n in find_numbers(to_text(raw), locale)]
    if len(values) > 1:
        raise Invalid("gather_unclear_quantity")
    if not values or (isinstance(values[0], float) and not math.isfinite(values[0])):
        raise Invalid(f"gather_invalid_{'currency' if field.type == 'currency' else 'number'}")
    return int(values[0]) if field.type == "integer" else tidy(values[0])


def _date(field: Field, text: str, locale: CustomerLocale) -> str:
    moment = read_moment(text, field, locale)
    if moment is None:
        raise Invalid("gather_invalid_date")
    if field.temporal == "future" and moment.date() < locale.now.date():
        raise Invalid("gather_date_not_in_future")
    if field.temporal == "past" and moment.date() > locale.now.date():
        raise Invalid("gather_date_not_in_past")
    return moment.date().isoformat() if field.type == "date" else moment.isoformat()


def _phone(text: str, locale: CustomerLocale) -> str:
    if not _PHONE.fullmatch(text) or not 7 <= sum(map(str.isdecimal, text)) <= 15:
        raise Invalid("gather_invalid_phone")
    import phonenumbers

    region = locale.region if locale.region in phonenumbers.SUPPORTED_REGIONS else "US"
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        raise Invalid("gather_invalid_phone") from None
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
