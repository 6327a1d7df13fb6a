"""Model calls and tokens, counted by model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(slots=True)
class Usage:
    """What was paid for. Each `by_model` entry has `model_calls`, `input_tokens`,
    `output_tokens`, `cached_input_tokens` and `cache_write_tokens`; the last two are parts
    of `input_tokens`.
    """

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    by_model: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of_call(
        cls,
        model: str,
        input_tokens: int,
        output_tokens: int,
        *,
        cached_input_tokens: int = 0,
        cache_write_tokens: int = 0,
    ) -> Self:
        counts = {
            "model_calls": 1,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_input_tokens": cached_input_tokens,
            "cache_write_tokens": cache_write_tokens,
        }
        return cls(1, input_tokens, output_tokens, {model: counts})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**data)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model_calls": self.model_calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "by_model": {model: dict(counts) for model, counts in self.by_model.items()},
        }

    def add(self, other: "Usage", times: int = 1) -> None:
        self.model_calls += times * other.model_calls
        self.input_tokens += times * other.input_tokens
        self.output_tokens += times * other.output_tokens
        for model, counts in other.by_model.items():
            totals = self.by_model.setdefault(model, {})
            for name, count in counts.items():
                totals[name] = totals.get(name, 0) + times * count
