"""Tokens that turn up in a run's own data, as a login's does.

They are kept out of the store and of events. A model is still given them, to pass on.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

from fanfold.engine.redaction import (
    REDACTED,
    SecretKind,
    keep_for_run,
    run_secrets_of,
    scrub,
    spellings,
)

_Path: TypeAlias = tuple[str, ...]
# Narrow, since data is full of other tokens: of a page, a queue, or a link for the customer.
_NAME = re.compile(r"(?:access|refresh|id|session|auth|bearer|oauth)[_-]?token|jwt", re.IGNORECASE)
_SCHEME = re.compile(r"bearer (\S{16,})", re.IGNORECASE)


def keep_issued(token: str, kind: SecretKind) -> None:
    """Register an issued token as a secret. One that is a secret already keeps its kind."""
    if scrub(token) == token:
        keep_for_run(token, kind)


def keep_tokens_in(data: Any, names: Collection[str] = (), kind: SecretKind = "login") -> None:
    """Register the tokens in some data.

    `names` are further keys that hold one. Several at one path are a list, and no login.
    """
    by_path: dict[_Path, set[str]] = defaultdict(set)
    for path, token in tokens_in(data, names):
        by_path[path].add(token)
    for tokens in by_path.values():
        for token in sorted(tokens):
            keep_issued(token, kind if len(tokens) == 1 else "held")


def keep_given(json_text: str, credentials: Collection[str]) -> None:
    """Register the tokens among a step's inputs, and any of these `credentials` that is there."""
    if may_name_a_token(json_text):
        keep_tokens_in(json.loads(json_text), kind="held")
    for text in spellings(json.loads(json_text)) if credentials else ():
        if text in credentials:
            keep_issued(text, "held")


def may_name_a_token(json_text: str) -> bool:
    lowered = json_text.lower()  # many times quicker than a pattern that ignores case
    return 'token":' in lowered or 'jwt":' in lowered


def tokens_in(
    data: Any, names: Collection[str] = (), at: _Path = ()
) -> Iterator[tuple[_Path, str]]:
    """Find the tokens in some data, each with the keys that it stands under."""
    if isinstance(data, dict):
        for name, item in data.items():
            yield from tokens_in(item, names, (*at, str(name)))
    elif isinstance(data, list):
        for item in data:
            yield from tokens_in(item, names, at)
    elif isinstance(data, str) and data not in ("", REDACTED):
        if scheme := _SCHEME.fullmatch(data):
            yield at, scheme[1]
        elif at and (at[-1] in names or _NAME.fullmatch(at[-1])):
            yield at, data


def sparing(kinds: Collection[SecretKind], hide: Callable[[str], str], text: str) -> str:
    """Apply `hide` to a text, but leave the tokens of these kinds."""
    present = (token for token in run_secrets_of(kinds) if token in text)
    marks = {token: "\0" + "\1" * number + "\0" for number, token in enumerate(present, 1)}
    for token, mark in marks.items():
        text = text.replace(token, mark)
    text = hide(text)
    for token, mark in marks.items():
        text = text.replace(mark, token)
    return text
