"""Numbers as people write them."""

import re
from typing import NamedTuple

from fanfold.abl.expressions.values import tidy
from fanfold.conversation.gather.locale import CustomerLocale

_WORD_LANGUAGES = frozenset({"da", "de", "en", "es", "fr", "it", "nl", "pt"})
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_CURRENCY = r"[$€£¥₹]|\b(?:usd|eur|gbp|inr|jpy|chf|cad|aud)"
_NUMBER = re.compile(
    rf"""
    (?P<tag>\#\ ?|\b(?:order|number|no|id|ticket|invoice|account|ref|reference|code|claim|case
        |booking|flight|room|pin|zip|ending(?:\ in)?|ends\ in)(?:\.|:|\ is)?\ \#?)?
    (?P<minus>(?<![\w-])[-−]|\b(?:minus|negative)\ )?
    (?:(?P<symbol>{_CURRENCY})\ ?|(?<![\w.:/])(?<!\d,)(?<![^\W\d]-))
    (?P<digits>(?>\d{{1,3}}(?:[\u00a0\u202f']\d{{3}})+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+))
    (?![:/]\d|(?:st|nd|rd|th|\ ?[ap]m)\b|[^\W\d]+\d)
    (?:\ ?(?P<scale>k|thousand|million|billion)\b)?
    (?P<unit>\ ?(?:[$€£¥₹]|(?:usd|eur|gbp|inr|jpy|chf|cad|aud|dollars?|bucks|euros?|pounds?)\b))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The word reader would make "2 1000000" of "2 million".
_SCALED = re.compile(r"((?<=\d) (?:thousand|million|billion)\b)", re.IGNORECASE)
_PRONOUN = re.compile(
    r"\b(the|this|that|no|any|which|each|another|new|old|other|last|next|first|second|wrong) one\b"
    r"|\bone (of|more (?:thing|question)|moment|second|sec|thing|question)\b",
    re.IGNORECASE,
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST = 40


class Number(NamedTuple):
    """`money` has a currency beside it. A `tag`, as in "order 1042", names and does not count."""

    value: float
    text: str
    money: bool
    tag: bool


def find_numbers(text: str, locale: CustomerLocale) -> tuple[list[Number], str]:
    """The numbers in a text, in digits or words, and the text without them."""
    found = []

    def take(match: re.Match[str]) -> str:
        value = _decimal(match["digits"], locale)
        if value is None:
            return match[0]
        value *= _SCALES.get((match["scale"] or "").lower(), 1) * (-1 if match["minus"] else 1)
        money = bool(match["symbol"] or match["unit"])
        found.append(Number(tidy(value), match["digits"], money, bool(match["tag"]) and not money))
        return " "

    return found, _NUMBER.sub(take, _in_digits(text, locale.language))


def _in_digits(text: str, language: str) -> str:
    from text_to_num import alpha2digit

    language = language if language in _WORD_LANGUAGES else "en"
    parts = _SCALED.split(_PRONOUN.sub(" ", _SURROGATE.sub(" ", text)))
    parts[::2] = [alpha2digit(part, language, 0) for part in parts[::2]]
    return "".join(parts)


def _decimal(digits: str, locale: CustomerLocale) -> float | None:
    """By the customer's own convention if it fits, else by either of the two common ones."""
    if len(digits) > _LONGEST:
        return None
    if digits.isdecimal():
        return int(digits)
    from babel import Locale, UnknownLocaleError, numbers

    digits = re.sub("[\u00a0\u202f']", "", digits)
    try:
        own = numbers.get_decimal_symbol(Locale.parse(locale.language))
    except (UnknownLocaleError, ValueError):
        own = "."
    for convention in ("de", "en", "en_IN") if own == "," else ("en", "en_IN", "de"):
        try:
            return float(numbers.parse_decimal(digits, locale=convention, strict=True))
        except numbers.NumberFormatError:
            continue
    return None
