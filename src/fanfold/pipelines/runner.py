"""Starting and resuming pipelines, for scripts, commands, servers and workers alike."""

import json
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fanfold.engine.codec import dumps
from fanfold.engine.dispatch import Dispatcher, Job, LocalDispatcher, refuse_if_fruitless
from fanfold.engine.errors import FanfoldError, RunNotFound, SettingsError
from fanfold.engine.events import Listener
from fanfold.engine.journal import Ending, RunInfo, RunSpec
from fanfold.engine.run import Rules
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import without_credentials
from fanfold.engine.store import Store, read_events
from fanfold.models.registry import Models
from fanfold.pipelines.composition import as_pipeline
from fanfold.pipelines.errors import stored_error
from fanfold.pipelines.flow import HOST, Checkpoint, Distribute, Flow, Host, Session
from fanfold.pipelines.input_files import keep_input_files
from fanfold.pipelines.inputs import listed, restored
from fanfold.pipelines.loading import Origin
from fanfold.pipelines.nodes import Node
from fanfold.pipelines.playback import Playback
from fanfold.pipelines.request import Request, stored_inputs
from fanfold.pipelines.results import RunResult, as_data, from_data, plain
from fanfold.settings import Settings


def new_run_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True, slots=True)
class Runner:
    """Its runs raise `PipelineFailure` or `BranchError` when they fail, `ChangedRun` when they
    differ from the stored run, and `RunBusy`. Cancelling a call cancels its run.
    """

    settings: Settings
    store: Store
    models: Models
    dispatcher: Dispatcher | None = None
    progress: bool = False
    mirror: Callable[[str, Mapping[str, Any]], Checkpoint] | None = None
    distribute: Distribute | None = None
    unattended: bool = False
    """Nobody asked for its runs to go on, so one that gets no further must end."""

    async def start(
        self,
        node: Node,
        inputs: Mapping[str, Any],
        *,
        run_id: str | None = None,
        origin: Origin | None = None,
        listeners: Sequence[Listener] = (),
        timeout: float | None = None,
        tags: Sequence[str] = (),
    ) -> RunResult:
        """If `run_id` is that of a stored run, return its result or else resume it."""
        if run_id is not None and not (run_id.strip() and run_id.isprintable()):
            raise SettingsError(f"run_id must be printable text that is not blank, got {run_id!r}")
        inputs = listed(node, inputs, self.settings.limits.map_items)
        shape = as_pipeline(node)._shape()
        request = Request(shape, *stored_inputs(inputs), timeout, plain(list(tags)))
        self.models.keep_keys()
        if run_id is not None and (run := await self.store.run(run_id)) is not None:
            stored = Request.of(run.spec)
            if not inputs:
                request = replace(request, inputs=stored.inputs, objects=stored.objects)
            request = request.following(stored, goes_on=run.status != "completed")
            request.refuse_changes(run_id, stored)
            request = replace(request, rerun=stored.rerun and run.status != "completed")
        spec = _spec(run_id or new_run_id(), node, request, origin)
        return await self._dispatch(node, spec, request, inputs, listeners)

    async def resume(
        self,
        node: Node,
        run_id: str,
        *,
        retry_failed: bool = False,
        allow_changes: bool = False,
        inputs: Mapping[str, Any] | None = None,
        origin: Origin | None = None,
        listeners: Sequence[Listener] = (),
    ) -> RunResult:
        """`inputs` take the place of stored inputs of the same names. Raises `RunNotFound`."""
        self.models.keep_keys()
        if (run := await self.store.run(run_id)) is None:
            raise RunNotFound(run_id)
        stored = Request.of(run.spec)
        inputs = listed(node, inputs or {}, self.settings.limits.map_items)
        data, objects = stored_inputs(inputs)
        request = replace(
            stored,
            shape=as_pipeline(node)._shape(),
            inputs=stored.inputs | data,
            objects=[name for name in stored.objects if name not in data] + objects,
            retry_failed=retry_failed,
            # Once steps were let run again, later records are stale until the run completes.
            rerun=retry_failed or allow_changes or (stored.rerun and run.status != "completed"),
        ).following(stored, goes_on=run.status != "completed" or retry_failed or allow_changes)
        if not allow_changes:
            request.refuse_changes(run_id, stored)
        spec = _spec(run_id, node, request, origin)
        return await self._dispatch(node, spec, request, inputs, listeners)

    def job(self, node: Node, spec: RunSpec) -> Job:
        """The job of a stored run, given the node that its origin names."""
        return self._job(node, spec, Request.of(spec), {}, lambda _: None)

    def _job(
        self,
        node: Node,
        spec: RunSpec,
        request: Request,
        live_inputs: Mapping[str, Any],
        deliver: Callable[[RunResult], None],
    ) -> Job:
        async def body(scope: Scope) -> Ending:
            if self.unattended:
                refuse_if_fruitless(scope.run.claim)
            began = time.perf_counter()
            request.keep_credentials(scope.run)
            session = self._session(node, spec.id, request, live_inputs)
            HOST.set(session.host)  # a body runs in a task of its own
            output = await as_pipeline(node, request.timeout)._execute(scope, Flow(session))
            usage, elapsed = scope.run.usage, (time.perf_counter() - began) * 1000
            tokens = usage.input_tokens + usage.output_tokens
            result = RunResult(
                spec.id, output, elapsed, tokens, session.traces, request.tags, usage.to_dict()
            )
            deliver(result)
            flawed = session.flawed or scope.side_effects.any_in_doubt
            return Ending("completed", without_credentials(dumps(as_data(result))), flawed=flawed)

        rules = Rules(
            replay_failures=False,
            on_change="rerun" if request.rerun else "refuse",
            process_model_slots=self.settings.runtime.max_model_calls_total,
            limits=self.settings.limits,
        )
        if request.rerun:
            return Job(spec, body, rules=rules, reopen=("failed", "cancelled", "completed"))
        return Job(spec, body, rules=rules, reopen=("failed", "cancelled"))

    def _session(
        self, node: Node, run_id: str, request: Request, live_inputs: Mapping[str, Any]
    ) -> Session:
        objects = [name for name in request.objects if name not in live_inputs]
        files = partial(self.store.file, run_id)
        inputs = {**restored(node, request.inputs, objects, files), **live_inputs}
        checkpoint = None if self.mirror is None else self.mirror(run_id, inputs)
        host = Host(self.settings, self.models)
        return Session(
            host, run_id, inputs, request.retry_failed, self.progress, checkpoint, self.distribute
        )

    async def _dispatch(
        self,
        node: Node,
        spec: RunSpec,
        request: Request,
        inputs: Mapping[str, Any],
        listeners: Sequence[Listener],
    ) -> RunResult:
        await keep_input_files(self.store, spec.id, inputs, request.inputs, self.settings.limits)
        results: list[RunResult] = []
        job = self._job(node, spec, request, inputs, results.append)
        heard: list[None] = []  # a cluster has told the listeners all of a run that it queued
        told = (
            [*listeners, Listener(lambda _: None, queued=lambda: heard.append(None))]
            if listeners
            else []
        )
        run = await (self.dispatcher or LocalDispatcher(self.store)).dispatch(job, told)
        assert isinstance(run, RunInfo)
        if run.status == "failed":  # on a worker, or the error itself would have been raised
            raise stored_error(spec.id, json.loads(run.result or "{}"))
        if run.status != "completed":
            raise FanfoldError(f"run {spec.id} is {run.status}; resume it to finish it")
        if results:
            return results[0]
        request.refuse_changes(spec.id, Request.of(run.spec))
        await self._retell(run, () if heard else listeners)
        return await self._read_back(node, run, inputs)

    async def _retell(self, run: RunInfo, listeners: Sequence[Listener]) -> None:
        """A stream of a run that has finished still ends with its result."""
        if streams := [listener for listener in listeners if listener.text]:
            for event in (await read_events(self.store, run.spec.id))[-1:]:
                for listener in streams:
                    listener.tell(event)

    async def _read_back(self, node: Node, run: RunInfo, inputs: Mapping[str, Any]) -> RunResult:
        results: list[RunResult] = []
        request = replace(Request.of(run.spec), retry_failed=False, rerun=False)
        quiet = replace(self, progress=False, mirror=None)
        job = quiet._job(node, run.spec, request, inputs, results.append)
        playback = Playback(run, await self.store.records(run.spec.id), self.store)
        await LocalDispatcher(playback, traced=False).dispatch(job)
        return from_data(json.loads(run.result or "null"), results[0].output)


def _spec(run_id: str, node: Node, request: Request, origin: Origin | None) -> RunSpec:
    where = None if origin is None else origin.to_json()
    return RunSpec(run_id, "pipeline", node.name, request.to_json(), where)
