"""What is wrong with a file, where, and what to do about it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fanfold.abl.codes import SEVERITIES, Severity
from fanfold.abl.record import Position
from fanfold.common.suggestions import did_you_mean

_MAX_MESSAGE = 400
_SUGGESTION_BUDGET = 50_000


@dataclass(frozen=True, kw_only=True)
class Diagnostic:
    """Lines and columns count from 1; `length` is the number of characters pointed at."""

    file: str
    line: int
    column: int
    length: int
    severity: Severity
    code: str
    message: str
    help: str | None = None

    def to_json(self) -> dict[str, Any]:
        names = ("file", "line", "column", "severity", "code", "message", "help")
        return {name: getattr(self, name) for name in names}


def diagnostic(code: str, at: Position, message: str, help: str | None = None) -> Diagnostic:
    """A diagnostic with the severity that the catalogue gives its code."""
    return Diagnostic(
        **at._asdict(), severity=SEVERITIES[code], code=code, message=message, help=help
    )


class Reporter:
    """Collects diagnostics, each once."""

    def __init__(self) -> None:
        self.found: dict[Diagnostic, None] = {}
        self._budget = _SUGGESTION_BUDGET

    def report(self, code: str, at: Position, message: str, help: str | None = None) -> None:
        self.found[diagnostic(code, at, _short(message), help and _short(help))] = None

    def suggest(self, word: str, names: Collection[str]) -> str | None:
        """Name the nearest of `names`. A budget keeps a file full of faults quick to check."""
        self._budget -= len(names)
        if self._budget < 0 or len(word) > 80:
            return None
        return did_you_mean(word, sorted(name for name in names if name != word), cutoff=0.7)


def _short(text: str) -> str:
    half = _MAX_MESSAGE // 2
    return text if len(text) <= _MAX_MESSAGE else f"{text[:half]}…{text[-half:]}"
