"""The operators and functions that put nodes together, and the nodes that they make."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from fanfold.engine.retry import RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.pipelines.chains import Chain
from fanfold.pipelines.flow import HOST, Flow, RunContext
from fanfold.pipelines.groups import BaseGroup
from fanfold.pipelines.inputs import converted
from fanfold.pipelines.maps import BATCHES_AT_ONCE, Mapped
from fanfold.pipelines.nodes import Node, OnError, Shape, not_a_node, require_node


class Composable(Node):
    """A node as users have it. Every kind of node that they can make is one."""

    def __rshift__(self, other: "Node") -> "Pipeline":
        return join(self, require_node(other, "`>>`"))

    def __or__(self, other: "Node") -> "ParallelGroup":
        return beside(self, require_node(other, "`|`"))

    def __rrshift__(self, other: object) -> NoReturn:
        raise not_a_node(other, "`>>`")

    def __ror__(self, other: object) -> NoReturn:
        raise not_a_node(other, "`|`")

    def map(
        self,
        *,
        max_concurrency: int | None = None,
        on_error: OnError = "raise",
        distribute: bool = False,
    ) -> "Map":
        """Run this once for each item of a list, and give the outputs in the same order.

        The item goes to the first parameter. By default as many items are under way as the
        process may make model calls. With `on_error="collect"`, an item that fails is a
        `Failure` in its place. With `distribute`, a cluster spreads the items over its workers,
        which get them as JSON, restored to the parameter's type.
        """
        return Map(self, max_concurrency, on_error, distribute)

    async def invoke(self, scope: Scope, inputs: Mapping[str, Any]) -> Any:
        """Take its steps under `scope`, in a run that something else has started."""
        session = RunContext(HOST.get(), scope.run.id, converted(self, inputs))
        return await as_pipeline(self)._execute(scope, Flow(session))


class Pipeline(Chain, Composable):
    """The node that `>>` and `pipeline()` make."""

    def resolve_retry(self, node: Any) -> RetryPolicy:
        """The attempts that this agent or step gets in it."""
        policy: RetryPolicy = node.retry or self.retry or node.DEFAULT_RETRY
        return policy

    def resolve_timeout(self, node: Any) -> float:
        seconds: float = node.timeout or self.timeout or node.DEFAULT_TIMEOUT
        return seconds


class ParallelGroup(BaseGroup, Composable):
    """The node that `|` and `parallel()` make."""


class Map(Mapped, Composable):
    """The node that `.map()` makes."""


def pipeline(
    chain: Node,
    *,
    name: str | None = None,
    retry: int | RetryPolicy = 3,
    timeout: float = 60.0,
    on_error: Callable[..., Any] | None = None,
    budget_usd: float | None = None,
) -> Pipeline:
    """Name a step or chain, and set the attempts and seconds per attempt of its steps.

    A run starts no model call that would take its cost past `budget_usd`.
    """
    if on_error is not None:
        warnings.warn(
            "pipeline(on_error=...) is never called; catch PipelineFailure, give an agent a "
            'fallback, or pass on_error="collect" to parallel() or map()',
            stacklevel=2,
        )
    return Pipeline(
        [chain], name=name, retry=retry, timeout=timeout, on_error=on_error, budget_usd=budget_usd
    )


def join(left: Node, right: Node) -> Pipeline:
    if not isinstance(left, Pipeline):
        return Pipeline([left, right])
    return Pipeline(
        [left, right],
        name=left.name,
        retry=left.retry,
        timeout=left.timeout,
        on_error=left.on_error,
    )


def as_pipeline(node: Node, timeout: float | None = None) -> Pipeline:
    if isinstance(node, Pipeline):
        return node
    return pipeline(node) if timeout is None else pipeline(node, timeout=timeout)


def shape_of(node: Node) -> Shape:
    """The structure that a stored run must share with `node` to be resumed by it."""
    return as_pipeline(node)._shape()


def parallel(
    *agents: Node, max_concurrency: int | None = None, on_error: OnError = "raise"
) -> ParallelGroup:
    """Run members at once. A chain as a member is named after its last step.

    With `on_error="collect"`, a member that fails is a `Failure` in its place.
    """
    members: list[Node] = []
    for node in agents:
        members += [node] if getattr(node, "max_concurrency", None) else _members(node, on_error)
    return ParallelGroup(members, max_concurrency, on_error=on_error)


def beside(left: Node, right: Node) -> ParallelGroup:
    if isinstance(left, Pipeline) or isinstance(right, Pipeline):
        raise TypeError(_parentheses(left, right))
    group = left if isinstance(left, ParallelGroup) else None
    on_error = group.on_error if group else "raise"
    members = [*_members(left, on_error), *_members(right, on_error)]
    return ParallelGroup(members, group.max_concurrency if group else None, on_error=on_error)


def _members(node: Node, on_error: OnError) -> Sequence[Node]:
    """A group inside a group is spread out, unless it would stop collecting its failures."""
    if isinstance(node, ParallelGroup) and node.on_error in ("raise", on_error):
        return node.nodes
    return [node]


def _parentheses(left: Node, right: Node) -> str:
    before, after = _written(left), _written(right)
    grouped = " >> ".join([*before[:-1], f"({before[-1]} | {after[0]})", *after[1:]])
    return (
        f"`|` cannot take a chain, and `>>` binds tighter than `|`. Add parentheses: {grouped}. "
        f"To run a whole chain as one member: parallel({' >> '.join(before)}, {' >> '.join(after)})"
    )


def _written(node: Node) -> list[str]:
    steps = node.nodes if isinstance(node, Pipeline) else [node]
    return [
        " | ".join(member._label for member in each.nodes)
        if isinstance(each, ParallelGroup)
        else each.name
        for each in steps
    ]


def batch_of(root: Node, place: int, timeout: float | None) -> Node:
    """The node that executes one batch of the map at this `place` in a walk of `root`.

    It has its share of the map's concurrency, and the retry and timeout that reach the map.
    """
    whole = root._walk()[place]
    assert isinstance(whole, Map)
    share = whole.max_concurrency and max(1, whole.max_concurrency // BATCHES_AT_ONCE)
    batch = Pipeline([Map(whole.node, share, whole.on_error)])
    for outer in as_pipeline(root, timeout)._walk():
        if isinstance(outer, Pipeline) and any(each is whole for each in outer._walk()):
            batch.retry, batch.timeout = outer.retry or batch.retry, outer.timeout or batch.timeout
    return batch
