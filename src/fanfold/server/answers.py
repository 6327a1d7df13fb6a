"""Answers to the questions of a waiting pipeline run."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fanfold.engine.codec import digest
from fanfold.engine.dispatch import Dispatcher, Job
from fanfold.engine.errors import RunBusy
from fanfold.engine.events import Listener
from fanfold.engine.journal import Behind, RunInfo, RunSpec
from fanfold.pipelines.loading import PipelineOrigin
from fanfold.pipelines.questions import PipelineWaiting
from fanfold.project.survey import PIPELINES_FILE
from fanfold.server.problems import Problem
from fanfold.server.run_tasks import RunTask
from fanfold.server.service import Service

_AGAIN_SECONDS = 0.1


def give_answers(service: Service, spec: RunSpec, answers: Mapping[str, Any]) -> RunTask:
    """Resume a run with answers. The result is its `RunInfo`, once it has ended or waits again."""
    release, run_id = service.release, spec.id
    name = _exported_name(service, spec)
    runner = replace(release.runner, dispatcher=_NotReopening(service.dispatcher))
    node, origin = release.pipelines[name], release.origin(name)

    async def execute(run_task: RunTask) -> RunInfo | None:
        while True:
            await service.unowned(run_id)  # it may be busy with another answer
            try:
                await runner.resume(
                    node, run_id, answers=answers, origin=origin, listeners=[run_task.listener]
                )
            except RunBusy:
                await asyncio.sleep(_AGAIN_SECONDS)
                continue
            except PipelineWaiting:
                pass
            except Exception:  # how a run failed is read from the store, where it is redacted
                if await _status(service, run_id) not in ("failed", "cancelled"):
                    raise
            return await service.at_rest(run_id)

    return service.run_task((run_id, "answers", digest(answers)), run_id, None, execute, admit=True)


async def _status(service: Service, run_id: str) -> str | None:
    run = await service.store.run_without_result(run_id)
    return None if run is None else run.status


def _exported_name(service: Service, spec: RunSpec) -> str:
    """A run may wait for longer than its project stays in one folder."""
    if spec.kind != "pipeline":
        detail = f"run {spec.id} is a turn, whose questions are answered by a message"
        raise Problem(409, "not_a_pipeline", detail, run=spec.id)
    if spec.origin is not None:
        release, origin = service.release, PipelineOrigin.from_json(spec.origin)
        moved = spec.project == service.store.project and Path(origin.file).name == PIPELINES_FILE
        if origin.name in release.pipelines and (moved or origin == release.origin(origin.name)):
            return origin.name
    detail = (
        f"run {spec.id} is of a pipeline that this project's {PIPELINES_FILE} does not export; "
        "answer it with `fanfold resume RUN --answer`"
    )
    raise Problem(409, "not_served", detail, run=spec.id)


class _NotReopening:
    """Leaves a run that has ended as it is, even if it ends while its answer is on the way."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.observers = dispatcher.observers

    async def dispatch(self, job: Job, listeners: Sequence[Listener] = ()) -> RunInfo | Behind:
        return await self._dispatcher.dispatch(replace(job, reopen=["waiting"]), listeners)

    async def cancel(self, run_id: str) -> bool:
        return await self._dispatcher.cancel(run_id)

    async def interrupt(self) -> None:
        await self._dispatcher.interrupt()
