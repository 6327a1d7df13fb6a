"""The functions that run a pipeline from a script, a notebook or an application."""

import asyncio
import sys
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fanfold.engine.events import Event, Listener, stream
from fanfold.engine.journal import RunSpec
from fanfold.pipelines import configuration
from fanfold.pipelines.compat.mirror import MirrorError
from fanfold.pipelines.compat.tracing import listener_for
from fanfold.pipelines.composition import Pipeline
from fanfold.pipelines.inner_calls import current_try
from fanfold.pipelines.loading import origin_of, refuse_during_import
from fanfold.pipelines.nodes import Node, require_node
from fanfold.pipelines.options import seconds
from fanfold.pipelines.results import RunResult
from fanfold.pipelines.runner import Runner, new_run_id
from fanfold.settings import Settings
from fanfold.settings.dispatchers import dispatcher_for


def run(
    target: Node,
    *,
    timeout: float | None = None,
    tags: list[str] | None = None,
    run_id: str | None = None,
    **inputs: Any,
) -> RunResult:
    """Run `target` with `inputs`, and wait for its result.

    `timeout` is in seconds per attempt, for a target that is not a pipeline. If `run_id` is that
    of a finished run, its result is returned, and any other stored run is resumed. Raises
    `PipelineFailure` or `BranchError`. After those, or Ctrl-C, the run can be resumed. Raises
    `PipelineWaiting` for an `ask`. In a step's body it is part of that step's run, unless it is
    given a `run_id`.
    """
    if run_id is None and (caller := current_try()) is not None and caller.can_block:
        return caller.call(require_node(target, "run()"), inputs, seconds(timeout))
    _refuse_inside_a_loop("run")
    run_id = new_run_id() if run_id is None else run_id
    return _wait_for(_starter(target, timeout, tags, run_id, inputs)(), run_id)


async def arun(
    target: Node,
    *,
    timeout: float | None = None,
    tags: list[str] | None = None,
    run_id: str | None = None,
    **inputs: Any,
) -> RunResult:
    """As `run`, inside an event loop. Cancelling it cancels every step; finished ones are kept."""
    if run_id is None and (caller := current_try()) is not None:
        return await caller.acall(require_node(target, "run()"), inputs, seconds(timeout))
    return await _starter(target, timeout, tags, run_id, inputs)()


def astream(
    target: Node,
    *,
    timeout: float | None = None,
    tags: list[str] | None = None,
    run_id: str | None = None,
    **inputs: Any,
) -> AsyncGenerator[Event, None]:
    """As `arun`, giving the run's events and its agents' text as they happen.

    The last event is `run_end`, with the result as JSON data; after it, a run that failed
    raises. Closing the stream cancels the run.
    """
    return stream(_starter(target, timeout, tags, run_id, inputs))


def resume(
    target: Node,
    run_id: str,
    *,
    retry_failed: bool = False,
    allow_changes: bool = False,
    answers: Mapping[str, Any] | None = None,
    **inputs: Any,
) -> RunResult:
    """Finish a stored run, with its stored inputs unless others are given.

    `retry_failed` runs collected failures again, and what follows them. A changed pipeline or
    input is refused unless `allow_changes` is given, which runs the steps it affects again.
    `answers` are by the id of their question; one of the wrong type raises `ValueError`.
    """
    _refuse_inside_a_loop("resume")
    resuming = aresume(
        target,
        run_id,
        retry_failed=retry_failed,
        allow_changes=allow_changes,
        answers=answers,
        **inputs,
    )
    return _wait_for(resuming, run_id)


async def aresume(
    target: Node,
    run_id: str,
    *,
    retry_failed: bool = False,
    allow_changes: bool = False,
    answers: Mapping[str, Any] | None = None,
    **inputs: Any,
) -> RunResult:
    """As `resume`, inside an event loop."""
    refuse_during_import()
    origin = origin_of(require_node(target, "resume()"))
    resuming = configured_runner(portable=origin is not None).resume(
        target,
        str(run_id),
        retry_failed=retry_failed,
        allow_changes=allow_changes,
        inputs=inputs,
        answers=answers,
        origin=origin,
    )
    return await _surfacing_store_errors(resuming)


def _starter(
    target: Node, timeout: float | None, tags: Sequence[str] | None, run_id: Any, inputs: Any
) -> Callable[..., Coroutine[Any, Any, RunResult]]:
    """Checks the call at once, and gives what starts it, with any listeners."""
    refuse_during_import()
    require_node(target, "run()")
    if seconds(timeout) is not None and isinstance(target, Pipeline):
        warnings.warn(
            "run(timeout=...) does not apply to a pipeline; write pipeline(chain, timeout=...)",
            stacklevel=3,
        )
    origin = origin_of(target)
    runner = configured_runner(portable=origin is not None)

    async def start(*listeners: Listener) -> RunResult:
        starting = runner.start(
            target,
            inputs,
            run_id=None if run_id is None else str(run_id),
            origin=origin,
            listeners=listeners,
            timeout=timeout,
            tags=[tags] if isinstance(tags, str) else tags or (),
        )
        return await _surfacing_store_errors(starting)

    return start


def configured_runner(*, portable: bool = True) -> Runner:
    """The runner that `configure()` describes. A worker could find a `portable` run's code."""
    runner, tracer = configuration.current_runner(), configuration.defaults.tracer
    settings = runner.settings
    if settings.cluster.temporal is not None and (not portable or runner.mirror is not None):
        why = "it has a StateStore" if portable else "its pipeline has no module-level name"
        warnings.warn(f"this run executes here and not on the cluster, since {why}", stacklevel=4)
        settings, runner = Settings(), replace(runner, dispatcher=None)
    if not tracer.exporters:
        return runner

    def observe(spec: RunSpec) -> Listener:
        return listener_for(tracer, spec.id)

    dispatcher = dispatcher_for(settings, runner.store, Path.cwd())
    dispatcher.observers.append(observe)
    return replace(runner, dispatcher=dispatcher)


async def _surfacing_store_errors(running: Awaitable[RunResult]) -> RunResult:
    try:
        return await running
    except MirrorError as exc:
        error = exc.error
    raise error


def _refuse_inside_a_loop(name: str) -> None:
    refuse_during_import()
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise RuntimeError(
        f"{name}() cannot be called inside a running event loop, as in Jupyter or FastAPI; "
        f"write `await a{name}(...)`"
    )


def _wait_for(running: Coroutine[Any, Any, RunResult], run_id: str) -> RunResult:
    results: list[RunResult] = []

    # The result is kept out of the task, whose repr `asyncio.run` may build as it ends.
    async def main() -> None:
        results.append(await running)

    try:
        asyncio.run(main())
    except KeyboardInterrupt:
        print(
            f"Stopped run {run_id}. Finished steps are stored; to go on, call "
            f"resume(..., {str(run_id)!r}) or type: fanfold resume {run_id}",
            file=sys.stderr,
        )
        raise
    return results[0]
