"""Exported rows as CSV, in which a spreadsheet takes nobody's text for a formula."""

import csv
import json
import math
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, TypeAlias

from fanfold.cli.output import harmless
from fanfold.pipelines.export.rows import Row

Column: TypeAlias = tuple[str, ...]
"""The keys that lead to a value in an output. With none, it is the whole output."""

# More than this are no type's fields, but keys that are data.
_MOST_COLUMNS = 200
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# A Decimal is stored as text.
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


async def write_csv(rows: AsyncIterator[Row]) -> None:
    """Write rows as CSV to standard output, in UTF-8.

    The last row may add a column, so all wait in a file.
    """
    columns, is_ascii = _Columns(), True
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogatepass") as spool:
        async for row in rows:
            columns.add(row["output"])
            line = json.dumps(row, ensure_ascii=False)
            is_ascii &= line.isascii()
            print(line, file=spool)
        spool.seek(0)
        chosen, out = columns.chosen(), _Output()
        if not is_ascii and not out.is_terminal:
            out.write("\ufeff")  # without it, Excel reads the file in a local code page
        writer = csv.writer(out)
        names = [".".join(("output", *column)) for column in chosen]
        writer.writerow(["index", "input", *names, "error", "cost_usd"])
        for line in spool:
            writer.writerow(map(_cell, _values(json.loads(line), chosen)))
    sys.stdout.buffer.flush()


class _Output:
    """Standard output, whatever its own encoding and line endings are."""

    def __init__(self) -> None:
        self.is_terminal = sys.stdout.isatty()

    def write(self, text: str) -> None:
        shown = harmless(text) if self.is_terminal else text
        sys.stdout.buffer.write(shown.encode(errors="backslashreplace"))


class _Columns:
    """The fields met so far, in that order, and whether each has had a value."""

    def __init__(self) -> None:
        self._filled: dict[Column, bool] = {}

    def add(self, output: Any) -> None:
        if len(self._filled) <= _MOST_COLUMNS:
            for column, value in _fields(output):
                self._filled[column] = self._filled.get(column, False) or value is not None

    def chosen(self) -> list[Column]:
        """An object that is missing from some rows needs no column beside those of its fields."""
        if not 0 < len(self._filled) <= _MOST_COLUMNS:
            return [()]
        objects = {column[:depth] for column in self._filled for depth in range(len(column))}
        return [each for each, filled in self._filled.items() if filled or each not in objects]


def _fields(value: Any, column: Column = ()) -> Iterator[tuple[Column, Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _fields(inner, (*column, key))
    else:
        yield column, value


def _values(row: Row, columns: Sequence[Column]) -> list[Any]:
    fields: dict[Column, Any]
    fields = {(): row["output"]} if columns == [()] else dict(_fields(row["output"]))
    return [row["index"], row["input"], *map(fields.get, columns), row["error"], row["cost_usd"]]


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    is_formula = _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
