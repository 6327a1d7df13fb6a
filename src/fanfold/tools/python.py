"""Python functions, agents and pipelines as tools."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from fanfold.engine.collector import Collector
from fanfold.engine.errors import SettingsError, StepError
from fanfold.engine.runnable import Runnable, tool_context
from fanfold.engine.scope import Scope
from fanfold.tools.signature import Parameters, signature_of, summary_of
from fanfold.tools.tool import Arguments, Tool


def as_tool(target: Any, name: str | None = None) -> Tool:
    """A function, a `@step`, an agent or a pipeline as a tool. Raises `SettingsError`."""
    if isinstance(target, Tool):
        return target
    if is_step(target):
        return function_tool(
            target.fn, name=name, side_effects=target.side_effects, idempotent=target.idempotent
        )
    if isinstance(target, Runnable):
        return _runnable_tool(target, name or target.name)
    if not callable(target):
        raise SettingsError(
            f"`{name or target}` is of type {type(target).__name__}; "
            "a tool must be a function, an agent or a pipeline"
        )
    return function_tool(target, name=name)


def is_step(target: object) -> bool:
    """Whether `target` is a `@step`, which as a tool is just its function and its two marks."""
    return all(hasattr(target, attribute) for attribute in ("fn", "side_effects", "idempotent"))


def function_tool(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    side_effects: bool = False,
    idempotent: bool = False,
) -> Tool:
    """A tool that calls `fn`: on the event loop if it is async, and otherwise in a thread."""
    inner = fn.func if isinstance(fn, partial) else fn
    title = name or str(getattr(inner, "__name__", type(inner).__name__))
    parameters = Parameters(title, signature_of(fn), inner.__doc__)
    is_async = inspect.iscoroutinefunction(fn)

    async def call(scope: Scope, arguments: Arguments) -> Any:
        args, kwargs = parameters.bind(arguments, partial(tool_context, scope))
        collector = _collector(scope, title)
        return await collector.result_of(partial(fn, *args, **kwargs), is_async=is_async)

    about = summary_of(inner.__doc__)
    return Tool(
        title, about, parameters.schema, call, side_effects, idempotent, checked=parameters.checked
    )


def _runnable_tool(runnable: Runnable, name: str) -> Tool:
    """It checks its own inputs, so its signature is only shown."""
    signature = getattr(runnable, "signature", None)
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {each: {} for each in runnable.param_names},
    }
    checked = None
    if isinstance(signature, inspect.Signature):
        parameters = Parameters(name, signature)
        schema, checked = parameters.schema, parameters.checked

    async def call(scope: Scope, arguments: Arguments) -> Any:
        invoke = partial(runnable.invoke, scope.child(runnable.name), arguments)
        return await _collector(scope, name).result_of(invoke, is_async=True)

    about = summary_of(getattr(runnable, "description", None))
    return Tool(name, about, schema, call, takes_steps=True, checked=checked)


def _collector(scope: Scope, tool: str) -> Collector:
    """It makes JSON data of models, dataclasses, dates, decimals, database rows and arrays."""

    def plain(value: Any) -> Any:
        if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # sqlite3.Row is no Mapping
            return {key: value[key] for key in value.keys()}  # noqa: SIM118
        if hasattr(value, "tolist"):  # NumPy's arrays and numbers
            return value.tolist()
        if isinstance(value, Iterable):
            return collector.items(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    def json_data(value: Any) -> Any:
        try:
            return to_jsonable_python(value, inf_nan_mode="null", fallback=plain)
        except (ValueError, TypeError, RecursionError) as exc:
            raise StepError(
                f"the result of {tool} cannot be stored: {exc}. "
                "Return JSON data, a dataclass or a Pydantic model.",
                code="unstorable",
                permanent=True,
            ) from exc

    limit = scope.run.rules.limits.tool_result_bytes
    collector = Collector(tool, "tool_result_bytes", limit, json_data)
    return collector
