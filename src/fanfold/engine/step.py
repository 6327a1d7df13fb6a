"""A step: paid or effectful work that is tried, timed, recorded and never done twice."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar, Unpack

from fanfold.engine import event_types
from fanfold.engine.clock import Clock
from fanfold.engine.codec import PLAIN, Codec, describe, digest_of_json, dumps, loads_dumped
from fanfold.engine.errors import (
    UNANSWERED,
    ChangedRun,
    LimitExceeded,
    RunAborted,
    StepError,
    StepTimeout,
    Suspended,
)
from fanfold.engine.event_types import Fields, StepAbout, StepEventType, StepNotes
from fanfold.engine.issued_tokens import keep_given
from fanfold.engine.journal import Record, SideEffect
from fanfold.engine.lost_answers import may_have_acted
from fanfold.engine.nested_calls import Body
from fanfold.engine.outcomes import Failure, StepFailed, owning_cancellation
from fanfold.engine.retry import ONCE, Retry
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.side_effects import Action
from fanfold.engine.usage import Usage

T = TypeVar("T")

# A longer `Retry-After` ends the attempts: sleeping through it would look like a hang.
MAX_RETRY_AFTER = 120.0
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_OF_USERS_CODE = ("step", "tool")
_OF_A_PIPELINE = ("step", "agent", "ask")


class Step(NamedTuple, Generic[T]):
    """A kind of work, with its retry, timeout and replay options.

    `timeout` is in seconds per attempt and stands still during `Scope.waiting`; `deadline` is a
    time on the loop's clock. A step with `side_effects` is recorded before it starts, and unless
    it is `idempotent` it gets one attempt; if it `retries_refusals`, one that may have acted.
    With an `action`, it is also remembered among the `SideEffects` of its conversation or run.
    `replay_failure` overrides the run's rule.
    `fallback` answers in the step's place once its attempts are spent. `about` is added to
    each of its events. `version` is recorded with it, and has no bearing on a replay.
    """

    kind: str
    codec: Codec[T] = PLAIN
    retry: Retry = ONCE
    timeout: float | None = None
    deadline: float | None = None
    side_effects: bool = False
    idempotent: bool = False
    retries_refusals: bool = False
    action: Action | None = None
    replay_failure: bool | None = None
    fallback: Callable[[Scope, Failure], Awaitable[T]] | None = None
    about: StepAbout | None = None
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
        if scope.run.rules.on_change == "rerun":
            scope.run.reached.add(scope.path)
        written = describe(inputs)
        if self.kind in _OF_A_PIPELINE:
            keep_given(written, scope.run.credentials_of_items)
        execution, record = _Execution(self, scope, inputs_digest(scope, written)), scope.record
        if record is not None and (replayed := await execution.replay(record)) is not None:
            return replayed[0]
        if self.action is not None and (reused := await execution.recall(record)) is not None:
            return reused[0]
        if self.action is not None and not self.action.may_act:
            error = StepError(f"{scope.name} was not approved", code="unconfirmed")
            raise StepFailed(Failure.of(scope.path, error, 0))
        return await execution.perform(work)


class _Execution(Generic[T]):
    __slots__ = (
        "attempts",
        "began",
        "call",
        "digest",
        "earlier_usage",
        "may_have_acted",
        "scope",
        "step",
        "writer",
    )

    def __init__(self, step: Step[T], scope: Scope, digest: str) -> None:
        self.step = step
        self.scope = scope
        self.digest = digest
        self.writer = scope.run.writer
        self.began = self.writer.elapsed_ms
        self.attempts = 0
        self.earlier_usage: str | None = None
        self.call: SideEffect | None = None
        self.may_have_acted = False

    async def replay(self, record: Record) -> tuple[T] | None:
        """Return the recorded result, or None if the step has to run."""
        step, rules = self.step, self.scope.run.rules
        self.earlier_usage = record.usage
        self.scope.side_effects.reached(self.scope)
        changed = record.inputs_digest != self.digest
        if changed and rules.on_change == "refuse" and record.status != "failed":
            raise ChangedRun(
                f"step {self.scope.path} of run {self.scope.run.id} has other inputs or another "
                "prompt than when it ran; pass allow_changes=True to run the changed steps again"
            )
        if changed and rules.on_change == "doubt" and step.side_effects:
            raise await self._fail(self._in_doubt("ran before with other inputs"))
        if record.status == "started" and not step.repeatable and step.action is None:
            raise await self._fail(self._in_doubt("was cut off before its result was stored"))
        if record.status == "ok" and not changed:
            try:
                return (step.codec.load(from_stored(record.value)),)
            except ValueError:  # its return type has changed, which is a change like any other
                return await self.replay(record._replace(digest=""))
        if record.status == "failed":
            failure = Failure(**json.loads(record.value))
            wanted = rules.replay_failures if step.replay_failure is None else step.replay_failure
            unsettled = is_unanswered(record) and not step.repeatable and step.action is None
            if unsettled or (wanted and not changed):
                if is_unanswered(record) and step.action and not step.repeatable:
                    failure = replace(failure, code="in_doubt")
                if failure.code == "in_doubt":
                    self.scope.side_effects.refused(self.scope)
                raise StepFailed(failure)
        return None

    async def recall(self, record: Record | None) -> tuple[T] | None:
        """Return the same call's result if that has acted, or None if this one is to be made."""
        step, scope, known = self.step, self.scope, self.scope.side_effects
        assert step.action is not None
        call = self.call = known.new(scope, step.action, time.time())
        unanswered = record is not None and is_unanswered(record)
        own = known.made_at(scope) if record is None or record.status != "ok" else None
        doubts = (
            [own]
            if own and own.status == "in_doubt"
            else known.in_doubt(call.fingerprint, self.digest)
        )
        if begun := next((each for each in doubts if each.result is not None), None):
            return (await self._reuse(begun),)  # the result names a task, whose end was not seen
        if step.action.in_words:
            doubts = doubts or known.in_doubt_of(call.tool)
        if own and own.status in ("done", "unreported") and own.fingerprint == call.fingerprint:
            return (await self._reuse(own),)
        differs = step.action.generated and any(d.arguments != call.arguments for d in doubts)
        if step.idempotent and not differs:
            if first := next((each for each in doubts if each.node == call.node), None):
                self.call, scope.key = call._replace(key=first.key, at=first.at), first.key
                self.may_have_acted = True
                return None
        elif doubts:
            first = doubts[0]
            if not first.path:  # an earlier release kept no more than its fingerprint
                known.mark(call._replace(key=first.key, at=first.at), "in_doubt")
            known.refused(scope)
            failure = self._in_doubt("may have acted already", first.key)
            raise await self._fail(failure if unanswered else replace(failure, attempts=0))
        elif unanswered and own is None:  # an earlier release kept only its record
            known.mark(call, "in_doubt")
            raise await self._fail(self._in_doubt("may have acted already"))
        same = known.unreported(call)
        return None if same is None else (await self._reuse(same),)

    async def _reuse(self, earlier: SideEffect) -> T:
        step, known = self.step, self.scope.side_effects
        assert step.action is not None and self.call is not None
        call = self.call._replace(key=earlier.key, at=earlier.at)
        text = earlier.result or dumps(step.action.presumed)
        try:
            value = step.codec.load(from_stored(text))
        except (TypeError, ValueError):
            known.mark(call, "in_doubt")
            why = "was settled as done, but with no result that fits its return type"
            raise await self._fail(self._in_doubt(why, call.key)) from None
        known.mark(call, "done", text)
        self._emit(event_types.step_start)
        self._end("ok", reused=earlier.key)
        await self.scope.commit(self._record("ok", text))
        return value

    async def perform(self, work: Callable[[Scope], Awaitable[T]]) -> T:
        call, known = self.call, self.scope.side_effects
        self._emit(event_types.step_start)
        try:
            if call is not None:
                known.mark(call, "started")
            if self.step.side_effects:
                await self.scope.commit(self._record("started", "null"))
            text, value = self._encode(await self._answer(work))
        except asyncio.CancelledError:
            if call is not None:
                known.mark(call, "in_doubt" if self.attempts or self.may_have_acted else "not_done")
            self._end("cancelled")
            raise
        except Suspended:
            self._end("waiting")
            if self.scope.usage is not None:  # for what its earlier attempts have cost
                await self.scope.commit(self._record("started", "null"))
            raise
        except RunAborted:
            raise
        except Exception as exc:
            failure = self._account_for(exc)
        else:
            if call is not None:
                known.finished(self.scope)
                known.mark(call, "done", text)
            self._end("ok")
            await self.scope.commit(self._record("ok", text))
            return value
        raise await self._fail(failure)

    def _account_for(self, exc: Exception) -> Failure:
        """Return the step's failure, which is `in_doubt` if it, or a call inside it, may have
        acted.
        """
        scope, known = self.scope, self.scope.side_effects
        failure = Failure.of(scope.path, exc, self.attempts)
        if self.call is not None and (self.may_have_acted or may_have_acted(exc)):
            known.mark(self.call, "in_doubt")
            if self.step.idempotent:
                return replace(failure, unanswered=True)
            doubt = self._in_doubt("may have acted").message
            return replace(failure, code="in_doubt", message=f"{failure.message}; {doubt}")
        if self.call is not None:
            known.forget(self.call)
        known.failed(scope)
        if failure.code == "in_doubt" or not known.doubted(scope):
            return failure
        why = f"{failure.message}; a call that it made is in doubt, as `fanfold doubts` shows"
        return replace(failure, code="in_doubt", message=why)

    async def _answer(self, work: Callable[[Scope], Awaitable[T]]) -> T:
        step = self.step
        body = Body(self.scope.name, step.side_effects)
        while True:
            self.attempts += 1
            try:
                with body if step.kind in _OF_USERS_CODE else nullcontext():
                    return await self._attempt(work)
            except RunAborted:
                raise
            except Exception as exc:
                self.may_have_acted |= body.acted or may_have_acted(exc)
                delay = self._delay_after(exc)
                if delay is None and step.fallback is None:
                    raise
                failure = Failure.of(self.scope.path, exc, self.attempts)
            if delay is None:
                assert step.fallback is not None
                self.scope.note(fellBack=failure.message)
                return await step.fallback(self.scope, failure)
            self._emit(
                event_types.step_retry,
                attempt=self.attempts,
                error=failure.message,
                delayMs=round(delay * 1000),
            )
            await asyncio.sleep(delay)

    async def _attempt(self, work: Callable[[Scope], Awaitable[T]]) -> T:
        step, scope = self.step, self.scope
        if step.side_effects and step.kind in _OF_USERS_CODE:
            work = partial(_in_own_task, work)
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
        """Return the seconds until the next attempt, or None if there is to be none."""
        retry = self.step.retry
        refused = self.step.retries_refusals and not self.may_have_acted
        if self.attempts >= retry.max_attempts or not (self.step.repeatable or refused):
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
            return to_stored(text), codec.load(loads_dumped(text))
        except (TypeError, ValueError, RecursionError) as exc:
            raise StepError(
                f"the result of {self.scope.name}, a {type(value).__name__}, cannot be stored: "
                f"{exc}. Return JSON data, or annotate a return type that Pydantic can serialise.",
                code="unstorable",
            ) from exc

    def _in_doubt(self, why: str, key: str | None = None) -> Failure:
        key = key or self.scope.idempotency_key
        listed = self.call is not None
        error = StepError(
            f"{self.scope.name} has side effects and {why}, so it is in doubt and was not "
            f"repeated; check whether it acted (idempotency key {key})"
            + (", and say so with `fanfold settle`" if listed else ""),
            code="in_doubt",
        )
        return Failure.of(self.scope.path, error)

    async def _fail(self, failure: Failure) -> StepFailed:
        status = failure.code if failure.code in ("timeout", "in_doubt") else "failed"
        self._end(status, error=failure.message, errorType=failure.error, code=failure.code)
        stored = failure.to_dict() | ({"unanswered": True} if failure.unanswered else {})
        await self.scope.commit(self._record("failed", dumps(stored)))
        return StepFailed(failure)

    def _emit(
        self, event: StepEventType[Fields], /, *_: Fields.args, **data: Fields.kwargs
    ) -> None:
        about = {"kind": self.step.kind, "name": self.scope.name, **(self.step.about or {}), **data}
        self.writer.event(event.name, self.scope.path, about)

    def _end(self, status: str, **data: Unpack[StepNotes]) -> None:
        data = self.scope.notes | data
        if self.scope.usage is not None:
            data["usage"] = self.scope.usage.to_dict()
        duration = round(self.writer.elapsed_ms - self.began, 1)
        self._emit(
            event_types.step_end, status=status, durationMs=duration, attempts=self.attempts, **data
        )

    def _record(self, status: Any, value: str) -> Record:
        """Build the step's record.

        A record that replaces another takes over what that one paid for.
        """
        usage = self.earlier_usage
        if self.scope.usage is not None:
            total = self.scope.usage
            if usage is not None:
                total = Usage.from_dict(json.loads(usage))
                total.add(self.scope.usage)
            usage = dumps(total.to_dict())
        stamp = f"{self.digest} {self.step.version}" if self.step.version else self.digest
        return Record(self.scope.path, status, stamp, value, usage)


def inputs_digest(scope: Scope, written: str) -> str:
    """Digest a step's described inputs.

    Inside another step, its path tells which objects they are.
    """
    written = with_first_credentials(scope, written)
    return digest_of_json(written if scope.recent is None else ADDRESS.sub("", written))


def with_first_credentials(scope: Scope, written: str) -> str:
    """Put back each renewed credential's first value, so that renewal changes no digest."""
    for fresh, first in scope.run.renewed.items():
        written = written.replace(dumps(fresh)[1:-1], dumps(first)[1:-1])
    return written


def is_unanswered(record: Record) -> bool:
    """Whether this is the record of a call that was made, and did not say how it went."""
    if record.status != "failed":
        return record.status == "started"
    failure = Failure(**json.loads(record.value))
    return failure.code in UNANSWERED and failure.attempts > 0


async def _in_own_task(work: Callable[[Scope], Awaitable[T]], scope: Scope) -> T:
    """Run work in a task of its own.

    Work that cancels its own task, as a watchdog does, then fails alone and is in doubt.
    """

    async def run() -> T:
        return await owning_cancellation(work(scope))

    return await asyncio.create_task(run())
