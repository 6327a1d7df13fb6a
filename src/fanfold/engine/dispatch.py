"""Executing a run from its claim to its ending, and the interface by which a cluster does so."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol

from fanfold.engine import event_types
from fanfold.engine.codec import dumps
from fanfold.engine.errors import ChangedRun, FanfoldError, Interrupted, RunAborted
from fanfold.engine.events import Listener
from fanfold.engine.journal import Behind, Claim, Ending, Journal, RunInfo, RunSpec, RunStatus
from fanfold.engine.outcomes import Failure
from fanfold.engine.redaction import run_secrets
from fanfold.engine.run import Caller, Rules, Run
from fanfold.engine.scope import Scope
from fanfold.engine.tracing.provider import spans_for
from fanfold.engine.writer import Writer

MOST_FRUITLESS_RESUMES = 5


@dataclass(frozen=True, slots=True)
class Job:
    """A run and the code that executes it.

    `body` gets the run's root scope. If it is cancelled, `on_cancel` says what to store.
    A run that has ended is executed again only if its status is in `reopen`.
    `clean_up` comes just before an ending is stored, a cancelled one included, and cannot be
    stopped. A run that is interrupted, or that waits, has not ended.
    """

    spec: RunSpec
    body: Callable[[Scope], Awaitable[Ending]]
    on_cancel: Callable[[Scope], Ending] = lambda _: Ending("cancelled", "null")
    rules: Rules = field(default_factory=Rules)
    caller: Caller = field(default_factory=Caller)
    reopen: Collection[RunStatus] = ()
    clean_up: Callable[[Scope], Awaitable[None]] | None = None


def failed_with(error: Exception) -> Ending:
    facts = {"facts": error.facts} if isinstance(error, FanfoldError) and error.facts else {}
    return Ending(
        "failed", dumps({"error": Failure.of("", error).to_dict(), **facts}), has_failures=True
    )


def refuse_if_fruitless(claim: Claim) -> None:
    """Fail a run that is picked up again and again, with nobody asking, and gets no further."""
    if claim.previous == "interrupted" and claim.resumes > MOST_FRUITLESS_RESUMES:
        raise FanfoldError(
            f"it was taken over {MOST_FRUITLESS_RESUMES} times without finishing a step; "
            "a step may be blocking or killing its worker"
        )


class Dispatcher(Protocol):
    """Executes a run here, or hands it to a cluster."""

    observers: list[Callable[[RunSpec], Listener]]

    async def dispatch(self, job: Job, listeners: Sequence[Listener] = ()) -> RunInfo | Behind:
        """Execute the run to its end. Cancelling this call cancels the run, and stores it so."""

    async def cancel(self, run_id: str) -> bool:
        """Cancel a run and wait until that is stored. False if it was not being executed."""

    async def interrupt(self) -> None:
        """Stop what this process is executing, and leave it to be resumed."""


class LocalDispatcher:
    """Executes runs in this process. Each of `observers` may add a listener to every run.

    Runs that only read something back are not `traced`, and so leave no OpenTelemetry spans.
    """

    def __init__(self, journal: Journal, *, traced: bool = True) -> None:
        self.journal = journal
        self._traced = traced
        self.observers: list[Callable[[RunSpec], Listener]] = []
        self._executions: set[_Execution] = set()

    async def dispatch(
        self, job: Job, listeners: Sequence[Listener] = (), *, token: int | None = None
    ) -> RunInfo | Behind:
        listeners = [*listeners, *(observe(job.spec) for observe in self.observers)]
        execution = _Execution(self.journal, job, listeners, token, self._traced)
        self._executions.add(execution)
        try:
            return await asyncio.shield(execution.task)
        except asyncio.CancelledError:
            await execution.stop("cancel")
            raise
        finally:
            self._executions.discard(execution)

    async def cancel(self, run_id: str) -> bool:
        found = [each for each in self._executions if each.job.spec.id == run_id]
        for execution in found:
            await execution.stop("cancel")
        return bool(found)

    async def interrupt(self, run_id: str | None = None) -> None:
        found = [each for each in self._executions if run_id in (None, each.job.spec.id)]
        await asyncio.gather(*(execution.stop("interrupt") for execution in found))


class _Execution:
    """One execution of a run.

    Runs in a task of its own, so that a stop reaches the body but never a write.
    """

    def __init__(
        self,
        journal: Journal,
        job: Job,
        listeners: Sequence[Listener],
        token: int | None,
        traced: bool,
    ) -> None:
        self.job = job
        self._traced = traced
        self._journal = journal
        self._stop: Literal["cancel", "interrupt"] | None = None
        self._body: asyncio.Timeout | None = None
        with run_secrets():
            self.task = asyncio.create_task(self._execute(listeners, token))

    async def stop(self, how: Literal["cancel", "interrupt"]) -> None:
        if self._stop is None:
            self._stop = how
            if self._body is not None:
                self._body.reschedule(0)
        await asyncio.wait([self.task])
        with suppress(asyncio.CancelledError):
            self.task.exception()  # marks it as retrieved; whoever awaits the run still hears it

    async def _execute(self, listeners: Sequence[Listener], token: int | None) -> RunInfo | Behind:
        job = self.job
        claim = await self._journal.claim(job.spec, reopen=job.reopen, token=token)
        if not isinstance(claim, Claim):
            return claim
        spans = spans_for(claim) if self._traced else None
        if spans is not None:
            listeners = [*listeners, Listener(spans.on_event, redacts_later=True)]
        writer = Writer(self._journal, claim, listeners)
        try:
            return await self._finish(Scope(Run(claim, writer, job.rules, job.caller)))
        except BaseException as exc:
            refused = isinstance(exc, ChangedRun) and claim.previous
            try:
                await writer.close()
            finally:  # a run that was stored as failed is given up already, and stays failed
                await self._journal.release(claim, refused or "interrupted")
            raise
        finally:
            if spans is not None:
                spans.close(writer.redact)

    async def _finish(self, scope: Scope) -> RunInfo:
        spec, writer = self.job.spec, scope.run.writer
        scope.emit(
            event_types.run_start,
            run=spec.id,
            kind=spec.kind,
            name=spec.name,
            conversation=spec.conversation,
        )
        try:
            ending = await self._until_stopped(scope)
        except RunAborted:
            raise
        except Exception as exc:
            await writer.finish(failed_with(exc))
            raise
        if self.job.clean_up is not None and ending.status != "waiting":
            await self.job.clean_up(scope)
        return await writer.finish(ending)

    async def _until_stopped(self, scope: Scope) -> Ending:
        body = asyncio.timeout(None)
        try:
            if self._stop is None:
                async with body as self._body:
                    return await self.job.body(scope)
        except TimeoutError:
            if not body.expired():
                raise
        finally:
            self._body = None
        if self._stop == "interrupt":
            raise Interrupted(scope.run.id)
        return self.job.on_cancel(scope)
