"""A project as a cluster's worker: finding the code of each run that it is handed."""

import asyncio
import logging
import signal
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from fanfold.conversation.turn import turn_job
from fanfold.engine.dispatch import Job
from fanfold.engine.errors import ChangedRun, SettingsError
from fanfold.engine.journal import RunSpec
from fanfold.engine.threads import in_thread
from fanfold.pipelines.batches import Batches
from fanfold.pipelines.composition import shape_of
from fanfold.pipelines.loading import PipelineOrigin
from fanfold.pipelines.nodes import Node
from fanfold.pipelines.request import RunRequest
from fanfold.pipelines.runner import Runner
from fanfold.project.folder import load_folder
from fanfold.project.hosted import HostedProject
from fanfold.project.pipelines import load_pipelines
from fanfold.project.survey import PIPELINES_FILE, abl_files
from fanfold.settings import load_settings
from fanfold.settings.dispatchers import cluster_dispatcher
from fanfold.settings.models import models_for
from fanfold.stores.urls import open_store

log = logging.getLogger("fanfold")


class ProjectWorker:
    """Loads a folder, which may hold pipelines and no agents. Raises `FanfoldError`."""

    def __init__(self, path: Path, overrides: Mapping[str, Any]) -> None:
        if not path.is_dir():
            raise SettingsError(f"{path} is not a folder; name the project's")
        settings = load_settings(path, overrides)
        if settings.cluster.temporal is None:
            raise SettingsError(
                "a worker needs Temporal's address; "
                "set `temporal` under [cluster], or FANFOLD_TEMPORAL"
            )
        self._path = path.resolve()
        self._project: HostedProject | None = None
        if any(path.glob("*.abl")) or ((path / "agents").is_dir() and abl_files(path)):
            self._project = HostedProject(load_folder(path, overrides), served=True)
            services = self._project.services
            self._runner = Runner(settings, services.store, services.models)
        else:
            _list_pipelines(path)
            self._runner = Runner(settings, open_store(settings.store), models_for(settings))
        # It sees every project's runs, so as to fail those that reach it by mistake.
        self._cluster = cluster_dispatcher(settings, self._runner.store.of(None), path)
        self._nodes: dict[PipelineOrigin, tuple[int, Node]] = {}
        self._loading = asyncio.Lock()

    async def work(self) -> None:
        """Execute runs until SIGTERM or SIGINT.

        Its runs then get `drain_timeout`, or until a second one.
        """
        from fanfold.cluster.worker import ClusterWorker

        loop, stop, hurry = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        def signalled() -> None:
            if not stop.is_set():
                log.info("Stopping once the runs under way have ended; signal again to stop now")
            loop.call_later(
                0 if stop.is_set() else self._runner.settings.server.drain_timeout, hurry.set
            )
            stop.set()

        async with AsyncExitStack() as stack:
            if self._project is None:
                stack.push_async_callback(self._runner.store.aclose)
                stack.push_async_callback(self._runner.models.aclose)
            else:
                await stack.enter_async_context(self._project)
                for warning in self._project.warnings:
                    log.warning("warning: %s", warning)
                await self._project.turns.prepare()
                await self._runner.store.run("")  # a first use migrates an earlier release's rows
                sending = asyncio.create_task(self._project.turns.outbox.watch())
                stack.push_async_callback(asyncio.wait, [sending])
                stack.callback(sending.cancel)
            for each in (signal.SIGINT, signal.SIGTERM):
                signal.signal(each, lambda *_: loop.call_soon_threadsafe(signalled))
            await ClusterWorker(self._cluster.store, self._cluster.temporal, self._job).serve(
                stop, hurry
            )

    async def _job(self, spec: RunSpec) -> Job:
        name = self._runner.store.project
        if name is not None and spec.project not in ("", name):
            raise SettingsError(
                f"run {spec.id} is of the project `{spec.project}`, and its worker's is `{name}`; "
                "set the same `name` in fanfold.toml on every machine, and give each project a "
                "`task_queue` of its own"
            )
        if spec.kind == "pipeline":
            return await self._pipeline_job(spec)
        if self._project is None:
            raise SettingsError(
                f"the worker's project, {self._path}, has no agents; "
                "give each project a `task_queue` of its own"
            )
        return turn_job(self._project.services, spec)

    async def _pipeline_job(self, spec: RunSpec) -> Job:
        origin, request = PipelineOrigin.from_json(spec.origin), RunRequest.of(spec)
        node = origin.part_of(await self._node(replace(origin, batch=None)))
        if shape_of(node) != request.shape:
            raise ChangedRun(
                f"the worker has another version of {origin.name} than run {spec.id} was started "
                "with; give every machine the same code, and resume it"
            )
        if origin.batch is not None:
            return self._runner.job(node, spec)
        handing = replace(self._runner, dispatcher=self._cluster.for_batches_of(spec.id))
        return replace(self._runner, distribute=Batches(handing, node, origin, request)).job(
            node, spec
        )

    async def _node(self, origin: PipelineOrigin) -> Node:
        """From the file that the run names or, failing that, the project's of the same name."""
        named = Path(origin.file)
        file = next((each for each in (named, self._path / named.name) if each.is_file()), None)
        if file is None:
            raise SettingsError(f"the worker has no {named}; put that file in {self._path}")
        async with self._loading:
            changed = file.stat().st_mtime_ns
            if origin not in self._nodes or self._nodes[origin][0] != changed:
                self._nodes[origin] = changed, await in_thread(replace(origin, file=str(file)).load)
            return self._nodes[origin][1]


def _list_pipelines(folder: Path) -> None:
    """A run names its own file, so any Python file of the folder may hold a pipeline."""
    if not any(folder.rglob("*.py")):
        raise SettingsError(
            f"{folder} has no agents and no pipelines; put .abl files under agents/, "
            f"or pipelines in {PIPELINES_FILE}"
        )
    if names := load_pipelines(folder, required=False):
        log.info("Pipelines: %s", ", ".join(names))
