"""What a call costs: by a price that the user gives, or else by the list of `genai-prices`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from fanfold.engine.usage import Usage

Tariff: TypeAlias = Callable[[Mapping[str, Any]], float | None]
"""From the counts of one call to dollars, or to None if it cannot tell."""
_LISTED_AS = {"gemini": "google", "vertex_ai": "google", "bedrock": "aws"}


@dataclass(frozen=True, slots=True)
class Price:
    """A price in dollars a million tokens. Cached ones cost as other input, unless it says less."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None

    def __call__(self, counts: Mapping[str, Any]) -> float:
        dollars: float = counts["input_tokens"] * self.input + counts["output_tokens"] * self.output
        for kind, price in ("cached_input", self.cached_input), ("cache_write", self.cache_write):
            dollars += 0 if price is None else counts[f"{kind}_tokens"] * (price - self.input)
        return dollars / 1e6


@lru_cache(maxsize=256)
def listed_tariff(provider: str, model: str) -> Tariff | None:
    """Look a model up in the price list, or return None.

    The first call reads the list, which is slow.
    """
    import genai_prices

    def tariff(counts: Mapping[str, Any]) -> float | None:
        usage = genai_prices.Usage(
            input_tokens=counts.get("input_tokens"),
            output_tokens=counts.get("output_tokens"),
            cache_read_tokens=counts.get("cached_input_tokens"),
            cache_write_tokens=counts.get("cache_write_tokens"),
        )
        listed_as = _LISTED_AS.get(provider, provider) or None
        try:
            return float(genai_prices.calc_price(usage, model, provider_id=listed_as).total_price)
        except (LookupError, ValueError):  # the latter for counts that do not add up
            return None

    return None if tariff({"input_tokens": 1}) is None else tariff


def priced(usage: Usage, tariff: Tariff | None) -> Usage:
    """Add a call's cost.

    A call whose server counted no tokens has no known cost, unless the model is free.
    """
    if tariff is None:
        return usage
    known = usage.input_tokens or usage.output_tokens or tariff == Price(0, 0)
    by_model = {
        model: counts | {"cost_usd": tariff(counts) if known else None}
        for model, counts in usage.by_model.items()
    }
    return Usage(usage.model_calls, usage.input_tokens, usage.output_tokens, by_model)
