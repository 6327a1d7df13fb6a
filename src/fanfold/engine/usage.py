"""Model calls, tokens and cost, counted by model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

_DIGITS = 12  # of a cost, after the point


@dataclass(slots=True)
class Usage:
    """What was paid for. Each `by_model` entry has `model_calls`, `input_tokens`,
    `output_tokens`, `cached_input_tokens`, `cache_write_tokens` and `cost_usd`. Cached and written
    tokens are parts of `input_tokens`. A cost is None if that of any call in it is unknown.
    """

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    by_model: dict[str, dict[str, Any]] = field(default_factory=dict)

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
            "cost_usd": None,
        }
        return cls(1, input_tokens, output_tokens, {model: counts})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in data.items() if name != "cost_usd"})

    @property
    def cost_usd(self) -> float | None:
        costs: list[Any] = [counts.get("cost_usd") for counts in self.by_model.values()]
        return None if None in costs else round(sum(costs, 0.0), _DIGITS)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model_calls": self.model_calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost_usd": self.cost_usd,
            "by_model": {model: dict(counts) for model, counts in self.by_model.items()},
        }

    def add(self, other: "Usage", times: int = 1) -> None:
        self.model_calls += times * other.model_calls
        self.input_tokens += times * other.input_tokens
        self.output_tokens += times * other.output_tokens
        for model, counts in other.by_model.items():
            totals = self.by_model.setdefault(model, {})
            so_far, cost = totals.get("cost_usd", 0.0), counts.get("cost_usd")
            for name, count in counts.items():
                if name != "cost_usd":
                    totals[name] = totals.get(name, 0) + times * count
            if so_far is None or cost is None:
                totals["cost_usd"] = None
            else:
                totals["cost_usd"] = round(0.0 + so_far + times * cost, _DIGITS)
