"""Files in the data that a run resumes with: stored as references, and restored on reading."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fanfold.engine.codec import Codec, describe
from fanfold.engine.errors import LimitExceeded
from fanfold.engine.file import File, Source, reference, with_placeholders
from fanfold.engine.limits import Limits

# Text that only looks like a reference gets one more backslash in front, so that nobody can ask
# for a file by one.
_REFERENCE = re.compile(r"(\\*)file:([a-z]+/[a-z]+);size=(\d{1,12});sha256=([0-9a-f]{64})")
_SIGN = ";sha256="


def may_refer(data: Any) -> bool:
    """Whether data may refer to a file.

    False for data that has no file in it, and nothing like a reference.
    """
    return _SIGN in describe(data)


def with_references(dump: Callable[[Any], Any], value: Any) -> tuple[Any, dict[str, File]]:
    """Return `dump`'s form of a value, with a reference for each file; and the files, by digest."""
    data, found = with_placeholders(dump, value)
    files: dict[str, File] = {}

    def refer(leaf: Any) -> Any:
        file = leaf if isinstance(leaf, File) else found.get(leaf)
        if file is not None:
            return reference(files.setdefault(file.digest, file))
        return "\\" + leaf if _REFERENCE.fullmatch(leaf) else leaf

    return _changed(data, refer), files


def with_files(data: Any, source: Source, at_hand: Mapping[str, File] | None = None) -> Any:
    """Put the files back into what `with_references` gave. None of them is read yet."""
    files = dict(at_hand or {})

    def restore(leaf: str) -> str | File:
        if (match := _REFERENCE.fullmatch(leaf)) is None:
            return leaf
        escaped, media_type, size, digest = match.groups()
        if escaped:
            return leaf[1:]
        return files.setdefault(digest, File._stored(media_type, int(size), digest, source))

    return _changed(data, restore)


def keeping_files(
    codec: Codec[Any], keep: Callable[[Iterable[File]], None], source: Source, limits: Limits
) -> Codec[Any]:
    """Wrap `codec` for a step whose result may hold files. `keep` gets those of a new result."""
    fresh: dict[str, File] = {}

    def dump(value: Any) -> Any:
        data, files = with_references(codec.dump, value)
        require_within(files.values(), limits)
        keep(files.values())
        fresh.update(files)
        return data

    return Codec(dump, lambda data: codec.load(with_files(data, source, fresh)))


def require_within(files: Iterable[File], limits: Limits) -> None:
    for file in files:
        if file.size > limits.attachment_bytes:
            raise LimitExceeded(repr(file), "attachment_bytes", limits.attachment_bytes)


def _changed(data: Any, change: Callable[[Any], Any]) -> Any:
    """Return jSON data with each text and file changed, keys included."""
    if isinstance(data, str | File):
        return change(data)
    if isinstance(data, dict):
        return {_changed(key, change): _changed(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [_changed(item, change) for item in data]
    return tuple(_changed(item, change) for item in data) if isinstance(data, tuple) else data
