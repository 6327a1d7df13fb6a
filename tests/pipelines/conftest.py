import pytest

from fanfold import RetryPolicy
from fanfold.pipelines import configuration


@pytest.fixture(autouse=True)
def fresh_defaults(monkeypatch):
    """Each test starts unconfigured, with the default store in its own folder and no back-off."""
    monkeypatch.setattr(configuration, "defaults", configuration.Defaults())
    monkeypatch.setattr(RetryPolicy, "delay", lambda self, attempt: 0.0)
