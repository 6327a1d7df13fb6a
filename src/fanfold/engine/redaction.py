"""Secrets are scrubbed before anything is stored; sensitive values are hidden on read-out."""

import html
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

# Anything shorter is a placeholder such as "none", and scrubbing it would damage ordinary text.
SHORTEST_SECRET = 8
# Shorter numbers cannot be told from the counts and indexes that events are full of.
_SHORTEST_NUMBER = 3
_LONGEST_VALUE = 256
_HEAD, _GAP, _TAIL = 128, "\0…\0", 32
# What HTTP clients leave as it is in an address: most of them, `quote`, a query's, and a path's.
_SAFE_IN_URLS = ("", "/", "!'()*", "/?:@!$'()*,", "/?:@!$'()*,;=&+")
_WORD = re.compile(r"\w")
HIDDEN = "[redacted]"
REDACTED = "[REDACTED]"
"""Stands for a secret that ABL's `remember` has left out of a value."""
LOST = "[credential unavailable]"
"""Stands for a stored credential that cannot be restored. No call is sent with it."""
_CREDENTIAL_NAME = re.compile(
    r"auth(?!ors?\b)|key(?!word)|token|secret|pass(?!enger)|pwd|credential|cookie|session"
    r"|signature|jwt|bearer|^(?:sig|code)$",
    re.IGNORECASE,
)

SecretKind: TypeAlias = Literal["host", "login", "held"]
"""A run's secret is from its `context`, from a login, or one of several that it holds as data."""
ISSUED: tuple[SecretKind, ...] = ("login", "held")
# Every text is searched for each, so a run that meets tokens without end keeps the latest.
_MOST_ISSUED = 500

_secrets: tuple[str, ...] = ()
_run_secrets: ContextVar[dict[str, SecretKind]] = ContextVar("run_secrets")


def keep_secret(value: str) -> str:
    """Register a credential, so that `scrub` removes it from now on. Returns it."""
    global _secrets
    if len(value) >= SHORTEST_SECRET and value not in _secrets:
        _secrets = tuple(sorted({*_secrets, *escapes(value)}, key=len, reverse=True))
    return value


def escapes(text: str) -> list[str]:
    """Return a text as it is, and as JSON, Python, HTML and a URL escape it, in a fixed order."""
    quoted = [quote(text, safe, errors="replace") for safe in _SAFE_IN_URLS]
    return [
        text,
        json.dumps(text)[1:-1],
        repr(text)[1:-1],
        html.escape(text),
        quote(quoted[0], ""),
        *quoted,
        *(each.replace("%20", "+") for each in quoted),
    ]


@contextmanager
def run_secrets() -> Iterator[None]:
    """Scope `keep_for_run` to this block, and the tasks and threads that it starts."""
    token = _run_secrets.set(dict(_run_secrets.get({})))
    try:
        yield
    finally:
        _run_secrets.reset(token)


def keep_for_run(value: str, kind: SecretKind = "host") -> str:
    """As `keep_secret`, for a customer's credential: a process sees too many to keep them all."""
    if len(value) >= SHORTEST_SECRET:
        own = _run_secrets.get({})
        own.update(dict.fromkeys(escapes(value), kind))
        if len(own) > _MOST_ISSUED:
            for old in [each for each, its in list(own.items()) if its != "host"][:-_MOST_ISSUED]:
                own.pop(old, None)
    return value


def kind_of_secret(value: str) -> SecretKind | None:
    """Return a secret's kind, or None unless it is one of the run's."""
    return _run_secrets.get({}).get(value)


def run_secrets_of(kinds: Collection[SecretKind]) -> list[str]:
    """List the run's secrets, the longest first."""
    found = (value for value, kind in list(_run_secrets.get({}).items()) if kind in kinds)
    return sorted(found, key=len, reverse=True)


def names_a_credential(name: str) -> bool:
    """Whether a header or query parameter of this name carries one."""
    return _CREDENTIAL_NAME.search(name) is not None


def known_secrets() -> tuple[str, ...]:
    """List the registered secrets, the longest first."""
    own = _run_secrets.get(None)
    return tuple(sorted({*_secrets, *own}, key=len, reverse=True)) if own else _secrets


def scrub(text: str) -> str:
    """Return `text` without any registered credential."""
    return without_values(text, known_secrets())


def scrub_so_far(text: str) -> tuple[str, str]:
    """Split a growing text into what can be shown, and an end that may begin a secret."""
    secrets = known_secrets()
    text = without_values(text, secrets)
    cut = len(text)
    for secret in secrets:
        start = text.find(secret[0], max(len(text) - len(secret), 0), cut)
        while start >= 0 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1, cut)
        cut = cut if start < 0 else start
    return text[:cut], text[cut:]


def without_values(text: str, values: Iterable[str]) -> str:
    """Return `text` without those of the values that are long enough to be a credential."""
    for value in values:
        if len(value) >= SHORTEST_SECRET:
            text = text.replace(value, HIDDEN)
    return text


def scrub_json(text: str) -> str:
    """Remove every registered credential from JSON text. A number that holds one becomes text."""
    if scrub(text) == text:
        return text

    def scrubbed(leaf: str | float) -> str | float:
        return leaf if (clean := scrub(str(leaf))) == str(leaf) else clean

    return json.dumps(map_leaves(json.loads(text), scrubbed), separators=(",", ":"))


def map_leaves(data: Any, change: Callable[[str | float], Any]) -> Any:
    """Map each text, number and key of JSON data. Keys that come out alike are numbered."""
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
    """Return the texts by which a sensitive value can show up."""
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


def abridged(value: str) -> str:
    """Shorten a long value to its two ends, by which a `Redactor` finds it just as well."""
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_HEAD]}{_GAP}{value[-_TAIL:]}"


class Redactor:
    """Hides credentials and a set of sensitive values wherever they stand in JSON data.

    It compiles no pattern, which would cost far more than the search.
    """

    def __init__(self, values: Iterable[str]) -> None:
        self._values = frozenset(values)
        self._forms = {form for value in self._values for form in _forms(value)}
        self.active = bool(self._values)
        """False if it would leave a stored event as it is."""

    def __call__(self, data: Any) -> Any:
        return map_leaves(data, self._leaf) if self._values or known_secrets() else data

    def by_name(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Redact values whose keys are names that an author gave."""
        return {name: self(value) for name, value in values.items()}

    def _leaf(self, leaf: str | float) -> str | float:
        if isinstance(leaf, str):
            return self._text(scrub(leaf))
        for text in spellings(leaf):
            if scrub(text) != text or (len(text) >= _SHORTEST_NUMBER and text in self._values):
                return HIDDEN
        return leaf

    def _text(self, text: str) -> str:
        folded = _folded(text)
        found = [(head, tail) for head, tail in self._forms if head in folded]
        if not found:
            return text
        spans = [span for form in (*found, (HIDDEN, "")) for span in _spans(folded, *form)]
        pieces, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join(pieces) + text[done:]


class Veil(Redactor):
    """Hides all data, for as long as it is not known which of it is sensitive."""

    def __init__(self) -> None:
        super().__init__(())
        self.active = True

    def __call__(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {HIDDEN: HIDDEN} if data else {}
        if isinstance(data, list):
            return [HIDDEN] if data else []
        return data if data is None or data == "" or isinstance(data, bool) else HIDDEN


def _forms(value: str) -> Iterator[tuple[str, str]]:
    """Return a value in its `escapes`, and those inside JSON that is itself quoted in a prompt.

    Each form is its start and, if it is abridged, its end.
    """
    is_abridged = value.startswith(_GAP, _HEAD)
    head, tail = (value[:_HEAD], value[_HEAD + len(_GAP) :]) if is_abridged else (value, "")
    forms = set(zip(escapes(head), escapes(tail), strict=True))
    for _ in range(2):  # a tool's result may hold JSON as text
        forms |= {
            (json.dumps(start, ensure_ascii=only)[1:-1], json.dumps(end, ensure_ascii=only)[1:-1])
            for start, end in forms
            for only in (True, False)
        }
    for start, end in sorted(forms):
        yield _folded(start), _folded(end)


def _folded(text: str) -> str:
    """Lower the case of a text, with each character still in its place."""
    return text.replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")


def _spans(text: str, head: str, tail: str) -> Iterator[tuple[int, int]]:
    """Find a value in a text.

    A short value is hidden only where it stands alone, so that "1" spares "q1" and "2014".
    """
    start = text.find(head)
    if tail:  # if it is not there, the value was cut short
        last = text.rfind(tail, start + len(head))
        yield start, len(text) if last < 0 else last + len(tail)
        return
    while head and start >= 0:
        end = start + len(head)
        if len(head) > 3 or not _WORD.search(text[max(start - 1, 0) : start] + text[end : end + 1]):
            yield start, end
        start = text.find(head, end)
