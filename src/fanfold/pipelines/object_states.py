"""What tells apart the objects that an inner call is given, in this process and in a later one.

An object's text does not: it may be an address in memory, or `<Response [200]>` for any page. So
all of its state counts. If that differs needlessly a call is repeated, but no result is wrong.
"""

import hashlib
import os
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pydantic_core import to_jsonable_python

from fanfold.engine.file import File
from fanfold.engine.outcomes import Failure
from fanfold.engine.step import ADDRESS

_MOST_PARTS = 100_000
_MOST_BYTES = 64 * 1024 * 1024
_SCALARS = (str, int, float, complex, type(None))


def state_of(inputs: Mapping[str, Any], *namespaces: Mapping[str, Any]) -> str:
    """A digest of the objects among them, or "" for none.

    One that has a name in the `namespaces`, as a client has, is known by that. The digest is
    random if they cannot be known: they are too large, or one is an iterator.
    """
    objects = list(_objects_in([inputs[name] for name in sorted(inputs)]))
    if any(isinstance(each, Iterator) for each in objects):
        return os.urandom(16).hex()
    if not objects:
        return ""
    named = (pair for space in namespaces for pair in sorted(space.items(), key=itemgetter(0)))
    names = {id(each): name for name, each in named}
    objects = [names.get(id(each), each) for each in objects]
    digest, size = hashlib.blake2b(digest_size=16), 0
    for count, part in enumerate(_parts(objects)):
        size += len(part)
        if count > _MOST_PARTS or size > _MOST_BYTES:
            return os.urandom(16).hex()
        digest.update(b"%d:%b" % (len(part), part))
    return digest.hexdigest()


def has_unnamed(inputs: Mapping[str, Any], *namespaces: Mapping[str, Any]) -> bool:
    named = {id(each) for space in namespaces for each in list(space.values())}
    return any(id(each) not in named for each in _objects_in(list(inputs.values())))


def _objects_in(value: Any) -> Iterator[Any]:
    """Those that `describe` gives only the text of."""
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        for each in sorted(items, key=str) if isinstance(items, set | frozenset) else items:
            yield from () if isinstance(each, _SCALARS) else _objects_in(each)
    elif isinstance(value, Iterator):
        yield value
    elif not isinstance(value, File | Failure):
        found: list[Any] = []
        to_jsonable_python(value, fallback=found.append, bytes_mode="hex")
        yield from (each for each in found if not isinstance(each, File))


def _parts(objects: list[Any]) -> Iterator[bytes]:
    left, seen = deque(objects), dict[int, Any]()
    while left:
        value = left.popleft()
        if isinstance(value, _SCALARS):
            yield repr(value).encode(errors="replace")
        elif id(value) in seen:
            yield b"again"
        else:
            seen[id(value)] = value
            own, inner = _opened(value)
            left.extend(inner)
            yield b"%b %d %b" % (type(value).__qualname__.encode(), len(inner), own)


def _opened(value: Any) -> tuple[bytes, list[Any]]:
    """Its own content, and the objects that it holds."""
    try:
        match value:
            case dict():
                return b"", [each for pair in list(value.items()) for each in pair]
            case list() | tuple() | deque():
                return b"", list(value)
            case set() | frozenset():
                return b"", sorted(value, key=_text)
            case type() | ModuleType():
                return _text(value), []
            case FunctionType():
                cells = [each.cell_contents for each in value.__closure__ or ()]
                return _text(value) + value.__code__.co_code, [value.__defaults__, *cells]
            case MethodType():
                return b"", [value.__self__, value.__func__]
        with suppress(TypeError, ValueError):
            return memoryview(value)[: _MOST_BYTES + 1].tobytes(), []
        return _text(value), [value.__getstate__()]
    except Exception:  # such as a connection, which will not give its state
        return _text(value), [getattr(value, "__dict__", None)]


def _text(value: Any) -> bytes:
    return ADDRESS.sub("", str(value)).encode(errors="replace")
