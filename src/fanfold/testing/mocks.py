"""Stand-ins for an agent's model call, or for a whole pipeline."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from fanfold.pipelines.agents import AgentNode
from fanfold.pipelines.composition import Pipeline
from fanfold.pipelines.doubles import agent_double, pipeline_double, swap_double
from fanfold.pipelines.nodes import Node

F = TypeVar("F", bound=Callable[..., Any])


class _Mock:
    """A context manager, and a decorator of plain and async functions alike."""

    def __init__(self, target: Any, make_double: Callable[[], Any]) -> None:
        self._target = target
        self._make_double = make_double
        self._replaced: list[Any] = []

    def __enter__(self) -> None:
        self._replaced.append(swap_double(self._target, self._make_double()))

    def __exit__(self, *exc_info: object) -> None:
        swap_double(self._target, self._replaced.pop())

    def __call__(self, fn: F) -> F:
        def blocking(*args: Any, **kwargs: Any) -> Any:
            with self:
                return fn(*args, **kwargs)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await fn(*args, **kwargs)

        return cast(F, wraps(fn)(awaiting if inspect.iscoroutinefunction(fn) else blocking))


def mock_agent(node: AgentNode, *, returns: Any = None, raises: Exception | None = None) -> _Mock:
    """Stand in for an agent's model call, at no tokens, inside a `with` block or a function.

    `returns` is converted to the agent's return type. `raises` is raised at every attempt, and
    so passes through retry and fallback.
    """

    def make_double() -> Callable[[], Any]:
        if not isinstance(node, AgentNode):
            raise TypeError(f"mock_agent() expects an @agent, got {type(node).__name__}")
        return agent_double(node, returns, raises)

    return _Mock(node, make_double)


def mock_pipeline(
    target: Pipeline, *, returns: Any = None, raises: Exception | None = None
) -> _Mock:
    """Stand in for a whole pipeline: none of its steps runs, and `returns` is its output."""

    def make_double() -> AgentNode:
        if not isinstance(target, Pipeline):
            advice = "; use mock_agent() for each agent" if isinstance(target, Node) else ""
            raise TypeError(
                f"mock_pipeline() expects a pipeline, got {type(target).__name__}{advice}"
            )
        return pipeline_double(target, returns, raises)

    return _Mock(target, make_double)
