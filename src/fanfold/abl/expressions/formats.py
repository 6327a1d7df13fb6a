"""The functions that write a value out for people."""

import re
from datetime import UTC, datetime

from fanfold.abl.expressions.compiled import EvaluationError
from fanfold.abl.expressions.operators import number
from fanfold.abl.expressions.values import Json, is_number, to_text

_VISIBLE = re.compile(r"first(?P<first>\d+)|last(?P<last>\d+)|(?P<head>\d+)\*(?P<tail>\d+)")
_DATE_PARTS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_DATE_PART = re.compile("|".join(_DATE_PARTS))


def mask(value: Json, how: Json, char: Json = "*") -> str:
    """An unknown `how` hides everything, which is the safe mistake."""
    text, head, tail = to_text(value), 0, 0
    if visible := _VISIBLE.fullmatch(to_text(how)):
        head = int(visible["first"] or visible["head"] or 0)
        tail = int(visible["last"] or visible["tail"] or 0)
    hidden = max(len(text) - head - tail, 0)
    return text[:head] + (to_text(char)[:1] or "*") * hidden + text[head + hidden :]


def format_currency(amount: Json, code: Json = "USD", locale: Json = None) -> str:
    from babel import UnknownLocaleError, numbers

    name = to_text(locale).replace("-", "_") or "en_US"
    try:
        return numbers.format_currency(number(amount), to_text(code).upper(), locale=name)
    except UnknownLocaleError:
        raise EvaluationError("FORMAT_CURRENCY was given an unknown locale") from None


def format_date(value: Json, layout: Json = "YYYY-MM-DD", zone: Json = "UTC") -> str:
    """`value` is ISO 8601 text or epoch milliseconds. A date with no time is in no zone."""
    from zoneinfo import ZoneInfo

    try:
        if is_number(value):
            moment = datetime.fromtimestamp(value / 1000, UTC)
        else:
            moment = datetime.fromisoformat(to_text(value).strip())
        if is_number(value) or len(value.strip()) > len("YYYY-MM-DD"):
            target = UTC if zone in (None, "UTC") else ZoneInfo(to_text(zone))
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(target)
    except (KeyError, OSError, ValueError):
        raise EvaluationError("FORMAT_DATE needs an ISO 8601 date and a known zone") from None
    return _DATE_PART.sub(lambda part: moment.strftime(_DATE_PARTS[part[0]]), to_text(layout))


def ordinal(value: Json) -> str:
    whole = int(number(value))
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(abs(whole) % 10, "th")
    return f"{whole}{'th' if 11 <= abs(whole) % 100 <= 13 else suffix}"
