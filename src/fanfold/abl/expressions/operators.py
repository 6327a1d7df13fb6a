"""The comparison and arithmetic operators."""

import math
import operator
from collections.abc import Callable, Mapping

from fanfold.abl.expressions.compiled import EvaluationError
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.expressions.values import Json, is_number, tidy, to_number, to_text

MAX_SIZE = 4_000_000
"""The longest string or list that joining can build, so a loop that doubles one ends."""

Operator = Callable[[Json, Json], Json]


def equal(left: Json, right: Json) -> bool:
    if isinstance(left, bool) or isinstance(right, bool):
        return all(isinstance(side, bool | str) for side in (left, right)) and (
            to_text(left) == to_text(right)
        )
    if is_number(left) or is_number(right):
        return to_number(left) == to_number(right)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(equal, left, right))
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    return bool(left == right)


def magnitude(value: Json) -> float | None:
    if isinstance(value, list | tuple):
        return len(value)
    return int(value) if isinstance(value, bool) else to_number(value)


def _ordered(test: Operator) -> Operator:
    def compare(left: Json, right: Json) -> bool:
        first, second = magnitude(left), magnitude(right)
        if first is not None and second is not None:
            return bool(test(first, second))
        return isinstance(left, str) and isinstance(right, str) and test(left, right)

    return compare


def contains(whole: Json, part: Json) -> bool:
    if part is None:
        return False
    if isinstance(whole, list | tuple):
        return any(equal(item, part) for item in whole)
    return isinstance(whole, str | Mapping) and to_text(part) in whole


def pattern(source: Json) -> Regex | None:
    try:
        return Regex(source) if isinstance(source, str) else None
    except ValueError:
        return None


def matches(text: Json, source: Json) -> bool:
    return isinstance(text, str) and (regex := pattern(source)) is not None and regex.search(text)


def _of_strings(test: Operator) -> Operator:
    return lambda text, part: isinstance(text, str) and isinstance(part, str) and test(text, part)


COMPARISONS: Mapping[str, Operator] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": _ordered(operator.lt),
    "<=": _ordered(operator.le),
    ">": _ordered(operator.gt),
    ">=": _ordered(operator.ge),
    "in": lambda part, whole: contains(whole, part),
    "not_in": lambda part, whole: not contains(whole, part),
    "contains": contains,
    "matches": matches,
    "startswith": _of_strings(str.startswith),
    "endswith": _of_strings(str.endswith),
}


def number(value: Json) -> float:
    found = to_number(value)
    if found is None:
        raise EvaluationError("arithmetic needs a number" + (", not null" * (value is None)))
    return found


def finite(result: float) -> float:
    if not math.isfinite(result):
        raise EvaluationError("the number is too large")
    return tidy(result)


def numeric(compute: Operator) -> Operator:
    return lambda left, right: finite(compute(number(left), number(right)))


def bounded(size: int) -> None:
    if size > MAX_SIZE:
        raise EvaluationError(f"the result is longer than {MAX_SIZE:,} characters or items")


def _add(left: Json, right: Json) -> Json:
    if isinstance(left, str) or isinstance(right, str):
        left, right = to_text(left), to_text(right)
    elif not (isinstance(left, list) and isinstance(right, list)):
        return finite(number(left) + number(right))
    bounded(len(left) + len(right))
    return left + right


def _remainder(left: float, right: float) -> float:
    """It takes the sign of `left`, as in CEL."""
    rest = abs(left) % abs(right)
    return -rest if left < 0 else rest


ARITHMETIC: Mapping[str, Operator] = {
    "+": _add,
    "-": numeric(operator.sub),
    "*": numeric(operator.mul),
    "/": numeric(operator.truediv),
    "%": numeric(_remainder),
}
