"""Dates as people write them."""

import re
import threading
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, timedelta

from fanfold.abl.program import Field
from fanfold.conversation.gather.locale import CustomerLocale

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_WEEKDAYS = ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")
_WEEKDAY = rf"(?:{'|'.join(_WEEKDAYS)})day"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_SPAN = (
    r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
    r" (?:minute|hour|day|week|month|year)s?"
)
_TIME = r"(?:\d{1,2}(?::\d\d)? ?[ap]m|\d{1,2}:\d\d(?::\d\d)?|noon|midnight)"
_IN_A_WEEK = rf"{_WEEKDAY},? (?:of )?(?:next|this) week|(?:next|this) week,? (?:on )?{_WEEKDAY}"
_NUMBERED_DAY = rf"{_WEEKDAY},? (?:the )?\d{{1,2}}(?:st|nd|rd|th)\b(?! (?:of )?{_MONTH})"
# These are found whole, so that no part is taken for the day, and are then asked for again.
_COUNTED_FROM = (
    rf"(?:{_SPAN}|(?:the|a) (?:day|week|fortnight)) (?:from|on|after|before) "
    rf"(?:(?:next|this) )?{_WEEKDAY}|{_SPAN} (?:from|after) tomorrow"
    rf"|{_WEEKDAY} (?:week|after next|in {_SPAN})"
)
_UNITS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_ORDINALS = (
    *_UNITS,
    *("tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth"),
    *("seventeenth", "eighteenth", "nineteenth", "twentieth"),
    *(f"twenty {unit}" for unit in _UNITS),
    *("thirtieth", "thirty first"),
)
_ORDINAL = rf"(?:{'|'.join(reversed(_ORDINALS)).replace(' ', '[ -]')})\b"
_NTH = rf"(?:{_ORDINAL}|\d{{1,2}}(?:st|nd|rd|th))"
_A_MONTH = r"(?:next|this|last) month"
_IN_A_MONTH = (
    rf"(?:{_NTH}(?: day)?(?: of)?|last(?: day)? of) {_A_MONTH}"
    rf"|{_A_MONTH},? (?:on )?the {_NTH}(?! (?:of )?{_MONTH})"
)
_SPELLED_DAY = rf"{_ORDINAL} of {_MONTH}|{_MONTH} the {_ORDINAL}"
_FORMS = (
    _IN_A_MONTH,
    rf"(?:{_SPELLED_DAY})(?:,? \d{{4}})?",
    _IN_A_WEEK,
    _NUMBERED_DAY,
    _COUNTED_FROM,
    r"\d{4}-\d\d-\d\dT[\d:.]{5,15}(?:Z|[+-]\d\d:?\d\d)?",
    r"\d{4}[-/]\d{1,2}[-/]\d{1,2}",
    r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d\d)",
    r"\d{1,2}/\d{1,2}",
    rf"(?:{_WEEKDAY},? )?(?:{_DAY} (?:of )?{_MONTH}|{_MONTH}\.? (?:the )?{_DAY})(?:,? \d{{4}})?",
    r"(?:day after )?tomorrow|(?:day before )?yesterday|today",
    rf"(?:(?:next|last|this) )?{_WEEKDAY}|(?:next|last) (?:week|month|year)",
    rf"in {_SPAN}|{_SPAN} (?:ago|from now)",
)
DATE = re.compile(
    rf"(?<![\w/.])(?<![^\W\d]-)(?<!\d{{3}}-)(?:{_TIME} (?:on )?)?(?:{'|'.join(_FORMS)})"
    rf"(?:,? (?:at )?{_TIME})?(?![\w/]|[-.]\d)",
    re.IGNORECASE,
)
_UP_TO = r"(?: ?[-–] ?| (?:to|and|until|till|through) (?:the )?)"
_YEAR = r"(?P<year>,? \d{4})?(?![\w/:]|[-.]\d)"
_DAY_RANGES = [
    re.compile(rf"(?<![\w/.:-]){form}{_YEAR}", re.IGNORECASE)
    for form in (
        rf"(?P<low>{_DAY}){_UP_TO}(?P<high>{_DAY}) (?:of )?(?P<month>{_MONTH})",
        rf"(?P<month>{_MONTH}) (?P<low>{_DAY}){_UP_TO}(?P<high>{_DAY})(?! (?:of )?{_MONTH})",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?")
_A_WEEKDAY = re.compile(_WEEKDAY, re.IGNORECASE)
_NO_DAY = re.compile(
    rf"{_COUNTED_FROM}|^(?:next|last) (?:week|month|year)$|^(?:after|before) ", re.IGNORECASE
)
_LONGEST = 100
_TWO_MONTHS = 62
# dateparser keeps its settings and dictionaries in caches that all its parsers share.
_parsing = threading.Lock()


def range_ends(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each date in the text with its place. In "3 to 7 June", the month is that of both."""
    dates = list(DATE.finditer(text))
    for match in (match for form in _DAY_RANGES for match in form.finditer(text)):
        # In "May 30 to 2 June", the first day has a month of its own.
        if not any(each.start() < match.start() < each.end() for each in dates):
            dates = [e for e in dates if e.end() <= match.start() or e.start() >= match.end()]
            rest = f"{match['month']}{match['year'] or ''}"
            yield match.start(), match.end("low"), f"{match['low']} {rest}"
            yield match.start("high"), match.end(), f"{match['high']} {rest}"
    yield from ((*each.span(), each[0]) for each in dates)


def read_moment(text: str, field: Field, locale: CustomerLocale) -> datetime | None:
    """The moment that a whole text names, with a time zone if it or the host gives one."""
    if _ISO.fullmatch(text):
        try:
            moment: datetime | None = datetime.fromisoformat(text)
        except ValueError:
            return None
    elif len(text) > _LONGEST or text.isdecimal() or _NO_DAY.search(text):
        return None
    elif found := re.search(f"{_IN_A_WEEK}|{_NUMBERED_DAY}", text, re.IGNORECASE):
        day = _weekday_in(found[0].lower(), field, locale)
        moment = _parse(text.replace(found[0], day.isoformat()), field, locale) if day else None
    elif found := re.search(f"(?:on )?(?:the )?(?:{_IN_A_MONTH})", text, re.IGNORECASE):
        day = _day_in_month(_in_digits(found[0].lower()), locale.now.date())
        moment = _parse(text.replace(found[0], day.isoformat()), field, locale) if day else None
    else:
        spelled = re.search(_SPELLED_DAY, text, re.IGNORECASE)
        moment = _parse(_in_digits(text.lower()) if spelled else text, field, locale)
    return moment and moment.replace(tzinfo=moment.tzinfo or locale.zone)


def _in_digits(words: str) -> str:
    return re.sub(_ORDINAL, lambda day: str(_ORDINALS.index(day[0].replace("-", " ")) + 1), words)


def _day_in_month(words: str, today: date) -> date | None:
    """The day of "the 3rd of next month". None if that month is too short."""
    ahead = ("next month" in words) - ("last month" in words)
    year, month = divmod(today.year * 12 + today.month - 1 + ahead, 12)
    last = monthrange(year, month + 1)[1]
    day = int(number[0]) if (number := re.search(r"\d+", words)) else last
    return date(year, month + 1, day) if 1 <= day <= last else None


def _weekday_in(words: str, field: Field, locale: CustomerLocale) -> date | None:
    """The day of "Friday next week" or "Monday the 11th". None if its parts disagree."""
    today = locale.now.date()
    weekday = next(at for at, name in enumerate(_WEEKDAYS) if f"{name}day" in words)
    if (number := re.search(r"\d+", words)) is None:
        return today + timedelta(weekday - today.weekday() + 7 * ("next" in words))
    step = -1 if field.temporal == "past" else 1
    days = (today + timedelta(step * count) for count in range(_TWO_MONTHS))
    fitting = (day for day in days if (day.day, day.weekday()) == (int(number[0]), weekday))
    return next(fitting, None)


def _parse(text: str, field: Field, locale: CustomerLocale) -> datetime | None:
    from dateparser.data import language_locale_dict
    from dateparser.date import DateDataParser

    now = locale.now.replace(tzinfo=None, microsecond=0)
    language = locale.language if locale.language in language_locale_dict else "en"
    regional = f"{language}-{locale.region}"
    locales = [regional if regional in language_locale_dict[language] else language]
    prefer: str = field.temporal
    if prefer == "any":
        prefer = "future" if _A_WEEKDAY.fullmatch(text) else "current_period"

    def parse(prefer: str) -> datetime | None:
        settings = {"RELATIVE_BASE": now, "PREFER_DATES_FROM": prefer, "TIMEZONE": "UTC"}
        parser = DateDataParser(
            locales=locales if language == "en" else [*locales, "en"],
            use_given_order=True,
            settings=settings,
        )
        try:
            with _parsing:
                data = parser.get_date_data(text)
        except (ValueError, OverflowError):
            return None
        moment: datetime | None = data.date_obj
        return moment if moment and "day" in data.parts else None

    # Today's date with no year is today, whichever way the field leans.
    plain = parse("current_period")
    if prefer == "current_period" or (
        plain and plain.date() == now.date() and not _A_WEEKDAY.search(text)
    ):
        return plain
    return parse(prefer)
