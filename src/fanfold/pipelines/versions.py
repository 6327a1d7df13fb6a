"""Versions of a function's code, to detect that it has changed since it ran."""

import inspect
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from fanfold.engine.codec import digest

_LITERALS = (str, bytes, int, float, complex)


def version_of(fn: Callable[..., Any]) -> str | None:
    """A fingerprint of its own body and defaults, which comments and its docstring are no part of.

    It is taken from the bytecode, since a notebook has no source file and a script's may have
    been edited since it was loaded.
    """
    fn = inspect.unwrap(fn)
    if (code := getattr(fn, "__code__", None)) is None:
        return None
    defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
    parts = [_described(each, fn.__doc__) for each in (code, *defaults)]
    return f"{sys.implementation.cache_tag}:{digest(parts)[:12]}"


def differs(version: str | None, other: str | None) -> bool:
    """False where nobody can tell: one is unknown, or they are of different Pythons."""
    if version is None or other is None:
        return False
    return version != other and version.partition(":")[0] == other.partition(":")[0]


def _described(value: Any, docstring: str | None) -> Any:
    match value:
        case CodeType():
            constants = [None if each == docstring else each for each in value.co_consts]
            return [value.co_code, value.co_names, _described(tuple(constants), None)]
        case tuple():
            return [_described(each, None) for each in value]
        case frozenset():  # its own order differs from one process to the next
            return sorted(str(_described(each, None)) for each in value)
    return repr(value) if isinstance(value, _LITERALS) else type(value).__name__
