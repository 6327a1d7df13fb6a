"""Agents, steps and pipelines that are called from a step's body, as steps of its run.

A call is known by its callee, its inputs and their occurrence, so its path does not depend on the
order in which the body's tasks come to their calls.
"""

import asyncio
import json
import time
import warnings
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from fanfold.engine.codec import describe, digest
from fanfold.engine.errors import RunAborted, StepError, Suspended
from fanfold.engine.journal import Record, SideEffect
from fanfold.engine.scope import Scope
from fanfold.engine.step import ADDRESS, with_first_credentials
from fanfold.engine.usage import Usage
from fanfold.pipelines.errors import PipelineFailure
from fanfold.pipelines.flow import Flow
from fanfold.pipelines.handled_failures import HandledFailures
from fanfold.pipelines.inputs import listed
from fanfold.pipelines.nodes import Node
from fanfold.pipelines.object_states import has_unnamed, state_of
from fanfold.pipelines.occurrences import Occurrences
from fanfold.pipelines.results import RunResult
from fanfold.pipelines.retakes import FinishedCall, Retakes, suspects

_GRACE_SECONDS = 2.0
"""For the body's other tasks to come to the side effects that they had in an earlier try."""


class _Unwind(BaseException):
    """Ends a body whose try cannot go on. Not an Exception, so that its `except` lets it pass."""


class _Diverged(Exception):
    """Fresh answers have led the body away from a side effect that it has had."""


@dataclass(slots=True)
class InnerCall:
    """A call made from a step's body.

    `after` is the key of the call that its task or thread made before it.
    """

    node: Node
    inputs: Mapping[str, Any]
    timeout: float | None
    after: str | None
    key: str | None = None


_LAST_CALL: ContextVar[InnerCall | None] = ContextVar("fanfold_last_call", default=None)


class InnerCalls:
    """The inner calls of the step at `scope`, through all of its `attempts`.

    `namespaces` gives the objects that its body has by name. A later one beats an earlier.
    """

    def __init__(
        self,
        scope: Scope,
        flow: Flow,
        attempts: int,
        *,
        repeatable: bool,
        namespaces: Callable[[], Sequence[Mapping[str, Any]]] = tuple,
    ) -> None:
        self.scope, self.flow, self.repeatable = scope, flow, repeatable
        self._find_namespaces = namespaces
        self.may_diverge = flow.session.allow_changes
        self.records: dict[str, dict[str, Record]] = defaultdict(dict)
        self._attempts_left = attempts if repeatable else 1
        self._failed: Try | None = None
        self._resumes_a_failure = (record := scope.record) is not None and record.status == "failed"

    @cached_property
    def namespaces(self) -> Sequence[Mapping[str, Any]]:
        return self._find_namespaces()

    @cached_property
    def notes(self) -> Scope:
        """The scope that records which call is which, and which of their outcomes count."""
        notes = self.scope.child("calls")
        notes.recent = {} if notes.recent is None else notes.recent
        return notes

    @cached_property
    def retakes(self) -> Retakes:
        return Retakes(self.notes)

    async def attempt(self, body: Callable[[], Awaitable[Any]]) -> Any:
        """Run the body. After a failure, the answers that may have caused it are asked afresh."""
        self._attempts_left -= 1
        if self._failed is not None:
            self._failed.release_failures()
            self._retake(self._failed)
        while True:
            trial = self._failed = Try(self)
            try:
                result = await trial.run(body)
            except _Diverged:
                self.retakes.take_back(self.retakes.retaken(trial.keys))
            except RunAborted as halt:
                if self.repeatable or type(halt) is not Suspended:
                    raise
                raise StepError(
                    f"{self.scope.name} has side effects, so it cannot start again after an ask; "
                    "move the side effects to a step that it calls",
                    may_have_acted=True,
                ) from None
            except Exception as error:
                trial.error, only_try = error, self._resumes_a_failure and not self._attempts_left
                trial.release_failures()
                # A mended body gets the stored answers first. That must not be its only try.
                if not (only_try and self.repeatable and self._retake(trial)):
                    raise
            else:
                self._failed = None  # or a cycle would keep the step's objects until a collection
                return result
            finally:
                self._resumes_a_failure = self.may_diverge = False

    def _retake(self, failed: "Try") -> bool:
        if not failed.rounds or failed.error in failed.errors_of_models or failed.met_a_copy:
            return False
        acted = failed.side_effects()
        keys = suspects(failed.rounds, widely=self._attempts_left <= 0)
        return self.retakes.retake(k for k in keys if self.retakes.name_of(k) not in acted)


class Try:
    """One run of a body. `call` and `acall` serve any thread, and the rest the run's loop."""

    def __init__(self, calls: InnerCalls) -> None:
        self._calls, self._scope = calls, calls.scope
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._under_way = 0
        self._ended = False
        self._halt: BaseException | None = None
        self.returned = False
        self.keys: list[str] = []
        self.rounds: list[list[FinishedCall]] = []
        self.error: BaseException | None = None
        self.errors_of_models: list[BaseException] = []

    async def run(self, body: Callable[[], Awaitable[Any]]) -> Any:
        """Run a step's body. No inner call outlives it.

        A pause or an abort is raised even if the body has caught it.
        """
        token, last = CURRENT_TRY.set(self), _LAST_CALL.set(None)
        try:
            result = await body()
        except BaseException as error:
            await self._end(cancel=not isinstance(error, Exception | _Unwind))
            raise
        finally:
            self._ended = True
            CURRENT_TRY.reset(token)
            _LAST_CALL.reset(last)
        await self._end()
        if self.keys and self._unclaimed and self._calls.retakes.retaken(self.keys):
            raise _Diverged
        self.returned = True
        return result

    @property
    def can_block(self) -> bool:
        """False on the run's own loop, which has to go on serving the call."""
        with suppress(RuntimeError):
            return asyncio.get_running_loop() is not self._loop
        return True

    def call(self, node: Node, inputs: Mapping[str, Any], timeout: float | None) -> RunResult:
        return self._submit(node, inputs, timeout).result()

    async def acall(
        self, node: Node, inputs: Mapping[str, Any], timeout: float | None
    ) -> RunResult:
        return await asyncio.wrap_future(self._submit(node, inputs, timeout))

    def side_effects(self) -> dict[str, list[SideEffect]]:
        """The side effects that the step's calls have had or may have had, by the name of each
        call.
        """
        scope, by_call = self._scope, defaultdict(list)
        for each in scope.side_effects.under(scope):
            if each.path != scope.path and each.status != "not_done":
                by_call[each.path[len(scope.path) + 1 :].partition("/")[0]].append(each)
        return by_call

    @property
    def met_a_copy(self) -> bool:
        """Whether it failed on the copy of an exception, and so on no answer."""
        return self._failures.is_about_a_copy(self.error)

    def release_failures(self) -> None:
        if self.keys:
            self._failures.release(self.error, self.side_effects())

    @cached_property
    def _failures(self) -> HandledFailures:
        return HandledFailures(self._calls.notes)

    @cached_property
    def _occurrences(self) -> Occurrences:
        return Occurrences(self._calls.notes)

    @cached_property
    def _unclaimed(self) -> dict[str, list[SideEffect]]:
        """The side effects of earlier tries that this one has yet to come to."""
        return self.side_effects()

    @cached_property
    def _claimed(self) -> asyncio.Event:
        return asyncio.Event()

    def _submit(
        self, node: Node, inputs: Mapping[str, Any], timeout: float | None
    ) -> Future[RunResult]:
        if self._ended:
            raise _Unwind
        future: Future[RunResult] = Future()
        before = _LAST_CALL.get()
        _LAST_CALL.set(call := InnerCall(node, inputs, timeout, before.key if before else None))

        def start() -> None:
            if self._ended or self._halt is not None:
                with suppress(InvalidStateError):
                    future.set_exception(_Unwind())
                return
            task = self._loop.create_task(self._serve(future, call))
            self._tasks.add(task)
            task.add_done_callback(end)
            future.add_done_callback(partial(cancel_with_caller, task))

        def end(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            with suppress(InvalidStateError):  # it has its result, or its caller has left
                future.set_exception(_Unwind())

        def cancel_with_caller(task: asyncio.Task[None], _: object) -> None:
            if future.cancelled():
                self._loop.call_soon_threadsafe(task.cancel)

        if self.can_block:
            self._loop.call_soon_threadsafe(start)
        else:
            start()
        return future

    async def _serve(self, future: Future[RunResult], call: InnerCall) -> None:
        CURRENT_TRY.set(None)
        if not self._under_way:
            self.rounds.append([])
        self._occurrences.overlapped |= bool(self._under_way)
        self._under_way += 1
        try:
            result = await self._execute(call)
        except (RunAborted, _Diverged) as halt:
            self._halt = self._halt or halt
        except Exception as error:
            if isinstance(error, PipelineFailure) and _asks_a_model(call.node, error.node_name):
                self.errors_of_models.append(error)
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(result)
        finally:
            self._under_way -= 1

    async def _execute(self, call: InnerCall) -> RunResult:
        scope, outer, began = self._scope, self._calls.flow, time.perf_counter()
        node, inputs = call.node, listed(call.node, call.inputs, scope.run.rules.limits.map_items)
        given = with_first_credentials(scope, describe(sorted(inputs.items())))
        if state := state_of(inputs, *self._calls.namespaces):
            given = ADDRESS.sub("", given)
        callee = f"{node._segment}@{digest([node._shape(), given, state])[:12]}"
        key = call.key = self._occurrences.key_for(callee, call.after)
        self.keys.append(key)
        place = scope.child(name := self._calls.retakes.name_of(key))
        self._failures.went_on(name)
        place.name = node._segment
        place.recent = self._calls.records[place.path] if scope.recent is None else scope.recent
        is_new = scope.run.claim.previous and place.record is None and node._kind == "step"
        if is_new and state and has_unnamed(inputs, *self._calls.namespaces):
            warnings.warn(
                f"{scope.name} gives {node.name} an object, and is run again after a stop. The "
                "call is made anew unless all of its state is unchanged; pass data instead",
                stacklevel=1,
            )
        session = replace(
            outer.session,
            inputs=inputs,
            checkpoint=None,
            distribute=None,
            traces=[],
            has_failures=False,
        )
        flow = Flow(session, outer.retry, call.timeout or outer.timeout, in_map=outer.in_map)
        try:
            with scope.waiting():
                earlier = await self._claim(place, node)
                output = await self._failures.replaying(name, partial(node._execute, place, flow))
        except PipelineFailure as error:
            alone = not any(path.startswith(f"{place.path}/") for path in place.recent)
            is_free = alone and node._kind == "step" and not (node._acts or node._parts)
            self._failures.raised(name, error, is_free=is_free)
            raise
        finally:
            outer.session.traces += session.traces
            outer.session.has_failures |= session.has_failures
        for each in earlier:  # it has been heard of again, so the same call would be a new one
            if each.status == "unreported":
                scope.side_effects.mark(each, "done", each.result)
        if any(each._kind == "ask" for each in node._walk()):
            self.rounds = [[]]  # what a person has judged is not asked for afresh
        else:
            self.rounds[-1].append(FinishedCall(key, _asks_a_model(node)))
        usage, elapsed = _usage_under(place), (time.perf_counter() - began) * 1000
        tokens = usage.input_tokens + usage.output_tokens
        return RunResult(scope.run.id, output, elapsed, tokens, session.traces, [], usage.to_dict())

    async def _claim(self, place: Scope, node: Node) -> list[SideEffect]:
        """The side effects that this call had before. A new call may not take another's place."""
        if own := self._unclaimed.pop(place.path.rpartition("/")[2], None):
            self._claimed.set()
            return own

        def rivals() -> list[str]:
            callees = (name.rpartition("@")[0] for name in self._unclaimed)
            return [each for each in callees if each == place.name or node._acts]

        if not rivals() or self._calls.may_diverge or _has_records(place):
            return []
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                while rivals():
                    self._claimed.clear()
                    await self._claimed.wait()
        if not rivals():
            return []
        if self._calls.retakes.retaken(self.keys):
            raise _Diverged
        self._halt = StepError(
            f"{self._scope.name} has called {rivals()[0]} before, which has side effects, and now "
            f"calls {place.name} with other inputs. Make whatever varies, such as a time or an id, "
            "in a @step of its own; to make this call too, resume with allow_changes",
            code="diverged",
            permanent=True,
        )
        raise _Diverged

    async def _end(self, *, cancel: bool = False) -> None:
        """The calls under way finish, and are stored, unless the step itself is being stopped."""
        self._ended = True
        try:
            if self._tasks and not cancel:
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)
        if self._halt is not None and not cancel:
            raise self._halt from None


CURRENT_TRY: ContextVar[Try | None] = ContextVar("fanfold_try", default=None)
"""Set in the body of a step, and in the tasks that it starts."""


def current_try() -> Try | None:
    """The running try, or None outside any step, as in a task that a step has left behind."""
    trial = CURRENT_TRY.get()
    return None if trial is None or trial.returned else trial


def _asks_a_model(node: Node, name: str | None = None) -> bool:
    return any(each._kind == "agent" and name in (None, each.name) for each in node._walk())


def _has_records(place: Scope) -> bool:
    """Whether an earlier try came to this call too."""
    paths = (*(place.recent or ()), *place.run.claim.records)
    return any(f"{path}/".startswith(f"{place.path}/") for path in paths)


def _usage_under(place: Scope) -> Usage:
    total, records = Usage(), {place.path: place.record} | (place.recent or {})
    for path, record in records.items():
        if record and record.usage and f"{path}/".startswith(f"{place.path}/"):
            total.add(Usage.from_dict(json.loads(record.usage)))
    return total
