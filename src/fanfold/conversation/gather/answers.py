"""Reading a message as the answer to one question, or as a correction, with no model."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.abl.expressions.values import Json
from fanfold.abl.program import Field
from fanfold.conversation.gather.dates import DATE
from fanfold.conversation.gather.fields import is_free, kind_of, label, options_of
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.matching import CUED, match_fields, shaped
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.gather.preferences import items, preferences
from fanfold.conversation.gather.scoring import Expectation
from fanfold.conversation.gather.values import match_option, read_boolean
from fanfold.conversation.language import Language, plain
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.rules.codes import find_codes
from fanfold.intents.wording import is_filler, is_pleasantry


class LocalValues(NamedTuple):
    """Candidates by field, and the `choices` of fields for which there are several."""

    values: dict[str, Json]
    choices: dict[str, list[Json]]


def read_locally(mentions: Mentions, fields: Sequence[Field], expected: Expectation) -> LocalValues:
    """Read a message's values for the fields: by score, and as a bare answer to the one asked."""
    text, locale = mentions.text.source, mentions.locale
    filled = [field for field in fields if field.name in expected.filled]
    if change := named_change(fields, text, locale):
        return LocalValues(change, {})
    rethinks = mentions.text.language.has("values.corrections", plain(text))
    matches = {
        name: match
        for name, match in match_fields(mentions, fields, expected).items()
        # Any sentence may hold a number, so one replaces another only when the wording says so.
        if name not in expected.filled or rethinks or match.score >= CUED - 0.5
    }
    values = {name: match.values[0] for name, match in matches.items() if match.single}
    choices = {name: list(match.values) for name, match in matches.items() if not match.single}
    values |= {
        f.name: preferences(f, text, locale) for f in fields if f.preferences and f.name in values
    }
    asked = [field for field in fields if field.name in expected.asked]
    if len(asked) != 1 or asked[0].name in matches:
        return LocalValues(values or (_new_code(filled, text) if rethinks else {}), choices)
    field = asked[0]
    corrected = {name: value for name, value in values.items() if name in expected.filled}
    if rethinks and (found := _new_code(filled, text) or corrected):
        return LocalValues(found, {})
    if (value := bare_value(field, text, locale)) is not None:
        beside = wants_code(field, locale.cues) or kind_of(field) == "boolean"
        others = {name: each for name, each in values.items() if beside and str(each) != value}
        return LocalValues(others | {field.name: value}, {})
    rest = mentions.text.blanked([span for match in matches.values() for span in match.spans])
    if (matches and not is_filler(_bare(field, rest, locale.cues))) or is_no_answer(
        field, text, locale.cues
    ):
        return LocalValues(values, choices)
    return LocalValues(_attempt(field, text, locale.cues), {})


def bare_value(field: Field, text: str, locale: CustomerLocale) -> Json:
    """The whole answer as the value of the field asked, where it has no shape to be found by."""
    bare = _bare(field, text, locale.cues)
    if kind_of(field) == "boolean":
        whole = read_boolean(text, locale.cues)
        return (
            read_boolean(text.replace(". ", ",", 1).partition(",")[0], locale.cues)
            if whole is None
            else whole
        )
    if option := match_option(field, options_of(field), bare.rstrip(".!")):
        return option
    if field.preferences and (options_of(field) or not is_no_answer(field, text, locale.cues)):
        return preferences(field, bare, locale) or None
    if not is_free(field):
        return None
    if is_coded(field, locale.cues):
        return _code(field, text, bare, locale)
    if is_no_answer(field, text, locale.cues):
        return None
    if field.list or field.range:
        parts = items(re.sub(r"^(?:between|from) ", "", bare).replace(" to ", ",", field.range))
        return shaped(field, parts, "")
    if not _allows(field, bare) and len(codes := _allowed(field, find_codes(text))) == 1:
        return codes[0]
    return bare


def is_coded(field: Field, language: Language) -> bool:
    """Whether a string field holds a code, so that not just any words are its value."""
    return wants_code(field, language) or _wants_digits(field)


def _wants_digits(field: Field) -> bool:
    return field.pattern is not None and bool(re.search(r"\\d|0-9", field.pattern.source))


def wants_code(field: Field, language: Language) -> bool:
    """Whether a string field asks for an id or a number."""
    prompt = field.prompt.source.lower()
    named = language.as_typed("code_name").search(label(field)) or language.as_typed(
        "code_prompt"
    ).search(prompt)
    return bool(named) and field.type not in ("text", "free_text")


def plainly_fits(field: Field, text: str, locale: CustomerLocale) -> bool:
    """Whether the text has a value for the field that more than its place says is one."""
    value = value_in(field, text, locale)
    if not is_free(field) or not isinstance(value, str):
        return value is not None and not is_free(field)
    if field.validation and field.validation.regex:
        return field.validation.regex.search(value)
    if field.pattern:
        return field.pattern.search(text)
    return wants_code(field, locale.cues) and any(map(str.isdecimal, value))


def is_no_answer(field: Field, text: str, language: Language) -> bool:
    """Whether a message is a pleasantry, a shrug or a question back."""
    text = text.strip()
    if not any(map(str.isalnum, text)) or language.as_typed("shrug").fullmatch(text):
        return True
    if language.cues("clauses.stalls").match(plain(text)):
        return True
    if is_pleasantry(text):
        return not language.as_typed("time_of_day").fullmatch(text)
    takes_questions = field.type == "free_text" or language.as_typed("takes_questions").search(
        label(field)
    )
    return not takes_questions and bool(language.as_typed("question").search(text))


def _attempt(field: Field, text: str, language: Language) -> dict[str, Json]:
    """The whole message, for the field's checks to accept or to reject with their reason."""
    return (
        {}
        if is_free(field) and not field.validation
        else {field.name: _bare(field, text, language)}
    )


def _bare(field: Field, text: str, language: Language) -> str:
    """An answer without the words around it, such as "Sure, my name is" and "thanks"."""
    text = text.strip()
    if field.type in ("text", "free_text"):
        return text
    opener = language.as_typed("opener").match(text)
    bare = language.as_typed("closer").sub("", text[opener.end() if opener else 0 :])
    words = "|".join(map(re.escape, label(field).split()))
    if named := re.match(rf"(?:(?:my|the|our) )?(?:\w+ )?(?:{words})(?: is|:) ", bare, re.I):
        return bare[named.end() :].strip()
    # "It's Ada" gives a name, but "It's broken" is a description as it stands.
    described = is_free(field) and not wants_code(field, language)
    if (lead := language.as_typed("it_is").match(bare)) and not (
        described and bare[lead.end() :][:1].islower()
    ):
        return bare[lead.end() :].strip()
    return bare or text


def _code(field: Field, text: str, bare: str, locale: CustomerLocale) -> Json:
    word = bare.strip("#.!\"' ")
    if word and len(word.split()) == 1 and not field.list:
        idle = (
            is_no_answer(field, text, locale.cues)
            or is_filler(word)
            or yes_or_no(word, locale.cues) is not None
        )
        idle |= _wants_digits(field)
        if codes := find_codes(word):
            word, idle = (word.rstrip("?,") if len(codes) > 1 or not idle else codes[0]), False
        return None if idle else word
    if word.isupper() and len(word) < 12 and find_codes(word) and not field.list:
        return word
    if field.pattern and Mentions(locale.text(text), locale).of(field):
        return None  # what fits has been scored, and was found to be about something else
    codes = find_codes(DATE.sub(" ", text))
    topic = re.escape(label(field).partition(" ")[0])
    tagged = re.findall(rf"(?:#|\b(?:{topic}|number|id)(?: is|:)? #?)([\w-]+)", text, re.I)
    named = set(tagged).intersection(codes)
    codes = [code for code in codes if len(code) > 2 or code in named]
    codes = _allowed(field, codes) or codes
    if len(codes) > 1 and not field.list:
        codes = [code for code in codes if code in named]
    return shaped(field, codes, text)


def value_in(field: Field, text: str, locale: CustomerLocale) -> Json:
    mentions = Mentions(locale.text(text), locale)
    match = match_fields(mentions, [field], Expectation(asked=[field.name])).get(field.name)
    if match is None:
        return bare_value(field, text, locale)
    return match.values[0] if match.single else None


def _allows(field: Field, text: str) -> bool:
    rule = field.validation.regex if field.validation else None
    return rule is None or rule.search(text)


def _allowed(field: Field, codes: list[str]) -> list[str]:
    return [code for code in codes if _allows(field, code)]


def _new_code(filled: Sequence[Field], text: str) -> dict[str, Json]:
    """A code, as in "actually it is 9876", that suits the rule of one field alone."""
    ruled = [f for f in filled if is_free(f) and f.validation and f.validation.regex]
    codes = find_codes(text)
    suits = [(field.name, code) for field in ruled for code in _allowed(field, codes)]
    return dict(suits) if len(suits) == 1 else {}


def named_change(fields: Sequence[Field], text: str, locale: CustomerLocale) -> dict[str, Json]:
    """The new value in "change the address to ...", if those words name one field."""
    change = locale.cues.as_typed("change").search(text)
    if change is None:
        return {}
    words = set((change[1] or change[2]).lower().split())
    named = [field for field in fields if words <= {*label(field).split(), "number"}]
    if len(named) != 1:
        return {}
    value = value_in(named[0], text[change.end() :], locale)
    return {} if value is None else {named[0].name: value}
