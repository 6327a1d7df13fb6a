"""The functions that an expression can call."""

import operator
from collections.abc import Callable, Mapping
from datetime import UTC
from typing import NamedTuple

from fanfold.abl.expressions import formats, fuzzy, inspection
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.operators import (
    COMPARISONS,
    bounded,
    equal,
    finite,
    matches,
    number,
    numeric,
    pattern,
)
from fanfold.abl.expressions.values import Json, is_number, member, to_number, to_text, truthy

MAX_TEXT = 100_000
MANY = 1000


class Function(NamedTuple):
    call: Callable[..., Json]
    fewest: int
    most: int
    needs_env: bool = False


def _count(value: Json) -> int:
    return min(max(int(number(value)), 0), MAX_TEXT)


def _round(value: Json, places: Json = 0) -> float:
    from decimal import ROUND_FLOOR, Decimal

    shift = max(min(int(number(places)), 15), -15)
    scaled = Decimal(str(number(value))).scaleb(shift) + Decimal("0.5")
    return finite(float(scaled.to_integral_value(ROUND_FLOOR).scaleb(-shift)))


def _divide(left: Json, right: Json) -> float | None:
    return finite(number(left) / number(right)) if number(right) else None


def _substring(text: Json, start: Json, end: Json = None) -> str:
    return to_text(text)[max(int(number(start)), 0) : None if end is None else _count(end)]


def _replace(text: Json, old: Json, new: Json) -> str:
    enough = MAX_TEXT // max(len(to_text(new)), 1) + 1 if to_text(new) else -1
    return to_text(text).replace(to_text(old), to_text(new), enough if to_text(old) else 0)


def _split(text: Json, separator: Json = ",") -> list[str]:
    return to_text(text).split(to_text(separator)) if to_text(separator) else list(to_text(text))


def _join(items: Json, separator: Json = ",") -> str:
    if not isinstance(items, list):
        return to_text(items)
    bounded(len(items) * len(to_text(separator)))
    return to_text(separator).join(map(to_text, items))


def _repeat(text: Json, times: Json) -> str:
    return to_text(text) * min(_count(times), MAX_TEXT // max(len(to_text(text)), 1) + 1)


def _padding(text: Json, width: Json, char: Json) -> str:
    short = max(_count(width) - len(to_text(text)), 0)
    return _repeat(char, short)[:short]


def _regex_replace(text: Json, source: Json, new: Json) -> str:
    regex = pattern(source)
    return regex.replace(to_text(text), to_text(new), MAX_TEXT) if regex else to_text(text)


def _regex_extract(text: Json, source: Json, group: Json = 0) -> str | None:
    regex = pattern(source)
    return regex.extract(to_text(text), int(number(group))) if regex else None


def _find_index(items: Json, key: Json, wanted: Json) -> int:
    indexed = enumerate(items if isinstance(items, list) else ())
    return next((index for index, item in indexed if equal(member(item, key), wanted)), -1)


def _entries(value: Json) -> Mapping[str, Json]:
    return value if isinstance(value, Mapping) else {}


def _first_non_empty(*values: Json) -> Json:
    return next((value for value in values if to_text(value).strip()), None)


def _now(env: Env) -> str:
    text = env.now().astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    env.on_generated(text, None)
    return text


def _format_date(env: Env, value: Json, *how: Json) -> str:
    text = formats.format_date(value, *how)
    if how and "mm" in to_text(how[0]):  # a day alone may be meant
        env.on_generated(text, to_text(value))
    return text


def _unique_id(env: Env, size: Json = 6) -> str:
    text = env.unique_id(_count(size))
    env.on_generated(text, None)
    return text


def _finds(source: str) -> Function:
    return Function(lambda text: matches(to_text(text), source), 1, 1)


_NAMED = {
    "ADD": Function(numeric(operator.add), 2, 2),
    "SUB": Function(numeric(operator.sub), 2, 2),
    "MUL": Function(numeric(operator.mul), 2, 2),
    "DIV": Function(_divide, 2, 2),
    "MIN": Function(lambda *values: min(map(number, values)), 2, MANY),
    "MAX": Function(lambda *values: max(map(number, values)), 2, MANY),
    "ABS": Function(lambda value: abs(number(value)), 1, 1),
    "ROUND": Function(_round, 1, 2),
    "UPPER": Function(lambda text: to_text(text).upper(), 1, 1),
    "LOWER": Function(lambda text: to_text(text).lower(), 1, 1),
    "TRIM": Function(lambda text: to_text(text).strip(), 1, 1),
    "SUBSTRING": Function(_substring, 2, 3),
    "REPLACE": Function(_replace, 3, 3),
    "SPLIT": Function(_split, 1, 2),
    "JOIN": Function(_join, 1, 2),
    "PAD_START": Function(lambda s, width, char=" ": _padding(s, width, char) + to_text(s), 2, 3),
    "PAD_END": Function(lambda s, width, char=" ": to_text(s) + _padding(s, width, char), 2, 3),
    "REPEAT": Function(_repeat, 2, 2),
    "REGEX_REPLACE": Function(_regex_replace, 3, 3),
    "REGEX_EXTRACT": Function(_regex_extract, 2, 3),
    "MASK": Function(formats.mask, 2, 3),
    "FORMAT_CURRENCY": Function(formats.format_currency, 1, 3),
    "FORMAT_DATE": Function(_format_date, 1, 3, needs_env=True),
    "ORDINAL": Function(formats.ordinal, 1, 1),
    "IS_ARRAY": Function(lambda value: isinstance(value, list), 1, 1),
    "IS_NUMBER": Function(is_number, 1, 1),
    "IS_STRING": Function(lambda value: isinstance(value, str), 1, 1),
    "TO_NUMBER": Function(to_number, 1, 1),
    "TO_STRING": Function(to_text, 1, 1),
    "LENGTH": Function(lambda value: len(value) if isinstance(value, list | str) else 0, 1, 1),
    "ARRAY_FIND": Function(lambda items, *by: member(items, _find_index(items, *by)), 3, 3),
    "ARRAY_FIND_INDEX": Function(_find_index, 3, 3),
    "OBJECT_KEYS": Function(lambda value: list(_entries(value)), 1, 1),
    "OBJECT_VALUES": Function(lambda value: list(_entries(value).values()), 1, 1),
    "OBJECT_MERGE": Function(
        lambda *maps: {key: item for one in maps for key, item in _entries(one).items()}, 0, MANY
    ),
    "COALESCE": Function(lambda *values: next((v for v in values if v is not None), None), 0, MANY),
    "FIRST_NON_EMPTY": Function(_first_non_empty, 0, MANY),
    "IF": Function(lambda test, yes, no: yes if truthy(test) else no, 3, 3),
    "NOW": Function(_now, 0, 0, needs_env=True),
    "UNIQUE_ID": Function(_unique_id, 0, 1, needs_env=True),
    "MATCHES": Function(lambda *pair: fuzzy.result(*pair) == "match", 2, 3),
    "MATCH_SCORE": Function(fuzzy.score, 2, 3),
    "MATCH_RESULT": Function(fuzzy.result, 2, 3),
}

_GUARDRAIL = {
    "matches_pattern": Function(lambda text, source: matches(to_text(text), source), 2, 2),
    "not_matches_pattern": Function(lambda text, source: not matches(to_text(text), source), 2, 2),
    "word_count": Function(lambda text: len(to_text(text).split()), 1, 1),
    "sentence_count": Function(inspection.sentence_count, 1, 1),
    "contains_url": _finds(inspection.URL),
    "contains_email": _finds(inspection.PII["email"]),
    "contains_code": _finds(inspection.CODE),
    "contains_pii": _finds("|".join(inspection.PII.values())),
    "detect_pii": Function(inspection.detect_pii, 1, 1),
    "redact_pii": Function(inspection.redact_pii, 1, 1),
}

METHODS: Mapping[str, Function] = {
    **{
        name: Function(COMPARISONS[name.lower()], 2, 2)
        for name in ("contains", "matches", "startsWith", "endsWith")
    },
    "size": Function(lambda v: len(v) if isinstance(v, list | str | Mapping) else 0, 1, 1),
}

FUNCTIONS: Mapping[str, Function] = {
    **_NAMED,
    **_GUARDRAIL,
    **METHODS,
    **{f"abl.{name.lower()}": one for name, one in {**METHODS, **_NAMED, **_GUARDRAIL}.items()},
    "has": Function(lambda value: value is not None, 1, 1),
    "int": Function(lambda value: int(number(value)), 1, 1),
    "double": Function(number, 1, 1),
    "string": Function(to_text, 1, 1),
}
