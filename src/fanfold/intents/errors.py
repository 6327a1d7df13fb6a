"""The local detector's error, apart from its heavy imports."""

from fanfold.engine.errors import SettingsError


class EncoderError(SettingsError):
    """The sentence encoder cannot be found, downloaded or run."""
