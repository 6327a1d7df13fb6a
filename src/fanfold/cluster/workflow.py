"""The Temporal workflow, which executes a line of runs until it is empty.

Temporal replays its history against this code, so what it does must stay the same in every later
release, or change under `workflow.patched`.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW = "fanfold.line"
ACTIVITY = "fanfold.advance"
SIGNAL = "wake"

_RETRY = RetryPolicy(timedelta(seconds=0.1), maximum_interval=timedelta(seconds=2))
_LONGEST_RUN = timedelta(days=365)


@dataclass(frozen=True)
class RunLine:
    """A queue of runs, as the workflow's argument.

    `name` is its `line_key`. `starts` counts the activities started for it, and is the high half of
    an owner's token.
    """

    name: str
    task_queue: str
    heartbeat_timeout: float
    starts: int = 0


@dataclass(frozen=True)
class Next:
    """The workflow's next check: after `seconds`, or when woken; with None, only if it was woken.

    `starts` is the count that the store remembers, from an earlier execution of the workflow.
    """

    seconds: float | None = None
    starts: int = 0


@workflow.defn(name=WORKFLOW, sandboxed=False)
class LineWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=SIGNAL)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, line: RunLine) -> None:
        while True:
            self._woken = False
            line = replace(line, starts=line.starts + 1)
            then: Next = await workflow.execute_activity(
                ACTIVITY,
                line,
                result_type=Next,
                task_queue=line.task_queue,
                heartbeat_timeout=timedelta(seconds=line.heartbeat_timeout),
                start_to_close_timeout=_LONGEST_RUN,
                retry_policy=_RETRY,
            )
            line = replace(line, starts=max(line.starts, then.starts))
            if then.seconds is None and not self._woken:
                return
            if then.seconds:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=then.seconds)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(line)
