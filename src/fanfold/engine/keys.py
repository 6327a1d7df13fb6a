"""Keeping the keys of dicts, which JSON would turn into text.

Data whose keys are all text is stored as it is. Any other is packed: each dict as a list of pairs.
"""

from collections.abc import Iterable
from typing import Any

_PACKED = "\0packed"


def has_other_keys(value: Any) -> bool:
    """Whether some dict in `value` has a key that is not text."""
    inner: Iterable[Any]
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            return True
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    else:
        return False
    return any(has_other_keys(item) for item in inner if isinstance(item, dict | list | tuple))


def pack(data: Any) -> Any:
    """Return `data` in a form that JSON holds. Raises `TypeError` for a key that cannot be kept."""
    return {_PACKED: _pairs(data)} if _is_packed(data) or has_other_keys(data) else data


def unpack(data: Any) -> Any:
    return _dicts(data[_PACKED]) if _is_packed(data) else data


def with_keys_of(value: Any, data: Any) -> Any:
    """Put back into `data`, the JSON form of `value`, those of its keys that `pack` can keep."""
    if isinstance(value, dict) and isinstance(data, dict) and len(value) == len(data):
        return {
            key if _can_be_kept(key) and not isinstance(key, str) else text: with_keys_of(old, new)
            for (key, old), (text, new) in zip(value.items(), data.items(), strict=True)
        }
    if isinstance(value, list | tuple) and isinstance(data, list) and len(value) == len(data):
        return list(map(with_keys_of, value, data))
    return data


def require_same_keys(value: Any, restored: Any) -> None:
    """Raises `TypeError` for a key of `value` that `restored` has lost."""
    if isinstance(value, dict) and isinstance(restored, dict):
        for key, item in value.items():
            if key not in restored and not isinstance(key, str):
                raise _lost(key)
            require_same_keys(item, restored.get(key))
    elif isinstance(value, list | tuple) and isinstance(restored, list | tuple):
        for item, other in zip(value, restored, strict=False):
            require_same_keys(item, other)


def require_unicode_keys(value: Any) -> None:
    """Raises `UnicodeEncodeError` for a key with a lone surrogate, which Pydantic would replace."""
    if isinstance(value, dict):
        for key in value:
            if isinstance(key, str):
                key.encode()
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        require_unicode_keys(item)


def _is_packed(data: Any) -> bool:
    return isinstance(data, dict) and _PACKED in data


def _can_be_kept(key: Any) -> bool:
    if isinstance(key, tuple):
        return all(map(_can_be_kept, key))
    return key is None or isinstance(key, str | int | float)


def _lost(key: Any) -> TypeError:
    return TypeError(f"a key of type {type(key).__name__} would come back as text")


def _pairs(data: Any) -> Any:
    if isinstance(data, dict):
        for key in data:
            if not _can_be_kept(key):
                raise _lost(key)
        return {"pairs": [[key, _pairs(item)] for key, item in data.items()]}
    return [_pairs(item) for item in data] if isinstance(data, list | tuple) else data


def _dicts(data: Any) -> Any:
    if isinstance(data, dict):
        return {_hashable(key): _dicts(item) for key, item in data["pairs"]}
    return [_dicts(item) for item in data] if isinstance(data, list) else data


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key
