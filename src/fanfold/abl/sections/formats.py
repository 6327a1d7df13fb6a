"""FORMATS, or RICH_CONTENT: a reply's variants as text, and its cards, lists and tables as data."""

import re
from collections.abc import Mapping
from dataclasses import replace

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.collections import Items, Object
from fanfold.abl.expressions.compiled import Node
from fanfold.abl.expressions.templates import Text, keeping_type
from fanfold.abl.lines import Line
from fanfold.abl.program import Expression, Json, to_number
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import detach_keys, open_brackets, pairs, split_commas
from fanfold.abl.reading.tables import unknown_key

_TEXT = ("markdown", "html", "slack", "whatsapp", "adaptive_card", "ag_ui")
_DATA: Mapping[str, tuple[str, ...]] = {
    "carousel": ("cards",),
    "quick_replies": (),
    "list": ("items",),
    "table": ("rows", "columns"),
    "chart": ("data",),
    "form": ("fields",),
    "feedback": (),
    **dict.fromkeys(["kpi", "progress"], ("value",)),
    **dict.fromkeys(["image", "video", "audio", "file"], ("url",)),
}
"""Each with the keys that it needs. If the first is a list, that may stand for the whole."""
_LISTS = ("cards", "items", "columns", "rows", "data", "fields", "options", "buttons")
_WORDS = re.compile(r"id|key|(?:sub)?title|label|header|caption|alt|unit|filename|prompt|\w*url")
_IDLE = re.compile(r"adaptive|feedback_template|expires_after|\w+_rules")
_REFERENCE = re.compile(r"\{\{(.*)\}\}", re.DOTALL)
_LITERALS: Mapping[str, Json] = {"true": True, "false": False, "null": None}


def read_formats(cx: Context, line: Line) -> dict[str, Expression]:
    """Read the formats. Each evaluates to its text or data, or to null if it is to be left out."""
    entries = _by_word(scalars.entries(cx, line))
    when = code.condition(cx, entries.pop("when")) if "when" in entries else None
    found = {name: each for name, at in entries.items() if (each := read_format(cx, name, at))}
    if when is None:
        return found
    return {
        name: replace(each, tree=_only_if(when.tree, each.tree)) for name, each in found.items()
    }


def read_format(cx: Context, name: str, line: Line) -> Expression | None:
    """A text of any other name is passed on, for a channel of the host's own."""
    if name in _DATA:
        tree: Node = nodes.Constant(None)
        with code.within_limit(cx, line):
            tree = _format(cx, name, line)
        return Expression(source=name.upper(), tree=tree, paths=nodes.paths_of(tree))
    if name in _TEXT or not any(below.key or below.dash for below in line.below):
        return code.template(cx, line)
    if name == "renderables":
        cx.unsupported(line)
    else:
        unknown_key(cx, line, "rich content", [each.upper() for each in (*_TEXT, *_DATA)])
    return None


def _format(cx: Context, name: str, line: Line) -> Node:
    if name == "quick_replies":
        return _list(cx, line)
    _unfold(cx, line)
    tests = [code.condition(cx, each) for each in line.below if each.word == "when"]
    for idle in (each for each in line.below if _IDLE.fullmatch(each.word)):
        cx.unsupported(idle)
    line.below = [b for b in line.block() if b.word != "when" and not _IDLE.fullmatch(b.word)]
    tree = _content(cx, name, line)
    return _only_if(tests[-1].tree, tree) if tests else tree


def _content(cx: Context, name: str, line: Line) -> Node:
    needed, words = _DATA[name], [below.word for below in line.below]
    listed = needed[0] if needed and needed[0] in _LISTS else None
    tree: Node
    if line.value and (not listed or needed[1:]):
        if "{{" not in line.value:
            message = f"`{line.key}` holds data, so this is left out"
            cx.report("FF_IGNORED_VALUE", line.value_at, message, "write its keys below it")
        return Object(_data(cx, line, ""))
    if listed and (line.value or any(below.dash for below in line.below)):
        tree, words = nodes.MapOf({listed: _list(cx, line)}), [listed]
    else:
        if listed and "from" in words:
            binding = line.part(f"{listed}:")
            binding.below = [each for each in line.below if each.word in ("from", "template")]
            line.below = [each for each in line.below if each not in binding.below] + [binding]
            words.append(listed)
        tree = _map(cx, line)
    for key in (key for key in needed if key not in words):
        message = f"this {name.upper()} has no `{key}`, so there is nothing to show"
        cx.report("FF_IGNORED_VALUE", line.key_at, message, f"add `{key}:`")
    return tree


def _list(cx: Context, line: Line) -> Node:
    """A literal, a reference, or `from` with a `template`."""
    _unfold(cx, line)
    if line.value or not line.below or line.below[0].dash:
        for stray in (below for below in line.below if not below.dash):
            unknown_key(cx, stray, f"the list `{line.key}`", ("- item",))
        line.below = [below for below in line.below if below.dash]
        return Items(_data(cx, line, ""))
    entries = _by_word(scalars.entries(cx, line))
    source, template = entries.pop("from", None), entries.pop("template", None)
    for stray in entries.values():
        unknown_key(cx, stray, f"the list `{line.key}`", ("from", "template"))
    filled = [_data(cx, template, "")] if template else []
    if source is None:
        cx.missing(line, f"the list `{line.key}`", "from")
        return nodes.ListOf()
    path = scalars.unquote(source.value).strip()
    reference = _REFERENCE.fullmatch(path)
    return Items(code.value(cx, source.scalar(reference[1] if reference else path)).tree, *filled)


def _data(cx: Context, line: Line, key: str) -> Node:
    _unfold(cx, line)
    if line.value or line.raw or not line.below:
        return _scalar(cx, line, key)
    if all(below.dash for below in line.below):
        return nodes.ListOf(*(_item(cx, item) for item in line.block() if item.below))
    return _map(cx, line)


def _map(cx: Context, line: Line) -> Node:
    """A row's keys are the author's own, so only one with lines below it is taken for a list."""
    found = {}
    for key, entry in scalars.entries(cx, line).items():
        is_list = key.lower() in _LISTS and (entry.below or line.word in _DATA)
        if is_list:
            found[key.lower()] = _list(cx, entry)
        else:
            found[key] = _data(cx, entry, key.lower())
    return nodes.MapOf(found)


def _item(cx: Context, item: Line) -> Node:
    head, *others = item.block()
    if not head.key and not others and not re.match(r"""(["']).*?\1:\s""", head.text):
        return _data(cx, head, "")
    item.value, item.below = "", [head, *(detach_keys(head) if head.value else ()), *others]
    return _map(cx, item)


def _scalar(cx: Context, line: Line, key: str) -> Node:
    """A text that is exactly one `{{…}}` keeps that value's type, unless it is words to show."""
    bare = not line.raw and not scalars.is_quoted(line.value)
    text = scalars.text(cx, line)
    if _WORDS.fullmatch(key):
        return code.template_of(cx, line, text).tree
    if bare and (not text or text in _LITERALS):
        return nodes.Constant(_LITERALS.get(text))
    if bare and not re.match(r"\+|0\d", text) and (number := to_number(text)) is not None:
        return nodes.Constant(number)
    tree = code.template_of(cx, line, text).tree
    return keeping_type(tree) if isinstance(tree, Text) else tree


def _unfold(cx: Context, line: Line) -> None:
    """Turn a value such as `[a, b]` or `{key: value}` into the lines that it stands for."""
    if not re.match(r"\[|\{(?!\{)", line.value) or (line.raw and line.word not in _DATA):
        return
    if open_brackets(line.value) > 0:
        line.value = scalars.continued(line)
    if line.value.startswith("[") and line.value.endswith("]") and line.value[1:-1].strip():
        parts, line.below = split_commas(line.value[1:-1]), []
        for part in parts:
            line.below.append(Line(line.span(part), line.indent, "-", dash=True))
            line.below[-1].below = [line.scalar(part)]
    elif line.value.startswith("{") and line.value.endswith("}"):
        line.raw = False
        line.below = pairs(cx, line)
    elif line.value != "[]":
        return
    line.value, line.raw = "", False


def _only_if(test: Node, tree: Node) -> Node:
    return nodes.Choice(test, tree, nodes.Constant(None))


def _by_word(entries: Mapping[str, Line]) -> dict[str, Line]:
    return {key.lower(): entry for key, entry in entries.items()}
