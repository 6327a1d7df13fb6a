"""Model calls under a budget: what each may cost, and the refusal of a model with no price."""

from fanfold.engine.budget import Estimate
from fanfold.engine.errors import SettingsError
from fanfold.models.prices import Tariff
from fanfold.models.protocol import Model

# A reply with no `max_tokens` may be as long as a report, or hold a model's reasoning.
_LONG_REPLY = 32_768


def require_tariff(model: Model) -> Tariff:
    """Return a model's tariff, or raise `SettingsError`.

    The first call may read the price list, which is slow.
    """
    tariff: Tariff | None = getattr(model, "tariff", None)
    if tariff is None:
        raise SettingsError(
            f"`budget_usd` needs the price of the model {model.name}, which is not known. Give the "
            "model a name under [models.NAME] in fanfold.toml, or with configure(models=...), and "
            "set `price = { input = 0.15, output = 0.6 }` there, in dollars a million tokens"
        )
    return tariff


def estimate(tariff: Tariff, input_tokens: int, max_tokens: int | None) -> Estimate:
    def cost(output_tokens: int) -> float:
        counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        return tariff(counts | {"cached_input_tokens": 0, "cache_write_tokens": 0}) or 0.0

    return Estimate(cost(0), cost(max_tokens or _LONG_REPLY))
