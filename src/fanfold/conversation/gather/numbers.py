"""Numbers as people write them."""

import re
from fractions import Fraction
from typing import NamedTuple

from fanfold.abl.expressions.values import tidy
from fanfold.conversation.gather.locale import CustomerLocale

_WORD_LANGUAGES = frozenset({"da", "de", "en", "es", "fr", "it", "nl", "pt"})
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_FRACTIONS = {"and a half": 0.5, "¼": 0.25, "½": 0.5, "¾": 0.75} | {
    each: float(Fraction(each)) for each in ("1/2", "1/3", "1/4", "1/8", "2/3", "3/4")
}
_CURRENCY = r"[$€£¥₹]|\b(?:usd|eur|gbp|inr|jpy|chf|cad|aud)"
_NUMBER = re.compile(
    rf"""
    (?P<tag>\#\ ?|\b(?:order|number|no|id|ticket|invoice|account|ref|reference|code|claim|case
        |booking|flight|room|pin|zip|ending(?:\ in)?|ends\ in)(?:\.|:|\ is)?\ \#?)?
    (?P<minus>(?<![\w-])[-−]|\b(?:minus|negative)\ +)?
    (?:(?P<symbol>{_CURRENCY})\ ?|(?<=\bx)|(?<![\w.:/])(?<!\d,)(?<![^\W\d]-))
    (?P<digits>(?>\d{{1,3}}(?:[\u00a0\u202f']\d{{3}})+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+))
    (?![:/]\d|(?:st|nd|rd|th|\ ?[ap]m)\b|[^\W\d]+\d)
    (?(tag)|(?P<fraction>\ and\ a\ half\b|\ ?[¼½¾]|\ (?:1/[2348]|2/3|3/4)\b(?!/))?)
    (?:\ ?(?P<scale>k|thousand|million|billion)\b)?
    (?P<unit>\ ?(?:[$€£¥₹]|(?:usd|eur|gbp|inr|jpy|chf|cad|aud
        |dollars?|bucks|quid|euros?|pounds?)\b))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The word reader would make "2 1000000" of "2 million".
_SCALED = re.compile(r"((?<=\d) (?:thousand|million|billion)\b)", re.IGNORECASE)
# It would also make 103 of the start of "one hundred and three hundred".
_BETWEEN_SCALES = re.compile(
    r"(?<=hundred )and(?= \w+ hundred)|(?<=thousand )and(?= (?:\w+[ -]){1,2}thousand)",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\b(the|this|that|no|any|which|each|another|new|old|other|last|next|first|second|wrong|same)"
    r" one\b|\b(?:a|an|the|my) \w+(?: \w+ed)? one\b(?! (?:night|day|person|week|hour))"
    r"|\b(?:her|him|them) one\b(?! \w)"
    r"|\bone (of|more (?:thing|question)|moment|second|sec|thing|question)\b",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*|\d+|\S")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])(\d{1,15}),(\d{1,15})(?![.,]?\d)")
_LONGEST = 40


class Number(NamedTuple):
    """A number in a text.

    `money` has a currency beside it. A `tag`, as in "order 1042", names and does not count.
    """

    value: float
    money: bool
    tag: bool
    start: int
    end: int


def find_numbers(text: str, locale: CustomerLocale) -> list[Number]:
    """The numbers in a text, in digits or words, each with its place."""
    found = []
    digits, starts = _in_digits(text, locale.language)
    for match in _NUMBER.finditer(digits):
        if (value := _decimal(match["digits"], locale)) is not None:
            value += _FRACTIONS[match["fraction"].strip().lower()] if match["fraction"] else 0
            value *= _SCALES.get((match["scale"] or "").lower(), 1) * (-1 if match["minus"] else 1)
            money = bool(match["symbol"] or match["unit"])
            start = starts.get(match.start("digits"), match.start("digits"))
            found.append(
                Number(tidy(value), money, bool(match["tag"]) and not money, start, match.end())
            )
    return found


def ends_a_number(text: str, start: int, end: int) -> bool:
    """Whether that part is the fraction of "1 1/2", and so no date."""
    before = text[max(start - 2, 0) : start]
    return text[start:end] in _FRACTIONS and before[:1].isdecimal() and before[1:] == " "


def decimal_commas(text: str, locale: CustomerLocale) -> list[re.Match[str]]:
    """The digits such as "3,5" that are no number where the customer is."""
    return [each for each in _DECIMAL_COMMA.finditer(text) if _decimal(each[0], locale) is None]


def is_misread(value: float, text: str, locale: CustomerLocale) -> bool:
    """Whether the value can only come from such digits."""
    guesses = (
        guess
        for match in decimal_commas(text, locale)
        for guess in (match[1], match[2], f"{match[1]}.{match[2]}", match[1] + match[2])
    )
    return value in map(float, guesses) and all(
        each.value != value for each in find_numbers(text, locale)
    )


class _Token:
    """A word as the number reader takes it."""

    def __init__(self, match: re.Match[str], *, skipped: bool) -> None:
        self.match, self._skipped = match, skipped

    def text(self) -> str:
        return self.match[0]

    def nt_separated(self, previous: "_Token") -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return self._skipped


def _in_digits(text: str, language: str) -> tuple[str, dict[int, int]]:
    """The text at the same length with digits for number words, and where those words began."""
    from text_to_num import find_numbers as find_words

    text = _SURROGATE.sub(" ", text)
    skipped = {
        at
        for each in (_PRONOUN, _SCALED, _BETWEEN_SCALES)
        for m in each.finditer(text)
        for at in range(*m.span())
    }
    tokens = [_Token(match, skipped=match.start() in skipped) for match in _TOKEN.finditer(text)]
    letters, starts = list(text), {}
    for number in find_words(tokens, language if language in _WORD_LANGUAGES else "en", 0):
        start, end = tokens[number.start].match.start(), tokens[number.end - 1].match.end()
        if not number.is_ordinal and len(number.text) <= end - start:
            letters[start:end] = number.text.rjust(end - start)
            starts[end - len(number.text)] = start
    return "".join(letters), starts


def _decimal(digits: str, locale: CustomerLocale) -> float | None:
    """By the customer's own convention if it fits, else by either of the two common ones.

    Where decimals follow a point, "3,5" may be a slip or two numbers, and is not read.
    """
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
    foreign = ("de",) if "." in digits else ()
    for convention in ("de", "en", "en_IN") if own == "," else ("en", "en_IN", *foreign):
        try:
            return float(numbers.parse_decimal(digits, locale=convention, strict=True))
        except numbers.NumberFormatError:
            continue
    return None
