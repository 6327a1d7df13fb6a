"""`File`: an image or a PDF, as a value."""

import asyncio
import hashlib
import os
from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self, TypeAlias

from fanfold.engine.errors import SettingsError, StepError
from fanfold.engine.limits import MB
from fanfold.engine.media_types import SUPPORTED, media_type_of
from fanfold.engine.spool import spooled

Source: TypeAlias = Callable[[str], Awaitable[bytes | None]]
"""Gives a stored file's bytes by their digest, or None if they are gone."""

READ_PATHS = "fanfold_read_paths"
"""The key of a validation context under which a text is the path of a file to read."""

_LARGEST = 512 * MB  # whatever the settings say, since a database's row holds little more
_SENT_AS = 'a File is given as {"data": "<base64>", "media_type": "image/png"}'

_placeholders: ContextVar[dict[str, "File"] | None] = ContextVar("placeholders", default=None)
_UNGUESSABLE = os.urandom(16).hex()


class File:
    """An image (PNG, JPEG, GIF or WebP) or a PDF, which an agent shows to its model.

    `media_type` is told from the content, and is checked against it if given. Raises `ValueError`
    for data that is empty or of another type. Files with the same content are equal.
    """

    __slots__ = ("__weakref__", "_digest", "_media_type", "_read", "_size", "_source")

    def __init__(self, data: bytes, media_type: str | None = None) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                f"File() takes bytes, got {type(data).__name__}; for a path, write File.read(path)"
            )
        self._fill(bytes(data), "the file", media_type)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read the file as it is now: it may then be changed or deleted. Raises `OSError` too."""
        path, file = Path(path).expanduser(), cls.__new__(cls)
        _require_storable(path.stat().st_size, str(path))
        file._fill(path.read_bytes(), str(path), None)
        return file

    @classmethod
    def _stored(cls, media_type: str, size: int, digest: str, source: Source) -> Self:
        file = cls.__new__(cls)
        file._media_type, file._size, file._digest = media_type, size, digest
        file._read, file._source = None, source
        return file

    def _fill(self, data: bytes, what: str, stated: str | None) -> None:
        _require_storable(len(data), what)
        self._media_type = media_type_of(data, what, stated)
        self._size = len(data)
        self._digest = hashlib.sha256(data).hexdigest()
        self._read: Callable[[], bytes] | None = spooled(data)
        self._source: Source | None = None

    @property
    def media_type(self) -> str:
        return self._media_type

    @property
    def size(self) -> int:
        """The size in bytes."""
        return self._size

    @property
    def digest(self) -> str:
        """The SHA-256 of its content, in hexadecimal."""
        return self._digest

    @property
    def data(self) -> bytes:
        """Its content. A restored file's comes from the store, at first use."""
        if self._read is None:
            with ThreadPoolExecutor(1) as pool:  # this thread may have a loop of its own
                pool.submit(asyncio.run, self.load()).result()
        assert self._read is not None
        return self._read()

    async def load(self) -> None:
        """Fetch a restored file's content, so that `data` need not wait for the store.

        Raises `FanfoldError` if its run has been erased.
        """
        if self._read is not None or self._source is None:
            return
        if (data := await self._source(self._digest)) is None:
            raise StepError(
                f"{self!r} is no longer in the store, since its run was pruned or erased",
                code="not_found",
                permanent=True,
            )
        self._read = spooled(data)

    def __eq__(self, other: object) -> bool:
        return self._digest == other._digest if isinstance(other, File) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<File {self._media_type}, {self._size:,} bytes, sha256 {self._digest[:16]}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.data,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        as_json = core_schema.plain_serializer_function_ser_schema(_serialized, when_used="json")
        return core_schema.with_info_plain_validator_function(_validated, serialization=as_json)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        if handler.mode == "serialization":
            return {"type": "string"}
        data = {"type": "string", "contentEncoding": "base64"}
        fields = {"data": data, "media_type": {"type": "string", "enum": list(SUPPORTED)}}
        return {"type": "object", "title": "File", "properties": fields, "required": ["data"]}


def reference(file: File) -> str:
    """Return what stands for a file in records, events and digests."""
    return f"file:{file.media_type};size={file.size};sha256={file.digest}"


def json_form(file: File) -> str:
    """Return a file's reference or, inside `with_placeholders`, its placeholder."""
    if (found := _placeholders.get()) is None:
        return reference(file)
    found[placeholder := _UNGUESSABLE + file.digest] = file
    return placeholder


def with_placeholders(dump: Callable[[Any], Any], value: Any) -> tuple[Any, dict[str, File]]:
    """Dump a value with a text that no data can imitate for each file; and the files, by those."""
    found: dict[str, File] = {}
    token = _placeholders.set(found)
    try:
        return dump(value), found
    finally:
        _placeholders.reset(token)


def _require_storable(size: int, what: str) -> None:
    if size > _LARGEST:
        raise SettingsError(f"{what} has {size:,} bytes, and no File may have over {_LARGEST:,}")


def _serialized(value: Any) -> str:
    if isinstance(value, File):
        return json_form(value)
    from pydantic_core import PydanticSerializationUnexpectedValue

    raise PydanticSerializationUnexpectedValue("expected a File")  # a union tries its next type


def _validated(value: Any, info: Any) -> File:
    match value:
        case File():
            return value
        case str() if value in (found := _placeholders.get() or {}):
            return found[value]
        case str() if isinstance(info.context, Mapping) and info.context.get(READ_PATHS):
            try:
                return File.read(value)
            except OSError as exc:
                raise ValueError(f"cannot read {value[:200]}: {exc.strerror}") from None
        case {"data": str(text)} if isinstance(stated := value.get("media_type"), str | None):
            try:
                data = b64decode("".join(text.split()), validate=True)
            except ValueError:
                raise ValueError(f"its data is not base64; {_SENT_AS}") from None
            return File(data, stated)
    raise ValueError(f"{_SENT_AS}, or in Python as File.read(path) or File(data)")
