"""A run's inputs and outputs, by name."""

import json
from collections.abc import Iterable, Mapping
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

    def checkpoint(self, node_name: str, result: Any) -> None:
        if node_name not in self.order:
            self.order.append(node_name)
        self.completed[node_name] = result

    def is_complete(self, node_name: str) -> bool:
        return node_name in self.completed

    def resolve_inputs(self, param_names: Iterable[str]) -> dict[str, Any]:
        values = self.inputs | self.completed
        return {name: values[name] for name in param_names if name in values}

    def final_output(self) -> Any:
        return self.completed[self.order[-1]] if self.order else None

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
