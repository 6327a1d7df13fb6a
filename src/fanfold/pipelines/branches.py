"""`branch`: one route of several, chosen by the previous output."""

from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

from pydantic import BaseModel

from fanfold.engine.scope import Scope
from fanfold.pipelines.composition import Composable
from fanfold.pipelines.errors import BranchError
from fanfold.pipelines.flow import NOTHING, Flow
from fanfold.pipelines.groups import wanted_by_any
from fanfold.pipelines.nodes import Node, require_node


class BranchAgent(Composable):
    """A node that takes one of several routes, and gives that route's output."""

    _kind = "branch"

    def __init__(self, routes: Mapping[str, Node], default: Node | None = None) -> None:
        if not routes:
            raise ValueError("branch() needs at least one route, as in branch(billing=an_agent)")
        self.routes = {key: require_node(node, f"branch({key}=)") for key, node in routes.items()}
        self.default = None if default is None else require_node(default, "branch(default=)")
        self.name = f"branch[{','.join(routes)}]"

    def __repr__(self) -> str:
        return f"BranchAgent({list(self.routes)}, default={self.default and self.default.name})"

    async def _execute(self, scope: Scope, flow: Flow) -> Any:
        handler = self._route(_key(flow.previous))
        # `handle(ticket: str)` after a classifier wants the ticket, not its label.
        if (text := _sole_text(handler)) and flow.named(text) is not NOTHING:
            flow.by_position = False
        output = flow.outputs[handler._label] = await handler._execute(
            scope.child(handler._segment), flow
        )
        if handler._kind != "chain":  # which has told of its last step itself
            await flow.checkpoint(handler.name, output)
        return output

    def _route(self, key: Any) -> Node:
        if isinstance(key, str):
            if key in self.routes:
                return self.routes[key]
            near = [node for name, node in self.routes.items() if _loose(name) == _loose(key)]
            if len(near) == 1:
                return near[0]
        if self.default is None:
            raise BranchError(self.name, key)
        return self.default

    def _wanted(self, known: set[str], *, fed: bool) -> dict[str, Parameter]:
        return wanted_by_any(self._parts, known, fed=fed)

    @property
    def _parts(self) -> Sequence[Node]:
        return [*self.routes.values(), *([self.default] if self.default else [])]

    @property
    def _segment(self) -> str:
        return "branch"


def branch(default: Node | None = None, **routes: Node) -> BranchAgent:
    """Take the route named by the previous output: a string, or its `category`.

    With no match and no `default`, the run raises `BranchError`.
    """
    return BranchAgent(routes, default)


def _key(previous: Any) -> Any:
    if isinstance(previous, dict):
        return previous.get("category")
    if isinstance(previous, BaseModel):
        return getattr(previous, "category", None)
    return previous if isinstance(previous, str) else None


def _loose(key: str) -> str:
    return key.strip().casefold()


def _sole_text(handler: Node) -> str | None:
    """The name of its first step's only parameter, if that is typed `str`."""
    first = handler._parts[0] if handler._kind == "chain" else handler
    parameters = list(first._wanted(set(), fed=False).values())
    return parameters[0].name if len(parameters) == 1 and parameters[0].annotation is str else None
