"""A run's inputs and outputs, by name."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fanfold.pipelines.results import plain


@dataclass
class PipelineContext:
    """A run's inputs and outputs, as a `StateStore` is given them.

    `order` lists the names in `completed` as they finished.
    """

    run_id: str
    inputs: dict[str, Any]
    completed: dict[str, Any] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(data["run_id"], data["inputs"], data["completed"], data["order"])

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), default=plain)

    @classmethod
    def from_json(cls, raw: str) -> Self:
        return cls.from_dict(json.loads(raw))
