"""A pipeline's origin: finding the file that defines it, and loading it from there."""

import json
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, Self
from weakref import WeakKeyDictionary

from fanfold.engine.codec import dumps
from fanfold.engine.errors import SettingsError
from fanfold.pipelines.composition import batch_of
from fanfold.pipelines.nodes import Node, not_a_node
from fanfold.settings.reader import suggestion
from fanfold.tools.importing import import_file

_importing: ContextVar[bool] = ContextVar("fanfold_importing", default=False)
_origins: WeakKeyDictionary[Node, "PipelineOrigin"] = WeakKeyDictionary()


class _RunOnImport(BaseException):
    """Not an Exception, so that the file's own `except` does not swallow it."""


@dataclass(frozen=True, slots=True)
class PipelineOrigin:
    """A module-level `name` in the file at the absolute path `file`.

    With `batch`, it stands for a batch of one of that node's maps, as `batch_of` finds it.
    """

    file: str
    name: str
    batch: tuple[int, float | None] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        file, _, name = text.rpartition(":")
        if not file or not name.isidentifier():
            raise SettingsError(f"write the pipeline as FILE.py:NAME, got {text!r}")
        return cls(str(Path(file).expanduser().resolve()), name)

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        if text is None:
            raise SettingsError(
                "this run's pipeline had no module-level name, so name it here as FILE.py:NAME"
            )
        data = json.loads(text)
        return cls(data["file"], data["name"], tuple(data["batch"]) if "batch" in data else None)

    def to_json(self) -> str:
        batch = {} if self.batch is None else {"batch": self.batch}
        return dumps({"file": self.file, "name": self.name, **batch})

    def load(self) -> Node:
        """Import the file. Raises `SettingsError` or `BrokenFile`."""
        names = vars(load_module(Path(self.file)))
        if self.name not in names:
            nodes = [name for name, value in names.items() if isinstance(value, Node)]
            advice = suggestion(self.name, nodes) if nodes else "it defines no pipeline"
            raise SettingsError(f"{self.file} has no `{self.name}`; {advice}")
        if not isinstance(node := names[self.name], Node):
            raise SettingsError(str(not_a_node(node, f"{self.file}:{self.name}")))
        return self.part_of(node)

    def part_of(self, node: Node) -> Node:
        return node if self.batch is None else batch_of(node, *self.batch)


def exported(path: Path) -> dict[str, Node]:
    """A file's nodes by name: those in its `__all__`, or else those with public names."""
    names = vars(load_module(path))
    public = names.get("__all__") or [name for name in names if not name.startswith("_")]
    return {name: node for name in public if isinstance(node := names.get(name), Node)}


def load_module(path: Path) -> ModuleType:
    """Raises `BrokenFile` for a fault in the file, and `SettingsError` if it starts a run."""
    token = _importing.set(True)
    try:
        return import_file(path)
    except _RunOnImport as exc:
        frames = traceback.extract_tb(exc.__traceback__)
        lines = [f":{each.lineno}" for each in frames if Path(each.filename) == path.resolve()]
        raise SettingsError(
            f"{path}{''.join(lines[-1:])} starts a run while the file is being imported; "
            'move that under `if __name__ == "__main__":`'
        ) from None
    finally:
        _importing.reset(token)


def refuse_during_import() -> None:
    if _importing.get():
        raise _RunOnImport


def origin_of(node: Node) -> PipelineOrigin | None:
    """Find a module-level name of `node`, preferring the module of its steps to its caller's."""
    if node not in _origins:
        for names in _namespaces(node):
            if id(node) not in map(id, list(names.values())):  # far quicker than the search below
                continue
            name = next((name for name, value in list(names.items()) if value is node), None)
            if name is not None and (file := names.get("__file__")):
                _origins[node] = PipelineOrigin(str(Path(file).resolve()), name)
                break
    return _origins.get(node)


def _namespaces(node: Node) -> Iterator[dict[str, Any]]:
    functions = (getattr(each, "fn", None) for each in node._walk())
    candidates = [getattr(fn, "__globals__", {}) for fn in functions]
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        candidates.append(frame.f_globals)
        frame = frame.f_back
    candidates.append(vars(sys.modules["__main__"]))
    yield from {id(names): names for names in candidates}.values()
