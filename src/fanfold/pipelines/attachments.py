"""The files among an agent's inputs, and the words by which its prompt points to them."""

import dataclasses
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import IOBase
from os import PathLike
from typing import Any

from pydantic import BaseModel

from fanfold.engine.codec import in_order
from fanfold.engine.errors import StepError
from fanfold.engine.file import File
from fanfold.engine.media_types import PDF

_SCALARS = frozenset({str, int, float, bool, type(None)})


def attachments(agent: str, inputs: Mapping[str, Any]) -> tuple[File, ...]:
    """List the files among the inputs, each once and in order.

    Raises `StepError` for raw bytes or streams.
    """
    files: dict[File, None] = {}
    for name, value in inputs.items():
        for found in _binary(value, set()):
            if not isinstance(found, File):
                raise StepError(
                    f"the input `{name}` of {agent} holds raw {type(found).__name__}, which a "
                    "model cannot read; give an image or a PDF as fanfold.File(data) or "
                    "File.read(path), and decode text",
                    code="bad_input",
                    permanent=True,
                )
            files[found] = None
    return tuple(files)


def refuse_paths(agent: str, types: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
    """Raises `StepError` for a path in place of a `File`, of which a model would get the name."""
    for name, value in inputs.items():
        if isinstance(value, str | PathLike) and types.get(name) in (File, File | None):
            why = f"the input `{name}` of {agent} must be a File; for a path, write File.read(path)"
            raise StepError(why, code="bad_input", permanent=True)


def raw_bytes_in(value: Any) -> list[Any]:
    return [each for each in _binary(value, set()) if not isinstance(each, File | IOBase)]


def with_labels(text: str, files: Sequence[File]) -> str:
    """The text of some inputs, in which each file is named by its place among those attached."""
    counts: Counter[str] = Counter()
    for file in files:
        kind = "PDF" if file.media_type == PDF else "image"
        counts[kind] += 1
        text = text.replace(repr(file), f"[attached {kind} {counts[kind]}]")
    return text


def _binary(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, File | bytes | bytearray | memoryview | IOBase):
        yield value
    elif type(value) not in _SCALARS and id(value) not in seen:
        for part in _parts(value):
            if type(part) not in _SCALARS:
                yield from _binary(part, seen | {id(value)})


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return (*value, *value.values())
    if isinstance(value, list | tuple | deque):
        return value
    if isinstance(value, set | frozenset):
        return in_order(value)
    if isinstance(value, BaseModel):
        return [*vars(value).values(), *(value.model_extra or {}).values()]
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    return ()
