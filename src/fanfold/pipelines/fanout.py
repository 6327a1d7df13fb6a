"""The fan-out that groups and maps share, built on the engine's."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from fanfold.engine import event_types
from fanfold.engine.errors import Suspended
from fanfold.engine.fanout import NOT_STARTED, fan_out
from fanfold.engine.outcomes import Failure, Outcome, Success
from fanfold.engine.scope import Scope
from fanfold.pipelines.errors import PipelineFailure, step_failure
from fanfold.pipelines.flow import Flow
from fanfold.pipelines.nodes import OnError


async def run_branches(
    scope: Scope,
    flow: Flow,
    keys: Sequence[Any],
    work: Callable[[Any], Awaitable[Any]],
    *,
    limit: int | None,
    on_error: OnError,
) -> list[Any]:
    """The output of `work` for each key. After a failure, the branches under way still finish."""
    began = time.perf_counter()
    scope.emit(event_types.fan_out_start, taskCount=len(keys))
    queued = bool(limit) and len(keys) > (limit or 0)
    try:
        outcomes = await fan_out(
            keys, work, limit=limit, stop_on_failure=queued and on_error == "raise"
        )
    except Suspended as pause:
        outcomes = cast(list[Outcome[Any]], pause.outcomes)
        if on_error == "collect" or not _failures(keys, outcomes):  # a pause must hide no failure
            raise
    failed = _failures(keys, outcomes)
    if failed and on_error == "raise":
        raise _first_error(keys, outcomes, failed)
    scope.emit(
        event_types.fan_out_complete,
        completedCount=len(keys) - len(failed),
        failedCount=len(failed),
        totalDurationMs=round((time.perf_counter() - began) * 1000, 1),
    )
    flow.session.has_failures |= bool(failed)
    return [
        each.value if isinstance(each, Success) else step_failure(each, f"{scope.path}/{key}")
        for key, each in zip(keys, outcomes, strict=True)
    ]


def _failures(keys: Sequence[Any], outcomes: Sequence[Outcome[Any]]) -> dict[Any, Failure]:
    return {
        key: outcome
        for key, outcome in zip(keys, outcomes, strict=True)
        if isinstance(outcome, Failure) and outcome is not NOT_STARTED
    }


def _first_error(
    keys: Sequence[Any], outcomes: Sequence[Outcome[Any]], failed: dict[Any, Failure]
) -> BaseException:
    errors = {key: each.cause for key, each in failed.items() if each.cause is not None}
    first = next(iter(errors.values()))
    if isinstance(first, PipelineFailure):
        pairs = zip(keys, outcomes, strict=True)
        first.partial = {key: each.value for key, each in pairs if isinstance(each, Success)}
        first.failures = {
            key: error.cause if isinstance(error, PipelineFailure) else error
            for key, error in errors.items()
        }
    return first
