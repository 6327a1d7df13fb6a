"""YAML as people type it: scalars stay the text that was written, and every value has its line."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import yaml
from yaml.reader import ReaderError

from fanfold.engine.errors import SettingsError
from fanfold.engine.limits import Limits

Key: TypeAlias = tuple[str | int, ...]

_MOST_VALUES = 100_000  # with aliases written out, which is how a small file can be huge
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d{0,17})(\.\d+(e[-+]\d\d)?)?")


class ScenarioError(SettingsError):
    """A fault of one scenario or file, which stops no other. It starts with its `file:line`."""


class Bare(str):
    """An unquoted scalar. YAML would guess that `no` is false and `12:30` a number."""


def as_data(value: Any) -> Any:
    """Convert unquoted numbers, `true`, `false` and `null` to JSON values."""
    match value:
        case Bare() if _JSON_SCALAR.fullmatch(value):
            return json.loads(value)
        case str():
            return str(value)
        case dict():
            return {key: as_data(item) for key, item in value.items()}
        case list():
            return [as_data(item) for item in value]
    return value


@dataclass
class YamlDocument:
    path: Path
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)

    def at(self, key: Sequence[str | int]) -> str:
        """`file:line` of a value, or of the nearest one around it."""
        known: Key = ()
        for part in key:
            known = (*known, part) if (*known, part) in self.lines else known
        return f"{self.path}:{self.lines.get(known, 1)}"


def read_documents(path: Path, limits: Limits) -> list[YamlDocument]:
    """Raises `ScenarioError`."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.file_bytes + 1)
    except OSError as error:
        raise ScenarioError(f"{path}:1: it cannot be read: {error.strerror}") from None
    return parse_documents(content, path, limits)


def parse_documents(content: bytes, path: Path, limits: Limits) -> list[YamlDocument]:
    """`path` is what messages call the file. Raises `ScenarioError`."""
    if len(content) > limits.file_bytes:
        raise ScenarioError(
            f"{path}:1: it is over the limit of {limits.file_bytes:,} (`file_bytes`)"
        )
    try:
        typed = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ScenarioError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None
    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].replace("\t", "  "), typed)
    try:
        _check_events(path, text, limits.nesting)
        nodes = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ScenarioError(f"{path}:{line}: {error.problem}; {_advice(typed)}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ScenarioError(f"{path}:{line}: this holds a control character; remove it") from None
    documents = [YamlDocument(path) for _ in nodes]
    for document, node in zip(documents, nodes, strict=True):
        document.data = _convert(node, (), document, limits.nesting)
    return [document for document in documents if document.data is not None]


def _advice(text: str) -> str:
    """On a file that is not YAML. Causes that cannot be seen come first."""
    if found := re.search(r"(?m)(^ *-?|:)\xa0", text):
        line = text.count("\n", 0, found.end()) + 1
        return f"line {line} has a no-break space; type a plain one"
    if re.search(r"(?m)^ *\t", text) and re.search(r"(?m)^ ", text):
        return "the file is indented with both tabs and spaces; use spaces alone"
    return "check the indentation, and quote any text that holds a colon or a bracket"


def _check_events(path: Path, text: str, most: int) -> None:
    """Refuse deep nesting before the composer, which recurses."""
    depth, loader = 0, yaml.SafeLoader(text)
    while depth <= most:
        try:
            event = loader.get_event()  # type: ignore[no-untyped-call]
        except (ValueError, OverflowError):  # the scanner's answer to an escape beyond Unicode
            problem = "this escape is no character; put the text in single quotes"
            raise ScenarioError(f"{path}:{loader.line + 1}: {problem}") from None
        if event is None:
            return
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
    line = event.start_mark.line + 1
    raise ScenarioError(f"{path}:{line}: this is nested more than {most} deep (`nesting`)")


def _convert(node: yaml.Node, key: Key, document: YamlDocument, most: int) -> Any:
    document.lines.setdefault(key, node.start_mark.line + 1)
    if len(key) > most or len(document.lines) > _MOST_VALUES:
        raise ScenarioError(f"{document.at(key)}: its aliases make this too large; use fewer")
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else Bare(node.value) if node.value else None
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, (*key, at), document, most) for at, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for name, item in node.value:
        line = name.start_mark.line + 1
        if not isinstance(name.value, str):
            raise ScenarioError(f"{document.path}:{line}: quote text that starts with a bracket")
        if name.value in mapping:
            raise ScenarioError(f"{document.path}:{line}: `{name.value}` is given twice; keep one")
        document.lines[*key, name.value] = line
        mapping[name.value] = _convert(item, (*key, name.value), document, most)
    return mapping
