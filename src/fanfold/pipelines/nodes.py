"""What everything that can be composed has in common."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

from fanfold.engine.scope import Scope
from fanfold.pipelines.flow import HOST, Flow, Session

if TYPE_CHECKING:
    from fanfold.pipelines.chains import Pipeline
    from fanfold.pipelines.groups import ParallelGroup
    from fanfold.pipelines.maps import Map

OnError: TypeAlias = Literal["raise", "collect"]
Shape: TypeAlias = dict[str, Any]


class Node(ABC):
    """An agent, a step, a map, a group, a branch or a pipeline.

    The members with a leading underscore are shared by this package alone. The modules that
    build on this one are imported where they are used, since each of them imports it.
    """

    name: str
    description = ""
    _kind: str

    def __rshift__(self, other: "Node") -> "Pipeline":
        from fanfold.pipelines.chains import join

        return join(self, require_node(other, "`>>`"))

    def __or__(self, other: "Node") -> "ParallelGroup":
        from fanfold.pipelines.groups import beside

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
        from fanfold.pipelines.maps import Map

        return Map(self, max_concurrency, on_error, distribute)

    @property
    def param_names(self) -> list[str]:
        """The inputs that it reads."""
        return list(self._wanted(set(), fed=False))

    @property
    def signature(self) -> inspect.Signature:
        wanted = self._wanted(set(), fed=False).values()
        return inspect.Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in wanted])

    async def invoke(self, scope: Scope, inputs: Mapping[str, Any]) -> Any:
        """Take its steps under `scope`, in a run that something else has started."""
        from fanfold.pipelines.chains import as_pipeline
        from fanfold.pipelines.configuration import current_host
        from fanfold.pipelines.inputs import converted

        host = HOST.get(None)
        session = Session(host or current_host(), scope.run.id, converted(self, inputs))
        return await as_pipeline(self)._execute(scope, Flow(session))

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

    def _walk(self) -> Iterator["Node"]:
        yield self
        for part in self._parts:
            yield from part._walk()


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
