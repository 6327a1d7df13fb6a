"""The record paths of a stored pipeline's steps, worked out from its shape."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fanfold.pipelines.nodes import Shape

_NOT_IN_A_NAME = re.compile("[/%\x00-\x1f\ud800-\udfff]")
_COMPOSED = ("chain", "parallel", "branch", "map")


@dataclass(frozen=True, slots=True, eq=False)
class ShapePart:
    """A node of the shape. `suffix` is what it adds to its parent's path.

    The one part of a map has an item's path, and the one part of a step is its fallback.
    """

    kind: str
    name: str
    suffix: str
    parameters: tuple[str, ...]
    parts: tuple["ShapePart", ...]

    @classmethod
    def of(cls, shape: Shape, suffix: str = "") -> Self:
        parts = tuple(map(cls.of, shape["parts"], _suffixes(shape)))
        return cls(shape["kind"], shape["name"], suffix, tuple(shape.get("inputs", ())), parts)

    @property
    def is_step(self) -> bool:
        return self.kind not in _COMPOSED

    @property
    def first_parameter(self) -> str:
        names = (name for part in self.walk() for name in part.parameters if name != "run_id")
        return next(names, "")

    def walk(self) -> Iterator["ShapePart"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def outside_maps(self, path: str = "") -> Iterator[tuple[str, "ShapePart"]]:
        """Itself at `path`, and all below it that is no map's item, each with its path."""
        yield path, self
        for part in () if self.kind == "map" else self.parts:
            yield from part.outside_maps(part.under(path))

    def under(self, path: str) -> str:
        return f"{path}/{self.suffix}" if path else self.suffix


def _suffixes(shape: Shape) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for part in shape["parts"]:
        match shape["kind"]:
            case "chain":
                segment = _segment(part)
                yield f"{_escaped(segment)}#{seen[segment]}"
                seen[segment] += 1
            case "branch":
                yield _escaped(_segment(part))
            case "map":
                yield ""
            case _:
                yield _escaped(part["name"])


def _segment(shape: Shape) -> str:
    if shape["kind"] in ("chain", "map"):
        return _segment(shape["parts"][-1])
    return str(shape["kind"] if shape["kind"] in _COMPOSED else shape["name"])


def _escaped(name: str) -> str:
    return _NOT_IN_A_NAME.sub(lambda match: f"%{ord(match[0]):02X}", name)
