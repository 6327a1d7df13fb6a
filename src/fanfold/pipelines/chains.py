"""`>>`: one step after another."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

from fanfold.engine.errors import StepError
from fanfold.engine.retry import RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.pipelines.errors import PipelineFailure
from fanfold.pipelines.flow import Flow
from fanfold.pipelines.nodes import Node, require_node
from fanfold.pipelines.options import dollars, retry_policy, seconds


class Chain(Node):
    """Steps in order. `retry` and `timeout` apply to each step that sets none of its own."""

    _kind = "chain"

    def __init__(
        self,
        nodes: Sequence[Node],
        *,
        name: str | None = None,
        retry: int | RetryPolicy | None = None,
        timeout: float | None = None,
        on_error: Callable[..., Any] | None = None,
        budget_usd: float | None = None,
    ) -> None:
        self.nodes = [each for node in nodes for each in _steps(require_node(node, "pipeline()"))]
        if not self.nodes:
            raise TypeError("a pipeline needs at least one step")
        self.name = name or "_".join(node.name for node in self.nodes)
        self.retry = retry_policy(retry)
        self.timeout = seconds(timeout)
        self.on_error = on_error
        limits = [
            dollars(budget_usd),
            *(each.budget_usd for each in nodes if isinstance(each, Chain)),
        ]
        self.budget_usd: float | None = min((x for x in limits if x is not None), default=None)
        self._double: Node | None = None

    def __repr__(self) -> str:
        return f"Pipeline({self.name!r}, nodes={[node.name for node in self.nodes]})"

    def topological_order(self) -> list[Node]:
        return list(self._parts)

    async def _execute(self, scope: Scope, flow: Flow) -> Any:
        self._require_budget(scope)
        outer = flow.retry, flow.timeout
        flow.retry, flow.timeout = self.retry or flow.retry, self.timeout or flow.timeout
        for node in self._parts:
            output = await node._execute(scope.next(node._segment), flow)
            flow.previous = flow.outputs[node.name] = output
            flow.by_position = node._kind != "parallel"
            await flow.checkpoint(node.name, output)
        flow.retry, flow.timeout = outer
        return flow.previous

    def _require_budget(self, scope: Scope) -> None:
        kept = scope.run.budget
        if self.budget_usd is not None and (kept is None or kept.limit > self.budget_usd):
            why = "a budget is for a whole run, so set budget_usd on the pipeline that is run"
            error = StepError(f"{self.name} is called from other work: {why}", code="settings")
            raise PipelineFailure(scope.run.id, self.name, error)

    def _wanted(self, known: set[str], *, fed: bool) -> dict[str, Parameter]:
        wanted: dict[str, Parameter] = {}
        for index, node in enumerate(self.nodes):
            for name, parameter in node._wanted(known, fed=fed or index > 0).items():
                wanted.setdefault(name, parameter)
        return wanted

    @property
    def _parts(self) -> Sequence[Node]:
        return self.nodes if self._double is None else [self._double]

    @property
    def _label(self) -> str:
        return self.nodes[-1].name

    @property
    def _segment(self) -> str:
        return self.nodes[-1]._segment


def _steps(node: Node) -> Sequence[Node]:
    return node.nodes if isinstance(node, Chain) else [node]
