"""A run's records, which go by path, as a `PipelineContext`, which goes by name."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

from fanfold.engine.journal import Record, RunInfo
from fanfold.engine.keys import unpack
from fanfold.engine.secret_refs import from_stored
from fanfold.pipelines.compat.context import PipelineContext
from fanfold.pipelines.nodes import Shape
from fanfold.pipelines.request import RunRequest


class _Output(NamedTuple):
    """`place` is that of the last record that it rests on."""

    place: int
    value: Any


def context_of(run: RunInfo, records: Sequence[Record]) -> PipelineContext:
    request = RunRequest.of(run.spec)
    reader = _Reader(records)
    reader.read(request.shape, "")
    completed = {name: each.value for name, each in sorted(reader.named, key=lambda x: x[1].place)}
    if run.status == "completed" and run.result is not None:
        completed.pop(request.shape["name"], None)
        completed[request.shape["name"]] = json.loads(run.result)["output"]
    return PipelineContext(run.spec.id, request.inputs, completed, list(completed))


class _Reader:
    def __init__(self, records: Sequence[Record]) -> None:
        self._records = {each.path: (place, each) for place, each in enumerate(records)}
        self.named: list[tuple[str, _Output]] = []

    def read(self, shape: Shape, path: str) -> _Output | None:
        """The output of the node at `path`, if it has finished."""
        output = self._output(shape, path)
        if output is not None and shape["kind"] != "chain":
            self.named.append((shape["name"], output))
        return output

    def _output(self, shape: Shape, path: str) -> _Output | None:
        parts = shape["parts"]
        match shape["kind"]:
            case "chain":
                return self._chain(parts, path)
            case "parallel":
                found = {each["name"]: self.read(each, f"{path}/{each['name']}") for each in parts}
                done = {name: each for name, each in found.items() if each is not None}
                values = {name: each.value for name, each in done.items()}
                return _after(list(done.values()), values) if len(done) == len(found) else None
            case "branch":
                routes = (self.read(each, f"{path}/{_segment(each)}") for each in parts)
                return next(filter(None, routes), None)
            case "map":
                return self._map(parts[0], path)
        place, record = self._records.get(path, (0, None))
        if record is not None and record.status == "ok":
            return _Output(place, unpack(from_stored(record.value)))
        return self._output(parts[0], f"{path}/{parts[0]['name']}") if parts else None

    def _chain(self, parts: Sequence[Shape], path: str) -> _Output | None:
        seen: Counter[str] = Counter()
        output = None
        for part in parts:
            name = _segment(part)
            output = self.read(part, f"{path}/{name}#{seen[name]}".lstrip("/"))
            seen[name] += 1
        return output

    def _map(self, part: Shape, path: str) -> _Output | None:
        """Its items, up to the first that has no output."""
        mark = len(self.named)
        found = takewhile(bool, (self._output(part, f"{path}/{index}") for index in count()))
        items = [each for each in found if each is not None]
        del self.named[mark:]
        return _after(items, [each.value for each in items]) if items else None


def _after(outputs: Sequence[_Output], value: Any) -> _Output:
    return _Output(max(each.place for each in outputs), value)


def _segment(shape: Shape) -> str:
    if shape["kind"] in ("chain", "map"):
        return _segment(shape["parts"][-1])
    return str(shape["kind" if shape["kind"] in ("parallel", "branch") else "name"])
