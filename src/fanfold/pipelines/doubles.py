"""Test doubles that take the place of an agent's model call, or of a whole pipeline."""

from collections.abc import Callable
from typing import Any

from fanfold.pipelines.agents import AgentNode
from fanfold.pipelines.composition import Pipeline


def agent_double(node: AgentNode, returns: Any, raises: Exception | None) -> Callable[[], Any]:
    """`returns` is converted to the agent's return type."""
    return _answer(node._output.convert(returns) if raises is None else None, raises)


def pipeline_double(target: Pipeline, returns: Any, raises: Exception | None) -> AgentNode:
    def stand_in() -> str:
        raise NotImplementedError

    node = AgentNode(stand_in, "mock")
    node.name = target.name
    node._double = _answer(returns, raises)
    return node


def swap_double(target: AgentNode | Pipeline, double: Any) -> Any:
    """Install a double, or None to remove it, and return the one that it replaces."""
    replaced, target._double = target._double, double
    return replaced


def _answer(value: Any, error: Exception | None) -> Callable[[], Any]:
    def answer() -> Any:
        if error is not None:
            raise error
        return value

    return answer
