"""The runner, which starts and resumes pipelines for scripts, commands, servers and workers."""

import asyncio
import json
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fanfold.engine.budget import OverBudget
from fanfold.engine.codec import dumps
from fanfold.engine.dispatch import Dispatcher, Job, LocalDispatcher, refuse_if_fruitless
from fanfold.engine.errors import FanfoldError, RunBusy, RunNotFound, SettingsError, Suspended
from fanfold.engine.events import Listener
from fanfold.engine.journal import Ending, RunInfo, RunSpec, RunStatus
from fanfold.engine.run import Rules
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import without_credentials
from fanfold.engine.store import Store, read_events
from fanfold.models.registry import Models
from fanfold.pipelines.budgets import budget_for, budget_spent, require_prices
from fanfold.pipelines.composition import as_pipeline, shape_of
from fanfold.pipelines.errors import stored_error
from fanfold.pipelines.flow import HOST, Checkpoint, Distribute, Flow, Host, RunContext
from fanfold.pipelines.inner_calls import CURRENT_TRY
from fanfold.pipelines.input_files import bytes_among, keep_input_files, with_bytes
from fanfold.pipelines.input_losses import mark_losses
from fanfold.pipelines.inputs import listed, restored
from fanfold.pipelines.loading import PipelineOrigin
from fanfold.pipelines.nodes import Node
from fanfold.pipelines.playback import Playback
from fanfold.pipelines.questions import (
    RUN_QUESTIONS,
    AnswerRefused,
    PipelineWaiting,
    RunQuestions,
    new_answers,
    open_questions,
)
from fanfold.pipelines.request import RunRequest, stored_inputs
from fanfold.pipelines.results import RunResult, as_data, from_data, plain
from fanfold.pipelines.superseded import note_superseded
from fanfold.settings import Settings

_UNFINISHED: tuple[RunStatus, ...] = ("failed", "cancelled", "waiting")
_BUSY_SECONDS, _LOOK_SECONDS = 30.0, 0.1


def new_run_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True, slots=True)
class Runner:
    """Starts and resumes runs.

    Its runs raise `PipelineFailure` or `BranchError` when they fail, `ChangedRun` when they differ
    from the stored run, and `RunBusy`. Cancelling a call cancels its run.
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
        origin: PipelineOrigin | None = None,
        listeners: Sequence[Listener] = (),
        timeout: float | None = None,
        tags: Sequence[str] = (),
    ) -> RunResult:
        """Start a run. If `run_id` is that of a stored run, return its result or else resume it."""
        if run_id is not None and not (run_id.strip() and run_id.isprintable()):
            raise SettingsError(f"run_id must be printable text that is not blank, got {run_id!r}")
        inputs = listed(node, inputs, self.settings.limits.map_items)
        shape = shape_of(node)
        data, objects = stored_inputs(inputs)
        request = RunRequest(
            shape, data, objects, timeout, plain(list(tags)), raw_bytes=bytes_among(inputs, objects)
        )
        self.models.keep_keys()
        run = None if run_id is None else await self.store.run(run_id)
        stored = None if run is None else RunRequest.of(run.spec)
        if objects or stored is not None:
            request = request.with_objects(inputs, stored)
        if run is not None and stored is not None:
            if not inputs:
                request = replace(
                    request,
                    inputs=stored.inputs,
                    objects=stored.objects,
                    raw_bytes=stored.raw_bytes,
                )
            request = request.following(stored, goes_on=run.status != "completed")
            request.refuse_changes(run.spec.id, stored)
            rerun = stored.rerun and run.status != "completed"
            request = replace(request, rerun=rerun, answers=_untaken(run, stored))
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
        answers: Mapping[str, Any] | None = None,
        origin: PipelineOrigin | None = None,
        listeners: Sequence[Listener] = (),
    ) -> RunResult:
        """`inputs` take the place of stored inputs of the same names. Raises `RunNotFound`.

        `answers` that come while the run is being executed are given once it has stopped.
        """
        self.models.keep_keys()
        if answers is not None and not isinstance(answers, Mapping):
            raise SettingsError("`answers` must map the id of each question to its answer")
        offered = {str(id): plain(answer) for id, answer in (answers or {}).items()}
        inputs = listed(node, inputs or {}, self.settings.limits.map_items)
        patience = time.monotonic() + _BUSY_SECONDS
        while True:
            if (run := await self.store.run(run_id)) is None:
                raise RunNotFound(run_id)
            new = new_answers(run, await self.store.records(run_id), offered) if offered else {}
            if offered and not new and run.status == "waiting":
                raise PipelineWaiting(run_id, open_questions(run))
            request = _resumed(node, run, inputs, new, retry_failed, allow_changes)
            spec = _spec(run_id, node, request, origin)
            try:
                return await self._dispatch(node, spec, request, inputs, listeners)
            except RunBusy:
                if not offered or time.monotonic() > patience:
                    raise
            except PipelineWaiting as waiting:
                left = [each for each in waiting.questions if each.id in new]
                if refused := [each for each in left if each.error is not None]:
                    raise AnswerRefused(refused) from None
                if not left:  # otherwise it has only joined an execution that was under way
                    raise
            await asyncio.sleep(_LOOK_SECONDS)

    def job(self, node: Node, spec: RunSpec) -> Job:
        """The job of a stored run, given the node that its origin names."""
        return self._job(node, spec, RunRequest.of(spec), {}, lambda _: None)

    def _job(
        self,
        node: Node,
        spec: RunSpec,
        request: RunRequest,
        live_inputs: Mapping[str, Any],
        deliver: Callable[[RunResult], None],
    ) -> Job:
        async def body(scope: Scope) -> Ending:
            if self.unattended:
                refuse_if_fruitless(scope.run.claim)
            began, questions = time.perf_counter(), RunQuestions(request.answers)
            request.keep_credentials(scope.run)
            scope.run.renewed = {**scope.run.renewed, **request.first_texts(live_inputs)}
            session = self._session(node, spec.id, request, live_inputs)
            HOST.set(session.host)  # a body runs in a task of its own
            CURRENT_TRY.set(None)
            RUN_QUESTIONS.set(None if _is_a_batch(spec) else questions)
            scope.run.budget = budget_for(node, scope.run)
            try:
                output = await as_pipeline(node, request.timeout)._execute(scope, Flow(session))
            except OverBudget:
                raise budget_spent(scope.run) from None
            except Suspended:
                return Ending("waiting", questions.to_json(), has_failures=session.has_failures)
            finally:
                if request.rerun:
                    note_superseded(scope.run)
            usage, elapsed = scope.run.usage, (time.perf_counter() - began) * 1000
            tokens = usage.input_tokens + usage.output_tokens
            result = RunResult(
                spec.id, output, elapsed, tokens, session.traces, request.tags, usage.to_dict()
            )
            deliver(result)
            has_failures = session.has_failures or scope.side_effects.any_in_doubt
            return Ending(
                "completed", without_credentials(dumps(as_data(result))), has_failures=has_failures
            )

        rules = Rules(
            replay_failures=False,
            on_change="rerun" if request.rerun else "refuse",
            process_model_slots=self.settings.runtime.max_model_calls_total,
            limits=self.settings.limits,
        )
        if request.rerun:
            return Job(spec, body, rules=rules, reopen=(*_UNFINISHED, "completed"))
        return Job(spec, body, rules=rules, reopen=_UNFINISHED)

    def _session(
        self, node: Node, run_id: str, request: RunRequest, live_inputs: Mapping[str, Any]
    ) -> RunContext:
        objects = [name for name in request.objects if name not in live_inputs]
        data, files = (
            with_bytes(request.inputs, request.raw_bytes),
            partial(self.store.file, run_id),
        )
        kinds = {name: content["kinds"] for name, content in request.contents.items()}
        inputs = {**restored(node, data, objects, files, kinds), **live_inputs}
        losses = mark_losses(inputs, objects, request.contents)
        checkpoint = None if self.mirror is None else self.mirror(run_id, inputs)
        host = Host(self.settings, self.models)
        return RunContext(
            host,
            run_id,
            inputs,
            request.retry_failed,
            self.progress,
            checkpoint,
            self.distribute,
            request.allow_changes,
            losses,
        )

    async def _dispatch(
        self,
        node: Node,
        spec: RunSpec,
        request: RunRequest,
        inputs: Mapping[str, Any],
        listeners: Sequence[Listener],
    ) -> RunResult:
        await require_prices(node, Host(self.settings, self.models))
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
        if run.status == "waiting":
            raise PipelineWaiting(spec.id, open_questions(run))
        if run.status != "completed":
            raise FanfoldError(f"run {spec.id} is {run.status}; resume it to finish it")
        if results:
            return results[0]
        request.refuse_changes(spec.id, RunRequest.of(run.spec))
        await self._retell(run, () if heard else listeners)
        return await self._read_back(node, run, inputs)

    async def _retell(self, run: RunInfo, listeners: Sequence[Listener]) -> None:
        """A stream of a run that has finished still ends with its result."""
        if streams := [listener for listener in listeners if listener.text]:
            for event in (await read_events(self.store, run.spec.id))[-1:]:
                for listener in streams:
                    listener.on_event(event)

    async def _read_back(self, node: Node, run: RunInfo, inputs: Mapping[str, Any]) -> RunResult:
        results: list[RunResult] = []
        request = replace(RunRequest.of(run.spec), retry_failed=False, rerun=False)
        quiet = replace(self, progress=False, mirror=None)
        job = quiet._job(node, run.spec, request, inputs, results.append)
        playback = Playback(run, await self.store.records(run.spec.id), self.store)
        await LocalDispatcher(playback, traced=False).dispatch(job)
        return from_data(json.loads(run.result or "null"), results[0].output)


def _resumed(
    node: Node,
    run: RunInfo,
    inputs: Mapping[str, Any],
    answers: dict[str, Any],
    retry_failed: bool,
    allow_changes: bool,
) -> RunRequest:
    """Raises `ChangedRun`."""
    stored, (data, objects) = RunRequest.of(run.spec), stored_inputs(inputs)
    request = replace(
        stored,
        shape=shape_of(node),
        inputs=stored.inputs | data,
        objects=[name for name in stored.objects if name not in data] + objects,
        raw_bytes=sorted({*stored.raw_bytes, *bytes_among(inputs, objects)}),
        retry_failed=retry_failed,
        allow_changes=allow_changes,
        # Once steps were let run again, later records are stale until the run completes.
        rerun=retry_failed or allow_changes or (stored.rerun and run.status != "completed"),
        answers=_untaken(run, stored) | answers,
    ).with_objects(inputs, stored)
    goes_on = run.status != "completed" or retry_failed or allow_changes
    request = request.following(stored, goes_on=goes_on)
    if not allow_changes:
        request.refuse_changes(run.spec.id, stored)
    return request


def _untaken(run: RunInfo, stored: RunRequest) -> dict[str, Any]:
    """The answers of an execution that was cut short. Any other has taken or refused them all."""
    return {} if run.status in ("waiting", "completed") else stored.answers


def _is_a_batch(spec: RunSpec) -> bool:
    return spec.origin is not None and PipelineOrigin.from_json(spec.origin).batch is not None


def _spec(run_id: str, node: Node, request: RunRequest, origin: PipelineOrigin | None) -> RunSpec:
    where = None if origin is None else origin.to_json()
    return RunSpec(run_id, "pipeline", node.name, request.to_json(), where)
