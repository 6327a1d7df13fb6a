"""A node that does work of its own: how it finds its inputs, falls back and is traced."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, ClassVar, get_type_hints

from fanfold.engine.codec import describe
from fanfold.engine.errors import StepError
from fanfold.engine.outcomes import Failure, StepFailed
from fanfold.engine.reminders import reminder
from fanfold.engine.retry import RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.pipelines.composition import Composable
from fanfold.pipelines.errors import failed_at
from fanfold.pipelines.flow import NOTHING, Flow
from fanfold.pipelines.nodes import Node, Shape
from fanfold.pipelines.options import retry_policy, seconds
from fanfold.pipelines.results import AgentTrace
from fanfold.tools.errors import refuse_lost_credential


@dataclass(slots=True)
class StepCall:
    """One call of a step. `trace` is shared with its fallbacks.

    `reminder` tells a fallback what those before it did.
    """

    flow: Flow
    inputs: dict[str, Any]
    trace: AgentTrace
    retry: RetryPolicy
    timeout: float
    replay_failure: bool | None
    reminder: str = ""


class BaseStep(Composable):
    DEFAULT_TIMEOUT: ClassVar[float] = 30.0
    DEFAULT_RETRY: ClassVar[RetryPolicy] = RetryPolicy()

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        *,
        retry: int | RetryPolicy | None = None,
        timeout: float | None = None,
        fallback: "BaseStep | None" = None,
    ) -> None:
        if fallback is not None and not isinstance(fallback, BaseStep):
            raise TypeError(f"the fallback of {name} must be an @agent or a @step: {fallback!r}")
        self.name = name
        self.retry = retry_policy(retry)
        self.timeout = seconds(timeout)
        self.fallback = fallback
        self._parameters = {each.name: each for each in parameters}
        self._by_name_only: Sequence[Parameter] = ()

    @property
    def param_names(self) -> list[str]:
        return list(self._parameters)

    @abstractmethod
    async def _step(self, scope: Scope, call: StepCall) -> Any:
        """Take its one step, adding to the trace at each attempt. Raises `StepFailed`."""

    async def _execute(self, scope: Scope, flow: Flow) -> Any:
        trace = AgentTrace(self.name, "ok", 0.0, attempts=0)
        if outermost := not scope.node and scope.run.claim.spec.kind == "pipeline":
            scope.node = scope.path
        try:
            inputs = self._inputs(flow)
            if scope.run.claim.previous is not None:  # only what was stored can have lost one
                _require_credentials(scope, inputs)
            output = await self._answer(scope, flow, inputs, trace)
        except StepFailed as exc:
            trace.status, trace.error = "failed", exc.failure.message
            _keep(trace, flow)
            error = failed_at(scope.run.id, self.name, exc.failure)
            raise error from error.cause
        if outermost:
            scope.side_effects.finished(scope)
        _keep(trace, flow)
        return output

    async def _answer(
        self, scope: Scope, flow: Flow, inputs: dict[str, Any], trace: AgentTrace, told: str = ""
    ) -> Any:
        call = StepCall(
            flow,
            inputs,
            trace,
            self.retry or flow.retry or self.DEFAULT_RETRY,
            self.timeout or flow.timeout or self.DEFAULT_TIMEOUT,
            self._fell_back(scope) or flow.replay_failure,
            told,
        )
        try:
            return await self._step(scope, call)
        except StepFailed as exc:
            doubted = exc.failure.code == "in_doubt" or scope.side_effects.doubted(scope)
            if self.fallback is None or (doubted and not self._fell_back(scope)):
                raise
            failure = exc.failure
        finally:
            if scope.usage is not None:
                trace.input_tokens += scope.usage.input_tokens
                trace.output_tokens += scope.usage.output_tokens
        return await self.fallback._stand_in(scope, call, failure)

    async def _stand_in(self, scope: Scope, primary: StepCall, failure: Failure) -> Any:
        trace = primary.trace
        attempts = trace.attempts
        own = scope.child(self.name)
        mine = scope.side_effects.under(own)
        done = [
            each
            for each in scope.side_effects.under(scope)
            if each.status == "unreported" and each not in mine
        ]
        told = [primary.reminder, (await reminder(scope.next("reminder"), done)).text]
        try:
            return await self._answer(
                own, primary.flow, primary.inputs, trace, "\n\n".join(filter(None, told))
            )
        finally:
            trace.attempts = attempts or trace.attempts
            trace.error = f"primary failed, fell back: {failure.message}"

    def _fell_back(self, scope: Scope) -> bool:
        """Whether a fallback answered in an earlier execution. If so, that answer stands."""
        if self.fallback is None:
            return False
        scope = scope.child(self.fallback.name)
        record = scope.record
        return record is not None and (record.status == "ok" or self.fallback._fell_back(scope))

    def _inputs(self, flow: Flow) -> dict[str, Any]:
        find = flow.sole if len(self._parameters) == 1 else flow.named
        inputs = {}
        for parameter in (*self._parameters.values(), *self._by_name_only):
            name = parameter.name
            if (value := (find if name in self._parameters else flow.named)(name)) is not NOTHING:
                inputs[name] = value
            elif parameter.default is Parameter.empty:
                warnings.warn(
                    f"{self.name} gets no value for `{name}`: no earlier step has that name, and "
                    f"run() was not given {name}=",
                    stacklevel=1,
                )
        return inputs

    def _wanted(self, known: set[str], *, fed: bool) -> dict[str, Parameter]:
        takes_previous = fed and len(self._parameters) == 1
        unknown = () if takes_previous else self._parameters.keys() - known - {"run_id"}
        known.add(self.name)
        return {name: each for name, each in self._parameters.items() if name in unknown}

    @property
    def _parts(self) -> Sequence[Node]:
        return () if self.fallback is None else (self.fallback,)

    def _shape(self) -> Shape:
        return super()._shape() | {"inputs": self.param_names}


def _require_credentials(scope: Scope, inputs: dict[str, Any]) -> None:
    try:
        refuse_lost_credential(describe(inputs))
    except StepError as error:
        raise StepFailed(Failure.of(scope.path, error)) from None


def _keep(trace: AgentTrace, flow: Flow) -> None:
    if trace.attempts:  # otherwise it was replayed
        flow.session.traces.append(trace)


def return_type(fn: Callable[..., Any], default: Any) -> Any:
    def holder() -> None: ...

    holder.__annotations__ = {"return": getattr(fn, "__annotations__", {}).get("return", default)}
    inner = getattr(fn, "__wrapped__", fn)
    try:
        return get_type_hints(holder, getattr(inner, "__globals__", {}))["return"]
    except NameError as exc:
        raise TypeError(
            f"the return type of {fn.__name__} cannot be resolved: {exc}; "
            "define or import it at the top of the module"
        ) from None
