"""A condition as a guard reads it: true, false, or not to be judged."""

import math

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import FAULTS, Condition, EvaluationError, Node
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.operators import magnitude, pattern
from fanfold.abl.expressions.values import Json, has_value, truthy

_ORDERINGS = ("<", "<=", ">", ">=")
_OF_TEXT = ("matches", "startswith", "endswith")
_OF_CONTAINERS = ("contains", "in", "not_in")
_LOOSE = ("MATCHES", "abl.matches")  # these take no pattern, as `matches` does
_MEANT_FOR_UNSET = ("has", "coalesce", "first_non_empty", "is_array", "is_number", "is_string")


def judge(condition: Condition, env: Env, *, needs_values: bool) -> bool | None:
    """The condition's truth, or None if that rests on prose, an error, or values that do not
    compare.

    With `needs_values`, so it is with an unset value, unless its absence is what is tested.
    A term that cannot be judged does not matter where the others decide.
    """
    if condition.kind == "prose":
        return None
    try:
        holds = _Judge(env, needs_values).truth(condition.tree)
    except FAULTS as error:
        env.on_error(condition.source, str(error))
        return None
    return None if holds and condition.prose else holds


class _Judge:
    """Its methods raise one of `FAULTS` for what cannot be judged."""

    def __init__(self, env: Env, needs_values: bool) -> None:
        self._env = env
        self._needs_values = needs_values

    def truth(self, node: Node) -> bool:
        return truthy(self._value(node))

    def _value(self, node: Node) -> Json:
        name = _function_of(node)
        match node:
            case nodes.And() | nodes.Or():
                return self._combined(node, decisive=isinstance(node, nodes.Or))
            case nodes.Not():
                return not self.truth(node.operands[0])
            case nodes.Compound(operands=(test, yes, no)) if name == "if":
                return self._value(yes if self.truth(test) else no)
            case nodes.IsSet() | nodes.IsNumeric():
                pass
            case nodes.Compare():
                if not any(map(_is_null, node.operands)):
                    self._check_comparable(node.operator, *map(self._value, node.operands))
            case _ if name not in _MEANT_FOR_UNSET:
                values = [self._value(child) for child in node.children()]
                if name in (*_OF_TEXT, "contains") and len(values) == 2:
                    self._check_comparable(name, *values)
                if name in ("matches_pattern", "not_matches_pattern") and len(values) == 2:
                    self._check_comparable("matches", "", values[1])
        value = node.evaluate(self._env)
        if value is None and self._needs_values and isinstance(node, nodes.Path | nodes.Member):
            what = node.dotted if isinstance(node, nodes.Path) else "an item that it reads"
            raise EvaluationError(f"{what} has no value")
        return value

    def _combined(self, node: nodes.Compound, *, decisive: bool) -> bool:
        fault = None
        for term in node.operands:
            try:
                if self.truth(term) == decisive:
                    return decisive
            except FAULTS as error:
                fault = fault or error
        if fault is not None:
            raise fault
        return not decisive

    def _check_comparable(self, operator: str, left: Json, right: Json) -> None:
        if not self._needs_values and not (has_value(left) and has_value(right)):
            return
        if left is None or right is None or not _compares(operator, left, right):
            raise EvaluationError(f"`{operator}` cannot compare these values")


def _function_of(node: Node) -> str | None:
    if isinstance(node, nodes.Call):
        return None if node.name in _LOOSE else node.name.removeprefix("abl.").lower()
    return "if" if isinstance(node, nodes.Choice) else None


def _is_null(node: Node) -> bool:
    return isinstance(node, nodes.Constant) and node.value is None


def _compares(operator: str, left: Json, right: Json) -> bool:
    texts = isinstance(left, str) and isinstance(right, str)
    if operator in _ORDERINGS:
        sizes = [size for size in map(magnitude, (left, right)) if size is not None]
        return not any(map(math.isnan, sizes)) if len(sizes) == 2 else texts and not sizes
    if operator in _OF_TEXT:
        return texts and (operator != "matches" or pattern(right) is not None)
    if operator in _OF_CONTAINERS:
        return not isinstance(left if operator == "contains" else right, int | float)
    return True
