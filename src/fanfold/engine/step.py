"""A step: paid or effectful work that is tried, timed, recorded and never done twice."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from fanfold.engine.clock import Clock
from fanfold.engine.codec import PLAIN, Codec, digest, dumps
from fanfold.engine.errors import (
    ChangedRun,
    LimitExceeded,
    RunAborted,
    StepError,
    StepTimeout,
    Suspended,
)
from fanfold.engine.journal import Record
from fanfold.engine.outcomes import Failure, StepFailed, owning_cancellation
from fanfold.engine.retry import ONCE, Retry
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.usage import Usage

T = TypeVar("T")

# A longer `Retry-After` ends the attempts: sleeping through it would look like a hang.
MAX_RETRY_AFTER = 120.0


@dataclass(frozen=True)
class Step(Generic[T]):
    """What sort of work a step is, and the care that it gets.

    `timeout` is in seconds per attempt and stands still during `Scope.waiting`; `deadline` is a
    time on the loop's clock. A step with `side_effects` is recorded before it starts, and unless
    it is `idempotent` it gets one attempt. `replay_failure` overrides the run's rule.
    `fallback` answers in the step's place once its attempts are spent. `about` is added to
    each of its events. `version` is recorded with it, and has no bearing on a replay.
    """

    kind: str
    codec: Codec[T] = PLAIN
    retry: Retry = field(default_factory=lambda: ONCE)
    timeout: float | None = None
    deadline: float | None = None
    side_effects: bool = False
    idempotent: bool = False
    replay_failure: bool | None = None
    fallback: Callable[[Scope, Failure], Awaitable[T]] | None = None
    about: Mapping[str, Any] | None = None
    version: str | None = None

    @property
    def repeatable(self) -> bool:
        return self.idempotent or not self.side_effects

    async def run(self, scope: Scope, work: Callable[[Scope], Awaitable[T]], inputs: Any) -> T:
        """Do `work` at `scope`, or return what an earlier execution recorded for these `inputs`.

        The result is always the stored value, restored, so a first run and a replay see the
        same thing. Raises `StepFailed`, or `RunAborted` if the run cannot go on. A cancelled
        step leaves no result.
        """
        execution = _Execution(self, scope, digest(inputs))
        record = scope.run.adopted.get(scope.path) or scope.run.claim.records.get(scope.path)
        if record is not None and (replayed := await execution.replay(record)) is not None:
            return replayed[0]
        return await execution.perform(work)


class _Execution(Generic[T]):
    __slots__ = ("attempts", "began", "digest", "earlier_usage", "scope", "step", "writer")

    def __init__(self, step: Step[T], scope: Scope, inputs_digest: str) -> None:
        self.step = step
        self.scope = scope
        self.digest = inputs_digest
        self.writer = scope.run.writer
        self.began = self.writer.elapsed_ms
        self.attempts = 0
        self.earlier_usage: str | None = None

    async def replay(self, record: Record) -> tuple[T] | None:
        """The recorded result, or None if the step has to run."""
        step, rules = self.step, self.scope.run.rules
        self.earlier_usage = record.usage
        changed = record.inputs_digest != self.digest
        if changed and rules.on_change == "refuse" and record.status != "failed":
            raise ChangedRun(
                f"step {self.scope.path} of run {self.scope.run.id} has other inputs or another "
                "prompt than when it ran; pass allow_changes=True to run the changed steps again"
            )
        if changed and rules.on_change == "doubt" and step.side_effects:
            raise await self._fail(self._in_doubt("ran before with other inputs"))
        if record.status == "started" and not step.repeatable:
            raise await self._fail(self._in_doubt("was cut off before its result was stored"))
        if record.status == "ok" and not changed:
            try:
                return (step.codec.load(from_stored(record.value)),)
            except ValueError:  # its return type has changed, which is a change like any other
                return await self.replay(record._replace(digest=""))
        if record.status == "failed":
            failure = Failure(**json.loads(record.value))
            wanted = rules.replay_failures if step.replay_failure is None else step.replay_failure
            may_have_acted = failure.code in ("in_doubt", "timeout") and not step.repeatable
            if may_have_acted or (wanted and not changed):
                raise StepFailed(failure)
        return None

    async def perform(self, work: Callable[[Scope], Awaitable[T]]) -> T:
        self._emit("step_start")
        try:
            if self.step.side_effects:
                await self.writer.commit(self._record("started", "null"))
            text, value = self._encode(await self._answer(work))
        except asyncio.CancelledError:
            self._end("cancelled")
            raise
        except Suspended:
            self._end("waiting")
            raise
        except RunAborted:
            raise
        except Exception as exc:
            failure = Failure.of(self.scope.path, exc, self.attempts)
        else:
            self._end("ok")
            await self.writer.commit(self._record("ok", text))
            return value
        raise await self._fail(failure)

    async def _answer(self, work: Callable[[Scope], Awaitable[T]]) -> T:
        step = self.step
        while True:
            self.attempts += 1
            try:
                return await self._attempt(work)
            except RunAborted:
                raise
            except Exception as exc:
                delay = self._delay_after(exc)
                if delay is None and step.fallback is None:
                    raise
                failure = Failure.of(self.scope.path, exc, self.attempts)
            if delay is None:
                assert step.fallback is not None
                self.scope.note(fellBack=failure.message)
                return await step.fallback(self.scope, failure)
            self._emit(
                "step_retry",
                attempt=self.attempts,
                error=failure.message,
                delayMs=round(delay * 1000),
            )
            await asyncio.sleep(delay)

    async def _attempt(self, work: Callable[[Scope], Awaitable[T]]) -> T:
        step, scope = self.step, self.scope
        if step.timeout is None and step.deadline is None:
            return await owning_cancellation(work(scope))
        clock, outer = Clock(step.timeout, step.deadline), scope.clocks
        scope.clocks = (*outer, clock)
        try:
            async with clock.timeout:
                return await owning_cancellation(work(scope))
        except TimeoutError:
            if not clock.timeout.expired():
                raise
            late = clock.past_deadline
            why = "ran out of the time left" if late else f"timed out after {step.timeout:g}s"
            raise StepTimeout(f"{scope.name} {why}", permanent=late) from None
        finally:
            scope.clocks = outer

    def _delay_after(self, exc: Exception) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        retry = self.step.retry
        if self.attempts >= retry.max_attempts or not self.step.repeatable:
            return None
        least = 0.0
        if isinstance(exc, StepError):
            least = exc.retry_after or 0.0
            if exc.permanent or least > MAX_RETRY_AFTER:
                return None
        return max(least, retry.delay(self.attempts - 1)) if retry.is_retryable(exc) else None

    def _encode(self, value: T) -> tuple[str, T]:
        codec, limit = self.step.codec, self.scope.run.rules.limits.step_result_bytes
        try:
            text = dumps(codec.dump(value))
            if len(text) > limit:
                raise LimitExceeded(f"the result of {self.scope.name}", "step_result_bytes", limit)
            return to_stored(text), codec.load(json.loads(text))
        except (TypeError, ValueError, RecursionError) as exc:
            raise StepError(
                f"the result of {self.scope.name}, a {type(value).__name__}, cannot be stored: "
                f"{exc}. Return JSON data, or annotate a return type that Pydantic can serialise.",
                code="unstorable",
            ) from exc

    def _in_doubt(self, why: str) -> Failure:
        error = StepError(
            f"{self.scope.name} has side effects and {why}, so it is in doubt and was not "
            f"repeated; check whether it acted (idempotency key {self.scope.idempotency_key})",
            code="in_doubt",
        )
        return Failure.of(self.scope.path, error)

    async def _fail(self, failure: Failure) -> StepFailed:
        status = failure.code if failure.code in ("timeout", "in_doubt") else "failed"
        self._end(status, error=failure.message, errorType=failure.error, code=failure.code)
        await self.writer.commit(self._record("failed", dumps(failure.to_dict())))
        return StepFailed(failure)

    def _emit(self, type: str, **data: Any) -> None:
        about = {"kind": self.step.kind, "name": self.scope.name, **(self.step.about or {}), **data}
        self.writer.event(type, self.scope.path, about)

    def _end(self, status: str, **data: Any) -> None:
        data = self.scope.notes | data
        if self.scope.usage is not None:
            data["usage"] = self.scope.usage.to_dict()
        duration = round(self.writer.elapsed_ms - self.began, 1)
        self._emit("step_end", status=status, durationMs=duration, attempts=self.attempts, **data)

    def _record(self, status: Any, value: str) -> Record:
        """A record that replaces another takes over what that one paid for."""
        usage = self.earlier_usage
        if self.scope.usage is not None:
            total = self.scope.usage
            if usage is not None:
                total = Usage.from_dict(json.loads(usage))
                total.add(self.scope.usage)
            usage = dumps(total.to_dict())
        stamp = f"{self.digest} {self.step.version}" if self.step.version else self.digest
        return Record(self.scope.path, status, stamp, value, usage)
