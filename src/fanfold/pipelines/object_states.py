"""Fingerprints of the objects that an inner call is given, valid in a later process too.

An object's text does not: it may be an address in memory, or `<Response [200]>` for any page. So
all of its state counts. If that differs needlessly a call is repeated, but no result is wrong.
"""

import hashlib
import os
import sqlite3
from collections import deque
from collections.abc import Iterator, Mapping
from operator import itemgetter
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

from fanfold.engine.codec import in_order
from fanfold.engine.file import File
from fanfold.engine.outcomes import Failure
from fanfold.engine.step import ADDRESS
from fanfold.engine.structures import as_json_data
from fanfold.pipelines.versions import version_of

_MOST_BYTES = 64 * 1024 * 1024
_BYTES_A_PART = 600  # so that about 100,000 parts are read at most
_SCALARS = (str, int, bool, float, complex, type(None))
_GIVEN = WeakValueDictionary[tuple[int, str | None], Any]()


def state_of(inputs: Mapping[str, Any], *namespaces: Mapping[str, Any]) -> str:
    """A digest of the objects among them, or "" for none.

    One that has a name in the `namespaces`, as a client has, is known by that. The digest is
    random, and so equal to no other, unless all of their state can be read.
    """
    try:
        if not (objects := list(_objects_in([inputs[name] for name in sorted(inputs)]))):
            return ""
        named = (pair for space in namespaces for pair in sorted(space.items(), key=itemgetter(0)))
        names = {id(each): name for name, each in named if not isinstance(each, Iterator)}
        return _digest([names.get(id(each), each) for each in objects])
    except Exception:  # reading an object runs its code, which may raise anything
        return os.urandom(16).hex()


def was_given(value: Any, state: str | None) -> bool:
    """Whether this very object was noted with `state`. Another may have its address by now."""
    return _GIVEN.get((id(value), state)) is value or not type(value).__weakrefoffset__


def note_given(value: Any, state: str) -> None:
    if type(value).__weakrefoffset__:
        _GIVEN[id(value), state] = value


def has_unnamed(inputs: Mapping[str, Any], *namespaces: Mapping[str, Any]) -> bool:
    named = {id(each) for space in namespaces for each in list(space.values())}
    return any(id(each) not in named for each in _objects_in(list(inputs.values())))


def _objects_in(value: Any) -> Iterator[Any]:
    """Those that `describe` gives only the text of."""
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        for each in in_order(items) if isinstance(items, set | frozenset) else items:
            yield from () if isinstance(each, _SCALARS) else _objects_in(each)
    elif isinstance(value, Iterator):
        yield value
    elif not isinstance(value, File | Failure):
        found: list[Any] = []
        as_json_data(value, found.append)
        yield from (each for each in found if not isinstance(each, File))


def _digest(objects: list[Any]) -> str:
    digest, size = hashlib.blake2b(digest_size=16), 0
    left, seen = deque(objects), dict[int, tuple[int, Any]]()
    while left:
        if type(value := left.popleft()) in _SCALARS:
            part = ascii(value).encode()
        elif id(value) in seen:
            part = b"the same as %d" % seen[id(value)][0]
        else:
            seen[id(value)] = len(seen), value
            own, inner = _opened(value)
            left.extend(inner)
            part = b"%b %d %b" % (type(value).__qualname__.encode(), len(inner), own)
        size += len(part) + _BYTES_A_PART
        if size > _MOST_BYTES:
            raise OverflowError
        digest.update(b"%d:%b" % (len(part), part))
    return digest.hexdigest()


def _opened(value: Any) -> tuple[bytes, list[Any]]:
    """Its own content, and the objects that it holds. Raises if it hides any of its state."""
    if type(value) in (list, tuple) or isinstance(value, sqlite3.Row):
        return b"", list(value)
    if type(value) is dict:
        return b"", [each for pair in list(value.items()) for each in pair]
    match value:
        case bytes() | bytearray():
            return bytes(value[: _MOST_BYTES + 1]), []
        case set() | frozenset():
            return b"", sorted(value, key=lambda each: ADDRESS.sub("", ascii(each)))
        case type() | ModuleType():
            return repr(value).encode(), []
        case FunctionType():
            cells = [each.cell_contents for each in value.__closure__ or ()]
            code = f"{value.__qualname__} {version_of(value)}".encode()
            return code, [value.__defaults__, value.__kwdefaults__, *cells]
        case Iterator():
            raise TypeError
    # What `copy` goes by. It refuses a type of an extension module that does not tell its state.
    parts = value.__reduce_ex__(4)
    if isinstance(parts, str):
        return parts.encode(), []
    return b"", [list(each) if isinstance(each, Iterator) else each for each in parts]
