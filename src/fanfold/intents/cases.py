"""Labelled messages, read from JSON Lines or CSV: the detector's examples, and cases to score."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from fanfold.engine.errors import SettingsError

_SHAPE = '{"text": "Where is my parcel?", "intents": ["shipping"]}'
_TEXT_HEADING = re.compile(r"text|message|utterance")
_INTENT_HEADING = re.compile(r"(intent|label)s?[ _]?\d*|category|categories")


@dataclass(frozen=True)
class Case:
    """A message, the intents that it holds (maybe none), and its line in the file.

    It is `learned` if `fanfold learn` wrote that line.
    """

    text: str
    intents: tuple[str, ...]
    line: int = 0
    learned: bool = field(default=False, compare=False)


class CasesError(SettingsError):
    """A file of labelled messages cannot be used. `line` is None if no one line is at fault."""

    def __init__(self, path: Path, line: int | None, problem: str) -> None:
        super().__init__(f"{path}, line {line}: {problem}" if line else f"{path}: {problem}")
        self.path = path
        self.line = line
        self.problem = problem


def read_cases(path: str | Path) -> list[Case]:
    """Read a `.csv` or `.tsv` file as a table and any other as JSON Lines.

    Raises `CasesError`, which names the first bad line.
    """
    path = Path(path)
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as exc:
        raise CasesError(path, None, f"cannot be read ({exc.strerror})") from exc
    except UnicodeDecodeError as exc:
        line = exc.object.count(b"\n", 0, exc.start) + 1
        raise CasesError(path, line, "this is not UTF-8 text; save the file as UTF-8") from exc
    read = _read_table if path.suffix.lower() in (".csv", ".tsv") else _read_json_lines
    return list(read(path, content))


def _read_json_lines(path: Path, content: str) -> Iterator[Case]:
    for number, line in enumerate(content.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line.strip(), strict=False)
        except (ValueError, RecursionError) as exc:
            raise CasesError(path, number, f"not JSON; write each line as {_SHAPE}") from exc
        if not isinstance(row, dict):
            raise CasesError(path, number, f"not a JSON object; write each line as {_SHAPE}")
        row = {key.strip().lower(): value for key, value in row.items()}
        text, intents = row.get("text"), row.get("intents")
        if not isinstance(text, str) or not text.strip():
            raise CasesError(path, number, f'"text" must hold the message, as in {_SHAPE}')
        names = [intents] if isinstance(intents, str) else intents
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            problem = f'"intents" must be a list of names ([] for none), as in {_SHAPE}'
            raise CasesError(path, number, problem)
        yield replace(_case(text, names, number), learned="ref" in row and "source" in row)


def _read_table(path: Path, content: str) -> Iterator[Case]:
    lines = io.StringIO(content).readlines()
    above, delimiter, headings = _find_header(path, lines)
    text_column = next(i for i, name in enumerate(headings) if _TEXT_HEADING.fullmatch(name))
    columns = [i for i, name in enumerate(headings) if _INTENT_HEADING.fullmatch(name)]
    for number, row in _rows(path, lines, above + 1, delimiter):
        if any(row[len(headings) :]):
            problem = f"more cells than the header has; put quotes around one with {delimiter!r}"
            raise CasesError(path, number, problem)
        row += [""] * (len(headings) - len(row))
        if not row[text_column]:
            raise CasesError(path, number, f"the {headings[text_column]} cell is empty")
        names = [name for i in columns for name in re.split(r"""[,;|\n\[\]"']""", row[i])]
        yield _case(row[text_column], names, number)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines):
        for delimiter in ",;\t":
            headings = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if all(any(map(h.fullmatch, headings)) for h in (_TEXT_HEADING, _INTENT_HEADING)):
                return index, delimiter, headings
    raise CasesError(path, None, "no header row; name the columns `text` and `intents`")


def _rows(
    path: Path, lines: list[str], skipped: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as exc:
        raise CasesError(path, number, f"not valid CSV ({exc}); check its quotes") from exc


def _case(text: str, names: list[str], line: int) -> Case:
    return Case(text.strip(), tuple(dict.fromkeys(filter(None, map(str.strip, names)))), line)
