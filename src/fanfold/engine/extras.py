"""The advice for an optional dependency that is not installed."""

from typing import Literal, TypeAlias

Extra: TypeAlias = Literal["a2a", "cluster", "litellm", "mcp", "otel", "postgres"]


def needs_extra(extra: Extra) -> str:
    """Return the end of a sentence whose subject is the feature that needs `extra`."""
    # fanfold is not on PyPI, so installing it by name would fail, or fetch a stranger's package.
    return f'needs the `{extra}` extra: run `pip install ".[{extra}]"` in your clone of fanfold'
