"""A diagnostic as plain text."""

import unicodedata
from functools import lru_cache

from fanfold.abl.diagnostics import Diagnostic
from fanfold.abl.lines import split_lines

_SHOWN_WIDTH = 160
_lines = lru_cache(maxsize=1)(split_lines)


def render(found: Diagnostic, source: str | None = None) -> str:
    """Plain text in the style of rustc, quoting the line if the file's `source` is given."""
    margin = " " * len(str(found.line))
    rows = [
        f"{found.severity}[{found.code}]: {_harmless(found.message)}",
        f"{margin}--> {_harmless(found.file)}:{found.line}:{found.column}",
    ]
    lines = _lines(source) if source is not None else ()
    if 0 < found.line <= len(lines):
        text, carets = _excerpt(lines[found.line - 1], found.column - 1, found.length)
        rows += [f"{margin} |", f"{found.line} | {text}".rstrip(), f"{margin} | {carets}"]
    if found.help:
        rows.append(f"{margin} = help: {_harmless(found.help)}")
    return "\n".join(rows)


def _excerpt(line: str, start: int, length: int) -> tuple[str, str]:
    first = max(start - _SHOWN_WIDTH // 2, 0) if len(line) > _SHOWN_WIDTH else 0
    last = first + _SHOWN_WIDTH
    before = "…" * bool(first) + _harmless(line[first:start])
    marked = _harmless(line[start : min(start + length, last)])
    text = before + _harmless(line[start:last]) + "…" * (len(line) > last)
    return text, " " * _width(before) + "^" * max(_width(marked), 1)


def _harmless(text: str) -> str:
    """Control and formatting characters are spelt out, so that a terminal cannot act on them."""
    text = text.replace("\t", "  ").replace("\N{NO-BREAK SPACE}", " ")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)
