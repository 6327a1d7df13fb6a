"""The models that settings name."""

from fanfold.models.registry import ModelConfig, Models
from fanfold.settings.schema import Settings


def models_for(settings: Settings) -> Models:
    return Models({name: ModelConfig(**vars(entry)) for name, entry in settings.models.items()})
