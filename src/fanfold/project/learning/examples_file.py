"""`examples.jsonl` as `learn` edits it: whole lines are added and removed, and no other byte."""

import codecs
import json
import os
import shutil
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.engine.errors import FanfoldError
from fanfold.intents.cases import Case, read_cases
from fanfold.project.learning.lessons import Lesson


@dataclass(frozen=True)
class ExampleLine:
    """A line that `learn` wrote has a `conversation`, a `source` and its lesson's `ref`."""

    case: Case
    conversation: str = ""
    source: str = ""
    ref: str = ""

    @property
    def mark(self) -> str:
        return self.ref.partition("-")[0]


class ExamplesFile:
    """The file as it is now, which may be missing. Raises `CasesError` for a bad line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read()
        self._rows = self._content.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        cases = read_cases(path) if self._content else []
        self._refuse_if_edited()
        self.lines = [_line(case, self._rows[case.line - 1]) for case in cases]

    def write(self, removed: Collection[ExampleLine], added: Sequence[Lesson]) -> None:
        """Replace the file in one step. Raises `FanfoldError` if it was edited meanwhile."""
        numbers = {line.case.line for line in removed}
        kept = b"".join(row for number, row in enumerate(self._rows, 1) if number not in numbers)
        ending = b"\r\n" if b"\r\n" in self._content else b"\n"
        if added and kept and not kept.endswith((b"\n", b"\r")):
            kept += ending
        bom = codecs.BOM_UTF8 if self._content.startswith(codecs.BOM_UTF8) else b""
        target = self.path.resolve()
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(bom + kept + b"".join(_row(each) + ending for each in added))
                file.flush()
                os.fsync(file.fileno())
            self._refuse_if_edited()
            draft.replace(target)
        except OSError as error:
            problem = f"{self.path} cannot be written ({error.strerror}), and is unchanged"
            raise FanfoldError(problem) from error
        finally:
            draft.unlink(missing_ok=True)

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _refuse_if_edited(self) -> None:
        if self._read() != self._content:
            raise FanfoldError(f"{self.path} was edited meanwhile, and is left so; run this again")


def _line(case: Case, row: bytes) -> ExampleLine:
    data = json.loads(row.decode().strip(), strict=False)
    data = {key.strip().lower(): value for key, value in data.items()}
    origin: list[Any] = [data.get(key) for key in ("conversation", "source", "ref")]
    return (
        ExampleLine(case, *origin)
        if all(isinstance(each, str) for each in origin)
        else ExampleLine(case)
    )


def _row(lesson: Lesson) -> bytes:
    keys = ("text", "intents", "conversation", "source", "ref")
    text = json.dumps({key: getattr(lesson, key) for key in keys}, ensure_ascii=False)
    return text.encode("utf-8", "backslashreplace")  # half a character becomes JSON's escape
