"""The parts of rich content whose shape depends on a variable."""

from collections.abc import Mapping

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import EvaluationError
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import Json

MAX_ITEMS = 10_000
_ITEMS = "#items"  # no expression can spell this name


class Items(nodes.Compound):
    """A list. With a second operand, that is filled once for each item. Null is an empty list."""

    def evaluate(self, env: Env) -> Json:
        source, *template = self.operands
        items = source.evaluate(env)
        if items is None:
            return []
        if not isinstance(items, list):
            raise EvaluationError("this is not a list")
        count = env.variables.get(_ITEMS, 1) * len(items)
        if count > MAX_ITEMS:
            raise EvaluationError(f"this would have more than {MAX_ITEMS:,} items")
        if not template:
            return items
        named = (dict(each) if isinstance(each, Mapping) else {"value": each} for each in items)
        return [template[0].evaluate(env.bind(names | {_ITEMS: count})) for names in named]


class Object(nodes.Compound):
    """An object, or null."""

    def evaluate(self, env: Env) -> Json:
        value = self.operands[0].evaluate(env)
        if value is not None and not isinstance(value, Mapping):
            raise EvaluationError("this is not an object")
        return value
