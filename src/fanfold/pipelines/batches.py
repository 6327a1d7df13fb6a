"""`.map(distribute=True)` on a worker: each batch of items is a run of its own.

A finished batch's records are copied to the paths that its items have in the parent. The map then
replays them as any resumed map does, so the parent's journal is the same wherever it ran.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fanfold.engine.codec import digest, dumps
from fanfold.engine.fanout import NOT_STARTED, fan_out
from fanfold.engine.journal import Record
from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.pipelines.base_step import BaseStep
from fanfold.pipelines.errors import PipelineFailure, failed_at
from fanfold.pipelines.flow import NOTHING, Flow
from fanfold.pipelines.loading import PipelineOrigin
from fanfold.pipelines.maps import BATCHES_AT_ONCE, Mapped
from fanfold.pipelines.nodes import Node
from fanfold.pipelines.request import RunRequest
from fanfold.pipelines.runner import Runner

_LARGEST_BATCH = 500
_BATCH: Step[Any] = Step("batch")


@dataclass(frozen=True, slots=True)
class Batches:
    """Dispatches the batches of one run of `root`. `runner` hands the batches to the cluster."""

    runner: Runner
    root: Node
    origin: PipelineOrigin
    request: RunRequest

    async def __call__(self, node: Mapped, scope: Scope, flow: Flow, items: Sequence[Any]) -> bool:
        """Have the items executed. False for a map that is not a part of this pipeline."""
        place = next((n for n, each in enumerate(self.root._walk()) if each is node), None)
        if place is None or not items:
            return False
        size = min(_LARGEST_BATCH, -(-len(items) // BATCHES_AT_ONCE))
        origin = replace(self.origin, batch=(place, self.request.timeout))
        shared = dict(_named_inputs(node, flow))
        # Asked to try failures again, it must not take an earlier execution's word for a batch.
        again = scope.run.claim.token if self.request.retry_failed else None

        async def batch(start: int) -> None:
            inputs = shared | {node._item: list(items[start : start + size])}

            async def work(own: Scope) -> None:
                await self._execute(own, origin, inputs, flow, scope.path, start)

            place = scope.child(f"batch-{start // size}")
            await _BATCH.run(place, work, [inputs, again])
            # They stay the batch's own, and only keep this run from making the same calls.
            doubts = await self.runner.store.doubts(run=_run_id(place))
            scope.side_effects.adopt(each.call._replace(node=place.path) for each in doubts)

        limit = min(BATCHES_AT_ONCE, node.max_concurrency or BATCHES_AT_ONCE)
        starts = range(0, len(items), size)
        for outcome in await fan_out(starts, batch, limit=limit, stop_on_failure=True):
            if isinstance(outcome, Failure) and outcome is not NOT_STARTED:
                if isinstance(outcome.cause, PipelineFailure):
                    outcome = outcome.cause._failure
                raise failed_at(scope.run.id, node.name, outcome)
        return True

    async def _execute(
        self,
        scope: Scope,
        origin: PipelineOrigin,
        inputs: dict[str, Any],
        flow: Flow,
        path: str,
        start: int,
    ) -> None:
        run, runner, request = scope.run, self.runner, self.request
        run_id = _run_id(scope)
        scope.note(run=run_id)
        node = origin.part_of(self.root)
        if request.rerun and await runner.store.run(run_id) is not None:
            result = await runner.resume(
                node, run_id, retry_failed=request.retry_failed, allow_changes=True, inputs=inputs
            )
        else:
            result = await runner.start(node, inputs, run_id=run_id, origin=origin)
        flow.session.traces.extend(result.agent_traces)
        of_items = (each for each in await runner.store.records(run_id) if "/" in each.path)
        records = [_moved(each, path, start) for each in of_items]
        await runner.store.adopt_files(run.claim, run_id)
        run.adopt(records)
        await asyncio.gather(*map(run.writer.commit, records))


def _run_id(batch: Scope) -> str:
    run = batch.run
    return f"{run.id:.100}-{digest([run.id, run.claim.started, batch.path])[:12]}"


def _named_inputs(node: Mapped, flow: Flow) -> Iterator[tuple[str, Any]]:
    """What the mapped steps ask for by name, beside the item."""
    for leaf in node._walk():
        for name in leaf.param_names if isinstance(leaf, BaseStep) else ():
            if name != node._item and (value := flow.named(name)) is not NOTHING:
                yield name, value


def _moved(record: Record, map_path: str, start: int) -> Record:
    def moved(path: str) -> str:
        _, index, *rest = path.split("/")
        return "/".join([map_path, str(start + int(index)), *rest])

    value = record.value
    if record.status == "failed":
        value = dumps(json.loads(value) | {"step": moved(record.path)})
    return record._replace(path=moved(record.path), value=value)
