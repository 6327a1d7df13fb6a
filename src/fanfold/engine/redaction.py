"""Secrets are scrubbed before anything is stored; sensitive values are hidden on read-out."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

# Anything shorter is a placeholder such as "none", and scrubbing it would damage ordinary text.
_SHORTEST_SECRET = 8
# Shorter numbers cannot be told from the counts and indexes that events are full of.
_SHORTEST_NUMBER = 3
HIDDEN = "[redacted]"

_secrets: tuple[str, ...] = ()


def keep_secret(value: str) -> str:
    """Register a credential, so that `scrub` removes it from now on. Returns it."""
    global _secrets
    if len(value) >= _SHORTEST_SECRET and value not in _secrets:
        spellings = {*_secrets, value, json.dumps(value)[1:-1]}
        _secrets = tuple(sorted(spellings, key=len, reverse=True))
    return value


def scrub(text: str) -> str:
    """`text`, plain or JSON, without any registered credential."""
    for secret in _secrets:
        text = text.replace(secret, HIDDEN)
    return text


def spellings(value: Any) -> Iterator[str]:
    """The texts by which a sensitive value can show up."""
    match value:
        case None | bool():
            return
        case dict():
            yield from spellings(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from spellings(item)
        case float() if value.is_integer():
            yield str(int(value))
        case _ if text := str(value).strip():
            yield text


class Redactor:
    """Hides a set of sensitive values wherever they stand in JSON data."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = frozenset(values)
        forms = {form for value in self.values for form in _forms(value)}
        choices = [_pattern(form) for form in sorted(forms, key=len, reverse=True)]
        self._pattern = re.compile("|".join(choices), re.IGNORECASE) if choices else None

    def __call__(self, data: Any) -> Any:
        if self._pattern is None:
            return data
        match data:
            case str():
                return self._pattern.sub(HIDDEN, data)
            case dict():
                return {key: self(value) for key, value in data.items()}
            case list():
                return [self(item) for item in data]
            case int() | float():
                shown = self.values.intersection(spellings(data))
                return HIDDEN if any(len(text) >= _SHORTEST_NUMBER for text in shown) else data
        return data


def _forms(value: str) -> set[str]:
    """A value as it is, and as it reads inside JSON that is itself quoted in a prompt."""
    return {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}


def _pattern(text: str) -> str:
    """A short value is hidden only where it stands alone, so that "1" spares "q1" and "2014"."""
    return re.escape(text) if len(text) > 3 else rf"(?<!\w){re.escape(text)}(?!\w)"
