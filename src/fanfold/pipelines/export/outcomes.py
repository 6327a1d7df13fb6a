"""The outcome of each part of a run, read from its records.

A record has only a digest of its step's inputs. So an item's input is found as the run found it,
by following outputs from step to step.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from fanfold.engine.journal import Record
from fanfold.engine.keys import unpack
from fanfold.engine.secret_refs import for_display
from fanfold.engine.store import Store
from fanfold.pipelines.export.layout import ShapePart
from fanfold.pipelines.questions import PipelineQuestion
from fanfold.pipelines.results import plain


class PartOutcome(NamedTuple):
    """A group or a map in which something failed still has the `output` of the rest."""

    status: Literal["ok", "failed", "waiting", "unfinished"]
    output: Any = None
    error: str | None = None


UNFINISHED = PartOutcome("unfinished")


def waiting_for(question: PipelineQuestion) -> PartOutcome:
    return PartOutcome("waiting", error=f"waiting: {question.name} has no answer ({question.id})")


def shown(data: Any) -> Any:
    """Stored data as JSON holds it, with text for the keys that were something else."""
    unpacked = unpack(data)
    return data if unpacked is data else plain(unpacked)


@dataclass(slots=True)
class VisibleValues:
    """The values that a step could see, as `Flow` has them."""

    named: dict[str, Any]
    previous: Any = None
    by_position: bool = False

    def fork(self) -> Self:
        return replace(self, named=dict(self.named), by_position=False)

    def sole(self, name: str) -> Any:
        return self.previous if self.by_position else self.named.get(name, self.previous)

    def follow(self, part: ShapePart, output: Any) -> None:
        self.previous = self.named[part.name] = output
        self.by_position = part.kind != "parallel"


@dataclass(frozen=True, slots=True)
class OutcomeReader:
    """Reads one run. `questions` has an open one for the path of each step that it holds up.

    Inside a map, `page` has the records of the items being read.
    """

    store: Store
    run_id: str
    questions: Mapping[str, PipelineQuestion] = field(default_factory=dict)
    superseded: frozenset[str] = frozenset()
    page: Mapping[str, Record] | None = None

    async def items(
        self, target: ShapePart, part: ShapePart, path: str, values: VisibleValues
    ) -> "MapItems | None":
        """The items of the map `target`, in `part`.

        None if its list is not there.

        Nothing that comes after the map is read, since that may be as large as all its outputs.
        """
        if part is target:
            return self._items(part, path, values)
        for each in part.parts:
            if target in each.walk():
                inner = values.fork() if part.kind == "parallel" else values
                return await self.items(target, each, each.under(path), inner)
            if part.kind == "chain":
                values.follow(each, (await self.outcome(each, each.under(path), values)).output)
        return None

    async def outcome(self, part: ShapePart, path: str, values: VisibleValues) -> PartOutcome:
        match part.kind:
            case "chain":
                return await self._chain(part, path, values)
            case "parallel":
                return await self._group(part, path, values)
            case "branch":
                return await self._branch(part, path, values)
            case "map":
                return await self._map(part, path, values)
        return await self._step(part, path)

    async def _step(self, part: ShapePart, path: str) -> PartOutcome:
        if path in self.questions:
            return waiting_for(self.questions[path])
        record = await self._record(path)
        if record is None or record.status == "started":
            return UNFINISHED
        if record.status == "ok":
            return PartOutcome("ok", shown(for_display(record.value)))
        for fallback in part.parts:
            if (outcome := await self._step(fallback, fallback.under(path))) is not UNFINISHED:
                return outcome
        return PartOutcome("failed", error=f"{part.name}: {json.loads(record.value)['message']}")

    async def _record(self, path: str) -> Record | None:
        if path in self.superseded:
            return None
        if self.page is not None:
            return self.page.get(path)
        return next(iter(await self.store.records_at(self.run_id, [path])), None)

    async def _chain(self, part: ShapePart, path: str, values: VisibleValues) -> PartOutcome:
        """The last step that was reached decides, since a failure before it was collected."""
        latest = UNFINISHED
        for each in part.parts:
            outcome = await self.outcome(each, each.under(path), values)
            values.follow(each, outcome.output)
            if outcome.status == "waiting":
                return outcome._replace(output=None)
            if outcome is not UNFINISHED and each is part.parts[-1]:
                return outcome
            if outcome is not UNFINISHED:
                latest = UNFINISHED if outcome.status == "ok" else outcome._replace(output=None)
        return latest

    async def _group(self, part: ShapePart, path: str, values: VisibleValues) -> PartOutcome:
        before, outcomes = values.fork(), {}
        for each in part.parts:
            own = before.fork()
            outcomes[each.name] = await self.outcome(each, each.under(path), own)
            inner = (member.name for member in each.walk())
            values.named.update({name: own.named[name] for name in inner if name in own.named})
        outputs = {name: each.output for name, each in outcomes.items()}
        values.named.update(outputs)
        return _together(list(outcomes.values()), outputs)

    async def _branch(self, part: ShapePart, path: str, values: VisibleValues) -> PartOutcome:
        """The route that was taken is the one that has records."""
        taken = UNFINISHED
        for route in part.parts:
            own = replace(values, named=dict(values.named))
            outcome = await self.outcome(route, route.under(path), own)
            if outcome.status == "ok" and await self._began(outcome):
                values.named.update(own.named | {route.name: outcome.output})
                return outcome
            if taken is UNFINISHED and outcome.status != "ok":
                taken = outcome
        return taken

    async def _began(self, outcome: PartOutcome) -> bool:
        """A map that is read only on demand has yet to show that it ran."""
        if not isinstance(items := outcome.output, MapItems):
            return True
        return all(each is not UNFINISHED for _, each in await items.read(range(len(items))[:1]))

    async def _map(self, part: ShapePart, path: str, values: VisibleValues) -> PartOutcome:
        if (items := self._items(part, path, values)) is None:
            return UNFINISHED
        if self.page is None:  # it may be wide, so it is read when a later map asks for its items
            return PartOutcome("ok", items)
        outcomes = [outcome for _, outcome in await items.read(range(len(items)))]
        return _together(outcomes, [each.output for each in outcomes])

    def _items(self, part: ShapePart, path: str, values: VisibleValues) -> "MapItems | None":
        source = values.sole(part.first_parameter)
        if not isinstance(source, list | MapItems):
            return None
        return MapItems(self, part.parts[0], path, values.fork(), source)


@dataclass(frozen=True, slots=True)
class MapItems:
    """The items of the map at `path`, which does `part` for each of `source`.

    In a batch's own run, the item at index `first` of the whole map has the number 0.
    """

    reader: OutcomeReader
    part: ShapePart
    path: str
    values: VisibleValues
    source: "list[Any] | MapItems"
    first: int = 0

    def __len__(self) -> int:
        return len(self.source)

    async def read(self, indexes: range) -> list[tuple[Any, PartOutcome]]:
        """The input and the outcome of each."""
        places = [f"{self.path}/{index - self.first}" for index in indexes]
        steps = [path for path, part in self.part.outside_maps("/") if part.is_step]
        paths = list(dict.fromkeys(place + step[1:] for place in places for step in steps))
        records = await self.reader.store.records_at(self.reader.run_id, paths)
        reader = replace(self.reader, page={record.path: record for record in records})
        name, found = self.part.first_parameter, []
        for place, item in zip(places, await self._inputs(indexes), strict=True):
            values = VisibleValues(self.values.named | {name: item}, item, by_position=True)
            found.append((item, await reader.outcome(self.part, place, values)))
        return found

    async def _inputs(self, indexes: range) -> list[Any]:
        if isinstance(self.source, list):
            return self.source[indexes.start : indexes.stop]
        return [outcome.output for _, outcome in await self.source.read(indexes)]


def _together(outcomes: Sequence[PartOutcome], output: Any) -> PartOutcome:
    for status in ("waiting", "failed"):
        if first := next((each for each in outcomes if each.status == status), None):
            return first._replace(output=output)
    return UNFINISHED if UNFINISHED in outcomes else PartOutcome("ok", output)
