"""The base class of everything that can be composed."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any, Literal, TypeAlias

from fanfold.engine.scope import Scope
from fanfold.models.protocol import Model
from fanfold.pipelines.flow import Flow, Host

OnError: TypeAlias = Literal["raise", "collect"]
Shape: TypeAlias = dict[str, Any]


class Node(ABC):
    """An agent, a step, a map, a group, a branch or a pipeline.

    The members with a leading underscore are shared by this package alone.
    """

    name: str
    description = ""
    _kind: str
    _parameters: Mapping[str, Parameter] = {}
    """Its own, if it does work of its own."""

    @property
    def param_names(self) -> list[str]:
        """The inputs that it reads."""
        return list(self._wanted(set(), fed=False))

    @property
    def signature(self) -> inspect.Signature:
        wanted = self._wanted(set(), fed=False).values()
        return inspect.Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in wanted])

    @abstractmethod
    async def _execute(self, scope: Scope, flow: Flow) -> Any:
        """Do its work at `scope`. Raises `PipelineFailure` or `BranchError`."""

    @abstractmethod
    def _wanted(self, known: set[str], *, fed: bool) -> dict[str, Parameter]:
        """The run inputs that it needs, given the `known` outputs, to which it adds its own.

        `fed` says that there is a previous output.
        """

    @property
    def _parts(self) -> Sequence["Node"]:
        return ()

    @property
    def _label(self) -> str:
        """The name by which a later step asks for its output."""
        return self.name

    @property
    def _segment(self) -> str:
        """Its part of a path. A group's name lists its members, which can be very long."""
        return self._label

    def _shape(self) -> Shape:
        """What has to be the same for a run to be resumed."""
        parts = [part._shape() for part in self._parts]
        return {"kind": self._kind, "name": self._label, "parts": parts}

    @property
    def _acts(self) -> bool:
        """Whether it is marked as having side effects, or a part of it is."""
        return any(part._acts for part in self._parts)

    def _models(self, host: Host) -> list[Model]:
        """Those that it calls itself."""
        return []

    def _walk(self) -> list["Node"]:
        nodes = [self]
        for part in self._parts:
            nodes += part._walk()
        return nodes


def require_node(value: object, where: str) -> Node:
    if not isinstance(value, Node):
        raise not_a_node(value, where)
    return value


def not_a_node(value: object, where: str) -> TypeError:
    if isinstance(value, list | tuple | set):
        advice = "; to run several at once, write parallel(a, b) or parallel(*agents)"
    elif inspect.isroutine(value):
        advice = f"; decorate {value.__name__} with @step, or with @agent(model=...)"
    else:
        advice = ""
    return TypeError(
        f"{where} expects an @agent, a @step, a group, a branch or a pipeline, "
        f"got {type(value).__name__}{advice}"
    )
