"""A TOML file, such as the settings: its data, and the line on which a key stands."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.engine.errors import SettingsError
from fanfold.engine.limits import MB
from fanfold.settings.reader import Key

FILE_NAME = "fanfold.toml"
_LOOKALIKE = re.compile("[\u00a0\u200b\ufeff\u2018\u2019\u201c\u201d]")
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")


class FileProblem(NamedTuple):
    """An error in a settings file.

    `source` is the file, or the flag or variable, that holds the fault.
    """

    source: str
    line: int | None
    message: str
    help: str

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}:{self.line}"
        return f"{place}: {self.message}; {self.help}"


class BadSettings(SettingsError):
    def __init__(self, problems: list[FileProblem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class Source:
    name: str
    data: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""

    def holds(self, key: Key) -> bool:
        return _holds(self.data, key)

    def line_of(self, key: Key) -> int | None:
        """tomllib keeps no positions, so this finds the longest start of the file without `key`."""
        lines = self.text.split("\n")
        starts = [number for number, line in enumerate(lines) if key and key[-1] in line]
        low, high, found = 0, len(starts), None
        while low < high:
            middle = (low + high) // 2
            try:
                before = tomllib.loads("\n".join(lines[: starts[middle]]))
            except tomllib.TOMLDecodeError:  # the cut is inside a value of several lines
                del starts[middle]
                high -= 1
                continue
            if _holds(before, key):
                high = middle
            else:
                low, found = middle + 1, starts[middle] + 1
        return found or (self.line_of(key[:-1]) if key else None)


def read_source(folder: Path) -> Source:
    """The folder's settings file, which is empty if there is none."""
    return read_toml(folder / FILE_NAME)


def read_toml(path: Path) -> Source:
    """Raises `BadSettings` if it cannot be read. A file that does not exist is empty."""
    try:
        if path.stat().st_size > MB:
            raise _bad(path, None, "the file is over 1 MB", "keep only settings in it")
        text = path.read_text(encoding="utf-8-sig")
        return Source(str(path), tomllib.loads(text), text)
    except FileNotFoundError:
        return Source(str(path))
    except OSError as exc:
        raise _bad(path, None, f"cannot be read: {exc.strerror}", "check its permissions") from None
    except UnicodeDecodeError as exc:
        line = exc.object[: exc.start].count(b"\n") + 1
        raise _bad(path, line, "the file is not UTF-8", "save it as UTF-8") from None
    except RecursionError:
        raise _bad(path, None, "values are nested too deeply", "flatten them") from None
    except ValueError as exc:
        at = _POSITION.search(str(exc))
        line = int(at[1]) if at and at[1] else text.rstrip().count("\n") + 1
        what = _POSITION.sub("", str(exc))
        fix = 'write each key once, as key = "text" in straight quotes, a number, true or false'
        if odd := _LOOKALIKE.search(text.split("\n")[line - 1]):
            fix = f"retype the {unicodedata.name(odd[0]).lower()} on this line as plain ASCII"
        raise _bad(path, line, f"not valid TOML: {what}", fix) from None


def _bad(path: Path, line: int | None, message: str, help: str) -> BadSettings:
    return BadSettings([FileProblem(str(path), line, message, help)])


def _holds(data: Any, key: Key) -> bool:
    for part in key:
        if not isinstance(data, Mapping) or part not in data:
            return False
        data = data[part]
    return True
