"""`parallel` and `|`: members side by side."""

from collections import Counter
from collections.abc import Sequence
from inspect import Parameter
from typing import Any

from fanfold.engine.scope import Scope
from fanfold.pipelines.chains import Chain
from fanfold.pipelines.fanout import run_branches
from fanfold.pipelines.flow import Flow
from fanfold.pipelines.nodes import Node, OnError, require_node
from fanfold.pipelines.options import cap, error_policy


class BaseGroup(Node):
    """Members that run at once. The output is a dict by member name, in declared order."""

    _kind = "parallel"

    def __init__(
        self,
        nodes: Sequence[Node],
        max_concurrency: int | None = None,
        *,
        on_error: OnError = "raise",
    ) -> None:
        self.nodes = [require_node(node, "parallel()") for node in nodes]
        if len(self.nodes) < 2:
            raise ValueError("parallel() needs at least 2 members; a single one needs no group")
        names = Counter(node._label for node in self.nodes)
        if len(names) < len(self.nodes):
            raise ValueError(
                f"two members of a group are named {names.most_common(1)[0][0]}, so their outputs "
                "would clash; give each a function name of its own, or use .map() for a list"
            )
        self.max_concurrency = cap(max_concurrency)
        self.on_error = error_policy(on_error)
        self.name = f"parallel[{','.join(names)}]"

    def __repr__(self) -> str:
        return f"ParallelGroup({[node._label for node in self.nodes]})"

    async def _execute(self, scope: Scope, flow: Flow) -> dict[str, Any]:
        collected = self.on_error == "collect"
        members = {node._label: (node, flow.fork(collected=collected)) for node in self.nodes}

        async def member(name: str) -> Any:
            node, line = members[name]
            output = await node._execute(scope.child(name), line)
            if not isinstance(node, Chain):  # which has told of its last step itself
                await line.checkpoint(name, output)
            return output

        outputs = await run_branches(
            scope, flow, list(members), member, limit=self.max_concurrency, on_error=self.on_error
        )
        for _, line in members.values():
            flow.outputs.update(line.outputs)
        by_name = dict(zip(members, outputs, strict=True))
        flow.outputs.update(by_name)
        return by_name

    def _wanted(self, known: set[str], *, fed: bool) -> dict[str, Parameter]:
        return wanted_by_any(self.nodes, known, fed=fed)

    @property
    def _parts(self) -> Sequence[Node]:
        return self.nodes

    @property
    def _segment(self) -> str:
        return "parallel"


def wanted_by_any(nodes: Sequence[Node], known: set[str], *, fed: bool) -> dict[str, Parameter]:
    """The inputs that `nodes` need between them, when none sees the output of another."""
    wanted: dict[str, Parameter] = {}
    before = set(known)
    for node in nodes:
        seen = set(before)
        for name, parameter in node._wanted(seen, fed=fed).items():
            wanted.setdefault(name, parameter)
        known |= seen
    return wanted
