"""A run's inputs: from a command line or a request, to the store, and back to their types."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.errors import PydanticUserError

from fanfold.engine.errors import SettingsError
from fanfold.engine.file import READ_PATHS, File, Source
from fanfold.engine.file_refs import with_files
from fanfold.pipelines.input_kinds import Kinds, with_kinds
from fanfold.pipelines.maps import Mapped, is_list, items_of
from fanfold.pipelines.nodes import Node
from fanfold.settings.reader import suggestion


class Unrestored(str):
    """An input of which only the text was stored. That serves a prompt, but not a function."""

    name: str

    @classmethod
    def marking(cls, name: str, value: Any) -> Any:
        if type(value) is not str:
            return value
        text = cls(value)
        text.name = name
        return text


def from_texts(node: Node, texts: Mapping[str, str]) -> dict[str, Any]:
    """Typed inputs from a command line. Raises `SettingsError`.

    A text that its type does not take as it stands is read as JSON. A `File` is given by its path.
    """
    types = _checked_types(node, texts)
    return {name: _from_text(name, types[name], text) for name, text in texts.items()}


def from_data(node: Node, data: Mapping[str, Any]) -> dict[str, Any]:
    """Typed inputs from JSON data. Raises `SettingsError`, for an unknown name too.

    The data may be a stranger's, so a `File` is given by its content, and no path is read.
    """
    _checked_types(node, data)
    return converted(node, data)


def require(node: Node, given: Collection[str]) -> None:
    """Raise `SettingsError` unless the first step gets all that it cannot do without."""
    _checked_types(node, given)
    first = next(iter(node._parts), node) if node._kind == "chain" else node
    if not any(each._kind == "branch" for each in first._walk()):  # its other routes may need more
        for name, parameter in first._wanted(set(), fed=False).items():
            if name not in given and parameter.default is Parameter.empty:
                raise SettingsError(f"{node.name} needs the input `{name}`")


def converted(node: Node, data: Mapping[str, Any]) -> dict[str, Any]:
    types = _types(node)
    return {name: _convert(name, types.get(name, Any), value) for name, value in data.items()}


def restored(
    node: Node,
    data: Mapping[str, Any],
    objects: Collection[str],
    files: Source,
    kinds: Mapping[str, Kinds],
) -> dict[str, Any]:
    """Stored inputs, of which those named in `objects` were not JSON data to begin with."""
    inputs = dict(data)
    types = _types(node) if objects else {}
    for name in objects:
        inputs[name] = with_files(data[name], files)
        with suppress(SettingsError):
            inputs[name] = _convert(name, types.get(name, Any), inputs[name])
        inputs[name] = with_kinds(inputs[name], data[name], kinds.get(name))
        if type(value := inputs[name]) is list:
            inputs[name] = [Unrestored.marking(name, item) for item in value]
        else:
            inputs[name] = Unrestored.marking(name, value)
    return inputs


def listed(node: Node, inputs: Mapping[str, Any], most: int) -> dict[str, Any]:
    """An iterable that is given to a map is read at once, since a resume will need its items."""
    lazy = [name for name, value in inputs.items() if type(value) is not list and is_list(value)]
    mapped = {each._item for each in node._walk() if isinstance(each, Mapped)} if lazy else set()
    return {**inputs, **{name: items_of(inputs[name], most) for name in lazy if name in mapped}}


def _types(node: Node) -> dict[str, Any]:
    """Any parameter may be matched by name. Those that only an input can fill decide the type."""
    nodes = node._walk()[::-1]
    parameters = {name: each for part in nodes for name, each in part._parameters.items()}
    parameters |= node._wanted(set(), fed=False)
    return {
        name: Any if each.annotation is Parameter.empty else each.annotation
        for name, each in parameters.items()
    }


def _checked_types(node: Node, given: Collection[str]) -> dict[str, Any]:
    types = _types(node)
    for name in given:
        if name not in types:
            advice = suggestion(name, types) if types else "it takes none"
            raise SettingsError(f"{node.name} has no input `{name}`; {advice}")
    return types


def _from_text(name: str, annotation: Any, text: str) -> Any:
    try:
        return _convert(name, annotation, text, read_paths=True)
    except SettingsError as error:
        if annotation in (File, File | None) and not text.startswith(("{", "null")):
            raise
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            raise SettingsError(f"{error} (write a list or an object as JSON)") from None
    return _convert(name, annotation, data, read_paths=True)


def _convert(name: str, annotation: Any, value: Any, *, read_paths: bool = False) -> Any:
    if annotation is Any or type(value) is annotation:
        return value
    try:
        config = ConfigDict(coerce_numbers_to_str=True)
        adapter = TypeAdapter(tuple[annotation], config=config)
        context = {READ_PATHS: True} if read_paths else None
        return adapter.validate_python((value,), context=context)[0]
    except ValidationError as exc:
        fault = exc.errors()[0]
        where = ".".join([name, *map(str, fault["loc"][1:])])
        raise SettingsError(f"input `{where}`: {fault['msg']}") from None
    except PydanticUserError:
        raise SettingsError(
            f"input `{name}` has the type {annotation!r}, which cannot be given as text or JSON"
        ) from None
