"""Readers of plain values. The key decides which is used: nothing guesses a type."""

import math
import re

from fanfold.abl.expressions.tokens import unescape
from fanfold.abl.lines import Line, descendants
from fanfold.abl.program import Json, Regex, to_number
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import open_brackets, pairs, split_commas, undashed
from fanfold.abl.reading.tables import Reader, unknown_key
from fanfold.common.durations import parse_duration

PATH = re.compile(r"[^\W\d]\w*+(?:\.\w++)*+")
_DOUBLED = re.compile(r"\\\\(?=[dDwWsSbB.])")
_NESTED_REPEAT = re.compile(r"(?<!\\)\((?:\?:)?(?:\[[^\]]*+\]|\\.|[^()\\])[+*]\)(?:[+*]|\{\d+,\})")


def is_quoted(value: str) -> bool:
    return len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"


def unquote(value: str) -> str:
    if not is_quoted(value):
        return value
    return unescape(value[1:-1]) if value[0] == '"' else value[1:-1]


def continued(line: Line) -> str:
    """The value with every deeper line joined on."""
    parts = [line.value, *(below.text for below in descendants(line))]
    line.skip()
    return " ".join(parts).strip()


def text(cx: Context, line: Line) -> str:
    if line.raw:
        return line.value
    if not line.below or is_quoted(line.value):
        return unquote(line.value)
    if line.value:
        goes_on = line.value[0] in "\"'" or not (line.below[0].key or line.below[0].dash)
        return unquote(continued(line) if goes_on else line.value)
    rows = "".join("- " if below.dash else _shown(below) + "\n" for below in descendants(line))
    line.skip()
    return unquote(rows.strip())


def _shown(line: Line) -> str:
    if not line.raw:
        return line.text
    return f"{line.key}: {line.value}" if line.key else line.value


def name(cx: Context, line: Line) -> str | None:
    return unquote(line.value).strip() or None


def lowered(cx: Context, line: Line) -> str | None:
    return unquote(line.value).strip().lower() or None


def variable(cx: Context, line: Line) -> str | None:
    """The path of a variable that is written."""
    path = unquote(line.value)
    if not PATH.fullmatch(path):
        cx.malformed(line, "the name of a variable")
        return None
    cx.write(path, line.value_at)
    return path


def boolean(cx: Context, line: Line) -> bool:
    if line.value not in ("true", "false"):
        message = f"`{line.key}` reads as false, since only bare lower-case `true` is true"
        cx.report("FF_NOT_BOOLEAN", line.value_at, message, "write `true` or `false`")
    return line.value == "true"


def number(
    low: float = -math.inf,
    high: float = math.inf,
    *,
    whole: bool = False,
    code: str = "FF_IGNORED_VALUE",
) -> Reader:
    def read(cx: Context, line: Line) -> float | None:
        value = to_number(unquote(line.value))
        if value is not None and low <= value <= high and (isinstance(value, int) or not whole):
            return value
        wanted = "a whole number" if whole else "a number"
        if math.isfinite(low):
            wanted += f" from {low} to {high}" if math.isfinite(high) else f", {low} or more"
        cx.report(code, line.value_at, f"`{line.key}` cannot be `{line.value}`", f"write {wanted}")
        return None

    return read


count = number(0, whole=True)
positive = number(1, whole=True)
fraction = number(0, 1)


def duration(cx: Context, line: Line, bare: str = "ms") -> float | None:
    """Read a duration, in seconds."""
    seconds = parse_duration(unquote(line.value).strip(), ("ms", "s", "m"), bare=bare)
    if seconds is not None:
        return round(seconds, 6)
    message = f"`{line.value}` is not a duration"
    help = "write a number with `ms`, `s` or `m`, such as `30s`"
    cx.report("INVALID_TIMEOUT_SYNTAX", line.value_at, message, help)
    return None


def choice(values: str, code: str = "FF_IGNORED_VALUE") -> Reader:
    """One of the blank-separated `values`, in any case."""
    allowed = values.split()

    def read(cx: Context, line: Line) -> str | None:
        value = lowered(cx, line) or ""
        if value in allowed:
            return value
        help = cx.suggest(value, allowed) or f"write one of {', '.join(allowed)}"
        cx.report(code, line.value_at, f"`{line.key}` cannot be `{line.value}`", help)
        return None

    return read


def list_lines(line: Line) -> list[Line]:
    """The items of a list, in any of its forms, each as a line that is all value."""
    if line.raw:
        rows = (row.strip().removeprefix("- ") for row in line.value.split("\n"))
        return [line.scalar(row) for row in rows if row]
    if not line.value and line.below and not line.below[0].text.startswith("["):
        return [_whole(head) for head in undashed(line.block())]
    value = continued(line) if open_brackets(line.value) > 0 or not line.value else line.value
    if value.startswith("["):
        value = value[1:].removesuffix("]")
    return [line.scalar(part) for part in split_commas(value)]


def _whole(head: Line) -> Line:
    if head.key and not head.raw:
        head.key, head.value = None, head.text
    return head


def texts(cx: Context, line: Line) -> tuple[str, ...]:
    return tuple(text(cx, item) for item in list_lines(line))


def entries(cx: Context, line: Line) -> dict[str, Line]:
    """A map with the author's own keys, which may be quoted or hold blanks."""
    found = {}
    for entry in undashed(pairs(cx, line)):
        key, colon, value = entry.text.partition(":")
        if not entry.key and colon:
            entry.key, entry.value = unquote(key.strip()), value.strip()
        if entry.key:
            found[entry.key] = entry
        else:
            unknown_key(cx, entry, f"`{line.key}`", ())
    return found


def text_map(cx: Context, line: Line) -> dict[str, str]:
    return {key: text(cx, entry) for key, entry in entries(cx, line).items()}


def data(cx: Context, line: Line) -> Json:
    """A subtree as JSON, for what is passed on unread. Every leaf is text."""
    below = line.block()
    if not below:
        return line.value if line.raw else unquote(line.value)
    if line.dash and len(below) == 1 and not below[0].key:
        return data(cx, below[0])
    if all(child.dash for child in below):
        return [data(cx, child) for child in below]
    return {child.key or child.text: data(cx, child) for child in below}


def regex(cx: Context, line: Line) -> Regex | None:
    source = line.value[1:-1] if is_quoted(line.value) else line.value
    try:
        compiled = Regex(_DOUBLED.sub(r"\\", source))
        if not _NESTED_REPEAT.search(source):
            return compiled
        reason = "it repeats a repeat without bound"
    except ValueError as error:
        reason = str(error)
    help = "write RE2 syntax: no look-around, back-references or nested repeats such as `(a+)+`"
    cx.report("AGENT_COMPILATION_FAILED", line.value_at, f"bad regular expression: {reason}", help)
    return None
