"""Readers of templates, values and conditions."""

import re
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Node
from fanfold.abl.expressions.conditions import classify, constant
from fanfold.abl.expressions.functions import FUNCTIONS
from fanfold.abl.expressions.parser import Parser
from fanfold.abl.expressions.templates import Text, keeping_type, parse_template
from fanfold.abl.expressions.tokens import ParseError, TooDeep
from fanfold.abl.lines import Line
from fanfold.abl.program import Condition, Env, Expression, Json, Template, Value
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import SUPPLIED, Context, root
from fanfold.abl.reading.shapes import open_brackets

_OPERATOR_IN_PROSE = re.compile(r"\b(?:AND|OR|NOT)\b")
# The vendor's runtime works these out. Here they are unset, unless the host's context has them.
_VENDOR_ONLY = re.compile(
    r"interaction\.|channel\.(?!name\b)|system\.(?!channel\b)|session\.(?:turn_count|is_new)$"
    r"|caller\.(?:is_authenticated|identity_tier|verification_method)$"
)


class BareWord(nodes.Path):
    """A lone word in SET: its variable's value, or its own text if it names no variable."""

    def __init__(self, name: str, declared: Container[str]) -> None:
        super().__init__([name])
        self.declared = declared

    def evaluate(self, env: Env) -> Json:
        known = self.dotted in env.variables or self.dotted in self.declared
        return super().evaluate(env) if known else self.dotted


@contextmanager
def within_limit(cx: Context, line: Line) -> Iterator[None]:
    try:
        yield
    except (TooDeep, RecursionError):
        depth = cx.options.max_depth
        message = f"this is nested more than {depth} deep, or {depth // 2} deep in calls"
        cx.report("FF_LIMIT", line.value_at, message, "flatten it, or raise the nesting limit")
        line.skip()


def template(cx: Context, line: Line) -> Template:
    return template_of(cx, line, scalars.text(cx, line))


def templates(cx: Context, line: Line) -> list[Template]:
    """A list of texts. A lone value is one text, whatever commas it holds."""
    whole = line.value and not line.raw and not line.value.startswith(("[", '"', "'"))
    return [template(cx, item) for item in ([line] if whole else scalars.list_lines(line))]


def template_of(cx: Context, line: Line, source: str) -> Template:
    tree: Node = nodes.Constant(source)
    if "{{" not in source:
        return Template(source=source, tree=tree)
    with within_limit(cx, line):
        tree = _text(cx, line, source)
    return Template(source=source, tree=tree, paths=_examined(cx, line, tree))


def joined(*parts: Template | str) -> Template:
    pieces = [
        Template(source=p, tree=nodes.Constant(p)) if isinstance(p, str) else p for p in parts
    ]
    tree = Text(*(piece.tree for piece in pieces))
    return Template(source="".join(p.source for p in pieces), tree=tree, paths=nodes.paths_of(tree))


def _text(cx: Context, line: Line, source: str) -> Text:
    def on_fault(fault: str) -> None:
        help = "write `{{name}}`, `{{#if name}}…{{/if}}` or `{{#each list}}…{{/each}}`"
        cx.report("FF_TEMPLATE_SYNTAX", line.value_at, fault, help)

    return parse_template(source, cx.options.max_depth, on_fault)


def value(cx: Context, line: Line, *, word_is_text: bool = False) -> Value:
    tree: Node = nodes.Constant(None)
    source = scalars.continued(line) if line.value and not line.raw else line.value
    with within_limit(cx, line):
        tree = _value(cx, line, source)
    if (
        word_is_text
        and isinstance(tree, nodes.Path)
        and "." not in source
        and source not in SUPPLIED
    ):
        tree = BareWord(tree.dotted, cx.declared)
    return Value(source=source, tree=tree, paths=_examined(cx, line, tree))


def assigned(cx: Context, line: Line) -> Value:
    return value(cx, line, word_is_text=True)


def _value(cx: Context, line: Line, source: str) -> Node:
    def string(text: str) -> Node:
        return keeping_type(_text(cx, line, text)) if "{{" in text else nodes.Constant(text)

    if line.raw:
        return string(source)
    if not source:
        return _nested(cx, line)
    try:
        return Parser(source, cx.options.max_depth, string).whole()
    except ParseError as error:
        if "{{" not in source:
            message = f"`{source}` is not an expression ({error}), so it is kept as text"
            cx.report("FF_VALUE_AS_TEXT", line.value_at, message, "put quotes around a text")
        return string(scalars.unquote(source))


def _nested(cx: Context, line: Line) -> Node:
    """A value written as the lines below its key: a list, a map, or nothing."""
    if not line.below:
        return nodes.Constant(None)
    if open_brackets(line.below[0].text[:1]):
        return _value(cx, line, scalars.continued(line))
    if line.below[0].dash and not line.dash:
        return nodes.ListOf(*(_item(cx, item) for item in line.block()))
    entries = scalars.entries(cx, line)
    return nodes.MapOf({key: value(cx, entry).tree for key, entry in entries.items()})


def _item(cx: Context, item: Line) -> Node:
    if not item.dash:
        return value(cx, item).tree
    if len(item.block()) == 1 and not item.below[0].key and not item.below[0].dash:
        return value(cx, item.below[0]).tree
    item.value = ""
    return _nested(cx, item)


def expression(cx: Context, line: Line) -> Expression:
    """An expression that may be wrapped in quotes as a whole."""
    return value(cx, line.scalar(scalars.unquote(scalars.continued(line))))


def condition(
    cx: Context,
    line: Line,
    prose: Literal["judged", "warn", "complete", "enabled"] = "warn",
    bound: Collection[str] = (),
) -> Condition:
    """`prose` says what becomes of wording; `bound` names what has a value only here."""
    if line.below and line.value and not line.raw:
        message = "this condition goes on over several lines, which are joined"
        cx.report("ROUTE_WHEN_MULTILINE_JOINED", line.key_at, message, "start it with `|` or `>`")
    source = line.value.strip() if line.raw else scalars.continued(line)
    found = constant(source, False)
    with within_limit(cx, line):
        try:
            found, unquoted, loose_not = classify(source, cx.options.max_depth)
        except ParseError as error:
            _syntax_error(cx, line, error)
            return found
        if loose_not:
            message = "`NOT` binds tighter than a comparison: `NOT a == b` is `(NOT a) == b`"
            cx.report("FF_NOT_PRECEDENCE", line.value_at, message, "write `NOT (a == b)`")
        if found.prose is not None:
            found = _with_prose(cx, line, found, prose, unquoted)
    _examined(cx, line, found.tree)
    cx.conditions.append((found, line, bound))
    return found


def judged(cx: Context, line: Line) -> Condition:
    return condition(cx, line, "judged")


def _syntax_error(cx: Context, line: Line, error: ParseError) -> None:
    at, token = line.value_at, error.token
    if not line.raw and token.offset < len(line.value):
        at = at._replace(column=at.column + token.offset, length=max(len(token.text), 1))
    help = error.help or "correct the expression, or put quotes around prose"
    cx.report("INVALID_CEL_SYNTAX", at, f"in this condition, {error}", help)


def _with_prose(cx: Context, line: Line, found: Condition, use: str, unquoted: bool) -> Condition:
    at, help = line.value_at, "write an expression, such as `order_id IS SET`"
    if use == "complete":
        cx.report("PLAIN_ENGLISH_COMPLETE_WHEN", at, "a COMPLETE condition cannot be prose", help)
    elif use == "enabled":
        cx.report("ENABLED_WHEN_SEMANTIC_REFERENCE", at, "ENABLED_WHEN cannot be prose", help)
    elif use == "warn":
        result = f"always {'false' if unquoted else 'true'}, or as a rule always broken"
        message = f"no model judges prose here, so it is {result}"
        cx.report("FF_PROSE_CONDITION", at, message, help)
    if unquoted and use in ("judged", "warn"):
        message = "this is not an expression, so it is read as prose"
        cx.report("FF_UNQUOTED_PROSE", at, message, f"put quotes around prose, or {help}")
    if operator := _OPERATOR_IN_PROSE.search(found.prose or ""):
        message = f"`{operator[0]}` looks like an operator, but this condition is read as prose"
        cx.report("FF_OPERATOR_IN_PROSE", line.span(operator[0]), message, "write it in lower case")
    if unquoted and use != "judged":
        return replace(found, tree=nodes.Constant(False))
    return found


def _examined(cx: Context, line: Line, tree: Node) -> tuple[str, ...]:
    """Note what `tree` reads, report what in it cannot work, and give its paths."""
    for node in nodes.walk(tree):
        if isinstance(node, nodes.Call) and node.fault:
            name = node.name.removeprefix(".")
            help = cx.suggest(name, FUNCTIONS) if name not in FUNCTIONS else None
            help = help or "it fails each time: a condition is false, and a value null"
            cx.report("CEL_CONDITION_UNRESOLVED_CALL", line.span(name), node.fault, help)
    paths = nodes.paths_of(tree)
    cx.read(*paths)
    for path in paths:
        if root(path) in ("_secret", "locale") and "." in path and root(path) not in cx.declared:
            message = f"`{path}` has no value in fanfold"
            cx.report("FF_UNSUPPORTED", line.span(path), message, "use a variable instead")
        elif _VENDOR_ONLY.match(path) and root(path) not in cx.declared | cx.writes:
            message = f"fanfold does not supply `{path}`"
            name = path.partition(".")[2]
            help = f"have the host pass `{name}` in its `context`, and read `_metadata.{name}`"
            cx.report("FF_UNSUPPORTED", line.span(path), message, help)
    return paths
