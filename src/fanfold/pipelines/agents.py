"""`@agent`: a function whose docstring is a prompt and whose annotations are a contract."""

import inspect
import time
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from inspect import Parameter
from typing import Any, overload

from pydantic.errors import PydanticUserError

from fanfold.engine.codec import digest
from fanfold.engine.errors import StepError
from fanfold.engine.file import File, reference
from fanfold.engine.retry import ONCE, RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.models.calls import TextOnce, ask
from fanfold.models.errors import require_whole
from fanfold.models.protocol import Message, Model, Prompt
from fanfold.models.schemas import in_words
from fanfold.pipelines.api import run
from fanfold.pipelines.attachments import attachments, refuse_paths
from fanfold.pipelines.base_step import BaseStep, StepCall, return_type
from fanfold.pipelines.custom_providers import Provider, ProviderModel
from fanfold.pipelines.errors import AgentOutputError
from fanfold.pipelines.flow import NOTHING, Host
from fanfold.pipelines.nodes import Shape
from fanfold.pipelines.prompts import Output, corrected, user_message
from fanfold.pipelines.tool_loop import AgentTools
from fanfold.tools.signature import signature_of

_TRACED_CHARS = 2000


class AgentNode(BaseStep):
    """The node that `@agent` makes of a function. Calling it runs it and returns its output."""

    _kind = "agent"

    def __init__(
        self,
        fn: Callable[..., Any],
        model: str | Model | None = None,
        *,
        prompt: str | None = None,
        timeout: float | None = None,
        retry: int | RetryPolicy | None = None,
        temperature: float | None = 0.7,
        max_tokens: int | None = None,
        tags: list[str] | None = None,
        fallback: BaseStep | None = None,
        provider: Provider | None = None,
        tools: Sequence[Any] = (),
    ) -> None:
        name = fn.__name__
        if tools and provider is not None:
            raise ValueError(f"{name}: a provider cannot call tools; name a model instead")
        every = _parameters(fn)
        annotated = [each for each in every if each.annotation is not Parameter.empty] or every
        super().__init__(name, annotated, retry=retry, timeout=timeout, fallback=fallback)
        self._by_name_only = [each for each in every if each not in annotated]
        update_wrapper(self, fn, updated=())
        self.fn = fn
        self.model = model
        self.prompt_override = prompt
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.tags = tags or []
        self.provider = provider
        self.docstring = self.description = inspect.cleandoc(fn.__doc__ or "")
        self.input_types = {
            name: each.annotation
            for name, each in self._parameters.items()
            if each.annotation is not Parameter.empty
        }
        self.output_type = return_type(fn, str)
        self._output = _output(name, self.output_type)
        self._toolbox = AgentTools(name, tools) if tools else None
        self._double: Callable[[], Any] | None = None

    def __call__(self, **inputs: Any) -> Any:
        return run(self, **inputs).output

    def __repr__(self) -> str:
        return f"AgentNode({self.name!r}, model={self.model!r})"

    async def _step(self, scope: Scope, call: StepCall) -> Any:
        host, trace = call.flow.session.host, call.trace
        model = self.model or host.settings.model
        stream = TextOnce(scope.text if scope.wants_text else None)
        parse = partial(self._output.parse, enforced=self.provider is None)
        output = NOTHING
        misfit: AgentOutputError | None = None

        async def attempt(scope: Scope) -> Any:
            nonlocal output, misfit
            trace.attempts += 1
            for loss in map(call.flow.session.losses.get, map(id, call.inputs.values())):
                if loss is not None and loss.shows:
                    raise loss.error
            files = attachments(self.name, call.inputs)
            refuse_paths(self.name, self.input_types, call.inputs)
            if self._double is not None:
                output = self._double()
                return output
            prompt, began = self._prompt(call, files), time.perf_counter()
            scope.note(input=_shown(prompt.messages[-1].text))
            if files:
                scope.note(files=[reference(file) for file in files])
            if self._toolbox is None:
                asked = corrected(prompt, misfit)
                reply = await ask(scope, self._model(host), asked, stream.attempt())
            else:
                known_as = self._stored_prompt(call, files)
                reply = await self._toolbox.converse(
                    scope, call, self._model(host), prompt, known_as, parse
                )
            elapsed = round((time.perf_counter() - began) * 1000, 1)
            trace.duration_ms = reply.extras.get("latency_ms", elapsed)
            scope.note(output=_shown(reply.text), finish=reply.finish)
            try:
                output = parse(require_whole(_name(model) or self.name, reply).text)
            except AgentOutputError as error:
                misfit = error if self.provider is None else None
                raise
            return output

        # With tools, each model call is a step of its own, which is what gets retried and timed.
        single = self._toolbox is None or self._double is not None
        step = Step(
            "agent",
            self._output.codec,
            call.retry if single else ONCE,
            call.timeout if single else None,
            replay_failure=call.replay_failure,
            about={"model": _name(model)},
        )
        if self.tags:
            scope.note(tags=self.tags)
        stored = await step.run(scope, attempt, [self._contract(model), call.inputs])
        # Restoring a value runs its validators again, and they may not expect their own output.
        return stored if output is NOTHING or type(output) is str else output

    def _models(self, host: Host) -> list[Model]:
        has_one = self.provider or self.model or host.settings.model
        return [self._model(host)] if has_one and self._double is None else []

    def _model(self, host: Host) -> Model:
        if self.provider is not None:
            return ProviderModel(self.provider)
        if (model := self.model or host.settings.model) is None:
            raise StepError(
                f"{self.name} has no model; write @agent(model=...), or set `model` in "
                "fanfold.toml or with configure()",
                code="settings",
                permanent=True,
            )
        return host.models.get(model)

    def _role(self) -> str:
        return self.prompt_override or self.docstring or f"You are {self.name}, an AI agent."

    def _prompt(self, call: StepCall, files: Sequence[File]) -> Prompt:
        """The schema is given in words too, since local servers enforce it without showing it."""
        output = self._output.enforced if self.provider is None else None
        schema = self._output.schema if output is None else output.schema
        earlier = [Message("user", call.reminder)] if call.reminder else []
        return Prompt(
            self._role() if schema is None else in_words(self._role(), schema),
            (*earlier, user_message(call.inputs, files)),
            output=output,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
        )

    def _stored_prompt(self, call: StepCall, files: Sequence[File]) -> Prompt:
        """Stands for the prompt in digests, which a change of its wording must leave alone."""
        return Prompt(
            "\n\n".join(filter(None, (self._role() + self._output.stored_as, call.reminder))),
            (user_message(call.inputs, files, escaped=True),),
            temperature=self.temperature,
            max_tokens=self.max_tokens,
        )

    def _contract(self, model: str | Model | None) -> list[Any]:
        """Everything but the inputs that decides what the model is asked."""
        tools = self._toolbox and self._toolbox.fingerprint
        role = self._role() + self._output.stored_as
        return [_name(model), role, self.temperature, self.max_tokens, tools]

    def _shape(self) -> Shape:
        return super()._shape() | {"digest": digest(self._contract(self.model))}


@overload
def agent(
    model: str | Model | None = None,
    *,
    prompt: str | None = None,
    timeout: float | None = None,
    retry: int | RetryPolicy | None = None,
    temperature: float | None = 0.7,
    max_tokens: int | None = None,
    tags: list[str] | None = None,
    fallback: BaseStep | None = None,
    provider: Provider | None = None,
    tools: Sequence[Any] = (),
) -> Callable[[Callable[..., Any]], AgentNode]: ...
@overload
def agent(model: Callable[..., Any], /) -> AgentNode: ...
def agent(model: Any = None, **options: Any) -> Any:
    """Make an agent of a function. Its body never runs.

    `model` defaults to the `model` setting, and `prompt` to the docstring. `timeout` is in
    seconds per attempt and `retry` counts attempts; both default to the pipeline's. `fallback`
    answers once the attempts are spent. `tools` are functions, agents or pipelines that the
    model may call.
    """
    if inspect.isfunction(model):
        return AgentNode(model, **options)
    return lambda fn: AgentNode(fn, model, **options)


def _parameters(fn: Callable[..., Any]) -> list[Parameter]:
    return [
        each
        for each in signature_of(fn).parameters.values()
        if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]


def _output(name: str, annotation: Any) -> Output:
    try:
        return Output(name, annotation)
    except PydanticUserError as exc:
        raise TypeError(
            f"{name} cannot return {annotation!r}, which has no JSON form; use str, a plain "
            "type, a dataclass or a Pydantic model"
        ) from exc


def _name(model: str | Model | None) -> str | None:
    return model if model is None or isinstance(model, str) else model.name


def _shown(text: str) -> str:
    """Described, not cut: half of a sensitive value would slip past redaction."""
    return text if len(text) <= _TRACED_CHARS else f"[{len(text):,} characters]"
