"""The CSV or JSON file that holds the entries of a `collection` table."""

import csv
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path

from fanfold.abl.expressions.values import Json, get_path, is_number, to_text

_SUFFIXES = (".csv", ".json")
_NOT_DATA = ("node_modules", "site-packages", "__pycache__")
_DELIMITERS = ",;\t"
_DEFAULT_COLUMN = "value"


class BadTableFile(Exception):
    """A table's file cannot be used.

    It has no `file` if the fault is in the table's declaration.
    """

    def __init__(self, message: str, help: str, file: Path | None = None, line: int = 1) -> None:
        super().__init__(message)
        self.message, self.help, self.file, self.line = message, help, file, line


def read_entries(project: Path, table_name: str, field: str | None, max_bytes: int) -> list[str]:
    """The column `field` of the project's file of that name or path. Raises `BadTableFile`."""
    file = _find(project, table_name)
    try:
        if (size := file.stat().st_size) > max_bytes:
            message = f"`{file.name}` has {size:,} bytes, over the limit of {max_bytes:,}"
            raise BadTableFile(message, "raise `file_bytes` under [limits], or use an `api` table")
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadTableFile("this is not UTF-8", "save it as UTF-8", file, line) from None
    except OSError as error:
        message = f"`{file.name}` cannot be read: {error.strerror}"
        raise BadTableFile(message, "check its permissions") from None
    read = _from_csv if file.suffix.lower() == ".csv" else _from_json
    entries = [
        entry for cell in read(file, text, field or _DEFAULT_COLUMN) if (entry := cell.strip())
    ]
    if not entries:
        raise BadTableFile("this table has no entries", "add a row for each value", file)
    return entries


def _find(project: Path, name: str) -> Path:
    """A name with no folder may be anywhere in the project, and need not have its ending."""
    wanted = {name.removeprefix("./").lower() + suffix for suffix in ("", *_SUFFIXES)}
    found = []
    for place, folders, names in os.walk(project):
        folders[:] = [each for each in folders if each[0] != "." and each not in _NOT_DATA]
        files = (Path(place, each) for each in names if each.lower().endswith(_SUFFIXES))
        found += [
            file
            for file in files
            if wanted & {file.name.lower(), file.relative_to(project).as_posix().lower()}
            if file.is_file()
        ]
    paths = sorted(file.relative_to(project).as_posix() for file in found)
    if name.removeprefix("./") in paths:
        return project / name
    if not found:
        message = f"the project has no CSV or JSON file `{name:.100}`"
        raise BadTableFile(message, "add one of that name to its folder, or correct `table_name`")
    if len(found) > 1:
        message = f"`{name}` could be {' or '.join(paths)}"
        raise BadTableFile(message, "write one of those paths as `table_name`")
    return found[0]


def _from_csv(file: Path, text: str, column: str) -> Iterator[str]:
    """The header is the first row that names the column, with whichever delimiter shows it."""
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            names = ([_heading(cell) for cell in row] for row in rows)
            if (header := next((row for row in names if _heading(column) in row), None)) is None:
                continue
            if header.count(_heading(column)) > 1:
                message = f"two columns are named `{column}`"
                raise BadTableFile(message, "rename one", file, rows.line_num)
            at = header.index(_heading(column))
            for row in rows:
                cell = row[at] if at < len(row) else ""
                if "".join(row[len(header) :]).strip() or "\n" in cell.strip():
                    help = f"put quotes around a value that holds `{delimiter}`, and close them"
                    raise BadTableFile(
                        "this row does not fit the header", help, file, rows.line_num
                    )
                yield "" if list(map(_heading, row)) == header else cell
        except csv.Error as error:
            raise BadTableFile(
                f"this is not CSV: {error}", "mend it", file, rows.line_num
            ) from None
        return
    help = "name the columns in the first row, and one of them as the table's `field`"
    raise BadTableFile(f"this file has no column `{column}`", help, file)


def _heading(cell: str) -> str:
    return " ".join(cell.replace("_", " ").casefold().split())


def _from_json(file: Path, text: str, column: str) -> Iterator[str]:
    try:
        rows: Json = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadTableFile(
            f"this is not JSON: {error.msg}", "mend it", file, error.lineno
        ) from None
    except (ValueError, RecursionError):
        raise BadTableFile("a value is too long or too deeply nested", "remove it", file) from None
    help = "write a list of texts, or of objects that each have the table's `field`"
    if not isinstance(rows, list):
        raise BadTableFile("this is not a list", help, file)
    for number, row in enumerate(rows, 1):
        cell = row
        if isinstance(row, dict):
            cell = get_path(row, column)
            cell = {_heading(key): row[key] for key in row}.get(_heading(column), cell)
        if not (isinstance(cell, str) or is_number(cell)):
            raise BadTableFile(f"item {number} has no text or number as `{column}`", help, file)
        yield to_text(cell)
