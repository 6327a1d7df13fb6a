"""Dates as people write them."""

import re
import threading
from datetime import datetime

from fanfold.abl.program import Field
from fanfold.conversation.gather.locale import CustomerLocale

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_SPAN = (
    r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
    r" (?:minute|hour|day|week|month|year)s?"
)
_TIME = r"(?:\d{1,2}(?::\d\d)? ?[ap]m|\d{1,2}:\d\d(?::\d\d)?|noon|midnight)"
_FORMS = (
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
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?")
_A_WEEKDAY = re.compile(_WEEKDAY, re.IGNORECASE)
_LONGEST = 100
# dateparser keeps its settings and dictionaries in caches that all its parsers share.
_parsing = threading.Lock()


def read_moment(text: str, field: Field, locale: CustomerLocale) -> datetime | None:
    """The moment that a whole text names, with a time zone if it or the host gives one."""
    if _ISO.fullmatch(text):
        try:
            moment: datetime | None = datetime.fromisoformat(text)
        except ValueError:
            return None
    elif len(text) > _LONGEST or text.isdecimal():
        return None
    else:
        moment = _parse(text, field, locale)
    return moment and moment.replace(tzinfo=moment.tzinfo or locale.zone)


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
