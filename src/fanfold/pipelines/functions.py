"""`@step`: a plain function whose body does run."""

import inspect
import time
import warnings
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import contextmanager
from functools import cached_property, partial, update_wrapper
from inspect import Parameter
from typing import Any, get_args, get_origin, overload

from pydantic.errors import PydanticUserError

from fanfold.engine import event_types
from fanfold.engine.codec import KEYED, Codec, codec_for, describe
from fanfold.engine.collector import Collector
from fanfold.engine.errors import StepError
from fanfold.engine.nested_calls import call_nested
from fanfold.engine.retry import RetryPolicy
from fanfold.engine.runnable import tool_context
from fanfold.engine.scope import Scope
from fanfold.engine.side_effects import Action
from fanfold.engine.step import Step, with_first_credentials
from fanfold.pipelines.base_step import BaseStep, StepCall, return_type
from fanfold.pipelines.errors import PipelineFailure
from fanfold.pipelines.inner_calls import InnerCalls, Try, current_try
from fanfold.pipelines.input_losses import Loss
from fanfold.pipelines.inputs import Unrestored
from fanfold.pipelines.versions import differs, version_of
from fanfold.tools.signature import is_context, signature_of

_ITERATORS = (Iterable, Iterator, Generator, AsyncIterable, AsyncIterator, AsyncGenerator)


class FunctionStep(BaseStep):
    """The node that `@step` makes of a function.

    Calling it calls the function: as a step of the run, if that is from a step's body, and
    otherwise outside any.
    """

    _kind = "step"

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        side_effects: bool = False,
        idempotent: bool = False,
        timeout: float | None = None,
        retry: int | RetryPolicy | None = None,
        fallback: BaseStep | None = None,
    ) -> None:
        if not callable(fn) or not hasattr(fn, "__name__"):
            raise TypeError(f"@step expects a function, got {type(fn).__name__}")
        every = signature_of(fn).parameters.values()
        self._contexts = [each.name for each in every if is_context(each.annotation)]
        self._by_place = [each for each in every if each.kind is Parameter.POSITIONAL_ONLY]
        inputs = [
            each
            for each in every
            if each.name not in self._contexts
            and each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        ]
        super().__init__(fn.__name__, inputs, retry=retry, timeout=timeout, fallback=fallback)
        update_wrapper(self, fn, updated=())
        self.fn = fn
        self.side_effects = side_effects
        self.idempotent = idempotent
        self.description = inspect.cleandoc(fn.__doc__ or "")
        self._returns = return_type(fn, Any)
        self._version = version_of(fn)
        self._globals: Mapping[str, Any] = getattr(inspect.unwrap(fn), "__globals__", {})
        self._is_async = inspect.iscoroutinefunction(fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        caller = current_try()
        if caller is not None and (inputs := self._as_inputs(args, kwargs)) is not None:
            if self._is_async:
                return self._await_in(caller, inputs)
            if caller.can_block:
                with _own_error():
                    return caller.call(self, inputs, None).output
        if self.side_effects and not self.idempotent:
            return call_nested(self.name, partial(self.fn, *args, **kwargs))
        return self.fn(*args, **kwargs)

    async def _await_in(self, caller: Try, inputs: dict[str, Any]) -> Any:
        with _own_error():
            return (await caller.acall(self, inputs, None)).output

    def _as_inputs(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """None for a call that cannot be a step: it is lazy, or has arguments with no names."""
        given = inspect.signature(self.fn).bind_partial(*args, **kwargs).arguments
        inputs = {name: value for name, value in given.items() if name not in self._contexts}
        lazy = any(isinstance(each, Iterator | AsyncIterator) for each in inputs.values())
        named = inputs.keys() <= self._parameters.keys()
        return inputs if named and not (lazy or inspect.isasyncgenfunction(self.fn)) else None

    @property
    def _acts(self) -> bool:
        return self.side_effects or super()._acts

    def __repr__(self) -> str:
        return f"FunctionStep({self.name!r})"

    @cached_property
    def _codec(self) -> Codec[Any]:
        returns = self._returns
        if get_origin(returns) in _ITERATORS or returns in _ITERATORS:
            returns = list[next(iter(get_args(returns)), Any)]  # type: ignore[misc]
        try:
            return codec_for(returns, keep_keys=True)
        except PydanticUserError:  # storing the result then fails, and names the step and type
            return KEYED

    async def _step(self, scope: Scope, call: StepCall) -> Any:
        repeatable = self.idempotent or not self.side_effects
        inner = InnerCalls(
            scope,
            call.flow,
            call.retry.max_attempts,
            repeatable=repeatable,
            namespaces=partial(self._namespaces, scope, call.inputs),
        )

        def body() -> Awaitable[Any]:
            limit = scope.run.rules.limits.step_result_bytes
            collector = Collector(self.name, "step_result_bytes", limit)
            return collector.result_of(self._bind(scope, call), is_async=self._is_async)

        async def attempt(_: Scope) -> Any:
            call.trace.attempts += 1
            began = time.perf_counter()
            result = await inner.attempt(body)
            call.trace.duration_ms = round((time.perf_counter() - began) * 1000, 1)
            return result

        step = Step(
            "step",
            scope.run.writer.with_files(self._codec, scope.run.rules.limits),
            call.retry,
            call.timeout,
            side_effects=self.side_effects,
            idempotent=self.idempotent,
            action=Action(self.name, call.inputs) if self.side_effects else None,
            replay_failure=call.replay_failure,
            version=self._version,
        )
        attempts = call.trace.attempts
        result = await step.run(scope, attempt, call.inputs)
        if call.trace.attempts == attempts:
            self._report_if_changed(scope, call.flow.session.changed)
        return result

    def _namespaces(self, scope: Scope, inputs: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """An inner step's path tells which objects it has. Any other's goes by their text."""
        if scope.recent is None:
            inputs = {
                with_first_credentials(scope, describe([name, each])): each
                for name, each in inputs.items()
            }
        return [self._globals, inputs]

    def _report_if_changed(self, scope: Scope, reported: set[str]) -> None:
        record = scope.run.claim.records.get(scope.path)
        if record and self.name not in reported and differs(record.version, self._version):
            reported.add(self.name)
            scope.emit(event_types.step_changed, name=self.name)
            warnings.warn(
                f"the code of {self.name} has changed since it ran in run {scope.run.id}, which "
                "keeps its stored result; to run it again, use a new run id, or rename it and "
                "resume with allow_changes",
                stacklevel=1,
            )

    def _bind(self, scope: Scope, call: StepCall) -> Callable[[], Any]:
        """As a fallback, it may be given inputs under the names that another step uses."""
        inputs = call.inputs
        if len(inputs) == len(self._parameters) == 1:
            inputs = dict(zip(self._parameters, inputs.values(), strict=True))
        arguments = {name: tool_context(scope) for name in self._contexts}
        for name, parameter in self._parameters.items():
            if name in inputs:
                arguments[name] = inputs[name]
            elif parameter.default is Parameter.empty:
                raise _bad_input(f"{self.name} needs `{name}`; pass {name}= to run()")
            loss = call.flow.session.losses.get(id(value := inputs.get(name)))
            if isinstance(value, Unrestored) and parameter.annotation is not str:
                loss = Loss(value.name)
            if loss is not None:
                raise loss.error
        by_place = [arguments.pop(each.name, each.default) for each in self._by_place]
        return partial(self.fn, *by_place, **arguments)


@overload
def step(fn: Callable[..., Any], /) -> FunctionStep: ...
@overload
def step(
    *,
    side_effects: bool = False,
    idempotent: bool = False,
    timeout: float | None = None,
    retry: int | RetryPolicy | None = None,
    fallback: BaseStep | None = None,
) -> Callable[[Callable[..., Any]], FunctionStep]: ...
def step(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a step of a function. One that is not async runs in a thread.

    Its result is stored as JSON and restored to its return type. With `side_effects` it gets
    one attempt, and is not repeated while in doubt, unless it is also `idempotent`. A parameter
    typed `ToolContext` carries an idempotency key. The other options are those of `@agent`.
    """
    return partial(FunctionStep, **options) if fn is None else FunctionStep(fn, **options)


@contextmanager
def _own_error() -> Iterator[None]:
    """A function that is called as one raises what its body did."""
    try:
        yield
    except PipelineFailure as failure:
        raise failure.cause from failure.cause.__cause__


def _bad_input(message: str) -> StepError:
    return StepError(message, code="bad_input", permanent=True)
