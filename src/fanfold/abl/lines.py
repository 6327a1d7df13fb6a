"""ABL text as a tree of lines with positions. ABL looks like YAML, and is not."""

import re
from collections.abc import Iterator

from fanfold.abl.diagnostics import Reporter
from fanfold.abl.expressions.tokens import STRING, TooDeep
from fanfold.abl.record import Position

_BLANKS = " \t\N{NO-BREAK SPACE}"
_BREAK = re.compile(r"\r\n|\r|\n")
_KEY = re.compile(r"([^\W\d][\w.-]*+):(?:\s++|$)")
_DASH = re.compile(r"-(?:\s++|$)")
_RAW = re.compile(r"[|>][-+]?")
_COMMENT_OR_QUOTED = re.compile(rf"""(?<!\w)(?:{STRING}|["'].*)|(?<=\s)(?P<comment>#)""")
_REGEX_KEYS = frozenset({"validate", "validation", "pattern", "extraction_pattern"})


class Line:
    """`key: value`, or other text with no `key`, or a dash whose first child is its head.

    A reader takes the lines below with `block` or gives them up with `skip`, so that `overlooked`
    can find whatever nothing has read.
    """

    __slots__ = ("at", "below", "dash", "indent", "key", "raw", "seen", "text", "value")

    def __init__(self, at: Position, indent: int, text: str, *, dash: bool = False) -> None:
        self.at = at
        self.indent = indent
        self.text = text
        self.dash = dash
        keyed = _KEY.match(text)
        self.key = keyed[1] if keyed else None
        self.value = text[keyed.end() :] if keyed else text
        self.raw = False
        self.below: list[Line] = []
        self.seen = False

    @property
    def word(self) -> str:
        """Its key in lower case; empty if it has none."""
        return self.key.lower() if self.key else ""

    @property
    def key_at(self) -> Position:
        return self.at._replace(length=len(self.key)) if self.key else self.at

    @property
    def value_at(self) -> Position:
        if self.raw or not self.value:
            return self.key_at
        column = self.at.column + len(self.text) - len(self.value)
        return Position(self.at.file, self.at.line, column, len(self.value))

    def span(self, part: str) -> Position:
        """Where `part` stands in the value; the whole value if it is not on this line."""
        at, found = self.value_at, -1 if self.raw or not part else self.value.find(part, 0, 2000)
        return at if found < 0 else Position(at.file, at.line, at.column + found, len(part))

    def block(self) -> list["Line"]:
        self.seen = True
        return self.below

    def skip(self) -> None:
        self.below = []

    def part(self, text: str) -> "Line":
        """A piece of the value, as a line of its own."""
        return Line(self.span(text), self.indent, text)

    def scalar(self, text: str) -> "Line":
        """A piece of the value, as a line that is all value, whatever colons it holds."""
        line = self.part(text)
        line.key, line.value = None, text
        return line


def descendants(line: Line) -> Iterator[Line]:
    for child in line.below:
        yield child
        yield from descendants(child)


def overlooked(line: Line) -> Iterator[tuple[Line, Line]]:
    """Each line whose block nothing has read, with the first line of that block."""
    if line.below and not line.seen:
        yield line, line.below[0]
        return
    for child in line.below:
        yield from overlooked(child)


def split_lines(text: str) -> list[str]:
    return _BREAK.split(text.removeprefix("\N{BYTE ORDER MARK}"))


def read_lines(file: str, text: str, reporter: Reporter, max_depth: int) -> list[Line]:
    """The outermost lines. Raises TooDeep with the position of the line that is too deep."""
    root = Line(Position(file), -1, "")
    open_lines = [root]
    rows = [row.rstrip() for row in split_lines(text)]
    number = 0
    while number < len(rows):
        row = rows[number]
        number += 1
        if not row or row.lstrip(_BLANKS).startswith(("#", "//")):
            continue
        for line in _row_lines(Position(file, number), row, reporter):
            while open_lines[-1].indent >= line.indent and not _adopts(open_lines[-1], line):
                open_lines.pop()
            if len(open_lines) > max_depth:
                raise TooDeep(line.at)
            open_lines[-1].below.append(line)
            open_lines.append(line)
        if _RAW.fullmatch(line.value) or (line.key == "SYSTEM_PROMPT" and not line.value):
            number = _take_raw(line, open_lines[-2], rows, number)
    return root.below


def _adopts(parent: Line, line: Line) -> bool:
    """A dash level with an empty `key:` belongs to that key."""
    return line.dash and parent.indent == line.indent and bool(parent.key) and not parent.value


def _indent(row: str) -> int:
    blanks = len(row) - len(row.lstrip(_BLANKS))
    return blanks + row.count("\t", 0, blanks)


def _row_lines(at: Position, row: str, reporter: Reporter) -> Iterator[Line]:
    start, indent = len(row) - len(row.lstrip(_BLANKS)), _indent(row)
    while dash := _DASH.match(row, start):
        yield Line(Position(at.file, at.line, start + 1), indent, "-", dash=True)
        indent += max(dash.end() - start, 2)
        start = dash.end()
    text = row[start:]
    if "#" in text and (comment := _comment(text)) is not None:
        reporter.report(
            "FF_TRAILING_COMMENT",
            Position(at.file, at.line, start + comment + 1, len(text) - comment),
            "ABL has no trailing comments; this one is left out",
            "move the comment to its own line, or quote the value to keep the `#`",
        )
        text = text[:comment].rstrip()
    if text:
        yield Line(Position(at.file, at.line, start + 1, len(text)), indent, text)


def _comment(text: str) -> int | None:
    keyed = _KEY.match(text)
    value = text[keyed.end() :] if keyed else text
    quoted = value.startswith(("'", '"'))
    if keyed and keyed[1].lower() in _REGEX_KEYS and not quoted:
        return None
    for match in _COMMENT_OR_QUOTED.finditer(text):
        # In `"see "item #1" first"` the inner quotes are not escaped, and nothing is a comment.
        enclosed = quoted and value[-1] == value[0] and text[match.end() : match.end() + 1] != " "
        if match["comment"] and not enclosed:
            return match.start()
    return None


def _take_raw(line: Line, parent: Line, rows: list[str], start: int) -> int:
    """Make the rows below `line` its value, and return the index of the row after them."""
    margin = parent.indent if parent.dash and not line.key else line.indent
    end = start
    while end < len(rows) and (not rows[end] or _indent(rows[end]) > margin):
        end += 1
    common = min((_indent(row) for row in rows[start:end] if row), default=0)
    kept = [" " * (_indent(row) - common) + row.lstrip(_BLANKS) for row in rows[start:end]]
    text = "\n".join(kept).strip("\n")
    if line.value.startswith(">"):
        text = "\n".join(part.replace("\n", " ") for part in text.split("\n\n"))
    line.value, line.raw = text, True
    return end
