"""The classification of a condition as an expression or as prose."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Condition, Node
from fanfold.abl.expressions.parser import LEVELS, Parser
from fanfold.abl.expressions.tokens import STRING, ParseError, unescape

_ONE_STRING = re.compile(STRING, re.DOTALL)
_PLAIN = {"always": True, "*": True, "true": True, "false": False}
_NOT_WORDS = re.compile(r"""[=<>|*+\[\]{}\\]|&&|\w\(""")
_SURELY_CODE = re.compile(r"[=<>!]|&&|\|\||\s[-+*/%]\s|\w\(|\b(?:AND|OR|NOT|IMPLIES)\b")


class Classified(NamedTuple):
    condition: Condition
    unquoted_prose: bool = False
    loose_not: bool = False


def classify(source: str, max_depth: int) -> Classified:
    """Raises ParseError for what is neither expression nor prose, and TooDeep."""
    quoted = _ONE_STRING.fullmatch(source) is not None
    text = unescape(source[1:-1]).strip() if quoted else source
    if (plain := _PLAIN.get(text.lower())) is not None:
        return Classified(constant(source, plain))
    try:
        parser = Parser(text, max_depth)
        tree = parser.whole()
    except ParseError:
        if not quoted and _has_inner_quotes(text):
            return classify('"' + text[1:-1].replace('"', r"\"") + '"', max_depth)
        if not quoted and not _is_wording(text):
            raise
        return Classified(_prose(source, text), unquoted_prose=not quoted)
    if quoted and not _looks_like_code(text, parser, tree):
        return Classified(_prose(source, text))
    return Classified(_split(source, tree), loose_not=parser.loose_not)


def constant(source: str, value: bool) -> Condition:
    return Condition(source=source, kind="expression", tree=nodes.Constant(value), always=value)


def _has_inner_quotes(text: str) -> bool:
    """As in `"tier == "gold""`, where the author did not escape the inner pair."""
    return re.fullmatch(r'"[^"\\]*+(?:"\w[^"\\]*+"[^"\\]*+)++"', text) is not None


def _is_wording(text: str) -> bool:
    balanced = text.count("(") == text.count(")") and text.count('"') % 2 == 0
    return balanced and _NOT_WORDS.search(text) is None and re.search(r"\w", text) is not None


def _looks_like_code(text: str, parser: Parser, tree: Node) -> bool:
    if _SURELY_CODE.search(text) or any(isinstance(n, nodes.IsSet) for n in nodes.walk(tree)):
        return True
    tokens = parser.tokens
    return any(
        token.kind == "name"
        and token.text.lower() in LEVELS
        and any(
            beside.kind in ("string", "number") or beside.text in ("[", "]", "true", "false")
            for beside in (before, after)
        )
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
    )


def _prose(source: str, text: str) -> Condition:
    return Condition(source=source, kind="prose", tree=nodes.Constant(True), prose=text)


def _split(source: str, tree: Node) -> Condition:
    terms = tree.operands if isinstance(tree, nodes.And) else ()
    prose = " and ".join(text for term in terms if (text := _text(term)))
    if prose:
        tree = nodes.And(*(term for term in terms if not _text(term)))
        if not tree.operands:
            return _prose(source, prose)
    tests = list(_tests(tree, True))
    only_or = isinstance(tree, nodes.Or) and not any(
        isinstance(term, nodes.And) for term in tree.operands
    )
    asks_if_set = any(isinstance(node, nodes.IsSet) for node in nodes.walk(tree))
    return Condition(
        source=source,
        kind="mixed" if prose else "expression",
        tree=tree,
        prose=prose or None,
        paths=nodes.paths_of(tree),
        categories=tuple(dict.fromkeys(name for test in tests for name in _categories(*test))),
        waits_for_values=not (only_or or asks_if_set),
        may_be_unset=frozenset(path for test in tests for path in _absences(*test)),
    )


def _text(node: Node) -> str | None:
    return node.value if isinstance(node, nodes.Constant) and isinstance(node.value, str) else None


def _tests(node: Node, wanted: bool) -> Iterator[tuple[Node, bool]]:
    """Each test under the logic operators, with the truth that helps the whole to hold."""
    if isinstance(node, nodes.And | nodes.Or | nodes.Not):
        for term in node.operands:
            yield from _tests(term, wanted != isinstance(node, nodes.Not))
    else:
        yield node, wanted


def _equalities(test: Node, wanted: bool) -> Iterator[tuple[str, object, bool]]:
    """Each path compared with a constant: the path, the constant, and whether it should equal."""
    if not isinstance(test, nodes.Compare) or test.operator not in ("==", "!=", "in", "not_in"):
        return
    should_equal = wanted == (test.operator in ("==", "in"))
    for path, other in (test.operands, test.operands[::-1]):
        for item in other.operands if isinstance(other, nodes.ListOf) else (other,):
            if isinstance(path, nodes.Path) and isinstance(item, nodes.Constant):
                yield path.dotted, item.value, should_equal


def _categories(test: Node, wanted: bool) -> Iterator[str]:
    for path, value, should_equal in _equalities(test, wanted):
        if path == "intent.category" and should_equal and isinstance(value, str):
            yield value


def _absences(test: Node, wanted: bool) -> Iterator[str]:
    if isinstance(test, nodes.IsSet) and not wanted:
        yield from nodes.paths_of(test)
    for path, value, should_equal in _equalities(test, wanted):
        if value is None if should_equal else isinstance(value, bool):
            yield path
