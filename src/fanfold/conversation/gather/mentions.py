"""Every span of a message that fits a field by pattern, type or options."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise
from typing import NamedTuple, cast
from unicodedata import normalize

from fanfold.abl.expressions.values import Json
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.dates import DATE, range_ends
from fanfold.conversation.gather.fields import is_free, kind_of, options_of
from fanfold.conversation.gather.locale import CustomerLocale, locale_of
from fanfold.conversation.gather.numbers import ends_a_number, find_numbers
from fanfold.conversation.gather.quantities import Quantity, quantities_in
from fanfold.conversation.gather.values import (
    EMAIL,
    Invalid,
    fold,
    is_code,
    match_option,
    read_value,
    unaccented,
)
from fanfold.conversation.language import Language, plain
from fanfold.conversation.language.text import Span, Text

PHONE = re.compile(r"(?<![\w#.+-])\+?\(?\d(?:[ ().-]{0,2}\d){6,14}(?!\w|[ .-]?\d)")


# Digits that could as well be an order number or an amount are not taken for a phone number.
_SURE_PHONE = re.compile(
    r"(?<![\w#.+-])(?<!order )(?=[+(0]|\d{3}[ .-]\d{3}|\d{3}-\d{4}|\d{10})" + PHONE.pattern,
    re.IGNORECASE,
)

_DASHED_RANGE = re.compile(r"[1-9]\d*-[1-9]\d*")
_MOST_MENTIONS = 40
PRONOUN_FIT = -0.7
"""That of "one", which is a pronoun unless it counts something."""
_SHORTEST_MISSPELT = 6
_TERSE = 6
_CLIPPED = 3
_JOINED_DIGITS = re.compile(r"\d[.,:/-]?$")
_DIGITS_GO_ON = re.compile(r"\d|[.:/-]\d|,\d{3}(?!\d)")


class Mention(NamedTuple):
    """A possible value in a text.

    `fit` is how much its shape alone says for it: from 0.5, a bare number, to 3.
    """

    start: int
    end: int
    value: Json
    fit: float
    money: bool = False

    @property
    def span(self) -> Span:
        return self.start, self.end


class Mentions:
    """The mentions in one text. Those that several fields share are looked for once."""

    def __init__(self, text: Text, locale: CustomerLocale) -> None:
        self.text = text
        self.locale = locale
        self._found: dict[object, list[Mention]] = {}

    def of(self, field: Field, *, asked: bool = False) -> list[Mention]:
        """An `asked` field takes shapes that would be too common in any other message."""
        pattern = field.pattern and (field.pattern.source, field.pattern_group)
        own = options_of(field) or is_free(field) or field.range
        key = pattern, kind_of(field), field if own else None, asked
        if pattern and is_free(field):
            key = pattern, "text", None, False
        if key not in self._found:
            found = self._by_pattern(field) or self._by_type(field, asked)
            self._found[key] = list(islice(found, _MOST_MENTIONS))
        return self._found[key]

    @cached_property
    def quantities(self) -> list[Quantity]:
        return quantities_in(self.text.source, self.locale)

    def quantity_at(self, span: Span) -> Quantity | None:
        return next((each for each in self.quantities if each.covers(span)), None)

    def _by_pattern(self, field: Field) -> list[Mention]:
        if field.pattern is None:
            return []
        source = self.text.source
        found = _matches(field, source)
        if len(upper := source.upper()) == len(source) and upper != source:  # as a code is typed
            taken = {mention.end for mention in found}
            codes = (each for each in _matches(field, upper) if each.end not in taken)
            found += [each for each in codes if _is_whole_code(each, source)]
        return sorted(found, key=lambda mention: mention.start)

    def _by_type(self, field: Field, asked: bool) -> Iterable[Mention]:
        source = self.text.source
        match kind_of(field):
            case "email":
                return _shapes(EMAIL, source, 3)
            case "date" if field.range:
                return [Mention(*each, 2) for each in sorted(range_ends(source))]
            case "date":
                return _shapes(DATE, source, 2)
            case "phone":
                return _shapes(PHONE if asked else _SURE_PHONE, source, 3)
            case "number":
                return self._numbers(ranged=field.range)
            case "text" | "unchecked" if options_of(field) and (
                asked or _has_telling_options(field)
            ):
                return self._options(field)
        return ()

    def _numbers(self, *, ranged: bool) -> Iterator[Mention]:
        source = self.text.source
        others = [
            match.span()
            for shape in (DATE, EMAIL, _SURE_PHONE)
            for match in shape.finditer(source)
            if not (ranged and _DASHED_RANGE.fullmatch(match[0]))
            if not ends_a_number(source, *match.span())
        ]
        for number in find_numbers(self.text.blanked(others), self.locale):
            fit = -1 if number.tag else 0.5
            if self.text.language.cues("values.one").fullmatch(
                source[number.start : number.end].lower()
            ):
                fit = PRONOUN_FIT
            yield Mention(number.start, number.end, number.value, fit, number.money)

    def _options(self, field: Field) -> list[Mention]:
        text, language = self.text, self.text.language
        # A combining accent becomes part of its letter, and the word is padded to its length.
        source = re.sub(r"[\w\u0300-\u036f]+", _composed, text.source)
        found = []
        for match in _option_pattern(field, language).finditer(unaccented(source)):
            written = source[match.start() : match.end(1)]
            if (option := _option(field, written)) is not None:
                common = written.casefold() in language.function_words
                found.append(Mention(match.start(), match.end(), option, -0.5 if common else 2))
        for each in chain(self._parted(field), self._misspelt(field), self._shortened(field)):
            if not any(each.start < other.end and other.start < each.end for other in found):
                found.append(each)
        return sorted(found, key=lambda mention: mention.start)

    def _shortened(self, field: Field) -> Iterator[Mention]:
        """Options cut short: a weekday anywhere, and any other in a message of a few words."""
        language, terse = self.text.language, len(self.text.words) <= _TERSE
        for word in self.text.words:
            weekday = language.cues("values.short_weekdays").fullmatch(word.text)
            clipped = terse and len(word.text) == _CLIPPED
            if not (weekday or clipped) or word.text in language.function_words:
                continue
            meant = {
                option
                for spelling, option in _long_spellings(field).items()
                if spelling.startswith(word.text[:_CLIPPED]) and " " not in spelling
                if not weekday or language.has("values.weekdays", spelling)
            }
            if len(meant) == 1:
                yield Mention(word.start, word.end, meant.pop(), 1.5 if terse else 0.5)

    def _parted(self, field: Field) -> Iterator[Mention]:
        """Options of one word that are written as two: "pick up"."""
        for first, second in pairwise(self.text.words):
            option = _long_spellings(field).get(first.text + second.text)
            if option and not second.after_pause:
                yield Mention(first.start, second.end, option, 1.5)

    def _misspelt(self, field: Field) -> Iterator[Mention]:
        """Long options with one letter too few or too many, or two letters swapped."""
        words = self.text.words
        for spelling, option in _long_spellings(field).items():
            count = spelling.count(" ") + 1
            for at, word in enumerate(words[: len(words) - count + 1]):
                if word.text[:1] == spelling[0]:
                    written = " ".join(each.text for each in words[at : at + count])
                    if _is_slip(written, spelling):
                        yield Mention(word.start, words[at + count - 1].end, option, 1.5)


def _matches(field: Field, source: str) -> list[Mention]:
    """The pattern's matches, less those that are part of a longer number or a date."""
    assert field.pattern is not None
    found = []
    for start, end, length in islice(
        field.pattern.spans(source, field.pattern_group), _MOST_MENTIONS
    ):
        value = source[start:end]
        before, listed = source[max(start - 2, 0) : start], len(value) > 3
        inside = _JOINED_DIGITS.search(before) and not (listed and before[-1:] in ",/")
        goes_on = _DIGITS_GO_ON.match(source, end) and not (listed and source[end] == "/")
        if (value[0].isdigit() and inside) or (value[-1].isdigit() and goes_on):
            continue
        telling = length > len(value) or not value.isdecimal() or len(value) > 5
        money = value.isdecimal() and before.rstrip()[-1:] in tuple("$€£¥₹")
        found.append(Mention(start, end, value, 3 if telling else 1.5, money))
    return found


def _is_whole_code(mention: Mention, source: str) -> bool:
    alone = not source[max(mention.start - 1, 0) : mention.start].isalnum()
    return alone and is_code(mention.value)


def _shapes(shape: re.Pattern[str], source: str, fit: float) -> Iterator[Mention]:
    return (Mention(match.start(), match.end(), match[0], fit) for match in shape.finditer(source))


def _composed(match: re.Match[str]) -> str:
    return normalize("NFC", match[0]).ljust(len(match[0]))


def _spellings(field: Field) -> set[str]:
    return {*options_of(field), *(word for words in field.synonyms.values() for word in words)}


@lru_cache(maxsize=1024)
def _option_pattern(field: Field, language: Language) -> re.Pattern[str]:
    bare = sorted({unaccented(fold(word)) for word in _spellings(field)}, key=len, reverse=True)
    spelled = "|".join(
        re.sub(r"\\[ -]", r"[\\s_-]{1,3}", re.escape(word)).replace("'", "['’]?") for word in bare
    )
    endings = "|".join(language.entries("values.option_endings"))
    return re.compile(rf"(?<![\w'’])({spelled})(?:(?<=\w{{3}})(?:{endings}))?(?!\w)", re.IGNORECASE)


def _option(field: Field, written: str) -> str | None:
    options = options_of(field)
    return match_option(field, options, written) or _plain_spellings(field).get(plain(written))


@lru_cache(maxsize=1024)
def _plain_spellings(field: Field) -> dict[str, str | None]:
    return {
        plain(word): match_option(field, options_of(field), word)
        for word in sorted(_spellings(field))
    }


@lru_cache(maxsize=1024)
def _long_spellings(field: Field) -> dict[str, str]:
    spellings = _plain_spellings(field).items()
    return {
        word: option for word, option in spellings if option and len(word) >= _SHORTEST_MISSPELT
    }


def _is_slip(written: str, spelling: str) -> bool:
    if len(written) == len(spelling):
        differing = sum(one != other for one, other in zip(written, spelling, strict=True))
        return differing == 2 and sorted(written) == sorted(spelling)
    if abs(len(written) - len(spelling)) != 1 or written[-1] != spelling[-1]:
        return False
    common = sum(
        block.size for block in SequenceMatcher(None, written, spelling).get_matching_blocks()
    )
    return common == min(len(written), len(spelling))


def _has_telling_options(field: Field) -> bool:
    """Options such as "no", "a" or "2" turn up in any sentence, so they have to be asked for."""
    return all(len(option) > 2 and option.lower() != "yes" for option in options_of(field))


def as_written(mentions: Mentions, field: Field, value: Json) -> Json:
    """The text's own words for the value, as "Friday" is for a date."""
    for each in mentions.of(field):
        with suppress(Invalid):
            if read_value(field, each.value, mentions.locale) == value:
                return mentions.text.source[each.start : each.end]
    return value


def mentions_in(ctx: AgentContext, message: str) -> Mentions:
    """Return a message's mentions, cached for the agent's turn so that nothing is sought twice."""
    locale = locale_of(ctx)
    key = "mentions", message, locale.language, locale.cues
    if key not in ctx.routing.memo:
        ctx.routing.memo[key] = Mentions(locale.text(message), locale)
    return cast(Mentions, ctx.routing.memo[key])
