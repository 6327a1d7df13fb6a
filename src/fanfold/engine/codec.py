"""Encoding values as JSON, and decoding them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from fanfold.engine.file import File, json_form
from fanfold.engine.keys import (
    has_other_keys,
    pack,
    require_same_keys,
    require_unicode_keys,
    unpack,
    with_keys_of,
)
from fanfold.engine.outcomes import Failure

T = TypeVar("T")

# ASCII output is what lets any Python string be stored: NUL and lone surrogates become escapes.
dumps: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


def loads_dumped(text: str) -> Any:
    """Read what `dumps` has just written, which has nothing around it to look for."""
    return _decode(text)[0]


def _describe(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return in_order(value)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Failure):
        return value.to_dict()  # without its cause, which a replay does not have
    if isinstance(value, File):
        return json_form(value)
    if isinstance(value, Iterator):  # to list its items would be to use it up
        return str(value)
    from fanfold.engine.structures import as_json_data

    return as_json_data(value, _as_text)


def in_order(items: Iterable[Any]) -> list[Any]:
    """Sort a set's items, whose own order differs from one process to the next."""
    return sorted(items, key=text_of)


def text_of(value: Any) -> str:
    """Format a value as `str` does, but with each set in it sorted."""
    if isinstance(value, str | int):
        return str(value)
    from fanfold.engine.structures import with_sorted_sets

    return str(with_sorted_sets(value))


def _as_text(value: Any) -> str:
    if hasattr(type(value), "model_fields"):  # its text shows even the fields that it excludes
        return object.__repr__(value)
    return json_form(value) if isinstance(value, File) else str(value)


def _file_or_refuse(value: Any) -> str:
    """Encode a value whose type Pydantic does not know, at a place that is typed `Any`."""
    if isinstance(value, File):
        return json_form(value)
    raise TypeError(f"Unable to serialize unknown type: {type(value)!r}")


_encode = json.JSONEncoder(separators=(",", ":"), default=_describe).encode
_encode_unescaped = json.JSONEncoder(
    separators=(",", ":"), default=_describe, ensure_ascii=False
).encode


def describe(value: Any) -> str:
    """Write any value as JSON, for events and digests. Unlike a codec, it cannot be reversed."""
    try:
        return _encode(value)
    except TypeError:  # a dict whose keys JSON cannot hold
        return _encode(_with_text_keys(value))


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def size_of(value: Any) -> int:
    """Count the characters that a value takes as JSON, with no escapes for those outside ASCII."""
    try:
        return len(_encode_unescaped(value))
    except TypeError:
        return len(_encode_unescaped(_with_text_keys(value)))


def digest(value: Any) -> str:
    """Return a fingerprint of a value that is the same in every process."""
    return digest_of_json(describe(value))


def digest_of_json(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


class Codec(NamedTuple, Generic[T]):
    """How a step's result becomes plain JSON data (`dump`) and is restored from it (`load`)."""

    dump: Callable[[T], Any]
    load: Callable[[Any], T]


PLAIN: Codec[Any] = Codec(lambda value: value, lambda value: value)
"""For values that are JSON data already."""


KEYED: Codec[Any] = Codec(pack, unpack)
"""For JSON data whose dicts may have numbers, None or tuples as keys."""


@lru_cache(maxsize=1024)
def codec_for(annotation: Any, *, keep_keys: bool = False) -> Codec[Any]:
    """Return the codec that restores values to `annotation`, through Pydantic.

    With `keep_keys`, a dict whose type does not describe its keys keeps them too, or is refused.
    """
    if annotation in (Any, str, int, bool, dict, list, None, type(None)):
        return KEYED if keep_keys else PLAIN
    from pydantic import TypeAdapter

    from fanfold.engine.round_trips import is_masked, reads_its_aliases

    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    by_alias = not adapter.pydantic_complete or reads_its_aliases(adapter.core_schema)
    dump = partial(adapter.dump_python, by_alias=by_alias, round_trip=True, warnings=False)
    load = partial(adapter.validate_python, strict=False, by_alias=True, by_name=True)
    if not keep_keys:
        return Codec(partial(dump, mode="json"), load)

    def dump_with_keys(value: Any) -> Any:
        data = dump(value, mode="json", fallback=_file_or_refuse)
        if is_masked(value, data):
            raise ValueError("a secret would be stored as stars, so read it where it is used")
        if isinstance(value, set | frozenset) and isinstance(data, list):  # as a map takes them
            pairs = sorted(zip(value, data, strict=True), key=lambda pair: text_of(pair[0]))
            data = [each for _, each in pairs]
        try:
            native = dump(value)
        except TypeError:  # a set of models, which as dicts fit in no set
            return pack(data)
        require_unicode_keys(native)
        if has_other_keys(native):
            data = with_keys_of(native, data)
            require_same_keys(native, dump(load(data)))
        return pack(data)

    return Codec(dump_with_keys, lambda data: load(unpack(data)))
