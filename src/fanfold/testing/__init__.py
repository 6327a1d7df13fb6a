"""Test doubles, so that agents and pipelines can be tested with no key."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanfold.testing.endpoint import ScriptedEndpoint as ScriptedEndpoint
    from fanfold.testing.mocks import mock_agent as mock_agent
    from fanfold.testing.mocks import mock_pipeline as mock_pipeline
    from fanfold.testing.model import ScriptedModel as ScriptedModel
    from fanfold.testing.script import cut_off as cut_off
    from fanfold.testing.script import delayed as delayed
    from fanfold.testing.script import http_error as http_error
    from fanfold.testing.script import tool_call as tool_call

_MODULES = {
    "ScriptedEndpoint": "endpoint",
    "ScriptedModel": "model",
    "cut_off": "script",
    "delayed": "script",
    "http_error": "script",
    "mock_agent": "mocks",
    "mock_pipeline": "mocks",
    "tool_call": "script",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
