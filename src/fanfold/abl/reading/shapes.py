"""The shapes that blocks come in: maps, lists of items, and named entries."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fanfold.abl.lines import Line
from fanfold.abl.reading.context import Context
from fanfold.abl.record import Position


def block(cx: Context, line: Line) -> list[Line]:
    """The lines below a key that takes no value beside it."""
    if line.value and line.value not in ("[]", "{}"):
        message = f"`{line.key}` takes indented lines; the value beside it is left out"
        cx.report("FF_IGNORED_VALUE", line.value_at, message, "move it to the lines below")
    return line.block()


def pairs(cx: Context, line: Line) -> list[Line]:
    """The entries of a map: the lines below it, or the parts of `{k: v, …}`."""
    if line.value.startswith("{") and line.value.endswith("}") and not line.raw:
        parts = (_spaced(part) for part in split_commas(line.value[1:-1]))
        return [line.part(part) for part in parts]
    return block(cx, line)


def _spaced(entry: str) -> str:
    return re.sub(r"""^(["']?)([\w.-]+)\1\s*:\s*""", r"\2: ", entry)


_PIECE = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)|[][(){},]""", re.DOTALL)


def split_commas(text: str) -> list[str]:
    """Split on the commas outside quotes and brackets, leaving out empty parts."""
    parts, start, depth = [], 0, 0
    for piece in _PIECE.finditer(text):
        depth += (piece[0] in "[({") - (piece[0] in "])}")
        if piece[0] == "," and depth <= 0:
            parts.append(text[start : piece.start()])
            start = piece.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def open_brackets(text: str) -> int:
    return sum((piece in "[({") - (piece in "])}") for piece in _PIECE.findall(text))


def undashed(lines: Iterable[Line]) -> list[Line]:
    """The lines, with each dash replaced by what it holds."""
    return [inner for line in lines for inner in (undashed(line.block()) if line.dash else [line])]


_BLOCK_HEADS = frozenset(
    {"respond", "set", "call", "do", "context", "on_return", "input", "returns", "metadata"}
)


def item_keys(item: Line) -> list[Line]:
    """A list item's keys. Those indented under a head that takes no block are the item's too."""
    lines = item.block() if item.dash else [item]
    if not lines or lines[0].word in _BLOCK_HEADS:
        return lines
    return [lines[0], *detach_keys(lines[0]), *lines[1:]]


def detach_keys(head: Line) -> list[Line]:
    """Take the keys from below `head`, leaving the lines that only continue its value."""
    below = head.below
    first = next((n for n, line in enumerate(below) if line.key or line.dash), len(below))
    head.below = below[:first]
    return below[first:]


def items(cx: Context, line: Line) -> Iterator[list[Line]]:
    """The keys of each item of a list. Keys written with no dash make one item."""
    loose: list[Line] = []
    for child in block(cx, line):
        if not child.dash:
            loose.append(child)
        elif keys := item_keys(child):
            yield keys
    if loose:
        yield [*item_keys(loose[0]), *loose[1:]]


class Named(NamedTuple):
    name: str
    at: Position
    head: Line
    value: str
    keys: list[Line]


def named(lines: Iterable[Line], name_key: str = "") -> Iterator[Named]:
    """Entries written `name:` over a block, `- name` over keys, or `- NAME: name` beside keys."""
    for line in lines:
        if line.dash and not line.block():
            continue
        head, *others = line.block() if line.dash else [line]
        keys = [*head.block(), *others]
        label = next((key for key in (head, *others) if key.word == name_key and key.value), None)
        if line.dash and name_key and label:
            name = label.value.strip("\"'")
            rest = [key for key in (head, *keys) if key is not label]
            yield Named(name, label.value_at, label, "", rest)
        elif head.key:
            yield Named(head.key, head.key_at, head, head.value, keys)
        else:
            yield Named(head.text.removesuffix(":").strip("\"'"), head.at, head, "", keys)
