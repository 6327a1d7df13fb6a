"""`.map()`: one node over every item of a list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter
from itertools import islice
from typing import Any

from pydantic import BaseModel

from fanfold.engine.codec import in_order
from fanfold.engine.errors import LimitExceeded, RunAborted, StepError
from fanfold.engine.scope import Scope
from fanfold.pipelines.errors import PipelineFailure
from fanfold.pipelines.fanout import run_branches
from fanfold.pipelines.flow import NOTHING, Flow
from fanfold.pipelines.nodes import Node, OnError
from fanfold.pipelines.options import cap, error_policy
from fanfold.pipelines.progress import progress_bar

BATCHES_AT_ONCE = 32


class Mapped(Node):
    """A node applied to each item of a list. It has that node's name, by which a later step asks
    for the list.
    """

    _kind = "map"

    def __init__(
        self, node: Node, max_concurrency: int | None, on_error: OnError, distribute: bool = False
    ) -> None:
        if not node.param_names:
            raise TypeError(f"{node.name}.map() needs a parameter to give each item to")
        self.node = node
        self.name = node._label
        self.description = node.description
        self.max_concurrency = cap(max_concurrency)
        self.on_error = error_policy(on_error)
        self.distribute = distribute
        self._item = node.param_names[0]

    def __repr__(self) -> str:
        return f"{self.node!r}.map()"

    async def _execute(self, scope: Scope, flow: Flow) -> list[Any]:
        node, rules = self.node, scope.run.rules
        try:
            items = self._items(flow.sole(self._item), rules.limits.map_items)
        except StepError as exc:
            raise PipelineFailure(scope.run.id, self.name, exc) from exc
        session = flow.session
        if (
            self.distribute
            and session.distribute
            and scope.run.budget is None  # one process has to see every call
            and not any(each._kind == "ask" for each in node._walk())
            and await session.distribute(self, scope, flow, items)
        ):
            session = replace(session, retry_failed=False, distribute=None)  # it has all been done

        async def one(index: int) -> Any:
            line = flow.fork(collected=self.on_error == "collect")
            line.session = session
            line.previous = line.outputs[self._item] = items[index]
            line.by_position = line.in_map = True
            place = scope.child(str(index))
            place.name = self.name
            try:
                output = await node._execute(place, line)
            except RunAborted:
                raise
            except Exception:
                advance(True)
                raise
            advance(False)
            return output

        shown = flow.session.progress and not flow.in_map
        limit = self.max_concurrency or rules.process_model_slots
        with progress_bar(self.name, len(items), shown=shown, usage=scope.run.usage) as advance:
            keys = range(len(items))
            outputs = await run_branches(
                scope, flow, keys, one, limit=limit, on_error=self.on_error
            )
        flow.session.has_failures |= session.has_failures
        return outputs

    def _items(self, value: Any, limit: int) -> list[Any]:
        if value is NOTHING:
            raise StepError(f"{self.name}.map() has no list; pass {self._item}=[...] to run()")
        if not is_list(value):
            raise StepError(
                f"{self.name}.map() needs a list, got {type(value).__name__}; give the step before "
                f"it a return type such as list[str], or pass {self._item}=[...] to run()"
            )
        items = items_of(value, limit)
        if len(items) > limit:
            raise LimitExceeded(f"the list for {self.name}.map()", "map_items", limit)
        return items

    def _wanted(self, known: set[str], *, fed: bool) -> dict[str, Parameter]:
        wanted = self.node._wanted(known - {self._item}, fed=False)
        item = wanted.pop(self._item, None)
        if item is not None and not fed and self._item not in known:
            each = Any if item.annotation is Parameter.empty else item.annotation
            items = item.replace(annotation=list[each], default=Parameter.empty)  # type: ignore[valid-type]
            wanted = {self._item: items} | wanted
        known.add(self.name)
        return wanted

    @property
    def _parts(self) -> Sequence[Node]:
        return (self.node,)

    @property
    def _segment(self) -> str:
        return self.node._segment


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | BaseModel)


def items_of(value: Iterable[Any], most: int) -> list[Any]:
    """Stops one item past `most`, so that an endless iterator is refused like any long list."""
    items = list(islice(value, most + 1))
    # An item is known by its place, and a set's own order differs between processes.
    return in_order(items) if isinstance(value, set | frozenset) else items
