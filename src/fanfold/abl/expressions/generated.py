"""Values that come out differently each time, though nothing that they read has changed."""

from collections.abc import Set

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Expression

_FUNCTIONS = frozenset({"NOW", "UNIQUE_ID"})


def is_generated(value: Expression, variables: Set[str]) -> bool:
    """Whether it reads the clock, makes an id, or reads one of the `variables` that were so set."""
    return not variables.isdisjoint(value.paths) or any(
        isinstance(node, nodes.Call) and node.name.removeprefix("abl.").upper() in _FUNCTIONS
        for node in nodes.walk(value.tree)
    )
