"""Credentials that a tool has issued, as a login does. A model passes one on by a stand-in."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from fanfold.engine.codec import digest
from fanfold.engine.redaction import HIDDEN, issued_tokens, keep_for_run, map_leaves, scrub

# Narrow, since a result is full of other tokens: of a page, a queue, or a link for the customer.
_NAME = re.compile(r"(?:access|refresh|id|session|auth|bearer|oauth)_?-?token|jwt", re.IGNORECASE)
_SCHEME = re.compile(r"bearer (\S+)", re.IGNORECASE)
_STAND_IN = re.compile(r"<hidden:token-[0-9a-f]{12}>")


def keep_issued(token: str) -> None:
    """As `keep_for_run`. What is a secret already gets no stand-in."""
    if scrub(token) == token:
        keep_for_run(token, issued=True)


def keep_tokens_in(result: Any, names: Collection[str] = ()) -> None:
    """`names` are further keys that hold one."""
    for token in _tokens(result, names, named=False):
        keep_issued(token)


def with_stand_ins(text: str) -> str:
    for token in issued_tokens():
        text = text.replace(token, _stand_in(token))
    return text


def with_tokens(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """The arguments with each token in place of its stand-in."""
    if not (tokens := {_stand_in(token): token for token in issued_tokens()}):
        return arguments

    def restored(leaf: str | float) -> str | float:
        if not isinstance(leaf, str):
            return leaf
        return _STAND_IN.sub(lambda found: tokens.get(found[0], found[0]), leaf)

    return {name: map_leaves(value, restored) for name, value in arguments.items()}


def without_stand_ins(text: str) -> str:
    return _STAND_IN.sub(HIDDEN, text)


def _stand_in(token: str) -> str:
    return f"<hidden:token-{digest(token)[:12]}>"


def _tokens(value: Any, names: Collection[str], *, named: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            holds = key in names or _NAME.fullmatch(str(key)) is not None
            yield from _tokens(item, names, named=holds)
    elif isinstance(value, list):
        for item in value:
            yield from _tokens(item, names, named=named)
    elif isinstance(value, str) and named:
        yield scheme[1] if (scheme := _SCHEME.fullmatch(value)) else value
