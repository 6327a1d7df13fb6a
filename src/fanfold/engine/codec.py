"""Values to JSON and back."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

from fanfold.engine.outcomes import Failure

T = TypeVar("T")

# ASCII output is what lets any Python string be stored: NUL and lone surrogates become escapes.
dumps: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":")).encode


def _describe(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # a set's own order differs from one process to the next
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Failure):
        return value.to_dict()  # without its cause, which a replay does not have
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str, bytes_mode="hex")


_encode = json.JSONEncoder(separators=(",", ":"), default=_describe).encode


def describe(value: Any) -> str:
    """Any value as JSON, for events and digests. Unlike a codec, it cannot be reversed."""
    try:
        return _encode(value)
    except TypeError:  # a dict whose keys JSON cannot hold
        return _encode(_with_text_keys(value))


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def digest(value: Any) -> str:
    """A fingerprint of a value that is the same in every process."""
    return hashlib.blake2b(describe(value).encode(), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Codec(Generic[T]):
    """How a step's result becomes plain JSON data (`dump`) and is restored from it (`load`)."""

    dump: Callable[[T], Any]
    load: Callable[[Any], T]


PLAIN: Codec[Any] = Codec(lambda value: value, lambda value: value)
"""For values that are JSON data already."""


@lru_cache(maxsize=1024)
def codec_for(annotation: Any) -> Codec[Any]:
    """The codec that restores values to `annotation`, through Pydantic."""
    if annotation in (Any, str, int, bool, dict, list, None, type(None)):
        return PLAIN
    from pydantic import TypeAdapter

    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    return Codec(
        lambda value: adapter.dump_python(
            value, mode="json", by_alias=True, round_trip=True, warnings=False
        ),
        lambda data: adapter.validate_python(data, strict=False, by_alias=True, by_name=True),
    )
