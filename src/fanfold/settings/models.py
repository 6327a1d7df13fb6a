"""The models that settings name."""

from dataclasses import replace

from fanfold.models.prices import Price
from fanfold.models.registry import ModelConfig, Models
from fanfold.settings.schema import ModelSettings, Settings


def models_for(settings: Settings) -> Models:
    return Models({name: _config(entry) for name, entry in settings.models.items()})


def _config(entry: ModelSettings) -> ModelConfig:
    price = None if entry.price is None else Price(**vars(entry.price))
    return replace(ModelConfig(**vars(entry)), price=price)
