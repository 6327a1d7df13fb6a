"""Authors' regular expressions, on RE2, which matches in linear time whatever the pattern."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MAX_LENGTH = 500

_SURROGATE = re.compile("[\ud800-\udfff]")
_GROUP_REFERENCE = re.compile(r"\$([1-9])")


class Regex:
    """A pattern that is searched for, not anchored. Raises ValueError if RE2 refuses it."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
        self.source = source
        self._compiled = _compile(source)
        self.groups: int = self._compiled.groups

    def __repr__(self) -> str:
        return f"Regex({self.source!r})"

    def search(self, text: str) -> bool:
        return self._compiled.search(_encodable(text)) is not None

    def extract(self, text: str, group: int = 0) -> str | None:
        """That group of the first match; None if there is no match or no such group."""
        match = self._compiled.search(_encodable(text))
        found: str | None = match.group(group) if match and 0 <= group <= self.groups else None
        return found

    def spans(self, text: str, group: int = 0) -> Iterator[tuple[int, int, int]]:
        """For each match: where that group starts and ends, and the length of the whole match."""
        for match in self._compiled.finditer(_encodable(text)) if 0 <= group <= self.groups else ():
            start, end = match.span(group)
            if start < end:
                yield start, end, match.end() - match.start()

    def replace(self, text: str, new: str, limit: int) -> str:
        """Replace every match, giving at most `limit` characters. `$1` to `$9` name groups."""
        text = _encodable(text)
        parts = _GROUP_REFERENCE.split(new)
        pieces, size, end = [], 0, 0
        for match in self._compiled.finditer(text):
            pieces.append(text[end : match.start()])
            end = match.end()
            for index, part in enumerate(parts):
                pieces.append(self._group(match, int(part)) if index % 2 else part)
                size += len(pieces[-1])
                if size > limit:
                    return "".join(pieces)[:limit]
        return ("".join(pieces) + text[end:])[:limit]

    def _group(self, match: Any, number: int) -> str:
        return (match.group(number) or "") if number <= self.groups else f"${number}"


@lru_cache(maxsize=512)
def _compile(source: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(_encodable(source), options)
    except re2.error as error:
        reason = error.args[0]
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        raise ValueError(text) from None


def _encodable(text: str) -> str:
    """RE2 reads UTF-8, which cannot hold a lone surrogate."""
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
