"""One stand-in for each private value, however and wherever the value is written."""

import re
from collections.abc import Callable, Iterator, Set
from datetime import date
from functools import cache
from typing import Any

from text_to_num import alpha2digit

from fanfold.abl.expressions.inspection import PII
from fanfold.abl.expressions.regex import Regex
from fanfold.engine.redaction import HIDDEN, escapes, scrub, spellings
from fanfold.project.private_data import PrivateTexts, national_number
from fanfold.testing.scenarios.recording.fake_values import ValueFaker, day_in

_WORD = re.compile(r"[^\W_]+")
_EMAIL = Regex(f"^(?:{PII['email']})$")
_BETWEEN = re.compile(r"[\W_]+")
_LANGUAGES = ["en", "de", "es", "fr"]
_LONG_CODE = 6
_LONGEST_DATE = 6  # in words
_MOST_WORDS = 60  # that are searched for a date, which is slow


class Pseudonyms:
    """Replaces private values.

    `public` are the words of the project's own files, in lower case. They stay in a key, and in a
    phrase that only may hold a value.
    """

    def __init__(self, private: PrivateTexts, faker: ValueFaker, public: Set[str]) -> None:
        self._faker, self._public = faker, public
        self._literal: dict[str, str] = {HIDDEN: HIDDEN}
        self._letters: dict[str, str] = {}
        self._gaps: dict[str, int] = {}
        self._add_dates(private)
        # Short values first, so that a longer one which holds them agrees with them.
        for value in sorted(private.values, key=lambda value: (len(_letters(value)), value)):
            self._add(value)
        for phrase in sorted(private.phrases):
            rest = self._finder(phrase).sub(" ", phrase)
            for word in _WORD.findall(rest):
                if _is_number(word) or (len(word) > 2 and word.lower() not in public):
                    self._add(word)
        for value in sorted(private.masked):
            self._literal.setdefault(f"*{value[-4:].lower()}", f"*{self._replaced(value)[-4:]}")
        self._text = cache(self._replaced)

    def __call__(self, data: Any) -> Any:
        """JSON data with each private value replaced."""
        match data:
            case dict():
                return {self._key(key): self(value) for key, value in data.items()}
            case list():
                return [self(item) for item in data]
            case str():
                return self._text(scrub(data))
            case int() | float() if not isinstance(data, bool):
                written = next(spellings(data))
                known = _letters(written) in self._letters or len(written) > _LONG_CODE
                if known and _letters(written).isdecimal():
                    return type(data)(self(written))
        return data

    def _replaced(self, text: str) -> str:
        return self._finder(text).sub(self._stand_in, text)

    def _key(self, key: str) -> str:
        is_public = all(word.isalpha() and word in self._public for word in _WORD.findall(key))
        return key if is_public else str(self(key))

    def _add(self, value: str) -> None:
        letters, gaps = _letters(value), map(len, _BETWEEN.findall(value))
        self._gaps[letters] = max([self._gaps.get(letters, 0), *gaps])
        if value.lower() in self._literal or letters in self._letters:
            return
        if _EMAIL.search(value):
            self._add_literal(value, self._faker.email(value))
        elif (option := self._faker.option(value)) is not None:
            self._literal[value.lower()] = option
        elif len(number := national_number(value) or "") >= _LONG_CODE:
            self._letters.setdefault(number, self._faker.like(number))
        else:
            made = self._keeping_known(value, self._faker.like(value))
            self._letters[letters] = _letters(made)
            if len(letters) >= 2 * _LONG_CODE and letters.isdecimal():  # "the card ending in …"
                self._letters.setdefault(letters[-4:], _letters(made)[-4:])
            if value.isascii():
                self._add_literal(value, made)

    def _add_literal(self, value: str, made: str) -> None:
        for real, other in zip(escapes(value), escapes(made), strict=True):
            if real != value or _letters(value) not in self._letters:
                self._literal.setdefault(real.lower(), other)

    def _keeping_known(self, value: str, made: str) -> str:
        """`made`, but with the stand-ins of the values that `value` holds."""
        pieces, done = [], 0
        for found in self._finder(value).finditer(value):
            if len(known := self._stand_in(found)) == len(found[0]):
                pieces += [made[done : found.start()], known]
                done = found.end()
        return "".join(pieces) + made[done:]

    def _add_dates(self, private: PrivateTexts) -> None:
        """A date's other spellings become the stored form of its stand-in."""
        days = sorted({day for value in private.values if (day := day_in(value))})
        made = {day: self._faker.day(day).isoformat() for day in days}
        self._literal |= {day.isoformat(): text for day, text in made.items()}
        for text in sorted(private.values | private.phrases) if made else ():
            if day_in(text):
                self._literal[text.lower()] = made[date.fromisoformat(text[:10])] + text[10:]
            elif found := next(_dates_in(text, made.__contains__), None):
                self._literal[found[0].lower()] = made[found[1]]

    def _finder(self, within: str) -> re.Pattern[str]:
        """For the few values that may be in this text, since a result can hold thousands."""
        lower, letters = within.lower(), _letters(within)
        forms = [
            (text, re.escape(text)) for text in self._literal if text in lower or text == HIDDEN
        ]
        forms += [
            (text, _spelt_out(text, self._gaps.get(text, 0)))
            for text in self._letters
            if text in letters
        ]
        forms.sort(key=lambda form: -len(form[0]))
        return re.compile("|".join(_standing_alone(*form) for form in forms), re.IGNORECASE)

    def _stand_in(self, found: re.Match[str]) -> str:
        written = found[0]
        if (literal := self._literal.get(written.lower())) is not None:
            return literal
        # A few letters match one another without having the same lower case.
        made = iter(self._letters.get(_letters(written)) or "x" * len(written))
        return "".join(
            each if not each.isalnum() else next(made).upper() if each.isupper() else next(made)
            for each in written
        )


def _is_number(word: str) -> bool:
    """In digits or in words, as a PIN may be spelt out."""
    return not word.isalpha() or any(alpha2digit(word, each, 0) != word for each in _LANGUAGES)


def _letters(text: str) -> str:
    return "".join(each.lower()[0] for each in text if each.isalnum())


def _spelt_out(letters: str, gap: int) -> str:
    """With a few spaces or dashes between any two, or as many as `gap`."""
    return rf"[\W_]{{0,{max(gap, 3)}}}".join(map(re.escape, letters))


def _standing_alone(text: str, pattern: str) -> str:
    """A word or a short number is not looked for inside another."""
    if len(text) >= _LONG_CODE and not text.isalpha():
        return pattern
    beside = r"\d" if text.isdecimal() and len(text) > 2 else "[a-z0-9]"
    return f"(?<!{beside}){pattern}(?!{beside})"


def _dates_in(text: str, wanted: Callable[[date], bool]) -> Iterator[tuple[str, date]]:
    """The runs of words that are one of the wanted days, the shortest first."""
    import dateparser

    words = [each.span() for each in re.finditer(r"[^\s,;!?]*[^\s,;!?.]", text)][:_MOST_WORDS]
    for size in range(1, _LONGEST_DATE + 1):
        for (start, _), (_, end) in zip(words, words[size - 1 :], strict=False):
            if not any(map(str.isdecimal, part := text[start:end])):
                continue
            for order in ("DMY", "MDY"):
                settings: Any = {"DATE_ORDER": order, "STRICT_PARSING": True}
                read = dateparser.parse(part, languages=_LANGUAGES, settings=settings)
                if read is not None and wanted(read.date()):
                    yield part, read.date()
