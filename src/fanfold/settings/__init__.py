"""Settings, and the model or store that a name stands for."""

from fanfold.settings.load import load_settings
from fanfold.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
