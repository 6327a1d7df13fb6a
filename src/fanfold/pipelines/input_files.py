"""The files among a run's inputs, on their way to the store."""

from collections.abc import Collection, Mapping
from typing import Any

from fanfold.engine.codec import digest
from fanfold.engine.file import File
from fanfold.engine.file_refs import may_refer, require_within, with_references
from fanfold.engine.keys import with_keys_of
from fanfold.engine.limits import Limits
from fanfold.engine.redaction import map_leaves
from fanfold.engine.store import Store
from fanfold.pipelines.attachments import raw_bytes_in
from fanfold.pipelines.results import plain


def referring(
    inputs: Mapping[str, Any], data: Mapping[str, Any], objects: Collection[str]
) -> dict[str, Any]:
    """`data`, the inputs as JSON, in the form from which the files of `objects` are restored."""
    return {
        name: with_keys_of(value, with_references(plain, value)[0])
        if name in objects and may_refer(data[name])
        else data[name]
        for name, value in inputs.items()
    }


def bytes_among(inputs: Mapping[str, Any], objects: Collection[str]) -> list[str]:
    """Digests that tell the raw bytes among inputs, which are stored in hexadecimal, from text."""
    found = (each for name in objects for each in raw_bytes_in(inputs[name]))
    return sorted({digest(each.hex()) for each in found})


def with_bytes(data: Mapping[str, Any], digests: Collection[str]) -> Mapping[str, Any]:
    """Stored inputs with their raw bytes back, so that no model is sent those as text."""
    wanted = set(digests)

    def restore(leaf: str | float) -> Any:
        return (
            bytes.fromhex(leaf)
            if leaf and isinstance(leaf, str) and digest(leaf) in wanted
            else leaf
        )

    return {name: map_leaves(value, restore) for name, value in data.items()} if wanted else data


async def keep_input_files(
    store: Store, run_id: str, inputs: Mapping[str, Any], data: Mapping[str, Any], limits: Limits
) -> None:
    """Store them ahead of their run, which is then never without them. Raises `LimitExceeded`."""
    files: dict[str, File] = {}
    for name, value in inputs.items():
        if may_refer(data[name]):
            files |= with_references(plain, value)[1]
    if files:
        require_within(files.values(), limits)
        await store.keep_files(run_id, list(files.values()))
