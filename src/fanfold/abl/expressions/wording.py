"""A condition in plain words, for a model that does not know ABL."""

import json

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import MESSAGE_NAMES, Condition, Node

_COMPARED = {
    "==": "is",
    "!=": "is not",
    "<": "is less than",
    "<=": "is at most",
    ">": "is more than",
    ">=": "is at least",
    "in": "is one of",
    "not_in": "is none of",
    "contains": "contains",
    "startswith": "starts with",
    "endswith": "ends with",
}
_NAMES = dict.fromkeys(MESSAGE_NAMES, "the message") | {"intent.category": "the kind of request"}


def in_words(condition: Condition) -> str:
    """Describe a condition. A part with no plain words, such as a function or a pattern, is left
    out.
    """
    return " and ".join(filter(None, (_clause(condition.tree, whole=False), condition.prose)))


def _clause(node: Node, *, whole: bool) -> str:
    """Unless it must be `whole`, it may say less than the node asks for, but never more."""
    match node:
        case nodes.And() | nodes.Or():
            either = isinstance(node, nodes.Or)
            parts = [_nested(each, whole=whole) for each in node.operands]
            known = all(parts) or not (either or whole)
            return (" or " if either else " and ").join(filter(None, parts)) if known else ""
        case nodes.Not(operands=[nodes.IsSet(operands=[value])]):
            return _sentence(_value(value), "is not known")
        case nodes.Not(operands=[nodes.Path() as path]):
            return _sentence(_value(path), "is not true")
        case nodes.Not(operands=[inner]):
            return _sentence("it is not so that", _nested(inner, whole=True))
        case nodes.IsSet(operands=[value]):
            return _sentence(_value(value), "is known")
        case nodes.IsNumeric(operands=[value]):
            return _sentence(_value(value), "is a number")
        case nodes.Compare(operator="==" | "!=", operands=[value, nodes.Constant(value=None)]):
            return _sentence(_value(value), "is not known" if node.operator == "==" else "is known")
        case nodes.Compare(operands=[left, right]):
            return _sentence(_value(left), _COMPARED.get(node.operator, ""), _value(right))
        case nodes.Path():
            return _sentence(_value(node), "is true")
    return ""


def _nested(node: Node, *, whole: bool) -> str:
    words = _clause(node, whole=whole)
    return f"({words})" if words and isinstance(node, nodes.And | nodes.Or) else words


def _value(node: Node) -> str:
    match node:
        case nodes.Path():
            return _NAMES.get(node.dotted, node.dotted)
        case nodes.Constant():
            return json.dumps(node.value, ensure_ascii=False)
        case nodes.ListOf() if all(items := [_value(each) for each in node.operands]):
            return ", ".join(items)
    return ""


def _sentence(*parts: str) -> str:
    return " ".join(parts) if all(parts) else ""
