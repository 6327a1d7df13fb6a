"""A lookup table that is ready for use: a list of entries, or a service that knows them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias
from unicodedata import normalize

from fanfold.abl.program import LookupTable
from fanfold.tools.tool import Tool


class Entries:
    """A table of listed values. Of several that fit alike, the first wins."""

    def __init__(self, table: LookupTable, entries: Iterable[str]) -> None:
        self._table = table
        self._entries = list(dict.fromkeys(entries))
        self._folded = [_spaced(entry).casefold() for entry in self._entries]
        self._by_spelling = {_spaced(entry): entry for entry in reversed(self._entries)}
        self._in_any_case = dict(zip(reversed(self._folded), reversed(self._entries), strict=True))

    def exact(self, text: str) -> str | None:
        entry = self._by_spelling.get(text := _spaced(text))
        if entry is None and not self._table.case_sensitive:
            return self._in_any_case.get(text.casefold())
        return entry

    def nearest(self, text: str) -> tuple[str, float] | None:
        """The best entry at or over the threshold, with its score. It can block."""
        if not self._table.fuzzy_match:
            return None
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import extractOne

        scorer = Levenshtein.normalized_similarity
        best = extractOne(_spaced(text).casefold(), self._folded, scorer=scorer)
        if best is None or (score := round(best[1], 6)) < self._table.fuzzy_threshold:
            return None
        return self._entries[best[2]], score


@dataclass(frozen=True)
class RemoteTable:
    """A table behind a service.

    `tool` takes `value` and `field`, and gives `{found, matched_value}`.
    """

    tool: Tool
    field: str | None


Table: TypeAlias = Entries | RemoteTable


def _spaced(text: str) -> str:
    return " ".join(normalize("NFC", text).split())
