"""Between the two front doors: an ABL agent as a step, and a pipeline as an ABL tool."""

from collections.abc import Mapping
from inspect import Parameter
from typing import Any

from fanfold.engine.errors import StepError
from fanfold.engine.runnable import Runnable
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.models.registry import Models
from fanfold.pipelines.attachments import attachments
from fanfold.pipelines.base_step import BaseStep, StepCall
from fanfold.pipelines.composition import Composable
from fanfold.pipelines.flow import HOST, Host
from fanfold.pipelines.results import plain
from fanfold.settings import Settings


def as_node(runnable: Runnable) -> Composable:
    """A step that invokes `runnable` with JSON data, and whose output is JSON data."""
    return runnable if isinstance(runnable, Composable) else _Guest(runnable)


def with_models(node: Composable, models: Models, settings: Settings | None = None) -> Runnable:
    """`node` with a project's models and settings, in place of those of `configure()`."""
    return _Hosted(node, Host(settings or Settings(), models))


class _Guest(BaseStep):
    """Its own steps are retried, so it gets one attempt, and only a timeout that was asked for."""

    _kind = "agent"

    def __init__(self, runnable: Runnable) -> None:
        names = runnable.param_names
        parameters = [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in names]
        super().__init__(runnable.name, parameters)
        self.description = getattr(runnable, "description", "")
        self._runnable = runnable

    def __repr__(self) -> str:
        return f"<step {self.name}>"

    async def _step(self, scope: Scope, call: StepCall) -> Any:
        inputs = {name: plain(value) for name, value in call.inputs.items()}

        async def attempt(scope: Scope) -> Any:
            call.trace.attempts += 1
            if attachments(self.name, call.inputs):
                why = f"{self.name} takes only JSON data; have an @agent read the File first"
                raise StepError(why, code="bad_input", permanent=True)
            began = scope.run.writer.elapsed_ms
            output = await self._runnable.invoke(scope.child(self.name), inputs)
            call.trace.duration_ms = round(scope.run.writer.elapsed_ms - began, 1)
            return output

        step: Step[Any] = Step(
            "agent", timeout=call.flow.timeout, replay_failure=call.replay_failure
        )
        return await step.run(scope, attempt, inputs)


class _Hosted:
    def __init__(self, node: Composable, host: Host) -> None:
        self.name = node.name
        self.param_names = node.param_names
        self.description = node.description
        self.signature = node.signature
        self._node = node
        self._host = host

    async def invoke(self, scope: Scope, inputs: Mapping[str, Any]) -> Any:
        token = HOST.set(self._host)
        try:
            return await self._node.invoke(scope, inputs)
        finally:
            HOST.reset(token)
