"""The binding of each declared tool, and each connection to a person, to its code or service."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fanfold.abl.program import Agent, Program
from fanfold.abl.program import tools as abl
from fanfold.engine.errors import SettingsError, StepError
from fanfold.engine.runnable import Runnable
from fanfold.engine.scope import Scope
from fanfold.engine.threads import in_thread
from fanfold.knowledge.library import Library
from fanfold.knowledge.tool import search_tool
from fanfold.models.registry import Models
from fanfold.settings import Settings
from fanfold.settings.reader import suggestion
from fanfold.tools import bindings
from fanfold.tools.remote import Remotes
from fanfold.tools.tool import Arguments, Tool

Connection = Callable[[dict[str, Any]], Awaitable[object]]


class Binder:
    """The host beats `fanfold.toml`, which beats `tools.py`, which beats an inline binding."""

    def __init__(
        self,
        settings: Settings,
        models: Models,
        module: Mapping[str, Any],
        remotes: Remotes,
        libraries: Mapping[str, Library],
    ) -> None:
        self._settings = settings
        self._models = models
        self._module = module
        self._remotes = remotes
        self._libraries = libraries
        self._functions: dict[str, Tool] = {}
        self.warnings: list[str] = []

    def tools(self, program: Program, host: Mapping[str, Any]) -> dict[str, dict[str, Tool]]:
        declared = sorted({name for agent in program.agents.values() for name in agent.tools})
        for name in sorted(host.keys() - declared):
            self.warnings.append(f"no agent declares a tool `{name}`; {suggestion(name, declared)}")
        bound = {
            agent.name: {name: self._tool(tool, host) for name, tool in agent.tools.items()}
            for agent in program.agents.values()
        }
        for agent in program.agents.values():
            self.warnings += _acting_in_parallel(agent, bound[agent.name])
        return bound

    def connections(self, program: Program, host: Mapping[str, Any]) -> dict[str, Connection]:
        found: dict[str, Connection] = {}
        for name, webhook in self._settings.connections.items():
            if name not in host:
                found[name] = self._remotes.webhook(name, webhook)
                self._try("fanfold.toml", partial(self._remotes.check, name, webhook))
        for name, hook in host.items():
            if not callable(hook):
                raise SettingsError(f"connection {name} must be a function of one payload")
            found[name] = partial(_call_hook, hook)
        for agent in program.agents.values():
            for name in [name for name in _connections_of(agent) if name not in found]:
                if callable(hook := self._module.get(name)):
                    found[name] = partial(_call_hook, hook)
                else:
                    self.warnings.append(
                        f"{agent.at.file}: connection `{name}` is not bound, so no person is told "
                        f"of an escalation; add [connections.{name}] to fanfold.toml, or a "
                        "function of that name to tools.py"
                    )
        return found

    def _tool(self, declared: abl.Tool, host: Mapping[str, Any]) -> Tool:
        name, place = declared.name, f"{declared.at.file}:{declared.at.line}"
        if name in host:
            return self._function(declared, host[name], place)
        library = next((each for each in declared.library_names if each in self._libraries), None)
        if library is not None and (library == name or name not in self._settings.tools):
            return self._search(declared, library, place)
        if name in self._settings.tools:
            if name in self._module:
                self.warnings.append(f"[tools.{name}] in fanfold.toml hides `{name}` of tools.py")
            return self._remote(declared, self._settings.tools[name], place)
        if name in self._module:
            return self._function(declared, self._module[name], place)
        if isinstance(declared.binding, abl.HttpBinding | abl.McpBinding):
            return self._remote(declared, _inline(declared.binding, declared), place)
        fix = f"define `{name}` in tools.py, or add [tools.{name}] to fanfold.toml"
        why = f"tool `{name}` is not bound; {declared.binding.advice if declared.binding else fix}"
        self.warnings.append(f"{place}: {why}")
        return Tool(name, "", {"type": "object", "properties": {}}, partial(_unbound, why))

    def _function(self, declared: abl.Tool, target: Any, place: str) -> Tool:
        from fanfold.tools.python import as_tool, is_step  # loads Pydantic

        if declared.name not in self._functions:
            if isinstance(target, Runnable) and not is_step(target):
                target = self._hosted(target)
            tool = as_tool(target, declared.name)
            self._functions[declared.name] = replace(tool, name=declared.name)
        tool = self._functions[declared.name]
        self.warnings += [f"{place}: {fault}" for fault in _mismatches(declared, tool.parameters)]
        return tool

    def _search(self, declared: abl.Tool, library: str, place: str) -> Tool:
        name = declared.name
        if name in self._module:
            self.warnings.append(
                f"[knowledge.{library}] in fanfold.toml hides `{name}` of tools.py"
            )
        if declared.parameter_names != {"query"}:
            fix = f"declare it as `{name}(query: string) -> object`"
            self.warnings.append(f"{place}: `{name}` searches articles by `query` alone; {fix}")
        listed = isinstance(declared.binding, abl.SearchBinding)
        return search_tool(name, self._libraries[library], listed=listed)

    def _hosted(self, runnable: Runnable) -> Runnable:
        """An agent or pipeline calls the project's models, under the project's rate limits."""
        from fanfold.pipelines.composition import Composable
        from fanfold.pipelines.interop import with_models

        if isinstance(runnable, Composable):
            return with_models(runnable, self._models, self._settings)
        return runnable

    def _remote(self, declared: abl.Tool, binding: bindings.Binding, place: str) -> Tool:
        parameters = [parameter.name for parameter in declared.parameters]
        check = partial(self._remotes.check, declared.name, binding, parameters)
        self._try(f"{place}: tool `{declared.name}` cannot be called", check)
        returns_list = declared.returns is not None and declared.returns.kind == "array"
        return self._remotes.tool(declared.name, binding, parameters, returns_list=returns_list)

    def _try(self, place: str, check: Callable[[], None]) -> None:
        try:
            check()
        except StepError as exc:
            self.warnings.append(f"{place}: {exc}")


def _acting_in_parallel(agent: Agent, bound: Mapping[str, Tool]) -> Iterator[str]:
    for step in agent.flow.steps.values() if agent.flow else ():
        for name in dict.fromkeys(each.call.tool for each in step.parallel):
            if name in bound and bound[name].side_effects:
                yield (
                    f"{step.at.file}:{step.at.line}: `{name}` is bound with side effects, so "
                    "PARALLEL will not call it; if it only reads, set its `side_effects` to false"
                )


def _mismatches(declared: abl.Tool, schema: Mapping[str, Any]) -> Iterator[str]:
    given = {parameter.name: parameter for parameter in declared.parameters}
    taken = schema.get("properties", {})
    if schema.get("additionalProperties") is False:
        for name in [name for name in given if name not in taken]:
            yield f"the function `{declared.name}` does not take `{name}`; add that parameter to it"
    for name in schema.get("required", ()):
        parameter = given.get(name)
        if parameter is None:
            fix = "declare it, or give it a default"
            yield f"the function `{declared.name}` needs `{name}`, which is not declared; {fix}"
        elif not parameter.required and parameter.default is None and parameter.value is None:
            fix = "give it a default"
            yield f"the function `{declared.name}` needs `{name}`, which is optional here; {fix}"


def _inline(binding: abl.HttpBinding | abl.McpBinding, declared: abl.Tool) -> bindings.Binding:
    if isinstance(binding, abl.McpBinding):
        return bindings.McpBinding(
            server=binding.server, server_tool=binding.tool, headers=binding.headers
        )
    auth: dict[str, Any] = dict(binding.auth_config)
    auth["scopes"] = tuple(auth.get("scopes", "").split())
    retry = binding.retry
    schedule = bindings.RetrySchedule(
        strategy=retry.strategy,
        initial_delay_ms=None if retry.delay is None else retry.delay * 1000,
        multiplier=retry.multiplier,
        max_retries=retry.retries,
        jitter="full" if retry.jitter else "none",
    )
    if retry.max_delay is not None:
        schedule = replace(schedule, max_delay_ms=retry.max_delay * 1000)
    same = "endpoint method headers query_params body_type body_mode body_template auth rate_limit"
    return bindings.HttpBinding(
        **{name: getattr(binding, name) for name in same.split()},
        auth_config=bindings.AuthConfig(**auth),
        side_effects=False if declared.is_read_only else None,
        retry_policy=schedule,
        circuit_breaker=_breaker(binding),
    )


def _breaker(binding: abl.HttpBinding) -> bindings.BreakerConfig | None:
    threshold, reset = binding.breaker_threshold, binding.breaker_reset
    if threshold is None and reset is None:
        return None
    usual = bindings.BreakerConfig()
    reset_ms = usual.reset_ms if reset is None else reset * 1000
    return bindings.BreakerConfig(threshold or usual.threshold, reset_ms)


def _connections_of(agent: Agent) -> list[str]:
    routing = agent.escalation.routing if agent.escalation else ()
    return list(dict.fromkeys(entry.connection for entry in routing if entry.connection))


async def _call_hook(hook: Callable[[Any], Any], payload: dict[str, Any]) -> object:
    is_async = inspect.iscoroutinefunction(hook)
    result = hook(payload) if is_async else await in_thread(partial(hook, payload))
    return await result if inspect.isawaitable(result) else result


async def _unbound(why: str, scope: Scope, arguments: Arguments) -> Any:
    raise StepError(why, code="unbound", permanent=True)
