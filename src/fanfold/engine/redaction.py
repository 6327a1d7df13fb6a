"""Secrets are scrubbed before anything is stored; sensitive values are hidden on read-out."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# Anything shorter is a placeholder such as "none", and scrubbing it would damage ordinary text.
_SHORTEST_SECRET = 8
# Shorter numbers cannot be told from the counts and indexes that events are full of.
_SHORTEST_NUMBER = 3
HIDDEN = "[redacted]"
_CREDENTIAL_NAME = re.compile(
    r"auth(?!ors?\b)|key|token|secret|pass|pwd|credential|cookie|session|signature|jwt|bearer"
    r"|^(?:sig|code)$",
    re.IGNORECASE,
)

_secrets: tuple[str, ...] = ()


def keep_secret(value: str) -> str:
    """Register a credential, so that `scrub` removes it from now on. Returns it."""
    global _secrets
    if len(value) >= _SHORTEST_SECRET and value not in _secrets:
        spellings = {*_secrets, value, json.dumps(value)[1:-1]}
        _secrets = tuple(sorted(spellings, key=len, reverse=True))
    return value


def names_a_credential(name: str) -> bool:
    """Whether a header or query parameter of this name carries one."""
    return _CREDENTIAL_NAME.search(name) is not None


def known_secrets() -> tuple[str, ...]:
    """The longest first."""
    return _secrets


def scrub(text: str) -> str:
    """`text` without any registered credential."""
    return without_values(text, _secrets)


def without_values(text: str, values: Iterable[str]) -> str:
    """`text` without those of the values that are long enough to be a credential."""
    for value in values:
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, HIDDEN)
    return text


def scrub_json(text: str) -> str:
    """JSON text without any registered credential. A number that holds one becomes text."""
    if scrub(text) == text:
        return text

    def scrubbed(leaf: str | float) -> str | float:
        return leaf if (clean := scrub(str(leaf))) == str(leaf) else clean

    return json.dumps(map_leaves(json.loads(text), scrubbed), separators=(",", ":"))


def map_leaves(data: Any, change: Callable[[str | float], Any]) -> Any:
    """JSON data with each text, number and key changed. Keys that come out alike are numbered."""
    match data:
        case dict():
            changed: dict[Any, Any] = {}
            for key, value in data.items():
                new = change(key)
                new = f"{new} {len(changed) + 1}" if new in changed else new
                changed[new] = map_leaves(value, change)
            return changed
        case list() | tuple():
            return [map_leaves(item, change) for item in data]
        case str() | int() | float() if not isinstance(data, bool):
            return change(data)
    return data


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
