"""`parallel` and `|`: members side by side."""

from collections import Counter
from collections.abc import Sequence
from inspect import Parameter
from typing import Any

from fanfold.engine.scope import Scope
from fanfold.pipelines.chains import Pipeline
from fanfold.pipelines.flow import Flow
from fanfold.pipelines.nodes import Node, OnError, require_node
from fanfold.pipelines.options import cap, error_policy
from fanfold.pipelines.spread import spread


class ParallelGroup(Node):
    """Its output is a dict by member name, in declared order."""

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
            if not isinstance(node, Pipeline):  # which has told of its last step itself
                await line.checkpoint(name, output)
            return output

        outputs = await spread(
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


def wanted_by_any(nodes: Sequence[Node], known: set[str], *, fed: bool) -> dict[str, Parameter]:
    """What `nodes` need between them, when none sees the output of another."""
    wanted: dict[str, Parameter] = {}
    before = set(known)
    for node in nodes:
        seen = set(before)
        for name, parameter in node._wanted(seen, fed=fed).items():
            wanted.setdefault(name, parameter)
        known |= seen
    return wanted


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
