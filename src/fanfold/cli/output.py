"""Output to the standard streams. Whatever is written here may be anyone's text."""

import codecs
import io
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, TypeAlias

Emit: TypeAlias = Callable[[Any], None]

# Control characters, those that reorder text, and halves of characters.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# What the views draw with, and one ASCII cell for each.
_LOOKALIKES = dict(zip("✓✗–↑…·›█─━│├└⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "+x-^~|>#-=||`-\\|/-\\|/-|", strict=True))
_PLAIN = "fanfold-plain"


def accept_any_text() -> None:
    """Keep a character that a stream's encoding lacks from ending the command."""
    if isinstance(sys.stdin, io.TextIOWrapper) and sys.stdin.isatty():
        sys.stdin.reconfigure(errors="replace")
    codecs.register_error(_PLAIN, _plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_PLAIN)


def _plainly(error: UnicodeError) -> tuple[str, int]:
    """A drawing keeps its shape, and any other character is spelt out."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    lacking = error.object[error.start : error.end]
    return "".join(_LOOKALIKES.get(each) or ascii(each)[1:-1] for each in lacking), error.end


def harmless(text: str) -> str:
    """The text, with whatever a terminal would act on spelt out."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(cost: float | None) -> str:
    """Cents, or two significant digits of less than a dime. Empty if it is unknown."""
    if cost is None:
        return ""
    places = min(1 - math.floor(math.log10(cost)), 9) if 0 < cost < 0.1 else 2
    return f"${cost:,.{places}f}"


def say(text: str = "") -> None:
    print(harmless(text), flush=True)


def note(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {one_line(text)}")


def fail(text: str) -> None:
    is_diagnostic = text.startswith("error[")
    note(text if is_diagnostic else f"error: {text}")


def input_lines() -> Iterator[str]:
    """Yield each line of standard input that is not blank, as it arrives."""
    for line in sys.stdin.buffer:
        if text := line.decode("utf-8-sig", errors="replace").strip():
            yield text


@contextmanager
def json_lines(wanted: bool) -> Iterator[Emit | None]:
    """If `wanted`, yield a function that writes one value a line, and reserve stdout for it.

    Meanwhile, what a tool or its child process prints goes to standard error.
    """
    if not wanted:
        yield None
        return
    sys.stdout.flush()
    usual, number = sys.stdout, sys.stdout.fileno()
    with os.fdopen(os.dup(number), "w", encoding="ascii") as own, redirect_stdout(sys.stderr):
        os.dup2(sys.stderr.fileno(), number)
        try:
            yield lambda value: _write_json(value, own)
        finally:
            usual.flush()
            os.dup2(own.fileno(), number)


def _write_json(value: Any, stream: TextIO) -> None:
    try:
        text = json.dumps(value, allow_nan=False)
    except ValueError:  # JSON has no NaN or Infinity
        text = json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))
    print(text, file=stream, flush=True)
